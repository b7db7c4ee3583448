"""Types of form fields and query parameters. Text is sanitized and stripped, and an empty value takes the default."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Form, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from graph.text import sanitize_text


def _sanitize_value(value: object) -> object:
    return sanitize_text(value) if isinstance(value, str) else value


def _strip_value(value: object) -> object:
    return sanitize_text(value).strip() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_strip_value)]
VerbatimText = Annotated[str, BeforeValidator(_sanitize_value)]
"""Text that keeps its surrounding whitespace, such as a password."""
Integer = Annotated[int, Field(ge=0, lt=10**15), BeforeValidator(lambda value: value or 0)]

FormText = Annotated[Text, Form()]
FormPassword = Annotated[VerbatimText, Form()]
FormList = Annotated[tuple[VerbatimText, ...], Form()]
FormFlag = Annotated[bool, Form()]
QueryText = Annotated[Text, Query()]
QueryList = Annotated[tuple[VerbatimText, ...], Query()]
QueryInteger = Annotated[Integer, Query()]


class Parameters(BaseModel):
    """Base class of `Form` and `Query` models."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def drop_empty_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Drop empty values, which a browser sends for every blank input."""
        return {name: value for name, value in values.items() if value != ""}
