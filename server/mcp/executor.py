"""The worker threads that run tool calls, and each call's audit log entry."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from starlette.requests import Request

from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.db.clock import ClockState
from graph.db.connection import Connection, Database
from graph.errors import HithertoError
from server.mcp import dispatch, registry
from server.mcp.cursors import CursorPosition, load_cursor_secret
from server.mcp.jsonrpc import JsonRpcMessage
from server.mcp.results import Json
from server.mcp.tool import ToolCall

_MAX_CONCURRENT_READS = 3
_TIME_SLICE_SECONDS = 0.02
"""A read that runs for longer than this lets the next one start beside it."""


@dataclass(slots=True)
class AuthenticatedRequest:
    http_request: Request
    message: JsonRpcMessage
    auth: AuthContext
    clock_state: ClockState
    is_audited: bool = False
    error: HithertoError | None = None
    """The error that stopped the SDK's handler. It determines the HTTP status, which a handler cannot set."""

    def parse_toolsets(self) -> set[str]:
        return registry.parse_toolsets(self.http_request.query_params.getlist("tools"))

    def record_outcome(self, conn: Connection, outcome: audit_log.AuditOutcome) -> None:
        audit_log.record_action(conn, self.auth, self.message.audit_action, outcome)
        self.is_audited = True


class ToolExecutor:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._read_threads = ThreadPoolExecutor(database.pool.max_size, "mcp")
        # Writes queue behind a long import, each on a connection. Half of the pool stays free for reads.
        self._write_threads = ThreadPoolExecutor(database.pool.max_size // 2, "mcp-write")
        self._read_slots = asyncio.Semaphore(_MAX_CONCURRENT_READS)
        self._cursor_secret = b""

    def close(self) -> None:
        self._read_threads.shutdown()
        self._write_threads.shutdown()

    async def run_in_thread[T](self, message: JsonRpcMessage, function: Callable[[Connection], T]) -> T:
        """Run `function` with a pooled connection. Few reads run at once, since threads contend for the GIL."""

        def run_with_connection() -> T:
            with self._database.connection() as conn:
                return function(conn)

        tool, loop = registry.TOOLS.get(message.audit_action), asyncio.get_running_loop()
        if tool and tool.is_write:
            return await loop.run_in_executor(self._write_threads, run_with_connection)
        async with self._read_slots:
            future = loop.run_in_executor(self._read_threads, run_with_connection)
            await asyncio.wait([future], timeout=_TIME_SLICE_SECONDS)
        return await future

    def call_tool(self, conn: Connection, request: AuthenticatedRequest, envelope: Json) -> Json:
        """Run the requested tool and commit its audit log entry. An unknown tool or toolset raises an error."""
        outcome: audit_log.AuditOutcome = "error"
        try:
            tool = registry.get_tool(request.message.tool_name, request.parse_toolsets())
            if not self._cursor_secret:
                self._cursor_secret = load_cursor_secret(conn)
            call = ToolCall(conn, request.auth, request.clock_state, request.http_request, CursorPosition())
            result, outcome = dispatch.dispatch_tool_call(
                tool, call, request.message.arguments, self._cursor_secret, envelope
            )
            return result
        finally:
            request.record_outcome(conn, outcome)
