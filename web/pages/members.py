"""The members and the settings of a knowledge base."""

from fastapi import APIRouter, Response

from graph.auth import knowledge_bases, locales
from graph.model.locale import DOLLAR_CURRENCIES, get_time_zone_names, parse_locale
from graph.services import extractor_settings
from graph.services.knowledge_bases import configure_knowledge_base, grant_role, remove_member
from graph.settings import get_settings
from web.client_configs import build_mcp_url
from web.dependencies import AdminContext, ViewerContext
from web.pages.users import render_one_time_link
from web.parameters import FormText

router = APIRouter(prefix="/kb/{kb_id}")


@router.get("/members")
def list_members(ctx: ViewerContext) -> Response:
    return ctx.render("members/members.html", members=knowledge_bases.list_members(ctx.conn, ctx.auth))


@router.post("/members")
def set_member_role(ctx: AdminContext, email: FormText = "", role: FormText = "") -> Response:
    """Grant `role`. If `email` has no account, a server admin gets an invitation link instead."""
    invitation_secret = grant_role(ctx.conn, ctx.auth, email, role)
    if invitation_secret:
        return render_one_time_link(ctx, invitation_secret)
    return ctx.redirect(ctx.build_url("members"), "The role is saved.")


@router.post("/members/remove")
def delete_membership(ctx: AdminContext, email: FormText = "") -> Response:
    user = remove_member(ctx.conn, ctx.auth, email)
    url = "/bases" if user.id == ctx.user.id else ctx.build_url("members")
    return ctx.redirect(url, "Removed from the knowledge base.")


@router.get("/settings")
def show_settings(ctx: ViewerContext) -> Response:
    settings = get_settings()
    return ctx.render(
        "members/settings.html",
        endpoint=build_mcp_url(ctx.request, ctx.auth.knowledge_base.id),
        is_llm_enabled=extractor_settings.is_llm_enabled(ctx.conn, ctx.auth),
        llm_model=settings.llm_model if settings.is_llm_configured else None,
        time_zones=[(name, name) for name in get_time_zone_names().values()],
        currencies=[(code, code) for code in sorted(DOLLAR_CURRENCIES)],
    )


@router.post("/settings")
def save_settings(ctx: AdminContext, name: FormText = "", own_name: FormText = "") -> Response:
    configure_knowledge_base(ctx.conn, ctx.auth, name=name, own_name=own_name)
    return ctx.redirect(ctx.build_url("settings"), "The settings are saved.")


@router.post("/settings/llm/enable")
def enable_llm_extractor(ctx: AdminContext) -> Response:
    extractor_settings.set_llm_enabled(ctx.conn, ctx.auth, True)
    return ctx.redirect(ctx.build_url("settings"), "The LLM extractor is on.")


@router.post("/settings/llm/disable")
def disable_llm_extractor(ctx: AdminContext) -> Response:
    extractor_settings.set_llm_enabled(ctx.conn, ctx.auth, False)
    return ctx.redirect(ctx.build_url("settings"), "The LLM extractor is off.")


@router.post("/settings/locale")
def save_locale(
    ctx: AdminContext, time_zone: FormText = "", date_order: FormText = "", currency: FormText = ""
) -> Response:
    locales.update_locale(ctx.conn, ctx.auth, parse_locale(time_zone, date_order, currency))
    return ctx.redirect(ctx.build_url("settings"), "The settings are saved.")
