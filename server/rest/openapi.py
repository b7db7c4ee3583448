"""The OpenAPI document of the REST routes. A tool's route is described from the tool's own declaration."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from typing import Any, get_args

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer

from server.mcp import schemas, serializers
from server.mcp.results import Json
from server.mcp.tools import changes, search
from server.rest.operations import OPERATIONS, Operation
from web.errors import PROBLEM_MEDIA_TYPE, ProblemDetails
from web.security import check_host

BEARER_SCHEME = HTTPBearer(auto_error=False, description="A personal access token.")
"""Documents the scheme only. `web.dependencies.require_api_auth` checks the token."""

_SHAPES_BY_MODEL_NAME: dict[str, Mapping[str, Any]] = {
    "Entity": serializers.ENTITY_SCHEMA,
    "EntityCandidate": serializers.CANDIDATE_SCHEMA,
    "Fact": serializers.FACT_SCHEMA,
    "DerivedFact": serializers.DERIVED_FACT_SCHEMA,
    "Qualifier": serializers.QUALIFIER_SCHEMA,
    "ChangeEvent": changes.EVENT_SCHEMA,
    "Passage": search.CHUNK_SCHEMA,
}
_OPTIONAL_FIELDS = {*serializers.PERIOD_SCHEMA, "at_precision", "context_before", "context_after"}

router = APIRouter()


@router.get("/api/v1/openapi.json")
def get_openapi_schema(request: Request) -> JSONResponse:
    check_host(request)
    return JSONResponse(build_openapi_document(request.app))


@router.get("/api/v1/docs")
def redirect_to_reference(request: Request) -> RedirectResponse:
    check_host(request)
    return RedirectResponse("/docs/rest-api")


@cache
def build_openapi_document(app: FastAPI) -> Json:
    document = deepcopy(app.openapi())
    # FastAPI's own models describe a 422 response, which this API never sends.
    models = document["components"]["schemas"] = {"ProblemDetails": ProblemDetails.model_json_schema()}
    models |= {name: _build_object_schema(shape, is_complete=True) for name, shape in _SHAPES_BY_MODEL_NAME.items()}
    for operation in OPERATIONS:
        path_item = document["paths"][f"/api/v1/kbs/{{kb_id}}{operation.path}"]
        _describe_operation(path_item[operation.method.lower()], operation, models)
    error_content = {PROBLEM_MEDIA_TYPE: {"schema": _build_reference("ProblemDetails")}}
    for path_item in document["paths"].values():
        for description in path_item.values():
            description["responses"] = {
                "200": description["responses"]["200"],
                "4XX": {"description": "The request is invalid or not permitted.", "content": error_content},
                "5XX": {"description": "The server or its database failed.", "content": error_content},
            }
    return document


def _describe_operation(description: Json, operation: Operation, models: Json) -> None:
    model_prefix, input_schema = operation.name.title().replace("_", ""), operation.input_schema
    mode_suffix = f" in mode `{operation.mode}`" if operation.mode else ""
    description["description"] = f"Equivalent to the MCP tool `{operation.tool_name}`{mode_suffix}."
    if not operation.mode:
        description["description"] += f"\n\n{operation.tool.reference_text}"
    if operation.tool.is_write:
        models[f"{model_prefix}Request"] = input_schema | {"additionalProperties": False}
        content = {"application/json": {"schema": _build_reference(f"{model_prefix}Request")}}
        description["requestBody"] = {"required": True, "content": content}
    else:
        description["parameters"] += [
            {
                "name": name,
                "in": "path" if operation.is_path_parameter(name) else "query",
                "required": name in input_schema["required"],
                "schema": schema,
            }
            for name, schema in input_schema["properties"].items()
        ]
    models[f"{model_prefix}Response"] = _build_object_schema(_get_response_fields(operation), is_complete=True)
    description["responses"]["200"]["content"] = {
        "application/json": {"schema": _build_reference(f"{model_prefix}Response")}
    }


def _get_response_fields(operation: Operation) -> dict[str, Any]:
    tool = operation.tool
    return {
        **schemas.COMMON_FIELDS,
        **({} if tool.is_write else schemas.READ_FIELDS),
        **(schemas.VALID_TIME_FIELDS if "at" in operation.input_schema["properties"] else {}),
        **(operation.output_fields or tool.output_schema),
        **(schemas.FRAGMENT_FIELDS if tool is search.get_document else {}),
    }


def _build_object_schema(shape: Mapping[str, Any], *, is_complete: bool) -> Json:
    """Convert `shape` to JSON Schema. Unless `is_complete`, the object may omit the fields that do not apply."""
    schema: Json = {"type": "object", "properties": {name: _build_schema(value) for name, value in shape.items()}}
    return schema | {"required": [name for name in shape if name not in _OPTIONAL_FIELDS]} if is_complete else schema


def _build_schema(shape: Any) -> Json:
    if isinstance(shape, list):
        return {"type": "array", "items": _build_schema(shape[0])}
    if isinstance(shape, Mapping):
        name = next((name for name, model_shape in _SHAPES_BY_MODEL_NAME.items() if model_shape is shape), None)
        return _build_reference(name) if name else _build_object_schema(shape, is_complete=False)
    if choices := get_args(shape):
        return {"type": [schemas.JSON_TYPES[choice] for choice in choices]}
    return {"type": schemas.JSON_TYPES[type(None) if shape is None else shape]}


def _build_reference(model_name: str) -> Json:
    return {"$ref": f"#/components/schemas/{model_name}"}
