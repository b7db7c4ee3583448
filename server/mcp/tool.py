"""Tool declarations, from which schemas, validation and the reference page are generated."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from starlette.requests import Request

from graph.auth.permissions import AuthContext
from graph.db.clock import ClockState
from graph.db.connection import Connection
from graph.query.snapshot import Snapshot, open_snapshot, parse_start_instant
from server.mcp.arguments import ReadArguments, ToolArguments
from server.mcp.cursors import CursorPosition
from server.mcp.results import ToolResult
from web.security import get_public_origin


@dataclass(slots=True)
class ToolCall:
    conn: Connection
    auth: AuthContext
    clock_state: ClockState
    """The knowledge base's clock state when the caller was authenticated."""
    request: Request
    position: CursorPosition
    """The position at which this page starts."""
    snapshot: Snapshot | None = None
    """The snapshot that the tool read. The reply reports its times, and the cursor pins it."""

    def open_snapshot(self, arguments: ReadArguments) -> Snapshot:
        """Open a snapshot at the requested times or, on a later page, at the first page's transaction time."""
        at, pinned_as_of = getattr(arguments, "at", None), self.position.as_of
        open_at = partial(open_snapshot, self.conn, self.auth, at=at, clock_state=self.clock_state)
        if pinned_as_of is None:
            self.snapshot = open_at(as_of=arguments.as_of, before=arguments.before)
        else:
            before = parse_start_instant(arguments.before, "before") if arguments.before else None
            self.snapshot = replace(open_at(as_of=pinned_as_of), before=before)
        return self.snapshot

    def build_page_url(self, page: str) -> str:
        return f"{get_public_origin(self.request)}/kb/{self.auth.knowledge_base.id}/{page}"


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    """States when to use the tool. Keep it short: it costs tokens in every conversation."""
    arguments_model: type[ToolArguments]
    handler: Callable[[ToolCall, Any], ToolResult]
    output_schema: Mapping[str, Any]
    default_token_budget: int
    is_write: bool
    toolset: str | None
    open_world: bool
    reference_text: str
    """Text for the reference page only: the handler's docstring after its first paragraph."""


def declare_tool[A: ToolArguments](
    name: str,
    output_schema: Mapping[str, Any],
    *,
    token_budget: int = 2_000,
    is_write: bool = False,
    toolset: str | None = None,
    open_world: bool = False,
) -> Callable[[Callable[[ToolCall, A], ToolResult]], Tool]:
    """Declare a tool from a function `handler(call, arguments: Model) -> ToolResult`, whose docstring describes it.

    `output_schema` describes its own structured fields, as in `{"entities": [{"id": str, "note": str | None}]}`.
    `token_budget` is its default budget. A tool with a `toolset` is served only if `?tools=` names it.
    """

    def build_tool(handler: Callable[[ToolCall, A], ToolResult]) -> Tool:
        summary, _, reference_text = (inspect.getdoc(handler) or "").partition("\n\n")
        arguments_model = list(inspect.signature(handler).parameters.values())[1].annotation
        description = " ".join(summary.split())
        return Tool(
            name,
            description,
            arguments_model,
            handler,
            output_schema,
            token_budget,
            is_write,
            toolset,
            open_world,
            reference_text,
        )

    return build_tool
