"""The export route. A download has a dedicated connection, and uses a thread only while it generates a chunk."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import BoundedSemaphore
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import Field
from starlette.types import Receive, Scope, Send

from export.service import Export, ExportOptions, open_export
from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection, connect
from graph.errors import InvalidInputError, RateLimitError
from graph.model.time_values import format_rfc3339
from graph.text import make_term_key
from web.dependencies import PooledConnection, get_database, require_api_auth
from web.parameters import Parameters, VerbatimText

MAX_CONCURRENT_EXPORTS = 8
SEND_TIMEOUT_SECONDS = 120.0
FAILURE_TRAILER = b"\n!! This export failed part of the way through, and is incomplete.\n"

router = APIRouter()
_export_semaphore = BoundedSemaphore(MAX_CONCURRENT_EXPORTS)
_logger = logging.getLogger(__name__)


class ExportQuery(Parameters):
    format: VerbatimText = Field("turtle", description="turtle, jsonld or ntriples.")
    base: VerbatimText | None = Field(None, description="The base of the generated IRIs.")
    entity: VerbatimText | None = Field(None, description="Export only this entity.")
    as_of: VerbatimText | None = Field(None, description="Export the knowledge base as recorded at this time.")
    since: VerbatimText | None = Field(None, description="Export only the changes since this time.")


@router.get("/kbs/{kb_id}/export", summary="Export the knowledge base", response_class=Response)
def download_export(
    request: Request,
    auth: Annotated[AuthContext, require_api_auth("export")],
    conn: PooledConnection,
    query: Annotated[ExportQuery, Query()],
) -> Response:
    """Stream the knowledge base as RDF."""
    # `extra="forbid"` would reject the request before this function could audit it.
    if unknown := request.query_params.keys() - ExportQuery.model_fields.keys():
        audit_log.record_action(conn, auth, "export", "error")
        raise InvalidInputError(f"The export takes {', '.join(ExportQuery.model_fields)}; not {min(unknown)[:40]!r}.")
    with ExitStack() as exit_stack:
        exit_stack.enter_context(_acquire_export_slot(conn, auth))
        export_conn = exit_stack.enter_context(connect(get_database(request).get_dsn()))
        export = exit_stack.enter_context(open_export(export_conn, auth, ExportOptions(**query.model_dump())))
        return ExportResponse(export, auth.knowledge_base.name, exit_stack.pop_all())


@contextmanager
def _acquire_export_slot(conn: Connection, auth: AuthContext) -> Iterator[None]:
    if not _export_semaphore.acquire(blocking=False):
        audit_log.record_action(conn, auth, "export", "error")
        raise RateLimitError(
            f"This server is already sending {MAX_CONCURRENT_EXPORTS} exports. Try again shortly.", retry_after=10
        )
    try:
        yield
    finally:
        _export_semaphore.release()


class ExportResponse(StreamingResponse):
    """Streams an export and always releases its resources. Only a complete export gets the final HTTP chunk."""

    def __init__(self, export: Export, name: str, exit_stack: ExitStack) -> None:
        filename = make_term_key(name).encode("ascii", "ignore").decode().strip("_") or "export"
        headers = {
            "Content-Disposition": f'attachment; filename="{filename}.{export.serializer.suffix}"',
            "Cache-Control": "no-store",
            "Hitherto-Until": format_rfc3339(export.until),
            "X-Accel-Buffering": "no",
        }
        super().__init__((), headers=headers, media_type=export.serializer.media_type)
        self.chunks, self.exit_stack = export.chunks, exit_stack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.thread_limiter = anyio.CapacityLimiter(1)  # separate from the limiter that other requests share
        try:
            await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self.exit_stack.close, limiter=self.thread_limiter)

    async def stream_response(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        while (chunk := await self._read_next_chunk(send)) is not None:
            with anyio.move_on_after(SEND_TIMEOUT_SECONDS) as cancel_scope:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            if cancel_scope.cancelled_caught:
                _logger.warning(
                    "An export was cut off: its client read nothing for %.0f seconds.", SEND_TIMEOUT_SECONDS
                )
                return
        await send({"type": "http.response.body", "body": b""})

    async def _read_next_chunk(self, send: Send) -> bytes | None:
        try:
            return await anyio.to_thread.run_sync(next, self.chunks, None, limiter=self.thread_limiter)
        except Exception:
            # A client may ignore the broken connection and keep the bytes, so they must not parse.
            await send({"type": "http.response.body", "body": FAILURE_TRAILER, "more_body": True})
            raise
