"""The review queues of conflicts, unaccepted predicates, stale evidence and agents' document changes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from extract.connectors.repository import list_connectors
from graph.model.ontology import Predicate
from graph.query import conflicts, rules
from graph.query.snapshot import Snapshot
from graph.review import document_changes, provenance, stale_evidence
from graph.services import documents, facts, ontology, review
from web.context import PageContext
from web.dependencies import ChangeId, EditorContext, RequestedSnapshot, ViewerContext
from web.parameters import FormText, QueryInteger, QueryText

router = APIRouter(prefix="/kb/{kb_id}/review")

PAGE_SIZE = 20


def render_queue(ctx: PageContext, snapshot: Snapshot, template: str, **variables: object) -> Response:
    """Render `template` under the Review tabs, which show the size of each queue."""
    counts = {
        "conflicts": conflicts.count_open_conflicts(snapshot),
        "predicates": len(_find_unaccepted_predicates(snapshot)),
        "stale": stale_evidence.count_stale_evidence(snapshot),
        "documents": document_changes.count_pending_changes(snapshot),
    }
    stopped_rules = rules.list_stopped_rules(snapshot)
    return ctx.render(template, snapshot=snapshot, counts=counts, stopped_rules=stopped_rules, **variables)


@router.get("/conflicts")
def list_conflicts(
    ctx: ViewerContext, snapshot: RequestedSnapshot, entity: QueryText = "", after: QueryInteger = 0
) -> Response:
    entity_id = ctx.decode_optional_id("entity", entity)
    rows = conflicts.list_conflicts(snapshot, entity_id=entity_id, after=after, limit=PAGE_SIZE + 1)
    return render_queue(
        ctx,
        snapshot,
        "review_queues/conflicts.html",
        conflicts=rows[:PAGE_SIZE],
        reasons=conflicts.CONFLICT_REASONS,
        next_url=ctx.build_current_url(after=rows[PAGE_SIZE - 1].id) if len(rows) > PAGE_SIZE else None,
    )


@router.post("/conflicts/keep")
def keep_both_facts(ctx: EditorContext, one: FormText = "", other: FormText = "", conflict: QueryText = "") -> Response:
    fact_id, other_id = ctx.ids.decode("fact", one), ctx.ids.decode("fact", other)
    conflict_id = ctx.decode_optional_id("conflict", conflict)
    result = facts.keep_both_facts(ctx.conn, ctx.auth, fact_id, other_id, conflict_id=conflict_id)
    return ctx.redirect_back(ctx.build_url("review", "conflicts"), "Both facts hold.", undo=result.transaction_time)


@router.get("/predicates")
def list_unaccepted_predicates(ctx: ViewerContext, snapshot: RequestedSnapshot, offset: QueryInteger = 0) -> Response:
    all_predicates = _find_unaccepted_predicates(snapshot)
    predicates = all_predicates[offset : offset + PAGE_SIZE]
    return render_queue(
        ctx,
        snapshot,
        "review_queues/predicates.html",
        predicates=predicates,
        examples=provenance.list_example_facts(snapshot, [predicate.key for predicate in predicates]),
        next_url=ctx.build_next_url(offset, PAGE_SIZE, len(all_predicates)),
    )


@router.post("/predicates")
def accept_predicate(ctx: EditorContext, key: FormText = "", mapped_to: FormText = "") -> Response:
    ontology.accept_predicate(ctx.conn, ctx.auth, key, mapped_to=mapped_to or None)
    message = "Its facts now use that predicate." if mapped_to else "It is now part of the ontology."
    return ctx.redirect(ctx.build_url("review", "predicates"), message)


@router.get("/stale")
def list_stale_evidence(ctx: ViewerContext, snapshot: RequestedSnapshot, after: QueryInteger = 0) -> Response:
    rows = stale_evidence.list_stale_evidence(snapshot, after=after, limit=PAGE_SIZE + 1)
    next_url = ctx.build_current_url(after=rows[PAGE_SIZE - 1].observation_id) if len(rows) > PAGE_SIZE else None
    return render_queue(ctx, snapshot, "review_queues/stale.html", stale_evidence=rows[:PAGE_SIZE], next_url=next_url)


@router.post("/stale")
def decide_stale_evidence(
    ctx: EditorContext,
    id: FormText = "",
    decision: Annotated[Literal["keep", "withdraw"], Form(alias="verdict")] = "keep",
) -> Response:
    observation_id, queue_url = ctx.ids.decode("observation", id), ctx.build_url("review", "stale")
    if decision == "keep":
        review.keep_stale_evidence(ctx.conn, ctx.auth, observation_id)
        return ctx.redirect(queue_url, "The evidence is kept.")
    review.withdraw_stale_evidence(ctx.conn, ctx.auth, observation_id)
    return ctx.redirect(queue_url, "The evidence is withdrawn.")


@router.get("/documents")
def list_document_changes(
    ctx: ViewerContext, snapshot: RequestedSnapshot, document: QueryText = "", after: QueryInteger = 0
) -> Response:
    document_id = ctx.decode_optional_id("document", document)
    changes = document_changes.list_pending_changes(snapshot, document_id=document_id, after=after, limit=PAGE_SIZE + 1)
    next_url = ctx.build_current_url(after=changes[PAGE_SIZE - 1].id) if len(changes) > PAGE_SIZE else None
    return render_queue(
        ctx,
        snapshot,
        "review_queues/documents.html",
        held_sources=[source for source in list_connectors(ctx.conn, ctx.auth.kb) if source.held_reason],
        changes=changes[:PAGE_SIZE],
        next_url=next_url,
    )


@router.get("/documents/{change_id}")
def show_document_diff(ctx: ViewerContext, snapshot: RequestedSnapshot, change_id: ChangeId) -> Response:
    return ctx.render("review_queues/diff.html", lines=document_changes.diff_pending_change(snapshot, change_id))


@router.post("/documents/{change_id}")
def decide_document_change(
    ctx: EditorContext,
    change_id: ChangeId,
    decision: Annotated[Literal["decline", "approve"], Form(alias="verdict")] = "decline",
) -> Response:
    queue_url = ctx.build_url("review", "documents")
    if decision == "approve":
        documents.approve_document_change(ctx.conn, ctx.auth, change_id)
        return ctx.redirect(queue_url, "The change is made.")
    documents.decline_document_change(ctx.conn, ctx.auth, change_id)
    return ctx.redirect(queue_url, "The change is declined.")


def _find_unaccepted_predicates(snapshot: Snapshot) -> list[Predicate]:
    return [predicate for _, predicate in sorted(snapshot.ontology.predicates.items()) if not predicate.accepted]
