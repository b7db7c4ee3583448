"""`hitherto add`: adding documents from files and directories."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graph.errors import InvalidInputError, UnavailableError
from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result, sanitize_line
from server.cli.progress import JOB_LABELS, create_progress_bar, run_job_with_progress

if TYPE_CHECKING:
    from extract.connectors.filesystem import FileScan
    from extract.connectors.protocol import UploadOutcome
    from graph.auth.permissions import AuthContext
    from graph.db.connection import Connection

commands = typer.Typer()

_MAX_PATHS_SHOWN = 50


@commands.command("add")
def add_documents(
    kb: KbArgument,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files and directories.")],
    date: Annotated[str | None, typer.Option(help="The document date, such as 2024-03-15.")] = None,
    category: Annotated[str | None, typer.Option(help="A label that search can filter by.")] = None,
    extract: Annotated[
        bool | None,
        typer.Option(help="Extract facts.  [default: from files, not directories]", show_default=False),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep adding files as they change, until Ctrl-C.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Add documents. A changed file becomes a new version, and an unchanged file is skipped."""
    from extract.connectors import filesystem

    def add_batch(scan_result: FileScan) -> bool:
        with open_as_operator(kb) as (conn, auth):
            return _add_and_report(conn, auth, scan_result, date, category, extract, as_json)

    if not watch:
        raise typer.Exit(0 if add_batch(filesystem.scan_files(paths)) else 1)

    for scan_result in _watch_files(paths):
        add_batch(scan_result)


def _watch_files(paths: list[Path]) -> Iterator[FileScan]:
    """Yield a scan of all `paths`, and then a scan of each batch of changed files, until interrupted."""
    import watchfiles

    from extract.connectors import filesystem

    if missing_paths := [path for path in paths if not path.exists()]:
        raise InvalidInputError(f"{missing_paths[0]} does not exist, so it cannot be watched.")
    # Watch a file's directory, because editors save by replacing the file. The first scan runs after the watch starts.
    roots = {path.resolve() if path.is_dir() else path.resolve().parent for path in paths}
    is_recursive = any(path.is_dir() for path in paths)
    batches = watchfiles.watch(
        *roots, recursive=is_recursive, rust_timeout=200, yield_on_timeout=True, raise_interrupt=False
    )
    for batch_index, changes in enumerate(batches):
        if batch_index == 0:
            yield filesystem.scan_files(paths)
        elif changes:
            scan_result = filesystem.scan_files(paths).restrict_to({Path(name) for _, name in changes})
            if scan_result.files:
                yield scan_result


def _add_and_report(
    conn: Connection,
    auth: AuthContext,
    scan_result: FileScan,
    date: str | None,
    category: str | None,
    extract: bool | None,
    as_json: bool,
) -> bool:
    """Add the scanned files, run the follow-up jobs and print a report. Return whether no file failed."""
    from extract.connectors import filesystem
    from extract.services import documents
    from graph.jobs import queue
    from graph.search import embeddings, indexing

    with suppress(UnavailableError):  # the embedding job reports this error below
        embeddings.load_embedder(indexing.get_embedding_model_name(conn, auth.kb))
    with create_progress_bar() as progress:
        explicit_sources = {filesystem.get_file_source(file) for file in scan_result.explicit_files}
        pending_outcomes = documents.add_documents(
            conn,
            auth,
            filesystem.read_uploads(conn, auth.kb, scan_result, category),
            date=date,
            extract=(lambda upload: upload.source in explicit_sources) if extract is None else extract,
        )
        outcomes = [
            *progress.track(pending_outcomes, len(scan_result.files), description="Reading"),
            *scan_result.failed,
        ]
        extraction_job_ids = sorted({outcome.extraction_job_id for outcome in outcomes if outcome.extraction_job_id})
        pending_jobs = queue.list_unfinished_jobs(conn, auth.kb, "embed")
        pending_jobs += [queue.get_job(conn, auth.kb, job_id) for job_id in extraction_job_ids]
        finished_jobs = [run_job_with_progress(conn, job, progress) for job in pending_jobs]
    notes = [f"{JOB_LABELS[job.kind]} has not finished: {job.error}" for job in finished_jobs if job.error]
    for job in finished_jobs:
        notes += [
            f"Extraction failed for {item.path}: {item.reason}"
            for item in queue.list_job_items(conn, auth, job.id)
            if item.reason
        ]

    report = documents.build_upload_report(auth.knowledge_base.ids, outcomes)
    lines = _format_outcomes(outcomes, len(scan_result.skipped))
    if extraction_job_ids:
        lines.append(f"To review the proposed facts: hitherto review list {auth.knowledge_base.id}")
    print_result(as_json, report | {"skipped": list(map(str, scan_result.skipped)), "notes": notes}, lines)
    sys.stdout.flush()
    file_errors = [f"{outcome.path}: {outcome.reason}" for outcome in outcomes if outcome.reason]
    file_warnings = [f"{outcome.path}: {warning}" for outcome in outcomes for warning in outcome.warnings]
    for line in notes + file_warnings + file_errors:
        print(sanitize_line(line), file=sys.stderr)
    return all(outcome.status != "failed" for outcome in outcomes)


def _format_outcomes(outcomes: list[UploadOutcome], skipped_count: int) -> list[str]:
    """Return a line for each of the first new versions, and a summary line."""
    lines = []
    for outcome in outcomes:
        if outcome.is_new:
            suffix = f" (version {outcome.version})" if outcome.status == "updated" else ""
            lines.append(f"{outcome.status}: {outcome.path}{suffix}")
    counts = Counter(outcome.status for outcome in outcomes)
    summary = [f"{count:,} {status}" for status, count in counts.items()] or ["No documents found"]
    if skipped_count:
        summary.append(f"{skipped_count:,} skipped (symbolic links or unsupported types)")
    return [*lines[:_MAX_PATHS_SHOWN], ", ".join(summary) + "."]
