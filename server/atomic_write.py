"""Atomic file output for commands."""

import fcntl
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from graph.errors import InvalidInputError

_STAGING_PREFIX = ".hitherto-"
_STAGING_DIRECTORY_NAME = re.compile(r"\.hitherto-[a-z0-9_]{8}")
_STAGING_FILE_NAME = re.compile(r"tmp[a-z0-9_]{8}")


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file, readable only by its owner, that atomically replaces `path` if the block succeeds.

    A partial file would outlive an erasure, so it is deleted on SIGTERM and SIGHUP too. One that a killed process left
    is deleted by the next call for the same directory.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as stream:
                yield stream
            return
        path = path.resolve()
        _delete_abandoned_files(path.parent)
        with (
            _exit_on_termination(),
            tempfile.TemporaryDirectory(dir=path.parent, prefix=_STAGING_PREFIX) as directory,
            tempfile.NamedTemporaryFile(dir=directory, delete=False) as file,
        ):
            fcntl.flock(file, fcntl.LOCK_EX)  # before the first byte, so that only an empty file is unlocked
            yield file
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)
    except OSError as error:
        raise InvalidInputError(f"{path} cannot be written: {error.strerror}.") from error


def _delete_abandoned_files(output_directory: Path) -> None:
    """Delete each staging directory whose file has content and is locked by no running process."""
    for path in output_directory.glob(f"{_STAGING_PREFIX}*/tmp*"):
        is_staged = _STAGING_DIRECTORY_NAME.fullmatch(path.parent.name) and _STAGING_FILE_NAME.fullmatch(path.name)
        with suppress(OSError):  # it is locked, already deleted, or another user's
            if is_staged and not path.parent.is_symlink() and path.stat().st_size:
                with path.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path.parent)


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Raise `SystemExit` on the signals whose default action would skip cleanup."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in signal_numbers:
        signal.signal(number, lambda received_number, frame: sys.exit(128 + received_number))
    try:
        yield
    finally:
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)
