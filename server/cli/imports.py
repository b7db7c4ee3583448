"""Commands that import fact files and ontologies."""

import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from graph.errors import InvalidInputError
from server.cli.console import DRY_RUN_MESSAGE, DryRunOption, JsonOption, KbArgument, open_as_operator, print_result

if TYPE_CHECKING:
    from extract.imports.report import ImportReport

commands = typer.Typer()
ontology_commands = typer.Typer(help="The classes and predicates of a knowledge base.", no_args_is_help=True)
commands.add_typer(ontology_commands, name="ontology")


_MAX_INVALID_ROWS_SHOWN = 100
_MAX_NAMES_SHOWN = 30
_MAX_NOTES_SHOWN = 10


@commands.command("import")
def import_file(
    kb: KbArgument,
    file: Path,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Import the valid rows, and skip the others.")
    ] = False,
    dry_run: DryRunOption = False,
    date: Annotated[str | None, typer.Option(help="The date of the file's content.")] = None,
    map: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=TARGET", help="Map a column, as in Name=subject or Employer=works_at."),
    ] = None,
    source: Annotated[str | None, typer.Option(help="The name of the system that the file comes from.")] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="End the facts that only earlier files of --source state.")
    ] = False,
    sheet: Annotated[str | None, typer.Option(help="The worksheet to read.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="The field order of dates such as 03/04/2024.")
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal separator of numbers such as 1,234.")
    ] = None,
    same_name_decisions: Annotated[
        list[str] | None,
        typer.Option(
            "--same-name",
            metavar="NAME=COLUMN",
            help="The column that tells apart a wide table's rows with this name. NAME=same or *=same merges them.",
        ),
    ] = None,
    allow_missing_columns: Annotated[
        bool, typer.Option("--allow-missing-columns", help="Sync although a column is now missing or empty.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Import facts from CSV, TSV, a workbook, JSON Lines, RDF or a memory server's file, in one transaction."""
    from extract.imports.options import ImportOptions
    from extract.imports.same_names import parse_same_name_decisions
    from extract.readers.facts.column_mapping import parse_column_mapping
    from extract.readers.lenient_parsing import parse_lenient_time
    from extract.services.fact_import import import_facts
    from graph.auth.locales import load_locale

    with open_as_operator(kb) as (conn, auth):
        locale = load_locale(conn, auth.kb)
    document_date = parse_lenient_time(date or "", "--date", date_order or locale.date_order, zone=locale.zone)
    options = ImportOptions(
        skip_invalid, dry_run, document_date, source, sync, parse_column_mapping(map or []), sheet, date_order, decimal,
        parse_same_name_decisions(same_name_decisions or []), allow_missing_columns,
    )  # fmt: skip
    _tune_interpreter_for_import()
    with open_as_operator(kb) as (conn, auth):
        result = import_facts(conn, auth, file, options)
    if result.refused:
        if as_json:
            print_result(as_json, result.to_json(auth.knowledge_base.ids), "")
        hint = "Nothing was imported. Correct these rows, or pass --skip-invalid to import the others."
        raise InvalidInputError("\n".join([*_format_invalid_rows(result), hint]))
    lines = list(_format_summary(result, dry_run))
    if document_id := auth.knowledge_base.ids.encode_optional("document", result.document_id):
        lines.append(f"To undo: hitherto source delete {auth.knowledge_base.id} {document_id}")
    print_result(as_json, result.to_json(auth.knowledge_base.ids), lines)


@ontology_commands.command("upgrade")
def upgrade_ontology(kb: KbArgument, dry_run: DryRunOption = False, as_json: JsonOption = False) -> None:
    """Add the starter ontology's new classes and predicates. No existing term is changed."""
    from graph.services import ontology_upgrade

    with open_as_operator(kb) as (conn, auth):
        result = ontology_upgrade.upgrade_ontology(conn, auth, preview=dry_run)
    lines = [f"Added: {', '.join(result.added)}." if result.added else "The ontology is up to date."]
    if result.added and result.kept:
        lines.append(f"Already defined, and unchanged: {', '.join(result.kept)}.")
    if dry_run:
        lines.append(DRY_RUN_MESSAGE)
    print_result(as_json, {"added": result.added, "kept": result.kept}, lines)


@ontology_commands.command("import")
def import_ontology_file(
    kb: KbArgument, file: Path, dry_run: DryRunOption = False, as_json: JsonOption = False
) -> None:
    """Add the classes and properties of a Turtle, RDF/XML or JSON-LD file. Nothing is fetched."""
    from extract.readers import rdf
    from extract.readers.facts.files import open_bytes
    from extract.readers.facts.formats import translate_read_errors
    from extract.services.ontology_import import import_ontology

    with translate_read_errors(file.name), open_bytes(file) as stream:
        content = stream.read(rdf.MAX_RDF_BYTES + 1)
    with open_as_operator(kb) as (conn, auth):
        result = import_ontology(conn, auth, content, file.name, dry_run)
    lines = [
        f"{len(result.classes):,} classes and {len(result.predicates):,} predicates added, "
        f"{len(result.changed):,} changed, {result.unchanged:,} unchanged.",
        *_format_name_list("Prefixed, because the key was already in use", list(result.prefixed.values())),
    ]
    if dry_run:
        lines.append(DRY_RUN_MESSAGE)
    print_result(as_json, vars(result), lines)


def _tune_interpreter_for_import() -> None:
    """Tune the garbage collector and the GIL for a process that only imports.

    With the defaults, cycle detection takes a third of the import time, and Postgres idles for 5 ms whenever the writer
    thread waits for the GIL.
    """
    gc.set_threshold(500_000)
    sys.setswitchinterval(0.0005)


def _format_name_list(title: str, names: list[str]) -> Iterator[str]:
    if names:
        suffix = f" and {len(names) - _MAX_NAMES_SHOWN:,} more" if len(names) > _MAX_NAMES_SHOWN else ""
        yield f"{title}: {', '.join(names[:_MAX_NAMES_SHOWN])}{suffix}"


def _format_summary(result: ImportReport, dry_run: bool) -> Iterator[str]:
    counts = {
        "ended or changed": result.changed, "removed": result.removed, "in conflict": result.conflicts,
        "new entities": result.new_entities, "renamed": result.renamed,
    }  # fmt: skip
    extra_counts = "".join(f", {count:,} {label}" for label, count in counts.items() if count)
    yield f"{result.added:,} facts added, {result.unchanged:,} unchanged{extra_counts}."
    yield from _format_name_list("New predicates", result.new_predicates)
    yield from _format_name_list("New classes", result.new_classes)
    yield from _format_name_list("Ignored columns", result.ignored_columns)
    yield from result.notes[:_MAX_NOTES_SHOWN]
    if result.note_count > _MAX_NOTES_SHOWN:
        yield f"There are {result.note_count - _MAX_NOTES_SHOWN:,} more such notes."
    yield from _format_invalid_rows(result)
    if result.effects:
        yield from (f"+ {fact}" for fact in result.effects.added)
        yield from (f"~ {new}" for _, new in result.effects.revised)
        yield from (f"- {fact}" for fact in result.effects.removed)
    if dry_run:
        yield DRY_RUN_MESSAGE


def _format_invalid_rows(result: ImportReport) -> Iterator[str]:
    yield from (f"Row {row}: {reason}" for row, reason in result.invalid[:_MAX_INVALID_ROWS_SHOWN])
    if result.invalid_count > _MAX_INVALID_ROWS_SHOWN:
        yield f"There are {result.invalid_count - _MAX_INVALID_ROWS_SHOWN:,} more invalid rows; --json lists them."
