"""The signed-in user's account and personal access tokens."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response
from pydantic import Field

from graph.auth import tokens, users
from graph.errors import AuthenticationError, InvalidInputError
from graph.services import quarantine
from graph.services import tokens as token_service
from web import authentication
from web.client_configs import build_client_configs, build_mcp_url, make_server_name
from web.context import UserPageContext
from web.dependencies import UserContext
from web.parameters import FormPassword, FormText, Integer, Parameters, Text
from web.templating import format_count

router = APIRouter(prefix="/account")

EXPIRY_WARNING_DAYS = 14


class TokenForm(Parameters):
    name: Text = ""
    scope: Text = "read"
    days: Integer = tokens.DEFAULT_LIFETIME_DAYS
    kb_ids: tuple[Text, ...] = Field((), alias="base")


@router.get("")
def show_profile(ctx: UserContext) -> Response:
    return ctx.render("account/profile.html")


@router.post("/name")
def change_name(ctx: UserContext, name: FormText = "") -> Response:
    users.rename_user(ctx.conn, ctx.user, name)
    return ctx.redirect("/account", "Your name is saved.")


@router.post("/password")
def change_password(ctx: UserContext, current: FormPassword = "", password: FormPassword = "") -> Response:
    try:
        authentication.authenticate_password(ctx.request, ctx.conn, ctx.user.email, current)
    except AuthenticationError:
        raise InvalidInputError("The current password is incorrect.") from None
    users.set_password(ctx.conn, ctx.user.id, password)
    response = ctx.redirect("/account", "Your password is changed, and other browsers are signed out.")
    authentication.start_session(ctx.request, response, ctx.conn, ctx.user)
    return response


@router.get("/tokens")
def list_tokens(ctx: UserContext, all: Text = "") -> Response:
    return ctx.render("account/tokens.html", **_load_token_list(ctx, show_all=bool(all)))


@router.post("/tokens")
def create_token(ctx: UserContext, form: Annotated[TokenForm, Form()]) -> Response:
    token = token_service.create_token(
        ctx.conn, ctx.user, form.name, scope=form.scope, kb_references=form.kb_ids, days=form.days
    )
    client_configs = [
        (
            knowledge_base,
            build_client_configs(
                make_server_name(knowledge_base), build_mcp_url(ctx.request, knowledge_base.id), token.secret
            ),
        )
        for knowledge_base in token.knowledge_bases or [auth.knowledge_base for auth in ctx.memberships]
    ]
    token_list = _load_token_list(ctx, show_all=False)
    return ctx.render("account/issued.html", secret=token.secret, client_configs=client_configs, **token_list)


@router.post("/tokens/{token_id}/revoke")
def revoke_token(ctx: UserContext, token_id: Text) -> Response:
    token = token_service.revoke_token(ctx.conn, token_id, ctx.user)
    return _redirect_to_tokens(ctx, token, "The token is revoked. Its next call will be refused.")


@router.post("/tokens/{token_id}/quarantine")
def quarantine_token(ctx: UserContext, token_id: Text) -> Response:
    token = tokens.get_manageable_token(ctx.conn, token_id, ctx.user)
    counts = quarantine.quarantine_token(ctx.conn, token, ctx.user)
    sources, proposals = format_count(counts.document_count, "source"), format_count(counts.proposal_count, "proposal")
    return _redirect_to_tokens(ctx, token, f"Quarantined: {sources} hidden from agents, and {proposals} withdrawn.")


@router.post("/tokens/{token_id}/release")
def release_token(ctx: UserContext, token_id: Text) -> Response:
    token = tokens.get_manageable_token(ctx.conn, token_id, ctx.user)
    proposals = format_count(quarantine.release_token(ctx.conn, token, ctx.user).proposal_count, "proposal")
    return _redirect_to_tokens(ctx, token, f"The quarantine is lifted, with {proposals} back in Review.")


def _load_token_list(ctx: UserPageContext, *, show_all: bool) -> dict[str, Any]:
    if show_all:
        ctx.user.require_admin()
    return {
        "tokens": tokens.list_tokens(ctx.conn, None if show_all else ctx.user),
        "show_all": show_all,
        "knowledge_base_names": {auth.knowledge_base.id: auth.knowledge_base.name for auth in ctx.memberships},
        "expiry_warning_days": EXPIRY_WARNING_DAYS,
    }


def _redirect_to_tokens(ctx: UserPageContext, token: tokens.Token, message: str) -> Response:
    return ctx.redirect("/account/tokens" if token.owner_id == ctx.user.id else "/account/tokens?all=1", message)
