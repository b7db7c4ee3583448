"""Handles to the engine subprocesses, and the cache of idle ones."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from multiprocessing import Pipe

from export.sparql import engine
from graph.errors import InvalidInputError, InvalidStateError
from graph.settings import get_settings

LOAD_TIMEOUT_SECONDS = 120
MAX_STORE_AGE_SECONDS = 300
"""Plain triples depend on the current time, and erased data must leave memory, so even an unchanged store expires."""
MAX_IDLE_STORES = 2


@dataclass(frozen=True)
class QueryResult:
    media_type: str
    body: bytes


class StoreProcess:
    """One subprocess, used by one thread at a time. It is closed after a timeout or a crash."""

    def __init__(self, key: Hashable) -> None:
        settings = get_settings()
        self.key, self.is_closed = key, False
        self._pipe, child_pipe = Pipe()
        lifetime_seconds = LOAD_TIMEOUT_SECONDS + MAX_STORE_AGE_SECONDS + int(settings.sparql_timeout) + 5
        with child_pipe:
            arguments = (child_pipe.fileno(), settings.sparql_memory * 1_000_000, lifetime_seconds)
            devnull = subprocess.DEVNULL
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", engine.__name__, *map(str, arguments)],
                pass_fds=[child_pipe.fileno()], stdin=devnull, stdout=devnull, stderr=devnull,
            )  # fmt: skip

    def load_triples(self, chunks: Iterable[bytes]) -> None:
        deadline = time.monotonic() + LOAD_TIMEOUT_SECONDS
        alternative = "Export it, and query the file in a triple store."
        try:
            for chunk in filter(None, chunks):
                if time.monotonic() > deadline:
                    raise TimeoutError
                self._pipe.send_bytes(chunk)
            self._pipe.send_bytes(b"")
            self._receive_message(deadline - time.monotonic())
        except TimeoutError:
            raise InvalidStateError(
                f"Loading this knowledge base for SPARQL took more than {LOAD_TIMEOUT_SECONDS} seconds. {alternative}"
            ) from None
        except EOFError, OSError:
            raise InvalidStateError(
                "The SPARQL engine stopped while loading this knowledge base, which may need more than "
                f"{get_settings().sparql_memory:,} MB (HITHERTO_SPARQL_MEMORY). {alternative}"
            ) from None

    def run_query(self, request: engine.QueryRequest) -> QueryResult:
        settings = get_settings()
        try:
            self._pipe.send_bytes(json.dumps(request).encode())
            header = json.loads(self._receive_message(settings.sparql_timeout))
            body = self._pipe.recv_bytes()
        except TimeoutError:
            self.close()
            raise InvalidInputError(
                f"The query exceeded the time limit of {settings.sparql_timeout:g} seconds. Make it more selective."
            ) from None
        except EOFError, OSError:
            self.close()
            raise InvalidInputError(
                f"The query exceeded the memory limit of {settings.sparql_memory:,} MB, or is nested too deeply."
            ) from None
        if "error" in header:
            raise InvalidInputError(header["error"])
        return QueryResult(header["media_type"], body)

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._pipe.close()
            self._process.kill()
            self._process.wait()

    def _receive_message(self, timeout: float) -> bytes:
        if not self._pipe.poll(max(timeout, 0)):
            raise TimeoutError
        return self._pipe.recv_bytes()


class StoreCache:
    """The loaded stores. One that is running a query is not idle, so only its user closes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle_stores: list[StoreProcess] = []
        self._expiry_timers: dict[StoreProcess, threading.Timer] = {}

    def acquire_store(self, key: Hashable) -> StoreProcess | None:
        with self._lock:
            store = next((store for store in self._idle_stores if store.key == key), None)
            if store:
                self._idle_stores.remove(store)
            return store

    def register_store(self, store: StoreProcess) -> None:
        """Start the expiry timer of a newly loaded store."""
        timer = self._expiry_timers[store] = threading.Timer(MAX_STORE_AGE_SECONDS, self._expire_store, [store])
        timer.daemon = True
        timer.start()

    def release_store(self, store: StoreProcess) -> None:
        with self._lock:
            if store.is_closed or store not in self._expiry_timers:
                self._discard_store(store)
                return
            self._idle_stores.append(store)
            if len(self._idle_stores) > MAX_IDLE_STORES:
                self._discard_store(self._idle_stores.pop(0))

    def close(self) -> None:
        with self._lock:
            while self._idle_stores:
                self._discard_store(self._idle_stores.pop())

    def _expire_store(self, store: StoreProcess) -> None:
        with self._lock:
            self._expiry_timers.pop(store, None)
            if store in self._idle_stores:
                self._idle_stores.remove(store)
                store.close()

    def _discard_store(self, store: StoreProcess) -> None:
        if timer := self._expiry_timers.pop(store, None):
            timer.cancel()
        store.close()
