"""Literal values: typed text, exact numbers, dates and booleans, each with an optional unit."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NamedTuple

from graph.errors import InvalidInputError
from graph.model.time_values import parse_time_value
from graph.text import sanitize_text, validate_optional_line

type Datatype = Literal["text", "number", "date", "bool"]

MAX_TEXT_LENGTH = 4_000
MAX_DIGITS = 100
_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}


class Value(NamedTuple):
    """`text` is canonical, so equal values are equal tuples. Build one with `parse_value`."""

    text: str
    datatype: Datatype = "text"
    unit: str | None = None

    def __str__(self) -> str:
        return f"{self.text} {self.unit}" if self.unit else self.text

    @property
    def raw(self) -> str | int | float | bool:
        """Return the JSON value. A number that a JSON reader would round stays a string."""
        if self.datatype == "bool":
            return self.text == "true"
        if self.datatype == "number":
            number = float(self.text)
            if Decimal(repr(number)) == Decimal(self.text) and abs(number) < 2**53:
                return number if "." in self.text else int(self.text)
        return self.text

    def to_json(self) -> dict[str, Any]:
        return {"value": self.raw, "unit": self.unit}


type Qualifiers = Mapping[str, Value]


def parse_value(text: str, datatype: Datatype, unit: str | None = None) -> Value:
    """Parse a value in plain notation: `1200.50`, `2024-03`, `true`."""
    text = sanitize_text(text).strip()
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidInputError(f"The value has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}.")
    if datatype == "number":
        text = _normalize_number(text)
    elif datatype == "date":
        text = parse_time_value(text, "The value").text
    elif datatype == "bool":
        if text.lower() not in _BOOLEANS:
            raise InvalidInputError(f"The value is {text[:60]!r}, where true or false is expected.")
        text = _BOOLEANS[text.lower()]
    return Value(text, datatype, validate_optional_line(unit, "The unit") if unit else None)


def deserialize_qualifiers(column_value: Mapping[str, list[Any]] | None) -> Qualifiers:
    """Convert a `qualifiers` JSON column, in which each value is `[text, datatype, unit]`."""
    return {key: Value(*value) for key, value in column_value.items()} if column_value else {}


def _normalize_number(text: str) -> str:
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite():
        raise InvalidInputError(f"The value is {text[:60]!r}, where a number such as 1200.50 is expected.")
    if max(abs(number.adjusted()), len(number.as_tuple().digits)) > MAX_DIGITS:
        raise InvalidInputError(f"The number {text[:60]!r} has more than {MAX_DIGITS} digits.")
    fixed_point = f"{number:f}" if number else "0"
    return fixed_point.rstrip("0").rstrip(".") if "." in fixed_point else fixed_point
