"""Read files in a subprocess, which can be killed and which contains crashes and excessive memory use."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from types import TracebackType
from typing import Any

from extract.readers.documents import formats, ocr
from extract.readers.documents.text_builder import ParsedDocument
from graph.documents.chunking import Section
from graph.errors import InvalidInputError, UnavailableError

READ_TIMEOUT_SECONDS = 60
MAX_MEMORY_BYTES = 2_000_000_000
_MAX_IN_PROCESS_BYTES = 200_000
_SECONDS_PER_RENDERED_PAGE = 2


class IsolatedReader:
    """Context manager that reads files sequentially. The subprocess starts when the first file needs it."""

    def __init__(self, timeout: float = READ_TIMEOUT_SECONDS) -> None:
        self.timeout = timeout
        self.child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __enter__(self) -> IsolatedReader:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._stop_subprocess()

    def read_document(self, path: str, data: bytes) -> ParsedDocument:
        formats.validate_file(path, len(data))
        if formats.is_plain_text(path) and len(data) <= _MAX_IN_PROCESS_BYTES:
            return formats.read_document(path, data)
        _, pipe = self.child = self.child or _start_subprocess()
        try:
            pipe.send((path, data, self.timeout))
            reply = _receive_reply(pipe, self.timeout)
        except TimeoutError:
            self._stop_subprocess()
            raise InvalidInputError(
                f"Reading the file took more than {self.timeout:g} seconds, the limit. Split it."
            ) from None
        except EOFError, OSError:
            self._stop_subprocess()
            raise InvalidInputError("The reader crashed: the file is damaged, or needs too much memory.") from None
        if "error" in reply:
            raise InvalidInputError(reply["error"])
        sections = [Section(*section) for section in reply["sections"]]
        return ParsedDocument(reply["text"], sections, reply["document_date"], reply["warnings"])

    def _stop_subprocess(self) -> None:
        if self.child:
            (process, pipe), self.child = self.child, None
            pipe.close()
            process.kill()
            process.wait()


def _receive_reply(pipe: Connection, timeout: float) -> Any:
    """Run the subprocess's OCR requests until it replies. The time spent on them does not count towards `timeout`."""
    while True:
        start_time = time.monotonic()
        if not pipe.poll(timeout):
            raise TimeoutError
        message = json.loads(pipe.recv_bytes())
        if "ocr" not in message:
            return message
        image = pipe.recv_bytes()
        timeout = max(timeout - (time.monotonic() - start_time) + _SECONDS_PER_RENDERED_PAGE, 0)
        try:
            pipe.send(ocr.run_tesseract(image, bool(message["detects_orientation"])))
        except UnavailableError as error:
            pipe.send(str(error).encode())


def _request_ocr(pipe: Connection, image: bytes, detects_orientation: bool) -> str:
    """Ask the parent process to run Tesseract. It replies with the output, or with an error message as bytes."""
    remaining_seconds = signal.alarm(0)
    pipe.send_bytes(json.dumps({"ocr": True, "detects_orientation": detects_orientation}).encode())
    pipe.send_bytes(image)
    reply = pipe.recv()
    signal.alarm(remaining_seconds + _SECONDS_PER_RENDERED_PAGE)
    if isinstance(reply, bytes):
        raise UnavailableError(reply.decode())
    return str(reply)


def _start_subprocess() -> tuple[subprocess.Popen[bytes], Connection]:
    parent_pipe, child_pipe = Pipe()
    with child_pipe:
        command = [sys.executable, "-P", "-m", __name__, str(child_pipe.fileno())]
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # each thread would reserve memory
        devnull = subprocess.DEVNULL
        process = subprocess.Popen(
            command, pass_fds=[child_pipe.fileno()], env=environment, stdin=devnull, stdout=devnull, stderr=devnull
        )
    return process, parent_pipe


def _serve_requests(pipe: Connection) -> None:
    os.nice(5)
    ocr.ocr_engine.set(partial(_request_ocr, pipe))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    while True:
        path, data, timeout = pipe.recv()
        signal.alarm(int(timeout) + 5)  # in case the parent exits without killing this process
        try:
            reply = vars(formats.read_document(path, data))
        except InvalidInputError as error:
            reply = {"error": str(error)}
        except MemoryError:
            limit_gigabytes = MAX_MEMORY_BYTES // 10**9
            reply = {"error": f"Reading the file needs more than {limit_gigabytes} GB of memory, the limit. Split it."}
        signal.alarm(0)
        pipe.send_bytes(json.dumps(reply).encode())


if __name__ == "__main__":
    _serve_requests(Connection(int(sys.argv[1])))
