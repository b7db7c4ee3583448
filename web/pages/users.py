"""User management, for the server's admins."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Response

from graph.auth import one_time_links, users
from web.authentication import build_welcome_url
from web.context import PageContext
from web.dependencies import UserContext
from web.parameters import FormText


async def require_server_admin(ctx: UserContext) -> None:
    ctx.user.require_admin()


router = APIRouter(prefix="/people", dependencies=[Depends(require_server_admin)])


@router.get("")
def list_users(ctx: UserContext) -> Response:
    return ctx.render(
        "users/list.html",
        users=users.list_users(ctx.conn, ctx.user),
        invitations=one_time_links.list_invitations(ctx.conn, ctx.user),
    )


@router.post("/invite")
def invite_user(ctx: UserContext, email: FormText = "") -> Response:
    return render_one_time_link(ctx, one_time_links.issue_invitation_link(ctx.conn, ctx.user, email))


@router.post("/uninvite")
def cancel_invitation(ctx: UserContext, email: FormText = "") -> Response:
    one_time_links.cancel_links(ctx.conn, ctx.user, email)
    return ctx.redirect("/people", "The invitation no longer works.")


@router.post("/reset")
def reset_password(ctx: UserContext, email: FormText = "") -> Response:
    user = users.get_user_by_email(ctx.conn, email)
    return render_one_time_link(ctx, one_time_links.issue_password_reset_link(ctx.conn, ctx.user, user))


@router.post("/standing")
def set_user_status(
    ctx: UserContext,
    email: FormText = "",
    change: Annotated[Literal["deactivate", "reactivate", "promote", "demote"], Form()] = "deactivate",
) -> Response:
    user = users.get_user_by_email(ctx.conn, email)
    is_admin = {"promote": True, "demote": False}.get(change, user.admin)
    is_active = {"reactivate": True, "deactivate": False}.get(change, user.active)
    users.set_user_status(ctx.conn, ctx.user, user, admin=is_admin, active=is_active)
    has_lost_access = user.id == ctx.user.id and not (is_admin and is_active)
    return ctx.redirect("/" if has_lost_access else "/people", "Saved.")


def render_one_time_link(ctx: PageContext, secret: str) -> Response:
    link = one_time_links.get_link(ctx.conn, secret)
    return ctx.render("users/link.html", url=build_welcome_url(secret, ctx.request), link=link)
