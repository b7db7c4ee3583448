"""The user's knowledge bases, and the forms that create one."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from graph.auth.locales import update_locale
from graph.model.locale import Locale, infer_locale
from graph.query.snapshot import open_snapshot
from graph.review import queries
from graph.services import knowledge_bases
from web.dependencies import UserContext, ViewerContext
from web.parameters import FormText

router = APIRouter()

SAMPLE_NAME = "Sample"


async def get_browser_locale(time_zone: FormText = "", date_order: FormText = "", region: FormText = "") -> Locale:
    return infer_locale(time_zone, date_order, region)


BrowserLocale = Annotated[Locale, Depends(get_browser_locale)]


@router.get("/")
def show_home_page(ctx: UserContext) -> Response:
    if len(ctx.memberships) == 1:
        return ctx.redirect(f"/kb/{ctx.memberships[0].knowledge_base.id}/review")
    return show_knowledge_bases(ctx)


@router.get("/bases")
def show_knowledge_bases(ctx: UserContext) -> Response:
    snapshots = [open_snapshot(ctx.conn, auth) for auth in ctx.memberships]
    rows = [(snapshot, queries.count_pending_proposals(snapshot)) for snapshot in snapshots]
    return ctx.render("knowledge_bases/list.html", knowledge_bases=rows)


@router.post("/bases")
def create_knowledge_base(ctx: UserContext, locale: BrowserLocale, name: FormText = "") -> Response:
    auth = knowledge_bases.create_knowledge_base(ctx.conn, name, ctx.user, locale=locale)
    return ctx.redirect(f"/kb/{auth.knowledge_base.id}/review")


@router.post("/bases/sample")
def create_sample_knowledge_base(ctx: UserContext, locale: BrowserLocale) -> Response:
    from extract.sample import create_sample  # loads the language model

    used_names = {membership.knowledge_base.name.lower() for membership in ctx.memberships}
    candidates = [SAMPLE_NAME, *(f"{SAMPLE_NAME} {number}" for number in range(2, len(used_names) + 2))]
    auth = create_sample(ctx.conn, next(name for name in candidates if name.lower() not in used_names), ctx.user)
    update_locale(ctx.conn, auth, locale)  # after loading, because the sample's amounts are in US dollars
    return ctx.redirect(f"/kb/{auth.knowledge_base.id}/review")


@router.get("/kb/{kb_id}")
def open_knowledge_base(ctx: ViewerContext) -> Response:
    return ctx.redirect(ctx.build_url("review"))
