"""Generator of the REST reference. After changing a route, run `python -m server.rest.reference > docs/rest-api.md`."""

from collections.abc import Iterator

from server.mcp.reference import render_argument_rows
from server.mcp.results import Json
from server.mcp.schemas import flatten_schema
from server.rest.app import create_api_app
from server.rest.openapi import build_openapi_document

_PATH_PREFIX = "/api/v1/kbs/{kb_id}"
_HEADER = """\
# REST API

<!-- Generated from the OpenAPI document: python -m server.rest.reference > docs/rest-api.md -->

Every path below is relative to `/api/v1/kbs/{kb_id}`. `GET /api/v1/openapi.json` returns the OpenAPI 3.1 document, for
client generators, and `/api/v1/docs` opens this page.

```sh
API=http://127.0.0.1:1516/api/v1/kbs/$KB
curl -H "Authorization: Bearer $TOKEN" "$API/entities/Halden%20Group/facts?at=2024-06"
curl -H "Authorization: Bearer $TOKEN" --json '{"text": "Ana Ruiz joined Halden Group in May 2025."}' "$API/notes"
```

An entity is given by id or by name. In a path, a name that contains `/` does not match, so use the id.

## Authentication and limits

Send a personal [token](agents.md) as `Authorization: Bearer`. An OAuth token is valid only for MCP.
A signed-in browser's session cookie also works. The API only
reads and proposes: no route confirms a proposal. A token's requests count against the same rate limit and daily quota
as its MCP calls, and appear on the Activity page under the name of the equivalent [tool](tools.md).

## Time and pagination

| Parameter | Meaning |
|---|---|
| `at` | [Valid time](time.md): only the facts that hold then. Routes that accept it list it below |
| `as_of` | Transaction time: the knowledge base as it was then |
| `before` | The knowledge base just before this transaction time |
| `cursor` | The `next_cursor` of the previous page. Repeat the other parameters unchanged |

Every `GET` route accepts `as_of`, and all but `/export` and `/sparql` accept `before` and `cursor`. `next_cursor` is
null on the last page. A cursor pins the first page's transaction time, and expires after an erasure or a quarantine.
Repeat a parameter to pass a list: `?kinds=asserted&kinds=corrected`. A parameter in bold is required. Only `/recall`
has a `token_budget`, which is 2,000 by default and from 512 to 8,000.

## Errors

An error is an RFC 9457 problem of the type `application/problem+json`. `error` repeats `detail`.

```json
{"type": "about:blank", "title": "Bad Request", "status": 400,
 "detail": "name is required.", "error": "name is required."}
```

| Status | Cause |
|---|---|
| 400 | A parameter is missing, unknown or invalid, or a query exceeds a limit |
| 401 | The token is missing, expired or revoked |
| 403 | The token or its owner lacks the permission, or `Host` or `Origin` is not allowed |
| 404 | The knowledge base or object does not exist, or is not visible to the caller |
| 409 | The request conflicts with the current state |
| 413 | The request body is too large |
| 429 | A rate limit or quota is exceeded. `Retry-After` gives the seconds to wait |
| 503 | The database or a model is unavailable |
"""


def render_reference() -> str:
    document = build_openapi_document(create_api_app())
    models = document["components"]["schemas"]
    lines = [_HEADER]
    for path, path_item in document["paths"].items():
        for method, operation in path_item.items():
            lines += [f"## {method.upper()} {path.removeprefix(_PATH_PREFIX)}", "", f"{operation['summary']}.", ""]
            lines += _render_operation(operation, models)
    lines += ["## Models", ""]
    for name, model in models.items():
        if not name.endswith(("Request", "Response", "ProblemDetails")):
            lines += [f"### {name}", "", f"{_render_fields(model)}.", ""]
    return "\n".join(lines)


def _render_operation(operation: Json, models: Json) -> Iterator[str]:
    yield from (operation["description"].strip(), "")
    parameters = [parameter for parameter in operation["parameters"] if parameter["name"] != "kb_id"]
    input_schemas = [
        {
            "properties": {parameter["name"]: parameter["schema"] for parameter in parameters},
            "required": [parameter["name"] for parameter in parameters if parameter["required"]],
        },
        *(media["schema"] for media in operation.get("requestBody", {}).get("content", {}).values()),
    ]
    flat_schemas = [flatten_schema(schema, models) for schema in input_schemas]
    if rows := [row for schema in flat_schemas if "properties" in schema for row in render_argument_rows(schema)]:
        yield from ("| Parameter | Type | Notes |", "|---|---|---|", *rows, "")
    for media in operation["responses"]["200"].get("content", {}).values():
        if "$ref" in media.get("schema", {}):
            yield from (f"Returns {_render_fields(models[_get_model_name(media['schema'])])}.", "")


def _render_fields(schema: Json) -> str:
    return ", ".join(f"`{name}` ({_render_type(field)})" for name, field in schema["properties"].items())


def _render_type(schema: Json) -> str:
    if "$ref" in schema:
        return f"[{_get_model_name(schema)}](#{_get_model_name(schema).lower()})"
    if "items" in schema:
        return f"list of {_render_type(schema['items'])}"
    if "properties" in schema:
        return _render_fields(schema)
    return " or ".join(schema["type"]) if isinstance(schema["type"], list) else str(schema["type"])


def _get_model_name(schema: Json) -> str:
    return str(schema["$ref"]).rpartition("/")[2]


if __name__ == "__main__":
    print(render_reference(), end="")
