"""Sign-in, sign-out, and the one-time links that create an account or reset its password."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Response

from graph.auth import one_time_links, users
from graph.auth.permissions import User
from graph.errors import AuthenticationError, InvalidInputError, RateLimitError
from graph.settings import get_settings
from web import authentication
from web.context import PageContext
from web.dependencies import PublicContext
from web.errors import get_error_headers, get_error_status
from web.parameters import FormPassword, FormText, Text
from web.security import sanitize_redirect_path

router = APIRouter()


@router.get("/sign-in")
def show_sign_in_form(ctx: PublicContext, return_url: Annotated[Text, Query(alias="next")] = "") -> Response:
    if authentication.get_session_user(ctx.request, ctx.conn):
        return ctx.redirect(sanitize_redirect_path(return_url))
    has_users = users.has_users(ctx.conn)
    return ctx.render("sign_in/sign_in.html", return_url=return_url, email="", error=None, has_users=has_users)


@router.post("/sign-in")
def sign_in(
    ctx: PublicContext,
    email: FormText = "",
    password: FormPassword = "",
    return_url: Annotated[Text, Form(alias="next")] = "",
) -> Response:
    try:
        user = authentication.authenticate_password(ctx.request, ctx.conn, email, password)
    except (AuthenticationError, RateLimitError) as error:
        status = get_error_status(error)
        response = ctx.render(
            "sign_in/sign_in.html", status, return_url=return_url, email=email, error=str(error), has_users=True
        )
        response.headers.update(get_error_headers(error))
        return response
    return _redirect_with_session(ctx, user, sanitize_redirect_path(return_url))


@router.post("/sign-out")
def sign_out(ctx: PublicContext) -> Response:
    response = ctx.redirect("/sign-in")
    authentication.end_session(ctx.request, response, ctx.conn)
    return response


@router.get("/welcome/{secret}")
def show_welcome_form(ctx: PublicContext, secret: Text) -> Response:
    link = one_time_links.get_link(ctx.conn, secret)
    if link.purpose != "first" and not get_settings().password_sign_in:
        return ctx.redirect("/sign-in")  # the first single sign-on accepts an invitation
    return ctx.render("sign_in/welcome.html", link=link, name="", email="", error=None)


@router.post("/welcome/{secret}")
def redeem_link(
    ctx: PublicContext, secret: Text, name: FormText = "", email: FormText = "", password: FormPassword = ""
) -> Response:
    if one_time_links.get_link(ctx.conn, secret).purpose != "first":
        authentication.require_password_sign_in()
    try:
        user = one_time_links.redeem_link(ctx.conn, secret, password, email=email, name=name)
    except InvalidInputError as error:
        link = one_time_links.get_link(ctx.conn, secret)
        return ctx.render("sign_in/welcome.html", 400, link=link, name=name, email=email, error=str(error))
    return _redirect_with_session(ctx, user, "/")


def _redirect_with_session(ctx: PageContext, user: User, url: str) -> Response:
    response = ctx.redirect(url)
    authentication.start_session(ctx.request, response, ctx.conn, user)
    return response
