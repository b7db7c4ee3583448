from contextlib import closing

import pytest

from extract.services import documents
from graph.auth import users
from graph.db.connection import Database, connect
from graph.db.migrate import apply_migrations
from graph.jobs import queue
from graph.review import queries
from graph.search import indexing
from graph.services.knowledge_bases import create_knowledge_base
from server import worker
from server.periodic_tasks import PeriodicTask
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.servers import wait_until


@pytest.fixture
def dsn(database_factory):
    """Return a separate database, since a worker would run the jobs of other tests."""
    dsn = database_factory()
    with connect(dsn) as conn:
        apply_migrations(conn)
    return dsn


@pytest.fixture
def database(dsn):
    with closing(Database(lambda: dsn)) as database:
        yield database


def test_worker_resumes_stalled_job_and_runs_follow_up_jobs_in_order(conn, database):
    auth = create_knowledge_base(conn, "Base", users.create_user(conn, "a@example.org", PASSWORD))
    uploads = [documents.Upload("a.txt", b"Ilse Varga works at Corvane."), documents.Upload("b.txt", b"Owls hunt.")]
    documents.enqueue_uploads(conn, auth, uploads, extract=True)
    conn.execute("INSERT INTO procrastinate_workers (last_heartbeat) VALUES (now() - interval '1 hour')")
    conn.execute("UPDATE procrastinate_jobs SET status = 'doing', worker_id = 1")
    with worker.run_worker_in_background(database):
        wait_until(lambda: not queue.list_unfinished_jobs(conn, auth.kb))
    finished_jobs = sorted(queue.list_jobs(conn, auth), key=lambda job: job.finished_at)
    assert [(job.kind, job.status) for job in finished_jobs] == [
        ("add", "done"),
        ("embed", "done"),
        ("extract", "done"),
    ]
    assert (
        indexing.get_index_status(conn, auth).unembedded_count,
        queries.count_pending_proposals(LedgerClient(conn, auth).open_snapshot()),
    ) == (0, 1)


def test_periodic_task_runs_batches_until_no_work_remains(database, monkeypatch):
    remaining_batches = list(range(20))

    def run_batch(conn):
        del remaining_batches[:1]
        return bool(remaining_batches)

    monkeypatch.setattr(worker, "PERIODIC_TASKS", [PeriodicTask("count_down", "* * * * *", run_batch)])
    with worker.run_worker_in_background(database):
        wait_until(lambda: not remaining_batches, timeout=50)


def test_stalled_periodic_task_is_deleted_although_its_next_tick_is_queued(conn, database):
    conn.execute(
        """
        INSERT INTO procrastinate_jobs (queue_name, task_name, queueing_lock, status, scheduled_at)
        VALUES ('default', 'nightly', 'nightly', 'doing', NULL), ('default', 'nightly', 'nightly', 'todo', '2999-01-01')
        """
    )
    query = "SELECT status::text FROM procrastinate_jobs WHERE task_name = 'nightly'"
    with worker.run_worker_in_background(database):
        wait_until(lambda: conn.execute(query).fetchall() == [("todo",)], timeout=50)
