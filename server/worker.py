"""The job worker, run by `hitherto worker` or on a thread of the server process."""

import asyncio
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from graph.db.connection import Database
from graph.errors import NotFoundError
from graph.jobs import queue
from server.periodic_tasks import EVERY_10_SECONDS, PERIODIC_TASKS, PeriodicTask

if TYPE_CHECKING:
    import procrastinate

TIME_SLICE_SECONDS = 2.0
"""How long a job runs before it is requeued behind jobs of higher priority."""
HEARTBEAT_TIMEOUT_SECONDS = 30
_LOCKED_RETRY_SECONDS = 5
_UNAVAILABLE_RETRY_SECONDS = 60
_STOP_CHECK_SECONDS = 0.2
_HIGHEST_PRIORITY = max(queue.PRIORITIES.values()) + 1
_LOWEST_PRIORITY = min(queue.PRIORITIES.values()) - 1

logger = logging.getLogger(__name__)


@contextmanager
def run_worker_in_background(database: Database) -> Iterator[None]:
    """Run jobs on a thread until the block exits. Entering is fast, because the thread does its own imports."""
    # A CPU-bound job delays a request by the switch interval each time the request needs the GIL.
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    stop_event = threading.Event()
    thread = threading.Thread(target=run_worker, args=(database, stop_event), name="worker", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(2 * TIME_SLICE_SECONDS + 1)  # a longer step is abandoned, and the next worker repeats it
        sys.setswitchinterval(previous_interval)


def run_worker(database: Database, stop_event: threading.Event) -> None:
    """Run jobs until `stop_event` is set, restarting after any database failure."""
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    while not stop_event.is_set():
        try:
            asyncio.run(_run_worker_async(_create_procrastinate_app(database), stop_event))
        except Exception as error:  # noqa: BLE001 - the worker has no caller to handle it
            logger.warning("The job worker stopped, and will start again: %s", error)
        stop_event.wait(2)


def run_time_slice(database: Database, kb: int, job_id: int) -> None:
    """Run a job for `TIME_SLICE_SECONDS`, and requeue it unless it has finished."""
    from extract.services.job_handlers import JOB_STEPS

    with database.connection() as conn, suppress(NotFoundError):  # the knowledge base may have been deleted
        job = queue.get_job(conn, kb, job_id)
        if job.finished_at:
            return
        updated_job = queue.run_job_steps(conn, job, JOB_STEPS[job.kind], TIME_SLICE_SECONDS)
        if updated_job is None:
            queue.defer_job(conn, kb, job_id, job.kind, _LOCKED_RETRY_SECONDS)
        elif not updated_job.finished_at:
            queue.defer_job(conn, kb, job_id, job.kind, _UNAVAILABLE_RETRY_SECONDS if updated_job.error else 0)


def _create_procrastinate_app(database: Database) -> procrastinate.App:
    import procrastinate
    from procrastinate.jobs import Status

    connector = procrastinate.PsycopgConnector(conninfo=database.get_dsn(), min_size=1, max_size=2)
    app = procrastinate.App(connector=connector)

    @app.task(name=queue.TASK_NAME, retry=procrastinate.RetryStrategy(wait=5))
    def advance_job(kb: int, job_id: int) -> None:
        run_time_slice(database, kb, job_id)

    @app.periodic(cron=EVERY_10_SECONDS)
    @app.task(name="retry_stalled_jobs", queueing_lock="retry_stalled_jobs", priority=_HIGHEST_PRIORITY)
    async def retry_stalled_jobs(timestamp: int) -> None:
        for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=HEARTBEAT_TIMEOUT_SECONDS):
            if job.task_name == queue.TASK_NAME:
                await app.job_manager.retry_job(job)
            else:  # the next tick of a periodic task replaces it, and may already hold its queueing lock
                await app.job_manager.finish_job(job, Status.ABORTED, delete_job=True)

    for periodic_task in PERIODIC_TASKS:
        _register_periodic_task(app, database, periodic_task)
    return app


def _register_periodic_task(app: procrastinate.App, database: Database, periodic_task: PeriodicTask) -> None:
    from procrastinate.exceptions import AlreadyEnqueued

    name = periodic_task.name

    @app.periodic(cron=periodic_task.cron)
    @app.task(name=name, queueing_lock=name, priority=_HIGHEST_PRIORITY)
    def run_batch(timestamp: int) -> None:
        with database.connection() as conn:
            has_more = periodic_task.run_batch(conn)
        if has_more:
            next_batch = app.configure_task(name, queueing_lock=f"{name}.next_batch", priority=_LOWEST_PRIORITY)
            with suppress(AlreadyEnqueued):
                next_batch.defer(timestamp=timestamp)


async def _run_worker_async(app: procrastinate.App, stop_event: threading.Event) -> None:
    async with app.open_async():
        worker_task = asyncio.create_task(app.run_worker_async(install_signal_handlers=False, delete_jobs="always"))
        try:
            while not (worker_task.done() or stop_event.is_set()):  # asyncio cannot await a threading.Event
                await asyncio.wait([worker_task], timeout=_STOP_CHECK_SECONDS)
        finally:
            worker_task.cancel()
            with suppress(asyncio.CancelledError):
                await worker_task
