"""One document: its text, its versions, and the facts that it supports."""

from itertools import pairwise
from typing import Annotated, NamedTuple
from urllib.parse import quote

from fastapi import APIRouter, Form, Query, Response

from graph.documents import queries
from graph.documents.comparison import find_dropped_spans
from graph.documents.queries import DocumentInfo
from graph.errors import NotFoundError
from graph.query import evidence
from graph.query.snapshot import Snapshot
from graph.services import documents, review
from web.dependencies import DocumentId, EditorContext, RequestedSnapshot, ViewerContext
from web.fact_form import FactForm, FactFormValues, parse_fact_form
from web.parameters import FormText, Integer, Parameters, QueryInteger, Text

router = APIRouter(prefix="/kb/{kb_id}/documents/{document_id}")

PAGE_CHARS = 20_000
MAX_OFFSET = 2**30
MAX_FACTS = 30


class DocumentQuery(Parameters):
    """`start` and `length` select a span to highlight, such as a quote or a search hit."""

    version: Integer = 0
    start: Integer = 0
    length: Integer = 0
    offset: Integer | None = None

    def get_page_offset(self) -> int:
        if self.offset is not None:
            return min(self.offset, MAX_OFFSET)
        if self.length and self.start > PAGE_CHARS // 2:
            return min(self.start - PAGE_CHARS // 4, MAX_OFFSET)
        return 0


class TextSegment(NamedTuple):
    text: str
    is_highlighted: bool
    is_dropped: bool
    is_highlight_start: bool


class QuotedFactForm(FactForm):
    quote: Text = ""


@router.get("")
def show_document(
    ctx: ViewerContext, snapshot: RequestedSnapshot, document_id: DocumentId, query: Annotated[DocumentQuery, Query()]
) -> Response:
    from extract.services import extraction

    latest, history, selected_version = _load_versions(snapshot, document_id, query.version)
    offset = query.get_page_offset()
    text, total_chars = queries.read_document_text(snapshot, selected_version, start=offset, length=PAGE_CHARS)
    dropped_spans = []
    if selected_version.version != latest.version:
        dropped_spans = find_dropped_spans(text, queries.read_document_text(snapshot, latest)[0])
    return ctx.render(
        "documents/document.html",
        snapshot=snapshot,
        latest=latest,
        history=history,
        selected_version=selected_version,
        text=text,
        segments=_split_text(text, (query.start - offset, query.start - offset + query.length), dropped_spans),
        has_dropped_text=bool(dropped_spans),
        previous_url=ctx.build_current_url(offset=max(offset - PAGE_CHARS, 0)) if offset else None,
        next_url=ctx.build_current_url(offset=offset + PAGE_CHARS) if offset + PAGE_CHARS < total_chars else None,
        supported_facts=evidence.list_facts_from_source(snapshot, "document", latest.id, limit=MAX_FACTS + 1),
        max_facts=MAX_FACTS,
        reader_warnings=queries.list_reader_warnings(snapshot, latest.id, selected_version.version),
        extraction=extraction.get_extraction_status(snapshot, latest.id),
    )


@router.get("/original")
def download_original(snapshot: RequestedSnapshot, document_id: DocumentId, version: QueryInteger = 0) -> Response:
    """Send the file as an untyped attachment, so that a browser never renders uploaded HTML on this origin."""
    _, _, document = _load_versions(snapshot, document_id, version)
    filename = f"{document.filename}.txt" if document.kind in ("note", "import") else document.filename
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}"}
    content = queries.read_original_file(snapshot, document)
    return Response(content, media_type="application/octet-stream", headers=headers)


@router.post("/delete")
def delete_document(ctx: EditorContext, document_id: DocumentId, reason: FormText = "") -> Response:
    documents.delete_document(ctx.conn, ctx.auth, document_id, reason=reason)
    return ctx.redirect(
        ctx.build_object_url("document", document_id), "Deleted, with the facts that only it supported."
    )


@router.post("/restore")
def restore_document(ctx: EditorContext, document_id: DocumentId, reason: FormText = "") -> Response:
    documents.restore_document(ctx.conn, ctx.auth, document_id, reason=reason)
    return ctx.redirect(ctx.build_object_url("document", document_id), "Restored, with its facts.")


@router.post("/extract")
def extract_facts(ctx: EditorContext, document_id: DocumentId) -> Response:
    from extract.services import extraction

    extraction.enqueue_extraction(ctx.conn, ctx.auth, [document_id])
    return ctx.redirect(
        ctx.build_object_url("document", document_id), "It is being read. What is found will wait in Review."
    )


@router.get("/fact")
def show_fact_form(ctx: EditorContext, snapshot: RequestedSnapshot, document_id: DocumentId) -> Response:
    document = queries.get_document(snapshot, document_id)
    sentence = queries.read_document_text(snapshot, document)[0] if document.kind == "note" else ""
    return ctx.render(
        "documents/fact.html", snapshot=snapshot, document=document, sentence=sentence, fields=FactFormValues()
    )


@router.post("/fact")
def add_quoted_fact(
    ctx: EditorContext, snapshot: RequestedSnapshot, document_id: DocumentId, form: Annotated[QuotedFactForm, Form()]
) -> Response:
    sentence = form.quote.replace("\r\n", "\n")
    review.add_missed_fact(ctx.conn, ctx.auth, document_id, sentence, parse_fact_form(form, snapshot))
    return ctx.redirect(ctx.build_object_url("document", document_id), "The fact is added, with its quote.")


def _split_text(text: str, highlight: tuple[int, int], dropped_spans: list[tuple[int, int]]) -> list[TextSegment]:
    offsets = {min(max(offset, 0), len(text)) for span in (highlight, *dropped_spans) for offset in span}
    dropped_offsets = {offset for span in dropped_spans for offset in range(*span)}
    return [
        TextSegment(
            text[start:end], highlight[0] <= start < highlight[1], start in dropped_offsets, start == highlight[0]
        )
        for start, end in pairwise(sorted({0, len(text), *offsets}))
    ]


def _load_versions(
    snapshot: Snapshot, document_id: int, version: int
) -> tuple[DocumentInfo, list[DocumentInfo], DocumentInfo]:
    """Return the document's latest state, its history, and its state at `version`, where 0 means the latest."""
    latest = queries.get_document(snapshot, document_id, include_deleted=True)
    history = queries.list_document_history(snapshot, latest.id)
    for document in history:
        if document.version == (version or latest.version):
            return latest, history, document
    raise NotFoundError(f"This document has no version {version}. The latest is {latest.version}.")
