"""The context of one page request. It builds URLs and responses, and templates receive it as `ctx`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from graph.auth import knowledge_bases
from graph.auth.locales import load_locale
from graph.auth.permissions import AuthContext, User
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.model.ids import IdCodec, IdKind
from graph.model.locale import DEFAULT_LOCALE, Locale
from graph.query.snapshot import open_snapshot
from graph.review import queries
from graph.settings import get_settings
from graph.text import sanitize_text
from web import flash
from web.security import sanitize_redirect_path
from web.templating import DISPLAY_ZONE, is_htmx_request, render_template

MAX_IDS_PER_REQUEST = 500

_PATH_SEGMENT_BY_KIND: dict[IdKind, str] = {
    "entity": "entities",
    "fact": "facts",
    "derived": "derived",
    "rule": "rules",
    "document": "documents",
    "proposal": "proposals",
}


@dataclass
class PageContext:
    request: Request
    conn: Connection

    @property
    def is_htmx(self) -> bool:
        return is_htmx_request(self.request)

    @property
    def has_password_sign_in(self) -> bool:
        return get_settings().password_sign_in

    @property
    def has_single_sign_on(self) -> bool:
        return bool(get_settings().oidc_issuer)

    @cached_property
    def locale(self) -> Locale:
        return DEFAULT_LOCALE

    def get_query_param(self, name: str) -> str:
        """Return a query parameter, for a template to repeat in a form or link."""
        return sanitize_text(self.request.query_params.get(name, "")).strip()

    def build_current_url(self, **overrides: Any) -> str:
        """Return this page's URL, with the query parameters in `overrides` replaced."""
        params = self.request.query_params
        return _append_query(self.request.url.path, {name: params.getlist(name) for name in params} | overrides)

    def build_next_url(self, offset: int, page_size: int, total_count: int) -> str | None:
        """Return the URL of the page after the one at `offset`, or None if that is the last."""
        return self.build_current_url(offset=offset + page_size) if offset + page_size < total_count else None

    def render(self, template: str, status_code: int = 200, /, **variables: Any) -> HTMLResponse:
        flash_message = None if self.is_htmx else flash.get_flash_message(self.request)
        with DISPLAY_ZONE.set(self.locale.zone):
            html = render_template(template, ctx=self, flash_message=flash_message, **variables)
        response = HTMLResponse(html, status_code)
        if flash_message:
            flash.clear_flash_message(response)
        return response

    def redirect(self, url: str, message: str | None = None, *, undo: datetime | None = None) -> Response:
        """Redirect to `url` and flash `message`. `undo` is the transaction time that its Undo button reverts."""
        response = Response(headers={"HX-Redirect": url}) if self.is_htmx else RedirectResponse(url, 303)
        if message:
            flash.set_flash_message(response, message, undo)
        return response


@dataclass
class UserPageContext(PageContext):
    user: User

    @cached_property
    def memberships(self) -> list[AuthContext]:
        return knowledge_bases.list_memberships(self.conn, self.user)


@dataclass
class KnowledgeBasePageContext(UserPageContext):
    auth: AuthContext

    @property
    def ids(self) -> IdCodec:
        return self.auth.knowledge_base.ids

    @cached_property
    def locale(self) -> Locale:
        return load_locale(self.conn, self.auth.kb)

    @property
    def can_edit(self) -> bool:
        """Return whether the page may offer edits. A page that shows an earlier transaction time is read-only."""
        return self.auth.has_permission("decide") and not self.get_query_param("as_of")

    def decode_optional_id(self, kind: IdKind, public_id: str) -> int | None:
        return self.ids.decode(kind, public_id) if public_id else None

    def decode_ids(self, kind: IdKind, public_ids: Sequence[str], limit: int = MAX_IDS_PER_REQUEST) -> list[int]:
        unique_ids = dict.fromkeys(public_ids)
        if len(unique_ids) > limit:
            raise InvalidInputError(f"The request has {len(unique_ids):,} {kind} ids; the limit is {limit:,}.")
        return [self.ids.decode(kind, public_id) for public_id in unique_ids]

    def build_url(self, *segments: str, **query: Any) -> str:
        """Return a URL inside this knowledge base. Empty query parameters are omitted."""
        return _append_query("/".join(["/kb", str(self.auth.knowledge_base.id), *segments]), query)

    def build_object_url(self, kind: IdKind, object_id: int, /, *segments: str, **query: Any) -> str:
        return self.build_url(_PATH_SEGMENT_BY_KIND[kind], self.ids.encode(kind, object_id), *segments, **query)

    def redirect_back(self, fallback_url: str, message: str, *, undo: datetime | None = None) -> Response:
        """Redirect to the page that contained the form, or to `fallback_url` if the form was a page of its own."""
        path_and_query = "".join(self.request.headers.get("hx-current-url", "").split("/", 3)[3:])
        url = sanitize_redirect_path(f"/{path_and_query}")
        path = urlsplit(url).path
        can_return = path.startswith(self.build_url()) and path != self.request.url.path
        return self.redirect(url if can_return else fallback_url, message, undo=undo)

    def count_pending_proposals(self) -> int:
        return queries.count_pending_proposals(open_snapshot(self.conn, self.auth))


def _append_query(path: str, params: dict[str, Any]) -> str:
    query = urlencode({name: value for name, value in params.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{query}" if query else path
