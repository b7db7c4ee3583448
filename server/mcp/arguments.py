"""Tool argument models: lenient about how clients encode a value, strict about its meaning."""

import json
from collections.abc import Collection
from functools import cache
from types import UnionType
from typing import Any, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from graph.errors import InvalidInputError
from graph.text import sanitize_text

MIN_TOKEN_BUDGET = 512
MAX_TOKEN_BUDGET = 8_000


class LenientModel(BaseModel):
    """Base class of every arguments model and of the objects nested in one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _coerce_input(cls, raw_value: Any) -> Any:
        raw_value = decode_json_string(raw_value)
        if not isinstance(raw_value, dict):
            return raw_value
        field_types = _get_field_types(cls)
        return {
            name: _coerce_value(value, field_types.get(name))
            for name, value in raw_value.items()
            if value not in (None, "")
        }

    @classmethod
    def parse_input(cls, raw_value: Any) -> Self:
        try:
            return cls.model_validate(raw_value)
        except ValidationError as error:
            error_details = error.errors(include_url=False)
            message = " ".join(_format_validation_error(error_detail) for error_detail in error_details[:5])
            if any(
                error_detail["type"] == "extra_forbidden" and len(error_detail["loc"]) == 1
                for error_detail in error_details
            ):
                message += f" The arguments are {', '.join(_get_field_types(cls))}."
            raise InvalidInputError(message) from None


class ToolArguments(LenientModel):
    """Arguments accepted by every tool."""

    token_budget: int | None = Field(None, ge=MIN_TOKEN_BUDGET, le=MAX_TOKEN_BUDGET)


class ReadArguments(ToolArguments):
    """Arguments accepted by every read-only tool."""

    as_of: str | None = Field(None, description="Transaction time: the knowledge base as it was then")
    before: str | None = Field(None, description="Just before this transaction time")
    cursor: str | None = Field(None, description="A reply's next_cursor")

    def reject_unused(self, allowed_names: Collection[str], mode_label: str) -> None:
        """Reject arguments outside `allowed_names`. Ignoring them would run a different query."""
        provided_names = {
            name for name in self.model_fields_set - ReadArguments.model_fields.keys() if getattr(self, name) != []
        }
        if unused_names := sorted(provided_names - {*allowed_names, "mode", "view", "refs"}):
            hint = f"It accepts {', '.join(allowed_names)}." if allowed_names else "It has no arguments of its own."
            raise InvalidInputError(f"{mode_label} does not accept {', '.join(unused_names)}. {hint}")


def parse_json(text: str | bytes) -> Any:
    """Parse JSON, keeping decimals as strings because a float would round them."""
    return json.loads(text, parse_float=str, parse_constant=str)


def decode_json_string(value: Any) -> Any:
    """Decode `value` if it is a JSON array or object in a string, as some clients send them."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return parse_json(value)
        except ValueError, RecursionError:
            pass
    return value


def _coerce_value(value: Any, annotation: Any) -> Any:
    origin, type_arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is list:
        value = decode_json_string(value)
        return [_coerce_value(item, type_arguments[0]) for item in (value if isinstance(value, list) else [value])]
    if origin is dict:
        value = decode_json_string(value)
    if origin is dict and isinstance(value, dict):
        return {
            sanitize_text(key): _coerce_value(item, type_arguments[1])
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, bool) and origin in (str, int, float):
        return str(value).lower()
    if isinstance(value, int | float) and origin is str:
        return str(value)
    return sanitize_text(value) if isinstance(value, str) else value


@cache
def _get_field_types(model: type[LenientModel]) -> dict[str, Any]:
    """Return each field's type annotation, without the None of optional fields."""
    field_types = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    return {
        name: get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation
        for name, annotation in field_types.items()
    }


def _format_validation_error(error_detail: Any) -> str:
    path = "".join(
        f"[{segment}]" if isinstance(segment, int) else f".{segment[:40]}" for segment in error_detail["loc"]
    )
    name = sanitize_text(path.lstrip(".")) or "arguments"
    if error_detail["type"] == "missing":
        return f"{name} is required."
    if error_detail["type"] == "extra_forbidden":
        return f"There is no argument {name!r}."
    expected = (
        "it should be an object" if error_detail["type"] == "model_type" else error_detail["msg"].replace("Input", "it")
    )
    return f"{name} is {repr(error_detail['input'])[:60]}: {expected}."
