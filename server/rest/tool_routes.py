"""The routes of `OPERATIONS`. Each parses an HTTP request into tool arguments, and returns the structured result."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, override

from fastapi import APIRouter, Depends, Request, Response

from graph.auth import audit_log, knowledge_bases
from graph.auth.permissions import AuthContext
from graph.db import clock
from graph.db.connection import Connection, translate_errors
from graph.errors import InvalidInputError
from server.mcp import dispatch
from server.mcp.arguments import parse_json
from server.mcp.cursors import CursorPosition, load_cursor_secret
from server.mcp.jsonrpc import MAX_REQUEST_BYTES
from server.mcp.results import Json
from server.mcp.token_budget import TokenBudget, encode_json
from server.mcp.tool import ToolCall
from server.rest.operations import OPERATIONS, Operation
from web.dependencies import PooledConnection, read_body, require_api_auth

router = APIRouter()


class _SoftTokenBudget(TokenBudget):
    """A budget that the smallest page may exceed, so that a response is never split into JSON fragments."""

    @override
    def fit_result(self, build_result: Callable[[int], Json], min_count: int, max_count: int) -> Json:
        return super().fit_result(build_result, min_count, max_count) or build_result(min_count)


def _register_route(operation: Operation) -> None:
    def serve_operation(
        request: Request,
        auth: Annotated[AuthContext, require_api_auth(operation.tool_name)],
        body: Annotated[bytes, Depends(read_body)],
        conn: PooledConnection,
    ) -> Response:
        with audit_log.record_outcome(conn, auth, operation.tool_name), translate_errors():
            if operation.tool.is_write:
                auth.require_permission("propose")
            result = _run_operation(operation, request, conn, auth, _parse_arguments(operation, request, body))
        return Response(encode_json(result), media_type="application/json", headers={"Cache-Control": "no-store"})

    router.add_api_route(
        f"/kbs/{{kb_id}}{operation.path}",
        serve_operation,
        methods=[operation.method],
        name=operation.name,
        summary=operation.summary,
        max_body_size=MAX_REQUEST_BYTES,
    )


def _run_operation(
    operation: Operation, request: Request, conn: Connection, auth: AuthContext, raw_arguments: Json
) -> Json:
    def create_budget(max_tokens: int) -> TokenBudget:
        return _SoftTokenBudget(max_tokens if operation.has_token_budget else sys.maxsize, {})

    if auth.token is None:  # only token authentication loads the count that invalidates cursors
        redaction_count = knowledge_bases.get_redaction_count(conn, auth.kb)
        auth = replace(auth, knowledge_base=replace(auth.knowledge_base, redaction_count=redaction_count))
    call = ToolCall(conn, auth, clock.get_clock_state(conn, auth.kb), request, CursorPosition())
    result = dispatch.run_and_paginate(operation.tool, call, raw_arguments, load_cursor_secret(conn), create_budget)
    fields: Json = result["structuredContent"]
    fields.pop("mode", None)
    return fields


def _parse_arguments(operation: Operation, request: Request, body: bytes) -> Json:
    schemas = {
        name: schema
        for name, schema in operation.input_schema["properties"].items()
        if not operation.is_path_parameter(name)
    }
    arguments = _parse_json_object(request, body) if operation.tool.is_write else _parse_query(request, schemas)
    if unknown_names := arguments.keys() - schemas.keys():
        raise InvalidInputError(
            f"There is no parameter {min(unknown_names)[:40]!r}. The parameters are {', '.join(schemas)}."
        )
    path_arguments = {name: value for name, value in request.path_params.items() if name != "kb_id"}
    return arguments | path_arguments | ({"mode": operation.mode} if operation.mode else {})


def _parse_query(request: Request, schemas: Json) -> Json:
    arguments: dict[str, Any] = {}
    for name in request.query_params:
        values = request.query_params.getlist(name)
        if len(values) > 1 and name in schemas and schemas[name]["type"] != "array":
            raise InvalidInputError(f"The parameter {name} is given {len(values)} times; it accepts one value.")
        arguments[name] = values if len(values) > 1 else values[0]
    return arguments


def _parse_json_object(request: Request, body: bytes) -> Json:
    if request.query_params:
        raise InvalidInputError("This route accepts no query parameters. Send its arguments in the JSON body.")
    try:
        value = parse_json(body)
    except ValueError, RecursionError:
        value = None
    if not isinstance(value, dict):
        raise InvalidInputError("The request body must be a JSON object.")
    return value


for _operation in OPERATIONS:
    _register_route(_operation)
