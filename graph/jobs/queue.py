"""Background jobs, enqueued in the caller's transaction and run in steps that each commit.

A step reads its position from the database, so a job resumes after a crash.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, LiteralString, NamedTuple

from psycopg.types.json import Jsonb

from graph.auth import tokens
from graph.auth.permissions import AuthContext, KnowledgeBase, User
from graph.db.connection import Connection
from graph.errors import (
    AuthenticationError,
    ForbiddenError,
    HithertoError,
    InvalidStateError,
    NotFoundError,
    UnavailableError,
)
from graph.jobs import outbox
from graph.text import sanitize_text

if TYPE_CHECKING:
    import procrastinate

type JobKind = Literal["add", "embed", "reindex", "extract", "sync"]
type JobStatus = Literal["queued", "running", "done", "failed"]

TASK_NAME = "advance"
PRIORITIES: dict[JobKind, int] = {"add": 3, "embed": 2, "reindex": 1, "sync": 1, "extract": 0}
_MAX_ERROR_LENGTH = 1_000
_ADVISORY_LOCK_NAMESPACE = 0x6A6F6273  # separates these advisory locks from others
_SELECT_JOBS_SQL: LiteralString = """
    SELECT kb, id, kind, status, done, total, options, error, created_at, finished_at,
           (SELECT email FROM people WHERE id = j.person_id) AS person,
           (SELECT name FROM tokens WHERE id = j.token_id) AS agent,
           (SELECT count(*) FROM job_items WHERE kb = j.kb AND job_id = j.id AND outcome = 'failed') AS failed
    FROM jobs j"""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    kb: int
    id: int
    kind: JobKind
    status: JobStatus
    done: int
    total: int
    """The number of files (add, sync), passages (embed, reindex) or documents (extract)."""
    options: dict[str, Any]
    error: str | None
    """The cause of failure or, for an unfinished job, the reason why it is blocked."""
    created_at: datetime
    finished_at: datetime | None
    person: str | None
    agent: str | None
    failed: int
    """The number of failed items."""


class JobItem(NamedTuple):
    seq: int
    document_id: int | None
    path: str
    outcome: str | None
    reason: str | None


type JobStep = Callable[[Connection, Job], bool]
"""Runs one bounded step of a job, and returns whether work remains."""


def create_job(conn: Connection, auth: AuthContext, kind: JobKind, total: int, **options: Any) -> int:
    """Enqueue a job and return its id. `options` must not contain user-supplied text."""
    with conn.transaction():
        row = conn.execute(
            "INSERT INTO jobs (kb, kind, total, options, person_id, token_id) VALUES (%s, %s, %s, %s, %s, %s) "
            "RETURNING id",
            [auth.kb, kind, total, Jsonb(options), auth.user_id, auth.token_id],
        ).fetchall()[0]
        defer_job(conn, auth.kb, row.id, kind)
    return int(row.id)


def defer_job(conn: Connection, kb: int, job_id: int, kind: JobKind, delay_seconds: int = 0) -> None:
    schedule_in = {"seconds": delay_seconds} if delay_seconds else None
    task = _get_queue_app().configure_task(
        TASK_NAME, connection=conn, priority=PRIORITIES[kind], schedule_in=schedule_in
    )
    task.defer(kb=kb, job_id=job_id)


def get_job(conn: Connection, kb: int, job_id: int) -> Job:
    row = conn.execute(f"{_SELECT_JOBS_SQL} WHERE kb = %s AND id = %s", [kb, job_id]).fetchone()
    if row is None:
        raise NotFoundError("No job with that id in this knowledge base.")
    return Job(*row)


def list_jobs(conn: Connection, auth: AuthContext, *, before: int | None = None, limit: int = 20) -> list[Job]:
    """Return jobs newest first. `before` is the last id of the previous page."""
    query = (
        f"{_SELECT_JOBS_SQL} WHERE kb = %s AND id < coalesce(%s::bigint, 9223372036854775807) ORDER BY id DESC LIMIT %s"
    )
    return [Job(*row) for row in conn.execute(query, [auth.kb, before, limit])]


def list_unfinished_jobs(conn: Connection, kb: int, kind: JobKind | None = None) -> list[Job]:
    """Return unfinished jobs, highest priority first."""
    rows = conn.execute(
        f"{_SELECT_JOBS_SQL} WHERE kb = %s AND finished_at IS NULL AND kind = coalesce(%s, kind)", [kb, kind]
    )
    return sorted((Job(*row) for row in rows), key=lambda job: (-PRIORITIES[job.kind], job.id))


def list_job_items(
    conn: Connection, auth: AuthContext, job_id: int, *, only_failed: bool = False, limit: int = 100
) -> list[JobItem]:
    """Return a job's files or documents, each with its outcome and failure reason."""
    rows = conn.execute(
        """
        SELECT i.seq, i.document_id, coalesce(d.path, i.path), i.outcome, i.reason
        FROM job_items i LEFT JOIN document_at(i.kb, i.document_id, 'infinity') d ON true
        WHERE i.kb = %s AND i.job_id = %s AND (i.outcome = 'failed' OR NOT %s)
          AND NOT (%s AND quarantined(d.token_id))
        ORDER BY i.seq LIMIT %s
        """,
        [auth.kb, job_id, only_failed, bool(auth.token), limit],
    )
    return [JobItem(*row) for row in rows]


