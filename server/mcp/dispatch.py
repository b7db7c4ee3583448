"""Execution of one tool call, from raw arguments to the serialized result."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from graph.auth.audit_log import AuditOutcome, get_error_outcome
from graph.db.connection import translate_errors
from graph.errors import HithertoError
from graph.model.time_values import format_rfc3339, parse_instant
from graph.query.snapshot import Snapshot
from server.mcp.arguments import ReadArguments, ToolArguments
from server.mcp.cursors import CursorCodec
from server.mcp.formatting import format_predates_warning
from server.mcp.pagination import Paginator, build_error_result
from server.mcp.results import Json, ToolResult
from server.mcp.token_budget import TokenBudget
from server.mcp.tool import Tool, ToolCall

logger = logging.getLogger(__name__)

_INTERNAL_ERROR_MESSAGE = "Internal server error, not caused by your arguments. The details are in the server's log."


def dispatch_tool_call(
    tool: Tool, call: ToolCall, raw_arguments: Any, secret: bytes, envelope: Json
) -> tuple[Json, AuditOutcome]:
    try:
        with translate_errors():
            return run_and_paginate(tool, call, raw_arguments, secret, partial(TokenBudget, envelope=envelope)), "ok"
    except HithertoError as error:
        message, outcome = str(error), get_error_outcome(error)
    except Exception:
        logger.exception("The tool %s failed", tool.name)
        message, outcome = _INTERNAL_ERROR_MESSAGE, "error"
    budget = TokenBudget(_parse_token_budget(raw_arguments) or tool.default_token_budget, envelope)
    return build_error_result(message, budget), outcome


def run_and_paginate(
    tool: Tool, call: ToolCall, raw_arguments: Any, secret: bytes, create_budget: Callable[[int], TokenBudget]
) -> Json:
    """Return one page of the tool's result, or raise its error. `create_budget` receives the requested token count."""
    if tool.is_write:
        call.auth.require_permission("propose")
    arguments = tool.arguments_model.parse_input(raw_arguments)
    codec = CursorCodec(secret, call.auth.knowledge_base, tool.name, arguments)
    if isinstance(arguments, ReadArguments) and arguments.cursor:
        call.position = codec.decode_cursor(arguments.cursor)
    result = tool.handler(call, arguments)
    position = call.position
    if call.snapshot and isinstance(arguments, ReadArguments):
        position = replace(position, as_of=call.snapshot.as_of)
        _add_time_fields(result, call.snapshot, arguments)
    result.fields = {"kb_id": str(call.auth.knowledge_base.id), **result.fields}
    paginator = Paginator(result, position, codec.encode_cursor if isinstance(arguments, ReadArguments) else None)
    return paginator.build_next_page(create_budget(arguments.token_budget or tool.default_token_budget))


def _add_time_fields(result: ToolResult, snapshot: Snapshot, arguments: ReadArguments) -> None:
    times: Json = {"as_of": snapshot.as_of, "before": snapshot.before}
    if "at" in type(arguments).model_fields:
        times["at"] = snapshot.at and snapshot.at.start
    if snapshot.at:
        times["at_precision"] = parse_instant(snapshot.at.text, "at")[1]
        result.heading += f" At {snapshot.at.text}."
    if arguments.as_of or arguments.before:
        result.heading += f" Knowledge base as of {format_rfc3339(snapshot.as_of)}."
    if snapshot.predates_knowledge_base:
        result.notes = [*result.notes, format_predates_warning(snapshot)]
    result.fields = times | result.fields


def _parse_token_budget(raw_arguments: Any) -> int | None:
    """Parse only `token_budget`, so that an error result respects it even if other arguments are invalid."""
    try:
        return ToolArguments.parse_input({"token_budget": raw_arguments.get("token_budget")}).token_budget
    except HithertoError, AttributeError:
        return None
