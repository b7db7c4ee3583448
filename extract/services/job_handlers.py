"""The step function of each job kind, and running jobs in the foreground."""

import time
from collections.abc import Callable

from extract.services import connector_runs, documents, extraction
from graph.db.connection import Connection
from graph.jobs import queue
from graph.jobs.queue import Job, JobKind, JobStep
from graph.search import indexing, reindex

JOB_STEPS: dict[JobKind, JobStep] = {
    "add": documents.run_add_step,
    "embed": indexing.run_embedding_step,
    "reindex": reindex.run_reindex_step,
    "extract": extraction.run_extraction_step,
    "sync": connector_runs.run_sync_step,
}


def run_job_to_completion(
    conn: Connection, kb: int, job_id: int, on_progress: Callable[[Job], None] = lambda job: None
) -> Job:
    """Run a job in this process, or wait for the worker that is running it.

    It stays unfinished if a model is unavailable.
    """
    job = queue.get_job(conn, kb, job_id)
    while not job.finished_at:
        on_progress(job)
        updated_job = queue.run_job_steps(conn, job, JOB_STEPS[job.kind], 0)
        if updated_job is None:
            time.sleep(0.1)
        elif updated_job.error:
            return updated_job
        job = updated_job or queue.get_job(conn, kb, job_id)
    on_progress(job)
    return job


def run_all_jobs(conn: Connection, kb: int) -> None:
    """Run all jobs of knowledge base `kb` in this process, including jobs that they queue."""
    attempted_ids: set[int] = set()
    while pending_ids := [job.id for job in queue.list_unfinished_jobs(conn, kb) if job.id not in attempted_ids]:
        attempted_ids.add(run_job_to_completion(conn, kb, pending_ids[0]).id)
