"""Approval policies: listing, measuring, creating, disabling and undoing them."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Form, Query, Response

from graph.review import policies, provenance
from graph.review.policies import PolicyCriteria
from graph.services import review_policies
from web.dependencies import AdminContext, RequestedSnapshot, ViewerContext
from web.pages.review_queues import render_queue
from web.parameters import Integer, Parameters, Text
from web.templating import format_count

router = APIRouter(prefix="/kb/{kb_id}/review/policies")


class PolicyForm(Parameters):
    """`min_confidence` and `sample_rate` are percentages."""

    name: Text = ""
    path_prefix: Text = ""
    submitter: Literal["users", "anyone"] | UUID = "users"
    predicate: tuple[Text, ...] = ()
    min_confidence: Integer = 90
    sample_rate: Integer = 10

    def build_criteria(self) -> PolicyCriteria:
        token_id = self.submitter if isinstance(self.submitter, UUID) else None
        return PolicyCriteria(
            self.path_prefix, self.submitter != "users", token_id, self.predicate, self.min_confidence / 100
        )


@router.get("")
def list_policies(ctx: ViewerContext, snapshot: RequestedSnapshot) -> Response:
    return render_queue(
        ctx,
        snapshot,
        "review/policies.html",
        policies=policies.list_policies(snapshot),
        policy_counts=policies.count_policy_decisions(snapshot),
        proposers=provenance.list_proposers(snapshot),
    )


@router.get("/precision")
def measure_policy(ctx: AdminContext, snapshot: RequestedSnapshot, form: Annotated[PolicyForm, Query()]) -> Response:
    precision = review_policies.measure_policy(ctx.conn, ctx.auth, form.build_criteria())
    return ctx.render("review/precision.html", snapshot=snapshot, form=form, precision=precision)


@router.post("")
def create_policy(ctx: AdminContext, form: Annotated[PolicyForm, Form()]) -> Response:
    review_policies.create_policy(ctx.conn, ctx.auth, form.name, form.build_criteria(), form.sample_rate / 100)
    return ctx.redirect(ctx.build_url("review", "policies"), "The policy applies to proposals from now on.")


@router.post("/disable")
def disable_policy(ctx: AdminContext, id: Annotated[Integer, Form()] = 0) -> Response:
    review_policies.disable_policy(ctx.conn, ctx.auth, id)
    return ctx.redirect(ctx.build_url("review", "policies"), "The policy is off. The facts that it confirmed remain.")


@router.post("/undo")
def undo_policy(ctx: AdminContext, id: Annotated[Integer, Form()] = 0) -> Response:
    result = review_policies.undo_policy(ctx.conn, ctx.auth, id)
    message = f"The policy is off, and {format_count(len(result.proposals), 'confirmation')} undone."
    return ctx.redirect(ctx.build_url("review", "policies"), message)
