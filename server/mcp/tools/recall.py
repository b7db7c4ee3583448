"""The `recall` tool. Its service is imported lazily, because numpy is slow to load."""

from collections.abc import Iterator, Sequence
from functools import partial

from pydantic import Field

from graph.model.ids import IdCodec
from graph.services.recall.items import (
    DEFAULT_TOKEN_BUDGET,
    SECTION_TITLES,
    RecalledFact,
    RecalledItem,
    RecalledPassage,
    RecallResult,
    sort_for_display,
    strip_clock_time,
)
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import format_ref, resolve_entity
from server.mcp.formatting import to_single_line
from server.mcp.results import Json, Row, RowLists, ToolResult
from server.mcp.tool import ToolCall, declare_tool
from server.mcp.tools.search import WEB_CONTENT_WARNING

_OUTPUT_SCHEMA = {
    "period": dict | None,
    "facts": [{
        "id": str, "subject": str, "predicate": str, "object": str, "valid_from": str | None, "valid_to": str | None,
        "status": str, "qualifiers": dict, "action": str, "document_id": str, "date": str, "section": str,
        "ambiguous_date": bool,
    }],
    "passages": [{
        "document_id": str, "text": str, "date": str | None, "outdated": bool, "superseded_by": str, "web": bool,
        "section": str,
    }],
}  # fmt: skip


class RecallArguments(ReadArguments):
    query: str | None = Field(None, description="A question, with any time in words. Omit for a briefing")
    at: str | None = Field(None, description="Valid time; overrides the query's")
    since: str | None = None
    until: str | None = None
    entities: list[str] = Field(default_factory=list, max_length=8)
    tags: list[str] = Field(default_factory=list)


@declare_tool("recall", _OUTPUT_SCHEMA, token_budget=DEFAULT_TOKEN_BUDGET)
def recall_knowledge(call: ToolCall, arguments: RecallArguments) -> ToolResult:
    """Start here. Answer a question with the facts and passages that are true now, or were true at the time it names,
    with dates; outdated ones are marked. Without a query, get a briefing for the start of a task.

    A fact's `status` is `current`, `ended`, `disputed` or `unreviewed`. An unreviewed fact is a pending proposal, and
    has an `action` if it would end or correct a fact. A passage's `text` is a verbatim excerpt. It is `outdated` if a
    later note replaces it, or if its facts have all ended or been corrected; `superseded_by` is then the later
    document, where known. `period` is how the question's time was read: its `text`, its `focus` (`current`, `period`,
    `previous` or `earliest`), and a half-open `start` and `end`. `at`, or `since` and `until`, override it.
    `entities` are names or ids that the question or briefing is about, and `tags` keeps only what comes from notes with
    any of them. In a briefing, each item has a `section`: `conflicts`, `deadlines`, `decisions`, `changes` or `notes`.
    A fact that has not started yet has the status `upcoming`. A proposal with `ambiguous_date` is given month first.
    Fields that do not apply to an item are omitted.
    """
    from extract.services import recall

    snapshot = call.open_snapshot(arguments)
    # The budget sets the number of candidates. A cursor carries the first page's, so that later pages have the same.
    token_budget = call.position.after or arguments.token_budget or DEFAULT_TOKEN_BUDGET
    result = recall.recall_knowledge(
        snapshot, arguments.query, since=arguments.since, until=arguments.until,
        entities=[resolve_entity(snapshot, reference) for reference in arguments.entities], tags=arguments.tags,
        token_budget=token_budget, is_historical=bool(arguments.as_of or arguments.before),
    )  # fmt: skip
    rows = [Row(item.to_json(snapshot.ids), str(index), token_budget) for index, item in enumerate(result.items)]
    has_web_text = any(isinstance(item, RecalledPassage) and item.document.kind == "web" for item in result.items)
    return ToolResult(
        format_heading(result),
        {"period": result.time.to_json()},
        {"items": rows},
        notes=[*result.notes, WEB_CONTENT_WARNING] if has_web_text else result.notes,
        render_rows=partial(_render_rows, snapshot.ids, result.items),
    )


def format_heading(result: RecallResult) -> str:
    is_newest_first = result.time.focus in ("current", "period")
    if result.items:
        heading = (
            "Briefing."
            if result.is_briefing
            else "Best matches, newest first."
            if is_newest_first
            else "Best matches, oldest first."
        )
    else:
        heading = "Nothing to report." if result.is_briefing else "Nothing relevant is recorded."
    if result.time.text and result.time.source != "at":
        heading += f' "{to_single_line(result.time.text)}" is read as {result.time}.'
    return heading


def format_items(ids: IdCodec, items: Sequence[RecalledItem]) -> Iterator[str]:
    """Yield the lines of `items`, which are in reading order. Consecutive excerpts of a document share a header."""
    section, previous_header = None, None
    for item in items:
        if item.section and item.section != section:
            section = item.section
            yield f"{SECTION_TITLES[section]}:"
        if isinstance(item, RecalledFact):
            previous_header = None
            yield _format_fact(ids, item)
            continue
        if (header := _format_passage_header(ids, item)) != previous_header:
            previous_header = header
            yield header
        # Prefix each line as a quotation, so that stored text cannot imitate another item or a server message.
        yield from (f"> {line}" for line in item.text.splitlines() if line.strip())


def serialize_items(ids: IdCodec, items: Sequence[RecalledItem]) -> Json:
    return {
        "facts": [item.to_json(ids) for item in items if isinstance(item, RecalledFact)],
        "passages": [item.to_json(ids) for item in items if isinstance(item, RecalledPassage)],
    }


def _render_rows(ids: IdCodec, all_items: Sequence[RecalledItem], lists: RowLists) -> tuple[Json, list[str]]:
    """Render one page. The text of a row is its index in `all_items`."""
    items = sort_for_display([all_items[int(row.text)] for row in lists["items"]])
    return serialize_items(ids, items), list(format_items(ids, items))


def _format_fact(ids: IdCodec, item: RecalledFact) -> str:
    status = "" if item.status == "current" else f"{item.status.upper()}: "
    action = "" if item.action == "add" else f"{item.action}: "
    stated = f"stated {strip_clock_time(item.date)}" if item.date and not item.valid_from else ""
    details = "; ".join(filter(None, (item.details_text, stated)))
    sentence = f"{status}{action}{item.subject} {item.predicate.label} {item.object}"
    sentence = f"{sentence} ({details})" if details else sentence
    return f"- {to_single_line(sentence)} [{format_ref(ids, item.id_kind, item.id)}]"


def _format_passage_header(ids: IdCodec, item: RecalledPassage) -> str:
    document = item.document
    parts = (
        strip_clock_time(document.document_date),
        document.kind != "note" and to_single_line(document.filename),
        document.kind == "web" and "(web)",
        f"[{format_ref(ids, 'document', document.id)}]",
        item.outdated and "OUTDATED",
        item.superseded_by and f"by {format_ref(ids, 'document', item.superseded_by)}",
    )
    return " ".join(part for part in parts if part)
