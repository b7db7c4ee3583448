"""One fact: its evidence, history and proof, and the forms that change it."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response

from extract.readers.lenient_parsing import parse_lenient_end
from graph.model.time_values import UNKNOWN, parse_instant
from graph.query import entity_lookup, evidence, history, proofs
from graph.query.facts import Fact, get_fact, get_facts
from graph.query.rules import describe_missing_conclusions
from graph.review.queries import list_unreviewed_evidence
from graph.services import facts
from web.dependencies import DerivedId, EditorContext, FactId, RequestedSnapshot, ViewerContext
from web.fact_form import FactForm, FactFormValues, build_form_from_fact, build_statement_from_fact, parse_fact_form
from web.parameters import FormText, QueryInteger, QueryText, Text

router = APIRouter(prefix="/kb/{kb_id}")

EVIDENCE_PAGE_SIZE = 20
MAX_CONFLICTING_FACTS = 10
MAX_DEPENDENTS = 30


class ManualFactForm(FactForm):
    reason: Text = ""


def get_requested_fact(snapshot: RequestedSnapshot, fact_id: FactId) -> Fact:
    return get_fact(snapshot, fact_id)


def decode_conflict_id(ctx: ViewerContext, conflict: QueryText = "") -> int | None:
    return ctx.decode_optional_id("conflict", conflict)


RequestedFact = Annotated[Fact, Depends(get_requested_fact)]
ResolvedConflictId = Annotated[int | None, Depends(decode_conflict_id)]
"""The conflict from whose card the form was opened, if any."""


@router.get("/facts/new")
def show_add_form(ctx: EditorContext, snapshot: RequestedSnapshot, subject: QueryText = "") -> Response:
    name = entity_lookup.get_entity(snapshot, ctx.ids.decode("entity", subject)).name if subject else ""
    fields = FactFormValues(subject=name, subject_id=subject)
    return ctx.render("facts/edit.html", snapshot=snapshot, fields=fields, fact=None)


@router.post("/facts/new")
def add_fact(ctx: EditorContext, snapshot: RequestedSnapshot, form: Annotated[ManualFactForm, Form()]) -> Response:
    result = facts.assert_fact(ctx.conn, ctx.auth, parse_fact_form(form, snapshot), reason=form.reason)
    subject_url = ctx.build_object_url("entity", result.subject_id)
    return ctx.redirect(subject_url, "The fact is added.", undo=result.transaction_time)


@router.get("/facts/{fact_id}")
def show_fact(
    ctx: ViewerContext, snapshot: RequestedSnapshot, fact: RequestedFact, offset: QueryInteger = 0
) -> Response:
    sources = evidence.list_fact_evidence(snapshot, fact, limit=EVIDENCE_PAGE_SIZE + 1, offset=offset)
    return ctx.render(
        "facts/fact.html",
        snapshot=snapshot,
        fact=fact,
        evidence=sources[:EVIDENCE_PAGE_SIZE],
        context_chars=evidence.QUOTE_CONTEXT_CHARS,
        next_url=ctx.build_next_url(offset, EVIDENCE_PAGE_SIZE, offset + len(sources)),
        unreviewed=list_unreviewed_evidence(snapshot, fact),
        revisions=history.list_fact_history(snapshot, fact.id),
        conflicting_facts=get_facts(snapshot, fact.conflicting_fact_ids[:MAX_CONFLICTING_FACTS]),
        dependents=proofs.get_dependent_tree(snapshot, fact, limit=MAX_DEPENDENTS),
        rule_warnings=describe_missing_conclusions(snapshot),
    )


@router.get("/derived/{derived_id}")
def show_proof(ctx: ViewerContext, snapshot: RequestedSnapshot, derived_id: DerivedId) -> Response:
    return ctx.render("facts/proof.html", snapshot=snapshot, proof=proofs.get_proof_tree(snapshot, derived_id))


@router.get("/facts/{fact_id}/correct")
def show_correction_form(ctx: EditorContext, snapshot: RequestedSnapshot, fact: RequestedFact) -> Response:
    fields = build_form_from_fact(fact, snapshot.ids, snapshot.ontology)
    if not any(source.valid_to for source in evidence.list_fact_evidence(snapshot, fact)):
        # The end was inferred from a successor. Stating it would keep it after the successor is retracted.
        fields = replace(fields, valid_to="")
    return ctx.render("facts/edit.html", snapshot=snapshot, fields=fields, fact=fact)


@router.post("/facts/{fact_id}/correct")
def correct_fact(
    ctx: EditorContext,
    snapshot: RequestedSnapshot,
    fact: RequestedFact,
    conflict_id: ResolvedConflictId,
    form: Annotated[ManualFactForm, Form()],
) -> Response:
    statement = parse_fact_form(form, snapshot, build_statement_from_fact(fact))
    result = facts.correct_fact(ctx.conn, ctx.auth, fact.id, statement, reason=form.reason, conflict_id=conflict_id)
    subject_url = ctx.build_object_url("entity", result.subject_id)
    return ctx.redirect_back(subject_url, "The fact is corrected.", undo=result.transaction_time)


@router.get("/facts/{fact_id}/end")
def show_end_form(ctx: EditorContext, fact: RequestedFact) -> Response:
    return ctx.render("facts/end.html", fact=fact)


@router.post("/facts/{fact_id}/end")
def end_fact(
    ctx: EditorContext,
    fact: RequestedFact,
    conflict_id: ResolvedConflictId,
    valid_to: FormText = "",
    reason: FormText = "",
) -> Response:
    end_time = parse_lenient_end(valid_to or UNKNOWN, "The end", ctx.locale.date_order, zone=ctx.locale.zone)
    result = facts.end_fact(ctx.conn, ctx.auth, fact.id, end_time, reason=reason, conflict_id=conflict_id)
    subject_url = ctx.build_object_url("entity", fact.subject_id)
    return ctx.redirect_back(subject_url, "The fact is ended.", undo=result.transaction_time)


@router.get("/facts/{fact_id}/retract")
def show_retraction_form(ctx: EditorContext, fact: RequestedFact) -> Response:
    return ctx.render("facts/retract.html", fact=fact)


@router.post("/facts/{fact_id}/retract")
def retract_fact(
    ctx: EditorContext, fact: RequestedFact, conflict_id: ResolvedConflictId, reason: FormText = ""
) -> Response:
    result = facts.retract_fact(ctx.conn, ctx.auth, fact.id, reason=reason, conflict_id=conflict_id)
    subject_url = ctx.build_object_url("entity", fact.subject_id)
    return ctx.redirect_back(subject_url, "The fact is retracted.", undo=result.transaction_time)


@router.post("/undo")
def undo_transaction(ctx: EditorContext, transaction_time: Annotated[Text, Form(alias="stamp")] = "") -> Response:
    facts.undo_transaction(ctx.conn, ctx.auth, parse_instant(transaction_time, "stamp")[0])
    return ctx.redirect_back(ctx.build_url("changes"), "Undone. The history still shows it.")
