"""FastAPI dependencies of pages and REST routes.

The type of a page's `ctx` parameter states who may call it. Dependencies run in parameter order, so `ctx` comes before
the ids and the snapshot. Those that do no I/O are `async`, which saves a switch to a worker thread.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect

from graph.auth import knowledge_bases
from graph.auth.permissions import AuthContext, Permission
from graph.db.connection import Connection, Database
from graph.errors import InvalidInputError
from graph.ledger.entities import Entity
from graph.model.ids import IdKind
from graph.model.time_values import LATEST
from graph.query import entity_lookup
from graph.query.snapshot import Snapshot, open_snapshot
from graph.settings import get_settings
from web.authentication import authenticate_request, require_session_user
from web.context import KnowledgeBasePageContext, PageContext, UserPageContext
from web.lock_queue import LockQueue, parse_read_until
from web.parameters import QueryText, Text
from web.time_filters import normalize_time_filter

MAX_CONCURRENT_AUTHENTICATIONS = 4
"""The limit of each dependency that borrows a connection itself, and so may block a worker thread on the pool."""
_PREVIEW_PATH_SUFFIXES = ("/erase", "/forecasts")
"""The GET routes that lock the clock."""
_READ_ONLY_PATH_SUFFIX = "/sparql"
"""The POST routes that never write."""
MAX_CONCURRENT_SPARQL_QUERIES = 2


def get_database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def wait_in_lock_queue(request: Request) -> AsyncIterator[None]:
    """Hold a request that would wait for a long write until it may take a connection."""
    lock_queue: LockQueue = request.app.state.lock_queue
    read_until = LATEST if request.url.path.endswith(_PREVIEW_PATH_SUFFIXES) else parse_read_until(request.query_params)
    is_write = request.method not in ("GET", "HEAD") and not request.url.path.endswith(_READ_ONLY_PATH_SUFFIX)
    async with lock_queue.acquire_slot(request.path_params.get("kb_id", ""), is_write=is_write, read_until=read_until):
        yield


def get_connection(
    request: Request, _: Annotated[None, Depends(wait_in_lock_queue, scope="function")]
) -> Iterator[Connection]:
    with get_database(request).connection() as conn:
        yield conn


# Every route must use this one `Depends` object, which owns the limit. Without the limit, requests that wait for a
# connection occupy all worker threads, and requests that hold a connection never get a thread to finish on.
PooledConnection = Annotated[
    Connection, Depends(get_connection, scope="function", max_concurrency=get_settings().pool_size)
]


async def hold_sparql_slot() -> AsyncIterator[None]:
    yield


SparqlSlot = Annotated[None, Depends(hold_sparql_slot, scope="function", max_concurrency=MAX_CONCURRENT_SPARQL_QUERIES)]
"""Bounds the number of running queries. Declare it before the connection, so that a waiting request holds none."""


async def get_public_context(request: Request, conn: PooledConnection) -> PageContext:
    return PageContext(request, conn)


def get_user_context(request: Request, conn: PooledConnection) -> UserPageContext:
    return UserPageContext(request, conn, require_session_user(request, conn))


def get_viewer_context(request: Request, conn: PooledConnection, kb_id: Text) -> KnowledgeBasePageContext:
    user = require_session_user(request, conn)
    return KnowledgeBasePageContext(request, conn, user, knowledge_bases.open_as_user(conn, user, kb_id))


PublicContext = Annotated[PageContext, Depends(get_public_context)]
UserContext = Annotated[UserPageContext, Depends(get_user_context)]
ViewerContext = Annotated[KnowledgeBasePageContext, Depends(get_viewer_context)]


def _require_permission(permission: Permission) -> Any:
    async def check_permission(ctx: ViewerContext) -> KnowledgeBasePageContext:
        ctx.auth.require_permission(permission)
        return ctx

    return Depends(check_permission)


EditorContext = Annotated[KnowledgeBasePageContext, _require_permission("decide")]
AdminContext = Annotated[KnowledgeBasePageContext, _require_permission("administer")]


def _decode_path_id(kind: IdKind) -> Any:
    async def decode_id(ctx: ViewerContext, public_id: Annotated[Text, Path(alias=f"{kind}_id")]) -> int:
        return ctx.ids.decode(kind, public_id)

    return Depends(decode_id)


ChangeId = Annotated[int, _decode_path_id("change")]
DerivedId = Annotated[int, _decode_path_id("derived")]
DocumentId = Annotated[int, _decode_path_id("document")]
EntityId = Annotated[int, _decode_path_id("entity")]
FactId = Annotated[int, _decode_path_id("fact")]
ProposalId = Annotated[int, _decode_path_id("proposal")]
RuleId = Annotated[int, _decode_path_id("rule")]


def open_requested_snapshot(ctx: ViewerContext, at: QueryText = "", as_of: QueryText = "") -> Snapshot:
    at, as_of = normalize_time_filter(at, "at", ctx.locale), normalize_time_filter(as_of, "as_of", ctx.locale)
    return open_snapshot(ctx.conn, ctx.auth, at=at, as_of=as_of)


RequestedSnapshot = Annotated[Snapshot, Depends(open_requested_snapshot)]


def get_requested_entity(snapshot: RequestedSnapshot, entity_id: EntityId) -> Entity:
    return entity_lookup.get_entity(snapshot, entity_id)


RequestedEntity = Annotated[Entity, Depends(get_requested_entity)]


def require_api_auth(audit_action: str) -> Any:
    """Return a dependency that gives the `AuthContext` of the request's bearer token, or else of its session cookie.

    It releases its connection before the route transfers a large body. A rejected token is audited as `audit_action`.
    """

    def get_api_auth(request: Request, kb_id: Text) -> AuthContext:
        with get_database(request).connection() as conn:
            return authenticate_request(request, conn, kb_id, audit_action)

    return Depends(get_api_auth, max_concurrency=MAX_CONCURRENT_AUTHENTICATIONS)


async def read_body(request: Request) -> bytes:
    """Read the request body. Declare this dependency after authentication, and before the connection."""
    try:
        return await request.body()
    except ClientDisconnect:
        raise InvalidInputError("The request body is incomplete. Send it again.") from None


@asynccontextmanager
async def open_form(request: Request) -> AsyncIterator[FormData]:
    """Read the request's form, and close its temporary files on exit."""
    try:
        form = await request.form()
    except ClientDisconnect, FormParserError:
        raise InvalidInputError("The multipart request body is incomplete or malformed. Send it again.") from None
    try:
        yield form
    finally:
        await form.close()


def _authorize_upload(request: Request, kb_id: Text) -> None:
    with get_database(request).connection() as conn:
        get_viewer_context(request, conn, kb_id).auth.require_permission("decide")


async def read_upload_form(
    request: Request, _: Annotated[None, Depends(_authorize_upload, max_concurrency=MAX_CONCURRENT_AUTHENTICATIONS)]
) -> AsyncIterator[FormData]:
    async with open_form(request) as form:
        yield form


UploadForm = Annotated[FormData, Depends(read_upload_form, scope="function")]
"""An editor's multipart form. FastAPI would read declared `Form` and `File` parameters before authentication.

Declare it before `ctx`, so that no connection is held during the upload.
"""
