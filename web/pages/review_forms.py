"""The forms that edit a proposal, and that add a fact that extraction missed."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Response
from pydantic import Field

from graph.model.locale import DateOrder
from graph.query.snapshot import open_snapshot
from graph.review import names, queries
from graph.review.proposals import Proposal
from graph.services import review
from web.dependencies import EditorContext, ProposalId, RequestedSnapshot
from web.fact_form import FactForm, FactFormValues, build_form_from_statement, parse_entity_selection, parse_fact_form
from web.pages.review import parse_versions, render_cards
from web.parameters import FormList, FormText, Text

router = APIRouter(prefix="/kb/{kb_id}/proposals/{proposal_id}")


class ProposalForm(FactForm):
    decision: Text = Field("", alias="verdict")
    versions: tuple[Text, ...] = Field((), alias="version")
    shown_ids: tuple[Text, ...] = Field((), alias="shown")
    """The proposals on the card, including its repeats. An edit may unfold them."""


def get_requested_proposal(snapshot: RequestedSnapshot, proposal_id: ProposalId) -> Proposal:
    return queries.get_proposals(snapshot, [proposal_id])[0]


RequestedProposal = Annotated[Proposal, Depends(get_requested_proposal)]


@router.get("/edit")
def show_edit_form(ctx: EditorContext, snapshot: RequestedSnapshot, proposal: RequestedProposal) -> Response:
    fields = build_form_from_statement(proposal.statement, snapshot.ids, snapshot.ontology)
    return ctx.render("review/edit.html", snapshot=snapshot, proposal=proposal, fields=fields)


@router.post("/edit")
def edit_proposal(
    ctx: EditorContext, snapshot: RequestedSnapshot, proposal: RequestedProposal, form: Annotated[ProposalForm, Form()]
) -> Response:
    statement = parse_fact_form(form, snapshot, proposal.statement)
    versions = parse_versions(ctx, form.versions)
    review.edit_proposal(
        ctx.conn, ctx.auth, proposal.id, statement, confirm=form.decision == "confirm", versions=versions
    )
    corrections = names.iterate_name_corrections(proposal.statement, statement)
    return render_cards(ctx, [proposal.id, *ctx.decode_ids("proposal", form.shown_ids)], corrections=corrections)


@router.post("/pick")
def select_entity(
    ctx: EditorContext,
    proposal: RequestedProposal,
    role: Annotated[Literal["subject", "object"], Form()] = "subject",
    entity: FormText = "",
    shown: FormList = (),
) -> Response:
    entity_id = parse_entity_selection(entity, ctx.ids)
    [edited] = review.select_proposal_entity(ctx.conn, ctx.auth, proposal.id, role, entity_id).proposals
    corrections = names.iterate_name_corrections(proposal.statement, edited.statement)
    return render_cards(ctx, [proposal.id, *ctx.decode_ids("proposal", shown)], corrections=corrections)


@router.post("/date-order")
def select_date_order(
    ctx: EditorContext, proposal_id: ProposalId, date_order: Annotated[DateOrder, Form()]
) -> Response:
    review.select_proposal_date_order(ctx.conn, ctx.auth, proposal_id, date_order)
    return render_cards(ctx, [proposal_id])


@router.get("/missed")
def show_missed_fact_form(ctx: EditorContext, snapshot: RequestedSnapshot, proposal: RequestedProposal) -> Response:
    fields = FactFormValues(subject=proposal.statement.subject.name)
    return ctx.render("review/missed.html", snapshot=snapshot, proposal=proposal, fields=fields)


@router.post("/missed")
def add_missed_fact(
    ctx: EditorContext, snapshot: RequestedSnapshot, proposal: RequestedProposal, form: Annotated[FactForm, Form()]
) -> Response:
    quote, statement = proposal.quotes[0], parse_fact_form(form, snapshot)
    added_id = review.add_missed_fact(ctx.conn, ctx.auth, quote.document_id, quote.sentence, statement)
    snapshot = open_snapshot(ctx.conn, ctx.auth)
    return ctx.render("review/added.html", snapshot=snapshot, proposal=queries.get_proposals(snapshot, [added_id])[0])
