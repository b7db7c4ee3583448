"""The SPARQL 1.1 Protocol's query operation."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import MultiDict

from export.sparql import service
from export.sparql.engine import GRAPH_MEDIA_TYPES, SOLUTION_MEDIA_TYPES, UPDATE_MESSAGE
from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.errors import InvalidInputError
from graph.text import sanitize_text
from web.dependencies import PooledConnection, SparqlSlot, read_body, require_api_auth

AUDIT_ACTION = "sparql"
MAX_REQUEST_BYTES = 1 << 20
_FORM_MEDIA_TYPE = "application/x-www-form-urlencoded"
_QUERY_MEDIA_TYPE = "application/sparql-query"

router = APIRouter()


def serve_query(
    request: Request,
    auth: Annotated[AuthContext, require_api_auth(AUDIT_ACTION)],
    body: Annotated[bytes, Depends(read_body)],
    _: SparqlSlot,
    conn: PooledConnection,
) -> Response:
    """Run a read-only SPARQL 1.1 query on the triples of the export. `Accept` selects the result's format."""
    with audit_log.record_outcome(conn, auth, AUDIT_ACTION):
        parameters, accept_header = _parse_parameters(request, body), request.headers.get("accept", "")
        result = service.run_query(
            conn,
            auth,
            parameters.get("query", ""),
            as_of=sanitize_text(parameters.get("as_of", "")) or None,
            solution_media_type=select_media_type(accept_header, SOLUTION_MEDIA_TYPES),
            graph_media_type=select_media_type(accept_header, GRAPH_MEDIA_TYPES),
        )
    headers = {"Cache-Control": "no-store", "Vary": "Accept", "X-Content-Type-Options": "nosniff"}
    # A browser would render an XML result on this origin.
    return Response(result.body, 200, headers | {"Content-Security-Policy": "sandbox"}, result.media_type)


def _parse_parameters(request: Request, body: bytes) -> MultiDict:
    """Return the protocol's parameters. Unknown ones are ignored, since clients add their own, such as `format`."""
    parameters = MultiDict(request.query_params.multi_items())
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if request.method == "POST" and media_type == _QUERY_MEDIA_TYPE:
            parameters.append("query", body.decode())
        elif request.method == "POST" and media_type == _FORM_MEDIA_TYPE:
            for name, value in parse_qsl(body.decode(), errors="strict"):
                parameters.append(name, value)
    except UnicodeDecodeError:
        raise InvalidInputError("The request body is not valid UTF-8.") from None
    if "update" in parameters or media_type == "application/sparql-update":
        raise InvalidInputError(UPDATE_MESSAGE)
    if request.method == "POST" and media_type not in (_QUERY_MEDIA_TYPE, _FORM_MEDIA_TYPE):
        raise InvalidInputError(
            f"Content-Type is {media_type[:60]!r}; it must be {_QUERY_MEDIA_TYPE} or {_FORM_MEDIA_TYPE}."
        )
    for name in ("default-graph-uri", "named-graph-uri"):
        if parameters.get(name):
            raise InvalidInputError(f"{name} is not supported: a knowledge base has only the default graph.")
    for name in ("query", "as_of"):
        if len(parameters.getlist(name)) > 1:
            raise InvalidInputError(f"The parameter {name} is given more than once; it accepts one value.")
    return parameters


def select_media_type(accept_header: str, media_types: Sequence[str]) -> str:
    """Return the media type with the highest quality in `accept_header`, or the first if it names none of them."""
    qualities = {}
    for media_range in accept_header.lower().replace(" ", "").split(","):
        name, *parameters = media_range.split(";")
        with suppress(ValueError):
            qualities[name] = next((float(value[2:]) for value in parameters if value.startswith("q=")), 1.0)
    return max(media_types, key=lambda name: qualities.get(name, qualities.get("*/*", 0.0)))


_QUERY_SCHEMA = {"type": "string", "description": "A SELECT, ASK, CONSTRUCT or DESCRIBE query"}
_AS_OF_PARAMETER = {"name": "as_of", "in": "query", "required": False, "schema": {"type": "string"}}
_REQUEST_CONTENT = {
    _QUERY_MEDIA_TYPE: {"schema": _QUERY_SCHEMA},
    _FORM_MEDIA_TYPE: {"schema": {"type": "object", "required": ["query"], "properties": {"query": _QUERY_SCHEMA}}},
}
_OPENAPI_BY_METHOD: dict[str, dict[str, Any]] = {
    "GET": {
        "parameters": [{"name": "query", "in": "query", "required": True, "schema": _QUERY_SCHEMA}, _AS_OF_PARAMETER]
    },
    "POST": {"parameters": [_AS_OF_PARAMETER], "requestBody": {"required": True, "content": _REQUEST_CONTENT}},
}

for _method, _openapi_extra in _OPENAPI_BY_METHOD.items():
    router.add_api_route(
        "/kbs/{kb_id}/sparql",
        serve_query,
        methods=[_method],
        name=f"{_method.lower()}_sparql_query",
        summary="Run a SPARQL query",
        response_class=Response,
        responses={200: {"content": {name: {} for name in (*SOLUTION_MEDIA_TYPES, *GRAPH_MEDIA_TYPES)}}},
        openapi_extra=_openapi_extra,
        max_body_size=MAX_REQUEST_BYTES,
    )
