"""Browser security: Origin and Host checks, local redirects and response headers."""

from urllib.parse import quote, urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graph.errors import ForbiddenError
from graph.settings import get_settings

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def get_public_origin(request: Request | None = None) -> str:
    """Return the origin for absolute URLs."""
    if url := get_settings().public_url:
        return url.rstrip("/")
    if request:
        return f"{request.url.scheme}://{request.url.netloc}"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(get_settings().host, get_settings().host)
    return f"http://{f'[{host}]' if ':' in host else host}:{get_settings().port}"


def is_page_path(path: str) -> bool:
    """Return whether `path` belongs to the web UI, rather than to the API or a monitoring route."""
    return not path.startswith("/api/") and path not in ("/healthz", "/metrics")


async def check_page_request(request: Request) -> None:
    """Run the checks that precede every page."""
    check_host(request)
    reject_cross_site_write(request)


def reject_cross_site_write(request: Request) -> None:
    """Reject a cross-site write, using Sec-Fetch-Site or Origin.

    A page cannot forge these headers, and a client that sends neither is not a browser.
    """
    if request.method in ("GET", "HEAD"):
        return
    fetch_site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if fetch_site is not None:
        is_same_origin = fetch_site in ("same-origin", "none")
    elif get_settings().public_url:
        is_same_origin = origin is None or origin.lower() == get_public_origin().lower()
    else:
        is_same_origin = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_same_origin:
        raise ForbiddenError("The request came from another site (Sec-Fetch-Site or Origin), so nothing was changed.")


def check_origin(request: Request) -> None:
    """Reject a request whose `Origin` header names another site."""
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin", "").lower()
    public_url = (get_settings().public_url or "").lower().rstrip("/")
    if origin and origin not in (public_url, f"http://{host}", f"https://{host}"):
        raise ForbiddenError(f"Origin {origin[:80]!r} is not allowed: other sites may not call this server.")


def check_host(request: Request) -> None:
    """Reject a request that arrived through another site's DNS name, as in a DNS rebinding attack."""
    public_url = get_settings().public_url
    if not public_url and get_settings().host not in _LOOPBACK_HOSTS:
        return  # without HITHERTO_PUBLIC_URL, the valid host names of a non-loopback server are unknown
    allowed_hosts = (*_LOOPBACK_HOSTS, _parse_hostname(public_url or "") or "localhost")
    host = request.headers.get("host", "")
    if _parse_hostname(f"//{host}") not in allowed_hosts:
        raise ForbiddenError(f"The host name {host[:80]!r} is not allowed. Behind a proxy, set HITHERTO_PUBLIC_URL.")


def _parse_hostname(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def sanitize_redirect_path(target: str) -> str:
    """Return `target` if it is a path on this server, otherwise "/"."""
    is_local = target.isprintable() and target.startswith("/") and not target.startswith(("//", "/\\"))
    return quote(target, safe="/?&=%+:") if is_local else "/"


# A page may run and load only what this server serves, and may not be framed.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SecurityHeadersMiddleware:
    """Adds `SECURITY_HEADERS` to every page response, including redirects and errors. A page may set its own CSP."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not is_page_path(scope["path"]) or scope["path"].startswith("/static/"):
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = headers.get("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
                headers.update({**SECURITY_HEADERS, "Content-Security-Policy": policy})
            await send(message)

        await self.app(scope, receive, send_with_headers)
