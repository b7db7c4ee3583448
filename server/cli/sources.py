"""Commands that list, delete and restore the sources of facts."""

from typing import Annotated, Literal

import typer

from server.cli.console import JsonOption, KbArgument, ReasonOption, open_as_operator, print_result

commands = typer.Typer()
source_commands = typer.Typer(help="The imports, documents and notes that facts come from.", no_args_is_help=True)
commands.add_typer(source_commands, name="source")


@source_commands.command("list")
def list_sources(
    kb: KbArgument,
    kind: Annotated[
        Literal["import", "file", "web", "note"] | None, typer.Option(help="List only sources of this kind.")
    ] = None,
    deleted: Annotated[bool, typer.Option("--deleted", help="List deleted sources instead.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List sources, newest first."""
    from graph.documents import queries
    from graph.query.snapshot import open_snapshot

    with open_as_operator(kb) as (conn, auth):
        snapshot, document_filter = open_snapshot(conn, auth), queries.DocumentFilter(kind, deleted=deleted)
        entries = queries.list_documents(
            snapshot, document_filter, limit=queries.count_documents(snapshot, document_filter)
        )
    values = [{"id": snapshot.ids.encode("document", entry.id), **entry.to_json(snapshot.ids)} for entry in entries]
    lines = [
        f"{value['id']}  {value['kind']:6}  {value['recorded_at'][:19]}Z  {value['path']}  {value['date'] or ''}"
        for value in values
    ]
    print_result(as_json, values, [line.rstrip() for line in lines] or "No sources were found.")


@source_commands.command("delete")
def delete_source(kb: KbArgument, id: str, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Delete a source and withdraw its observations. It remains in the history."""
    from graph.services import documents

    with open_as_operator(kb) as (conn, auth):
        documents.delete_document(conn, auth, auth.knowledge_base.ids.decode("document", id), reason=reason)
    print_result(as_json, {"id": id}, f"Deleted. To undo: hitherto source restore {auth.knowledge_base.id} {id}")


@source_commands.command("restore")
def restore_source(kb: KbArgument, id: str, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Restore a deleted source, with its facts."""
    from graph.services import documents

    with open_as_operator(kb) as (conn, auth):
        documents.restore_document(conn, auth, auth.knowledge_base.ids.decode("document", id), reason=reason)
    print_result(as_json, {"id": id}, "Restored.")
