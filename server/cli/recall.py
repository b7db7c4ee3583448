"""The `recall` command."""

from typing import Annotated

import typer

from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result

commands = typer.Typer()


@commands.command("recall")
def recall_knowledge(
    kb: KbArgument,
    query: Annotated[str | None, typer.Argument(help="A question. Omit it for a briefing.")] = None,
    at: Annotated[str | None, typer.Option(help="The valid time. It overrides a time in the question.")] = None,
    since: Annotated[str | None, typer.Option(help="The start of a range of valid time.")] = None,
    until: Annotated[str | None, typer.Option(help="The end of a range of valid time.")] = None,
    as_of: Annotated[str | None, typer.Option(help="Read the knowledge base as it was then.")] = None,
    entity: Annotated[list[str] | None, typer.Option(help="An entity that it is about. Repeatable.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Use only notes with this tag. Repeatable.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100, help="The maximum number of facts and passages.")] = 15,
    as_json: JsonOption = False,
) -> None:
    """Answer a question with the facts and passages that are true now, or were true at the time that it names."""
    from extract.services import recall
    from graph.query.snapshot import open_snapshot
    from graph.services.recall.items import estimate_token_budget, sort_for_display
    from server.mcp.entity_refs import resolve_entity
    from server.mcp.tools.recall import format_heading, format_items, serialize_items

    with open_as_operator(kb) as (conn, auth):
        snapshot = open_snapshot(conn, auth, at=at, as_of=as_of)
        result = recall.recall_knowledge(
            snapshot, query, since=since, until=until, tags=tag or (), is_historical=bool(as_of),
            entities=[resolve_entity(snapshot, reference) for reference in entity or ()],
            token_budget=estimate_token_budget(limit),
        )  # fmt: skip
    items = sort_for_display(result.items[:limit])
    value = {"period": result.time.to_json(), **serialize_items(snapshot.ids, items), "notes": result.notes}
    print_result(as_json, value, [format_heading(result), *format_items(snapshot.ids, items), *result.notes])
