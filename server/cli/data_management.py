"""Data management commands: export, backup and restore."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from graph.errors import InvalidInputError
from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result

commands = typer.Typer()

_FORMAT_BY_SUFFIX = {".nt": "ntriples", ".jsonld": "jsonld", ".json": "jsonld"}


@commands.command("export")
def export_knowledge_base(
    kb: KbArgument,
    format: Annotated[
        str | None, typer.Option(help="turtle, jsonld or ntriples.  [default: by file extension, or turtle]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write to this file instead of standard output.")
    ] = None,
    base: Annotated[str | None, typer.Option(help="The base IRI of the exported resources.")] = None,
    entity: Annotated[str | None, typer.Option(help="Export only this entity (id or name).")] = None,
    as_of: Annotated[str | None, typer.Option(help="Export the ledger as of this transaction time.")] = None,
    since: Annotated[str | None, typer.Option(help="Export only changes since an earlier export's `until`.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Export the full ledger of a knowledge base as RDF."""
    from export.service import ExportOptions, open_export
    from graph.model.time_values import format_rfc3339
    from server.atomic_write import open_atomic

    format = format or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "turtle")
    if as_json and not output and format != "jsonld":
        raise InvalidInputError(
            "With --json, standard output is one JSON value. Add --output FILE, or --format jsonld."
        )
    with (
        open_as_operator(kb) as (conn, auth),
        open_export(conn, auth, ExportOptions(format, base, entity, as_of, since)) as rdf_export,
        open_atomic(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        byte_count = sum(map(file.write, rdf_export.chunks))
    if output:
        until = format_rfc3339(rdf_export.until)
        value = {"path": output, "format": format, "bytes": byte_count, "until": until}
        print_result(as_json, value, f"Wrote {byte_count:,} bytes to {output}. For later changes, use --since {until}")


@commands.command("backup")
def back_up_database(file: Path, as_json: JsonOption = False) -> None:
    """Write every knowledge base, document, account and token to one file. Servers can keep running."""
    from server import database
    from server.backup import create_backup

    count = create_backup(database.get_dsn(), file)
    print_result(as_json, {"path": file, "bases": count}, f"Backed up {_format_knowledge_base_count(count)} to {file}.")


@commands.command("restore")
def restore_database(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Discard the current contents of the database.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Restore a backup into the embedded Postgres, or the database at HITHERTO_DATABASE_URL."""
    from server import database
    from server.backup import restore_backup

    count = restore_backup(database.get_dsn(), file, replace=replace)
    print_result(
        as_json,
        {"bases": count},
        f"Restored {_format_knowledge_base_count(count)}. Restart any server that uses this database.",
    )


def _format_knowledge_base_count(count: int) -> str:
    return "1 knowledge base" if count == 1 else f"{count} knowledge bases"
