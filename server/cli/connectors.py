"""Commands that manage connectors."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result, sanitize_line

commands = typer.Typer()
connector_commands = typer.Typer(help="Sources that are read on a schedule.", no_args_is_help=True)
commands.add_typer(connector_commands, name="connector")


@connector_commands.command("add")
def add_connector(
    kb: KbArgument,
    kind: Annotated[str, typer.Argument(help="git, files, feed, github or sql.")],
    location: Annotated[str, typer.Argument(help="A URL or a directory.")],
    include: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Read only matching paths.")] = None,
    every: Annotated[str, typer.Option(metavar="DURATION", help="Such as 15m, 6h or 1d; or never.")] = "1h",
    extract: Annotated[bool, typer.Option("--extract", help="Propose facts from its documents.")] = False,
    branch: Annotated[str | None, typer.Option(help="git: the branch, if not the default one.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="files, github: the URL of the S3 or GitHub API.")] = None,
    query: Annotated[str | None, typer.Option(help="sql: one SELECT.")] = None,
    mapping: Annotated[
        list[str] | None, typer.Option("--map", metavar="COLUMN=TARGET", help="sql: as in import.")
    ] = None,
    region: Annotated[str | None, typer.Option(help="files: the bucket's region.")] = None,
    credential_stdin: Annotated[
        bool, typer.Option("--credential-stdin", help="Read a token or USER:PASSWORD from standard input.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Add a connector. A running server starts its first run within seconds."""
    from extract.connectors.protocol import ConnectorOptions
    from extract.readers.facts.column_mapping import parse_column_mapping
    from extract.services import connectors

    if kind in ("git", "files") and "://" not in location and Path(location).exists():
        location = str(Path(location).resolve())
    options = ConnectorOptions(include or (), branch, endpoint, region, query, parse_column_mapping(mapping or ()))
    credential = _read_credential() if credential_stdin else None
    with open_as_operator(kb) as (conn, auth):
        connector = connectors.add_connector(
            conn, auth, kind, location, options, credential=credential, every=every, extract=extract
        )
    message = f"Added {connector.name}. To run it now: hitherto connector run {auth.knowledge_base.id} {connector.id}"
    print_result(as_json, {"id": connector.id}, message)


@connector_commands.command("list")
def list_connectors(kb: KbArgument, as_json: JsonOption = False) -> None:
    """List connectors, each with its latest run."""
    from extract.connectors import repository
    from extract.services import connectors

    values, lines = [], []
    with open_as_operator(kb) as (conn, auth):
        for connector in connectors.list_connectors(conn, auth):
            every, failures = (
                connectors.format_interval(connector.run_interval),
                repository.list_failures(conn, connector),
            )
            last_run = {
                "status": connector.status, "at": connector.last_run_at, **connector.counts, "error": connector.error,
                "warnings": connector.warnings, "held": connector.held_reason,
                "failures": [{"path": path, "reason": reason} for path, reason in failures],
            }  # fmt: skip
            values.append({
                "id": connector.id, "kind": connector.kind, "name": connector.name, "location": connector.location,
                **connector.options, "every": every, "extract": connector.extract,
                "last_run": last_run if connector.status else None,
            })  # fmt: skip
            lines.append(f"{connector.id}  {connector.kind:6}  {connector.location}  every: {every}")
            if connector.status:
                lines.append(f"  {connector.status}: {connector.error or _format_counts(connector.counts)}")
    print_result(as_json, values, lines or "There are no connectors.")


@connector_commands.command("run")
def run_connector(
    kb: KbArgument,
    id: str,
    approve: Annotated[bool, typer.Option("--approve", help="sql: apply the result that is held.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a connector, and the indexing and extraction that follow. The exit status is 1 if anything failed."""
    from extract.connectors import repository
    from extract.services import connectors, job_handlers
    from graph.errors import UnavailableError

    with open_as_operator(kb) as (conn, auth):
        if approve:
            held_version = repository.get_connector(conn, auth.kb, id).held_version
            job_id = connectors.approve_held_result(conn, auth, id, held_version or "")
        else:
            job_id = connectors.start_run(conn, auth, id)
        job = job_handlers.run_job_to_completion(conn, auth.kb, job_id)
        if job.error:
            raise UnavailableError(job.error)
        connector = repository.get_connector(conn, auth.kb, id)
        failures = [f"{path}: {reason}" for path, reason in repository.list_failures(conn, connector)]
        if connector.counts["added"] or connector.counts["updated"]:
            job_handlers.run_all_jobs(conn, auth.kb)
    for message in filter(None, (*connector.warnings, *failures, connector.held_reason)):
        print(sanitize_line(message), file=sys.stderr)
    print_result(as_json, connector.counts, _format_counts(connector.counts))
    if failures:
        raise typer.Exit(1)


@connector_commands.command("credential")
def replace_credential(kb: KbArgument, id: str, as_json: JsonOption = False) -> None:
    """Replace a connector's credential with a line from standard input."""
    from extract.services import connectors

    with open_as_operator(kb) as (conn, auth):
        connectors.replace_credential(conn, auth, id, _read_credential())
    print_result(as_json, {"id": id}, "Replaced the credential.")


@connector_commands.command("remove")
def remove_connector(kb: KbArgument, id: str, as_json: JsonOption = False) -> None:
    """Remove a connector and its credential. Its documents and facts remain."""
    from extract.services import connectors

    with open_as_operator(kb) as (conn, auth):
        connectors.remove_connector(conn, auth, id)
    print_result(as_json, {"id": id}, "Removed. Its documents and facts remain.")


def _read_credential() -> str:
    return str(typer.prompt("Credential", hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()).strip()


def _format_counts(counts: dict[str, int]) -> str:
    labels = {"removed": "no longer in the source"}
    return ", ".join(f"{count:,} {labels.get(name, name)}" for name, count in counts.items())
