"""The `entity` tool, which returns one view of each referenced resource."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Annotated, Literal

from pydantic import Field

from graph.documents import queries
from graph.documents.queries import DocumentInfo
from graph.errors import InvalidInputError, NotFoundError
from graph.ledger.entities import Entity
from graph.query import duplicates, rules
from graph.query.derived import DerivedFact
from graph.query.snapshot import Snapshot
from server.mcp import serializers
from server.mcp.arguments import ReadArguments
from server.mcp.formatting import format_value, to_single_line
from server.mcp.results import Json, Row, RowLists, ToolResult
from server.mcp.tool import ToolCall, declare_tool
from server.mcp.tools import entity_cards, entity_lineage
from server.mcp.tools.entity_cards import ResolvedRef, Resource

VIEWS_BY_KIND = {
    "entity": ("card", "record", "evidence", "history", "lineage", "versions", "similar"),
    "fact": ("card", "record", "evidence", "history", "lineage"),
    "derived": ("card", "record", "evidence", "history", "lineage"),
    "rule": ("card", "record", "lineage", "versions"),
    "document": ("card", "record", "lineage", "versions", "content", "similar"),
    "proposal": ("card", "record", "evidence", "history", "lineage"),
}
_ARGUMENTS_BY_VIEW = {
    "record": ("field",),
    "lineage": ("direction",),
    "content": ("start_line", "lines", "grep", "context_lines", "version"),
}


class EntityArguments(ReadArguments):
    refs: list[Annotated[str, Field(max_length=600)]] = Field(
        min_length=1, max_length=20, description="kind:id, or entity:name"
    )
    view: Literal["card", "record", "evidence", "history", "lineage", "versions", "content", "similar"] = "card"
    field: str | None = Field(None, description="record: a dotted path")
    direction: Literal["upstream", "downstream"] | None = None
    start_line: int = Field(1, ge=1)
    lines: int = Field(40, ge=1, le=entity_lineage.MAX_ITEMS_PER_REF - 1)
    grep: str | None = Field(None, description="content: text to find")
    context_lines: int = Field(0, ge=0, le=20)
    version: int | None = None


@declare_tool("entity", {"view": str, "results": [dict]})
def inspect_references(call: ToolCall, arguments: EntityArguments) -> ToolResult:
    """Inspect entity, fact, derived, rule, document or proposal references. Views: evidence (quotes and who confirmed),
    history (who changed it), lineage (a proof, or dependents), content (a document's lines).

    A reference is `kind:` and an id, or the short form in text replies (`fact:3fa1-2f`). An entity or a rule can also
    be given by name, and a full id needs no kind.

    | View | Applies to | Returns | Arguments |
    |---|---|---|---|
    | `card` | all | a summary, and `available_views` | |
    | `record` | all | every field in `record`, or one in `value` | `field` |
    | `evidence` | entity, fact, derived, proposal | each quote with its passage, import row or manual entry; who \
confirmed it; unreviewed repeats | |
    | `history` | entity, fact, derived, proposal | each change with its author and reason | |
    | `lineage` | all | `upstream` (the default for a derived fact): its proof at that time, by `depth`. `downstream`: \
the facts or conclusions that depend on it | `direction` |
    | `versions` | entity, rule, document | each version | |
    | `content` | document | numbered lines: a range, or those that contain `grep`, ignoring case | `start_line`, \
`lines`, `grep`, `context_lines`, `version` |
    | `similar` | entity, document | possible duplicate entities, with reasons; semantically similar documents | |

    Each item of `results` has `ref`, `kind`, `id` and `title`, and then the card's or record's fields, or `items`. A
    result can continue on the next page. A reference returns up to 500 items, and a final `truncated` item if there
    are more. A reference that fails has `error`; if all fail, the call fails.
    """
    arguments.reject_unused(_ARGUMENTS_BY_VIEW.get(arguments.view, ()), f"view {arguments.view}")
    snapshot, references = call.open_snapshot(arguments), [reference.strip() for reference in arguments.refs]
    for reference in references:
        entity_cards.get_ref_kind(snapshot, reference)
    headers: list[tuple[Json, str]] = []
    rows: list[Row] = []
    failures = []
    for ref_index, reference in enumerate(references):
        try:
            header, text, items = _build_view(snapshot, arguments, entity_cards.resolve_ref(snapshot, reference))
        except (InvalidInputError, NotFoundError) as error:
            header, text, items = {"error": str(error)}, to_single_line(f"{reference}: {error}"), []
            failures.append(error)
        headers.append(({"ref": reference, **header}, text))
        rows += [Row((ref_index, item.data), item.text) for item in items] or [Row((ref_index, header), "")]
    if len(failures) == len(references):
        raise failures[0]

    def group_by_reference(lists: RowLists) -> tuple[Json, list[str]]:
        results, lines = [], []
        for ref_index, members in groupby(lists["results"], lambda row: row.data[0]):
            (header, text), items = headers[ref_index], [row for row in members if row.text]
            results.append(header | {"items": [row.data[1] for row in items]} if items else header)
            lines += [text, *(row.text for row in items)]
        return {"results": results}, lines

    notes = rules.describe_missing_conclusions(snapshot) if arguments.view == "lineage" else []
    return ToolResult(
        f"View: {arguments.view}.",
        {"view": arguments.view},
        {"results": rows},
        notes=notes,
        render_rows=group_by_reference,
    )


def _build_view(
    snapshot: Snapshot, arguments: EntityArguments, resolved_ref: ResolvedRef
) -> tuple[Json, str, list[Row]]:
    """Return the header of one reference, as fields and as text, and its items."""
    kind, resource = resolved_ref
    if arguments.view not in VIEWS_BY_KIND[kind]:
        raise InvalidInputError(
            f"The views of {kind} references are {', '.join(VIEWS_BY_KIND[kind])}; {arguments.view} is not one."
        )
    title = entity_cards.format_title(snapshot, resource)
    header = {"kind": kind, "id": snapshot.ids.encode(kind, resource.id), "title": title}
    if arguments.view == "card":
        fields = entity_cards.build_card(snapshot, resource) | {"available_views": VIEWS_BY_KIND[kind]}
    elif arguments.view == "record":
        record = entity_cards.build_record(snapshot, arguments, resource)
        fields = {"value": entity_cards.get_field(record, arguments.field)} if arguments.field else {"record": record}
    else:
        items = list(islice(_iter_view_items(snapshot, arguments, resource), entity_lineage.MAX_ITEMS_PER_REF + 1))
        if len(items) > entity_lineage.MAX_ITEMS_PER_REF:
            items[-1] = entity_lineage.build_truncation_row(
                f"Only the first {entity_lineage.MAX_ITEMS_PER_REF} are listed. Narrow the request, or use query_sql."
            )
        return header | {"items": []}, title + ("" if items else f"\n- no {arguments.view} to show"), items
    details = [f"- {key}: {format_value(value)}" for key, value in fields.items() if value != []]
    return header | fields, "\n".join([title, *details]), []


def _iter_view_items(snapshot: Snapshot, arguments: EntityArguments, resource: Resource) -> Iterator[Row]:
    if arguments.view == "lineage":
        direction = arguments.direction or ("upstream" if isinstance(resource, DerivedFact) else "downstream")
        return (
            entity_lineage.iter_upstream(snapshot, resource)
            if direction == "upstream"
            else entity_lineage.iter_downstream(snapshot, resource)
        )
    if arguments.view == "content":
        assert isinstance(resource, DocumentInfo)
        return _iter_content_lines(snapshot, arguments, resource)
    handlers = {
        "evidence": entity_lineage.iter_evidence,
        "history": entity_lineage.iter_history,
        "versions": entity_lineage.iter_versions,
        "similar": _iter_similar,
    }
    return handlers[arguments.view](snapshot, resource)


def _iter_content_lines(snapshot: Snapshot, arguments: EntityArguments, entry: DocumentInfo) -> Iterator[Row]:
    if arguments.version is not None:
        states = {state.version: state for state in queries.list_document_history(snapshot, entry.id)}
        if arguments.version not in states:
            raise NotFoundError(f"The document has no version {arguments.version}. The latest is {max(states)}.")
        entry = states[arguments.version]
    elif entry.invalidated_at:
        raise NotFoundError("The document has been deleted. To read it, pass an as_of before the deletion.")
    if unused_arguments := arguments.model_fields_set & ({"lines"} if arguments.grep else {"context_lines"}):
        condition = "with" if arguments.grep else "without"
        raise InvalidInputError(f"{unused_arguments.pop()} is not accepted {condition} grep.")
    lines = queries.read_document_text(snapshot, entry)[0].splitlines()
    start_index = arguments.start_line - 1
    if start_index >= max(len(lines), 1):
        raise InvalidInputError(f"start_line {arguments.start_line} is past the end of the {len(lines)} lines.")
    end = len(lines) if arguments.grep else min(start_index + arguments.lines, len(lines))
    search_text, context_lines, next_index = (arguments.grep or "").casefold(), arguments.context_lines, 0
    for match_index in (index for index in range(start_index, end) if search_text in lines[index].casefold()):
        first_index = max(match_index - context_lines, next_index)
        next_index = min(match_index + context_lines + 1, len(lines))
        for index in range(first_index, next_index):
            yield Row({"line": index + 1, "text": lines[index]}, f"{index + 1}: {lines[index]}")
    if end < len(lines):
        yield entity_lineage.build_truncation_row(
            f"The document has {len(lines)} lines. Continue with start_line={end + 1}."
        )


def _iter_similar(snapshot: Snapshot, resource: Resource) -> Iterator[Row]:
    if isinstance(resource, Entity):
        for candidate in duplicates.find_entity_duplicates(snapshot, resource):
            data = serializers.serialize_entity(snapshot, candidate.second) | {
                "score": round(candidate.score, 3),
                "reasons": candidate.reasons,
            }
            yield Row(
                data,
                to_single_line(
                    f"- {entity_cards.format_title(snapshot, candidate.second)}: {'; '.join(candidate.reasons)}"
                ),
            )
        return
    from graph.search import retrieval  # imports numpy, which would slow server startup

    for hit in retrieval.find_similar_documents(snapshot, resource.id):
        data = hit.document.to_json(snapshot.ids) | {"score": round(hit.score, 3)}
        yield Row(data, f"- {serializers.format_document(snapshot.ids, hit.document)}, similarity {hit.score:.2f}")