def record_item_outcomes(conn: Connection, job: Job, completed_items: Sequence[JobItem]) -> None:
    """Store the outcomes of `completed_items`. Call it in the transaction that processed them."""
    conn.cursor().executemany(
        """
        UPDATE job_items SET document_id = %(document_id)s, outcome = %(outcome)s, reason = %(reason)s, upload = NULL,
                             path = CASE WHEN %(document_id)s::bigint IS NULL THEN path END
        WHERE kb = %(kb)s AND job_id = %(job)s AND seq = %(seq)s
        """,
        [{**item._asdict(), "kb": job.kb, "job": job.id} for item in completed_items],
    )
    update_progress(conn, job, job.done + len(completed_items), job.total)


def update_progress(conn: Connection, job: Job, done: int, total: int) -> None:
    conn.execute("UPDATE jobs SET done = %s, total = %s WHERE kb = %s AND id = %s", [done, total, job.kb, job.id])


def finish_job(conn: Connection, job: Job) -> None:
    _set_status(conn, job, "done")


def retry_job(conn: Connection, auth: AuthContext, job_id: int) -> None:
    """Resume a failed job, or requeue a job's failed documents. A failed upload must be uploaded again."""
    auth.require_permission("decide")
    with conn.transaction():
        job = get_job(conn, auth.kb, job_id)
        retry_count = conn.execute(
            """
            UPDATE job_items SET outcome = NULL, reason = NULL
            WHERE kb = %s AND job_id = %s AND outcome = 'failed' AND document_id IS NOT NULL
            """,
            [job.kb, job.id],
        ).rowcount
        if not (retry_count or job.status == "failed"):
            raise InvalidStateError(f"Job {job.id} has nothing to retry. To retry a failed upload, upload it again.")
        update_progress(conn, job, job.done - retry_count, job.total)
        _set_status(conn, job, "queued")
        defer_job(conn, job.kb, job.id, job.kind)


def run_job_steps(conn: Connection, job: Job, step: JobStep, time_slice_seconds: float) -> Job | None:
    """Run `job` for about `time_slice_seconds` and return its new state, or None if another worker has locked it.

    `UnavailableError` leaves the job queued, with the cause in `error`. Any other exception fails the job.
    """
    with _try_lock_job(conn, job) as is_locked:
        if not is_locked:
            return None
        deadline = time.monotonic() + time_slice_seconds
        while True:
            job = get_job(conn, job.kb, job.id)
            if job.finished_at:
                break
            try:
                _set_status(conn, job, "running")
                if not step(conn, job):
                    finish_job(conn, job)
            except UnavailableError as error:
                _set_status(conn, get_job(conn, job.kb, job.id), "queued", str(error))
                break
            except Exception as error:
                if conn.broken:
                    raise
                logger.exception("Job %s failed", job.id)
                _set_status(conn, job, "failed", format_error(error))
            if time.monotonic() >= deadline:
                break
        return get_job(conn, job.kb, job.id)


