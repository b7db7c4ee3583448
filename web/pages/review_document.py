"""Reviewing one document: its marked text beside its pending proposals, grouped by entity."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from graph.documents import queries as document_queries
from graph.query.snapshot import open_snapshot
from graph.review import document_layout, priority, queries
from graph.review.priority import Priority
from graph.review.repeats import fold_repeats
from graph.services import review
from web.dependencies import DocumentId, EditorContext, RequestedSnapshot, ViewerContext
from web.fact_form import FactFormValues, parse_fact_form
from web.pages.document import QuotedFactForm
from web.parameters import QueryInteger

router = APIRouter(prefix="/kb/{kb_id}/documents/{document_id}/review")

PAGE_SIZE = 200
MAX_UNTRIMMED_CHARS = 100_000
CONTEXT_CHARS = 2_000
MAX_PAGE_CHARS = 400_000


@router.get("")
def show_document_review(
    ctx: ViewerContext, snapshot: RequestedSnapshot, document_id: DocumentId, after: QueryInteger = 0
) -> Response:
    document = document_queries.get_document(snapshot, document_id)
    text, _ = document_queries.read_document_text(snapshot, document)
    proposal_filter = queries.ProposalFilter(document_id=document_id)
    proposals = queries.list_proposals(snapshot, proposal_filter, after=after, limit=PAGE_SIZE + 1)
    next_url = ctx.build_current_url(after=proposals[PAGE_SIZE - 1].id) if len(proposals) > PAGE_SIZE else None
    proposals = proposals[:PAGE_SIZE]
    spans = [span for proposal in proposals for span in document_layout.locate_spans(proposal, document_id, text)]
    start, end = 0, len(text)
    if end > MAX_UNTRIMMED_CHARS:
        start = max(min((span.start for span in spans), default=0) - CONTEXT_CHARS, 0)
        end = min(max((span.end for span in spans), default=0) + CONTEXT_CHARS, start + MAX_PAGE_CHARS, end)
    priorities = priority.rank_proposals(snapshot, proposal_filter).priorities
    return ctx.render(
        "review/document.html",
        snapshot=snapshot,
        document=document,
        segments=document_layout.split_text(text, spans, start, end),
        is_trimmed=end - start < len(text),
        groups=document_layout.group_by_entity(fold_repeats(proposals)),
        previewed_ids=[id for id, value in priorities.items() if value == Priority.CHANGES_FACT],
        next_url=next_url,
    )


@router.get("/fact")
def show_missed_fact_form(ctx: EditorContext, snapshot: RequestedSnapshot, document_id: DocumentId) -> Response:
    document = document_queries.get_document(snapshot, document_id)
    return ctx.render("review/selection.html", snapshot=snapshot, document=document, fields=FactFormValues())


@router.post("/fact")
def add_missed_fact(
    ctx: EditorContext, snapshot: RequestedSnapshot, document_id: DocumentId, form: Annotated[QuotedFactForm, Form()]
) -> Response:
    sentence = form.quote.replace("\r\n", "\n")
    added_id = review.add_missed_fact(ctx.conn, ctx.auth, document_id, sentence, parse_fact_form(form, snapshot))
    snapshot = open_snapshot(ctx.conn, ctx.auth)
    return ctx.render("review/added.html", snapshot=snapshot, proposal=queries.get_proposals(snapshot, [added_id])[0])
