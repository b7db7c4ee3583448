"""A queue for requests that may wait for a knowledge base's clock.

Waiting in Postgres takes a connection and a thread, which other knowledge bases need. So only a quarter of the pool
waits there, and further requests wait here, on the event loop. Below that limit, the queue runs no query.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from graph.auth.knowledge_bases import parse_uuid
from graph.db import clock
from graph.db.connection import LOCK_TIMEOUT_MESSAGE, Database
from graph.errors import InvalidInputError, UnavailableError
from graph.query.snapshot import parse_inclusive_end

_POLL_INTERVAL_SECONDS = 0.05


@dataclass
class _KnowledgeBaseQueue:
    write_slots: asyncio.Semaphore
    probe_lock: asyncio.Lock
    lock_horizon: datetime | None = None
    probe_expiry_time: float = 0.0


class LockQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._limit = max(database.pool.max_size // 4, 1)
        self._active_count = 0
        self._queues: WeakValueDictionary[UUID, _KnowledgeBaseQueue] = WeakValueDictionary()

    @asynccontextmanager
    async def acquire_slot(self, kb_id: str, *, is_write: bool, read_until: datetime | None) -> AsyncIterator[None]:
        """Wait until the request may take a connection. A write waits indefinitely, and a read up to the lock timeout.

        `read_until` is the latest transaction time that a read names. A read that names none never waits.
        """
        if not (is_write or read_until) or (kb_uuid := parse_uuid(kb_id)) is None:
            yield
            return
        queue = self._queues.setdefault(kb_uuid, _KnowledgeBaseQueue(asyncio.Semaphore(self._limit), asyncio.Lock()))
        deadline = time.monotonic() + clock.LOCK_TIMEOUT_SECONDS
        # The slots bound the writes that arrive together, before one of them has locked the clock.
        async with queue.write_slots if is_write else nullcontext():
            while self._active_count >= self._limit:
                horizon = await self._probe_clock(kb_uuid, queue)
                if horizon is None or (not is_write and read_until and read_until <= horizon):
                    break
                if not is_write and time.monotonic() > deadline:
                    raise UnavailableError(LOCK_TIMEOUT_MESSAGE)
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            self._active_count += 1
            try:
                yield
            finally:
                self._active_count -= 1

    async def _probe_clock(self, kb_id: UUID, queue: _KnowledgeBaseQueue) -> datetime | None:
        """Return `clock.get_lock_horizon`, with one query in each poll interval for all requests of `queue`."""

        def get_lock_horizon() -> datetime | None:
            with self._database.connection() as conn:
                return clock.get_lock_horizon(conn, kb_id)

        async with queue.probe_lock:
            if time.monotonic() >= queue.probe_expiry_time:
                queue.lock_horizon = await asyncio.to_thread(get_lock_horizon)
                queue.probe_expiry_time = time.monotonic() + _POLL_INTERVAL_SECONDS
            return queue.lock_horizon


def parse_read_until(arguments: Any) -> datetime | None:
    """Return the latest instant in the transaction-time arguments. Invalid ones are left for the route to reject."""
    instants = []
    for name in ("as_of", "before", "until"):
        if isinstance(arguments, Mapping) and arguments.get(name):
            with suppress(InvalidInputError):
                instants.append(parse_inclusive_end(str(arguments[name]), name))
    return max(instants, default=None)