def format_error(error: Exception) -> str:
    message = str(error) if isinstance(error, HithertoError) else f"{type(error).__name__}: {error}"
    return sanitize_text(message)[:_MAX_ERROR_LENGTH]


def get_job_auth(conn: Connection, job: Job) -> AuthContext:
    """Return the auth context of the job's creator, with their current permissions."""
    row = conn.execute(
        """
        SELECT b.kb, b.id, b.name, b.created_at, b.own_name, j.person_id AS user_id, p.email, p.name AS user_name,
               p.admin, p.active, t.digest,
               (SELECT role FROM members WHERE kb = j.kb AND person_id = j.person_id)
        FROM jobs j JOIN bases b USING (kb) LEFT JOIN people p ON p.id = j.person_id
        LEFT JOIN tokens t ON t.id = j.token_id WHERE j.kb = %s AND j.id = %s
        """,
        [job.kb, job.id],
    ).fetchall()[0]
    knowledge_base = KnowledgeBase(row.kb, row.id, row.name, row.created_at, row.own_name)
    if row.user_id is None:
        return AuthContext(knowledge_base, "admin", None)
    if not row.active or row.role is None:
        raise ForbiddenError(
            f"Job {job.id} cannot run: the user who started it no longer has access to the knowledge base."
        )
    if row.digest is None:
        return AuthContext(knowledge_base, row.role, User(row.user_id, row.email, row.user_name, row.admin))
    try:
        auth = tokens.validate_token(conn, row.digest, str(row.id), f"job.{job.kind}").auth
    except (AuthenticationError, ForbiddenError) as error:
        raise ForbiddenError(f"Job {job.id} cannot run: its token no longer has access. {error}") from error
    assert auth
    return auth


def _set_status(conn: Connection, job: Job, status: JobStatus, error: str | None = None) -> None:
    if (status, error) == (job.status, job.error):
        return
    with conn.transaction():
        conn.execute(
            """
            UPDATE jobs SET status = %(status)s, error = %(error)s,
                            finished_at = CASE WHEN %(status)s IN ('done', 'failed') THEN clock_timestamp() END
            WHERE kb = %(kb)s AND id = %(id)s
            """,
            {"status": status, "error": error, "kb": job.kb, "id": job.id},
        )
        if status in ("done", "failed") and "job.failed" in outbox.list_subscribed_events(conn, job.kb):
            failed_item_count = get_job(conn, job.kb, job.id).failed
            if status == "failed" or failed_item_count:
                data = {"job_id": job.id, "kind": job.kind, "status": status, "failed_item_count": failed_item_count}
                outbox.enqueue_event(conn, job.kb, "job.failed", data)


@contextmanager
def _try_lock_job(conn: Connection, job: Job) -> Iterator[bool]:
    """Yield whether the job's advisory lock was acquired. It is session-level, so a crash releases it."""
    lock_key = [_ADVISORY_LOCK_NAMESPACE, job.id % 2**31]
    is_locked = conn.execute("SELECT pg_try_advisory_lock(%s::integer, %s::integer)", lock_key).fetchall()[0][0]
    try:
        yield is_locked
    finally:
        if is_locked and not conn.broken:
            conn.execute("SELECT pg_advisory_unlock(%s::integer, %s::integer)", lock_key)


@cache
def _get_queue_app() -> procrastinate.App:
    """Return the procrastinate app. It is never opened, and only writes to the connection passed to it."""
    import procrastinate

    return procrastinate.App(connector=procrastinate.SyncPsycopgConnector())
