"""Background threads that keep Python and Postgres busy concurrently on one connection.

A connection serializes its statements, so both threads may use it if the order of their statements does not matter.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from psycopg import errors


@contextmanager
def prefetch[T](items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Yield an iterator over `items` that a thread produces up to two items in advance. The thread stops on exit."""
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, items, None) for _ in range(2))

        def iterate_results() -> Iterator[T]:
            while (item := futures.popleft().result()) is not None:
                futures.append(executor.submit(next, items, None))
                yield item

        try:
            yield iterate_results()
        except errors.InFailedSqlTransaction:
            for future in futures:
                future.result()  # raises the root cause if the other thread's statement failed
            raise


@contextmanager
def run_in_background(task: Callable[[], object]) -> Iterator[None]:
    """Run `task` on a thread during the block, and wait for it on exit."""

    def run_task() -> Iterator[bool]:
        task()
        yield True

    with prefetch(run_task()) as results:
        yield
        next(results)
