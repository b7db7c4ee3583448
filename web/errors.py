"""Error responses: JSON for REST routes, plain text for htmx requests, and an error page otherwise."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graph import errors
from graph.errors import HithertoError
from graph.text import sanitize_text
from web.security import is_page_path
from web.templating import is_htmx_request, render_template

_STATUS_BY_ERROR: dict[type[HithertoError], int] = {
    errors.InvalidInputError: 400,
    errors.AuthenticationError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.InvalidStateError: 409,
    errors.RateLimitError: 429,
    errors.UnavailableError: 503,
}


PROBLEM_MEDIA_TYPE = "application/problem+json"


class ProblemDetails(BaseModel):
    """The body of a REST error response (RFC 9457). `error` repeats `detail`."""

    type: str
    title: str
    status: int
    detail: str
    error: str


def build_problem_response(
    status: int, message: str, headers: Mapping[str, str] | None = None, extensions: Mapping[str, Any] | None = None
) -> JSONResponse:
    title, detail = HTTPStatus(status).phrase, sanitize_text(message)
    problem = ProblemDetails(type="about:blank", title=title, status=status, detail=detail, error=detail)
    return JSONResponse({**problem.model_dump(), **(extensions or {})}, status, headers, PROBLEM_MEDIA_TYPE)


def get_error_status(error: HithertoError) -> int:
    return next((status for error_type, status in _STATUS_BY_ERROR.items() if isinstance(error, error_type)), 500)


def get_error_headers(error: HithertoError) -> dict[str, str]:
    if isinstance(error, errors.RateLimitError):
        return {"Retry-After": str(error.retry_after)}
    return {"WWW-Authenticate": "Bearer"} if isinstance(error, errors.AuthenticationError) else {}


def register_error_handlers(app: FastAPI) -> None:
    app.exception_handler(HithertoError)(_handle_domain_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_error)
    app.exception_handler(Exception)(_handle_internal_error)
    app.add_middleware(_BodyLimitMessageMiddleware)


def validate_parameters[T: BaseModel](model: type[T], values: Mapping[str, Any]) -> T:
    """Validate parameters that a route reads itself, with the same error messages as for declared ones."""
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        raise errors.InvalidInputError(_format_validation_error(error.errors()[0])) from None


def _build_error_response(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if not is_page_path(request.url.path):
        return build_problem_response(status, message, headers)
    if is_htmx_request(request):  # the page shows the message in the form, which keeps its values
        return PlainTextResponse(message, status, headers)
    return HTMLResponse(render_template("error.html", status=status, message=message), status)


async def _handle_domain_error(request: Request, error: HithertoError) -> Response:
    is_navigation = request.method == "GET" and is_page_path(request.url.path) and not is_htmx_request(request)
    if is_navigation and isinstance(error, errors.AuthenticationError):
        next_url = f"{request.url.path}?{request.url.query}" if request.url.query else request.url.path
        return RedirectResponse("/sign-in" if next_url == "/" else f"/sign-in?{urlencode({'next': next_url})}", 303)
    return _build_error_response(request, get_error_status(error), str(error), get_error_headers(error))


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    return _build_error_response(request, 400, _format_validation_error(error.errors()[0]))


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    if error.status_code == 400:
        return _build_error_response(request, 400, f"The form cannot be parsed: {error.detail}")
    if error.status_code == 404 and is_page_path(request.url.path) and "text/html" in request.headers.get("accept", ""):
        return _build_error_response(request, 404, "There is no page at this URL.")
    if request.url.path.startswith("/api/") and error.status_code in (404, 405):
        message = f"There is no {request.method[:20]} route at this URL. /api/v1/openapi.json lists the routes."
        return build_problem_response(error.status_code, message, error.headers)
    return await http_exception_handler(request, error)


async def _handle_internal_error(request: Request, error: Exception) -> Response:
    """Send the response only. Starlette raises `error` again, and the server logs it."""
    message = "Internal server error. The details are in the server's log."
    return PlainTextResponse(message, 500) if is_page_path(request.url.path) else build_problem_response(500, message)


def _format_validation_error(error: Mapping[str, Any]) -> str:
    name = [part for part in error["loc"] if isinstance(part, str)][-1][:40]
    if error["type"] == "extra_forbidden":
        return f"This route has no field {name!r}. /api/v1/openapi.json lists its fields."
    return f"{name} is {str(error['input'])[:40]!r}. {error['msg']}."


class _BodyLimitMessageMiddleware:
    """Makes a 413 response name the limit. `max_body_size` overwrites an exception handler's response with its own."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_replaced = False

        async def send_or_replace(message: Message) -> None:
            nonlocal is_replaced
            if message.get("status") == 413:
                is_replaced = True
                text = f"The request body exceeds the limit of {scope[MAX_BODY_SIZE_SCOPE_KEY]:,} bytes."
                await _build_error_response(Request(scope), 413, text)(scope, receive, send)
            elif not is_replaced:
                await send(message)

        await self.app(scope, receive, send_or_replace)
