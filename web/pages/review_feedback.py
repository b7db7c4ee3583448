"""Correcting a name on all pending proposals, and listing what extraction has learned from reviewers."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from pydantic import Field

from graph.review import names, pattern_edits
from graph.review.proposals import EntityReference
from graph.services import review_feedback
from graph.text import fold_text
from web.dependencies import EditorContext, RequestedSnapshot, ViewerContext
from web.fact_form import parse_entity_selection
from web.pages.review import render_cards
from web.pages.review_queues import render_queue
from web.parameters import FormText, Integer, Parameters, QueryList, Text
from web.templating import format_count

router = APIRouter(prefix="/kb/{kb_id}/review")

MAX_NAMES = 2


class NameForm(Parameters):
    """`initial_class` applies if `class_key` is empty and `replacement` is a respelling of `name`."""

    decision: Literal["correct", "ignore"] = Field("correct", alias="verdict")
    name: Text = ""
    replacement: Text = ""
    replacement_id: Text = ""
    class_key: Text = ""
    initial_class: Text = ""


@router.get("/names")
def show_name_forms(ctx: EditorContext, snapshot: RequestedSnapshot, name: QueryList = ()) -> Response:
    usages = []
    for requested_name in list(dict.fromkeys(name))[:MAX_NAMES]:
        proposals = names.list_proposals_with_name(snapshot, requested_name)
        references = (reference for proposal in proposals for reference in proposal.statement.entity_references)
        if reference := next((r for r in references if fold_text(r.name) == fold_text(requested_name)), None):
            usages.append((reference, len(proposals)))
    return ctx.render("review/names.html", snapshot=snapshot, usages=usages)


@router.post("/names")
def correct_name(ctx: EditorContext, form: Annotated[NameForm, Form()]) -> Response:
    if form.decision == "ignore":
        result = review_feedback.ignore_name(ctx.conn, ctx.auth, form.name)
        message = f"Rejected {format_count(len(result.proposals), 'proposal')}. “{form.name}” is now ignored."
    else:
        previous = EntityReference(form.name, form.initial_class or None)
        class_key = form.class_key or names.infer_edited_class([previous], form.replacement)
        replacement = EntityReference(form.replacement, class_key, parse_entity_selection(form.replacement_id, ctx.ids))
        result = review_feedback.correct_name(ctx.conn, ctx.auth, form.name, replacement)
        message = f"Corrected “{form.name}” in {format_count(len(result.proposals), 'proposal')}."
    return render_cards(ctx, [proposal.id for proposal in result.proposals], message=message)


@router.get("/learned")
def list_learned_feedback(ctx: ViewerContext, snapshot: RequestedSnapshot) -> Response:
    return render_queue(
        ctx,
        snapshot,
        "review/learned.html",
        edits=pattern_edits.list_pattern_edits(snapshot),
        ignored_names=names.list_ignored_names(snapshot),
    )


@router.post("/learned/patterns")
def remove_pattern_edit(ctx: EditorContext, id: FormText = "") -> Response:
    review_feedback.remove_pattern_edit(ctx.conn, ctx.auth, ctx.ids.decode("proposal", id))
    return ctx.redirect(ctx.build_url("review", "learned"), "Extraction no longer follows that edit.")


@router.post("/learned/names")
def remove_ignored_name(ctx: EditorContext, id: Annotated[Integer, Form()] = 0) -> Response:
    review_feedback.remove_ignored_name(ctx.conn, ctx.auth, id)
    return ctx.redirect(ctx.build_url("review", "learned"), "Facts with that name will be proposed again.")
