"""Running background jobs in the foreground, with a progress bar on standard error."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

    from graph.db.connection import Connection
    from graph.jobs.queue import Job

JOB_LABELS = {"embed": "Embedding", "extract": "Extracting facts", "reindex": "Reindexing"}


def run_job_with_progress(conn: Connection, job: Job, progress: Progress) -> Job:
    from extract.services import job_handlers

    task_id = progress.add_task(JOB_LABELS[job.kind])
    return job_handlers.run_job_to_completion(
        conn,
        job.kb,
        job.id,
        lambda current_job: progress.update(task_id, completed=current_job.done, total=current_job.total),
    )


def create_progress_bar() -> Progress:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
