"""`POST /api/v1/kbs/{kb_id}/mcp`: an ASGI wrapper that authenticates each request, and then hands it to the SDK."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import TYPE_CHECKING, Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from graph.db.connection import Connection, Database
from graph.errors import AuthenticationError, HithertoError, InvalidInputError
from server.mcp import jsonrpc, registry
from server.mcp.executor import AuthenticatedRequest, ToolExecutor
from server.mcp.jsonrpc import MAX_REQUEST_BYTES, JsonRpcMessage
from server.mcp.token_budget import encode_json
from server.oauth.resources import RESOURCE_PATH, build_challenge
from web.authentication import authenticate_bearer
from web.errors import get_error_headers, get_error_status
from web.lock_queue import LockQueue, parse_read_until

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

ROUTE = RESOURCE_PATH
_OVERSIZED_MESSAGE = f"The request body exceeds the limit of {MAX_REQUEST_BYTES >> 20} MB."

# Replies are always JSON, so a client that omits these headers is served too.
_CONTENT_HEADERS = [(b"accept", b"application/json, text/event-stream"), (b"content-type", b"application/json")]


class Endpoint:
    path = ROUTE  # the route's name in logs and metrics
    _session_manager: asyncio.Future[StreamableHTTPSessionManager]

    def __init__(self, database: Database, lock_queue: LockQueue) -> None:
        self._lock_queue = lock_queue
        self._executor = ToolExecutor(database)

    @asynccontextmanager
    async def run_lifespan(self) -> AsyncIterator[None]:
        """Load the SDK in the background, since it takes as long to import as the rest of the server."""
        self._session_manager = asyncio.get_running_loop().create_future()
        with closing(self._executor):
            async with asyncio.TaskGroup() as tasks:
                sdk_task = tasks.create_task(self._run_sdk())
                yield
                sdk_task.cancel()

    async def _run_sdk(self) -> None:
        session_manager = await asyncio.to_thread(self._load_sdk)
        async with session_manager.run():
            self._session_manager.set_result(session_manager)
            await asyncio.Event().wait()

    def _load_sdk(self) -> StreamableHTTPSessionManager:
        from server.mcp.handlers import create_session_manager

        return create_session_manager(self._executor)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            response = await self._handle_request(Request(scope, receive))
            await response(scope, receive, send)

    async def _handle_request(self, request: Request) -> Response:
        if request.method != "POST":
            return _build_error_response(None, "This endpoint accepts only POST.", 405, {"Allow": "POST"})
        body = await _read_body(request)
        is_oversized = len(body) > MAX_REQUEST_BYTES
        message = JsonRpcMessage(b"") if is_oversized else JsonRpcMessage.parse_body(body)
        tool = registry.TOOLS.get(message.audit_action)
        try:
            async with self._lock_queue.acquire_slot(
                request.path_params["kb_id"],
                is_write=bool(tool and tool.is_write),
                read_until=parse_read_until(message.arguments),
            ):
                return await self._serve_message(request, message, is_oversized)
        except AuthenticationError as error:
            return _build_error_response(message.id, str(error), 401, {"WWW-Authenticate": build_challenge(request)})
        except HithertoError as error:
            return _build_error_response(message.id, str(error), get_error_status(error), get_error_headers(error))

    async def _serve_message(self, request: Request, message: JsonRpcMessage, is_oversized: bool) -> Response:
        run_in_thread = self._executor.run_in_thread
        if jsonrpc.is_plain_tool_call(request.headers, message.body):
            return await run_in_thread(message, lambda conn: self._serve_plain_call(conn, request, message))
        authenticated = await run_in_thread(message, lambda conn: _authenticate_request(conn, request, message))
        if is_oversized:
            response = _build_error_response(None, _OVERSIZED_MESSAGE, 413)
        else:
            response = await self._forward_to_sdk(authenticated)
        if authenticated.error and not isinstance(authenticated.error, InvalidInputError):
            raise authenticated.error
        if (message.is_tool_call or is_oversized) and not authenticated.is_audited:
            await run_in_thread(message, lambda conn: authenticated.record_outcome(conn, "error"))
        return response

    def _serve_plain_call(self, conn: Connection, request: Request, message: JsonRpcMessage) -> Response:
        """Authenticate and run a call in one thread hop, by the function that the SDK's handler calls."""
        authenticated = _authenticate_request(conn, request, message)
        try:
            reply = {"jsonrpc": "2.0", "id": message.id, "result": self._executor.call_tool(conn, authenticated, {})}
        except InvalidInputError as error:
            reply = jsonrpc.build_error_reply(message.id, str(error), jsonrpc.INVALID_PARAMS)
        return Response(encode_json(reply), media_type="application/json")

    async def _forward_to_sdk(self, request: AuthenticatedRequest) -> Response:
        """Buffer the SDK's response, so that a call that it rejects is in the audit log before the reply leaves.

        No handler streams: a method that would, such as `subscriptions/listen`, has none and gets an error.
        """
        http_request = request.http_request
        unread_messages: list[Message] = [{"type": "http.request", "body": request.message.body}]
        sent_messages: list[Message] = []

        async def receive_message() -> Message:
            # After the body, the SDK waits here for a disconnect. That must suspend, or it blocks the event loop.
            return unread_messages.pop() if unread_messages else await http_request.receive()

        async def buffer_message(message: Message) -> None:
            sent_messages.append(message)

        mcp_headers = [header for header in http_request.headers.raw if header[0].startswith(b"mcp-")]
        scope = {
            **http_request.scope,
            "headers": mcp_headers + _CONTENT_HEADERS,
            "state": {"authenticated_request": request},
        }
        session_manager = await asyncio.shield(self._session_manager)
        await session_manager.handle_request(scope, receive_message, buffer_message)
        body = b"".join(message.get("body", b"") for message in sent_messages)
        return Response(body, sent_messages[0]["status"], media_type="application/json" if body else None)


async def _read_body(request: Request) -> bytes:
    """Read the request body, stopping once it exceeds `MAX_REQUEST_BYTES`."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            break
    return bytes(body)


def _authenticate_request(conn: Connection, request: Request, message: JsonRpcMessage) -> AuthenticatedRequest:
    kb_id = request.path_params["kb_id"]
    auth, clock_state = authenticate_bearer(request, conn, kb_id, message.audit_action, is_counted=message.is_tool_call)
    return AuthenticatedRequest(request, message, auth, clock_state)


def _build_error_response(id: Any, message: str, status: int, headers: dict[str, str] | None = None) -> Response:
    reply = jsonrpc.build_error_reply(id, message, jsonrpc.SERVER_ERROR)
    return Response(encode_json(reply), status, headers, "application/json")
