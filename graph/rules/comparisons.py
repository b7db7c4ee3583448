"""Evaluation of a rule condition against one literal value."""

from dataclasses import dataclass
from decimal import Decimal

from graph.errors import InvalidInputError
from graph.model.literals import Value, parse_value
from graph.model.ontology import Predicate
from graph.model.rule_definitions import Condition, Operator
from graph.model.time_values import parse_time_value
from graph.text import fold_text

_ORDERINGS: dict[str, tuple[int, ...]] = {"=": (0,), "!=": (-1, 1), "<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}


@dataclass(frozen=True)
class Comparison:
    op: Operator
    operand: Value

    @classmethod
    def from_condition(cls, condition: Condition, attribute: Predicate) -> Comparison:
        datatype, unit = attribute.datatype or "text", condition.unit or attribute.unit
        if condition.value is None:
            return cls(condition.op, Value("", datatype, condition.unit))
        allowed_operators = {"text": ("=", "!=", "contains"), "bool": ("=", "!=")}.get(datatype, tuple(_ORDERINGS))
        if condition.op not in allowed_operators:
            raise InvalidInputError(
                f"{attribute.key} has the datatype {datatype}; op must be one of {' '.join(allowed_operators)}."
            )
        try:
            return cls(condition.op, parse_value(condition.value, datatype, unit))
        except InvalidInputError as error:
            raise InvalidInputError(f"In the condition on {attribute.key}: {error}") from None

    def matches_value(self, value: Value) -> bool:
        """Return whether `value` satisfies the comparison. Units are never converted, so another unit never matches."""
        operand = self.operand
        if value.datatype != operand.datatype or (
            operand.unit and fold_text(value.unit or "") != fold_text(operand.unit)
        ):
            return False
        if self.op == "exists":
            return True
        if self.op == "contains":
            return fold_text(operand.text) in fold_text(value.text)
        return _compare_values(value, operand) in _ORDERINGS[self.op]


def _compare_values(value: Value, operand: Value) -> int | None:
    """Return -1, 0 or 1. A date equals a period that contains it; return None if the date is too coarse to compare."""
    if value.datatype == "number":
        return int(Decimal(value.text).compare(Decimal(operand.text)))
    if value.datatype != "date":
        return int(fold_text(value.text) != fold_text(operand.text))
    date, period = parse_time_value(value.text), parse_time_value(operand.text)
    if not date.overlaps(period):
        return -1 if date.start < period.start else 1
    return 0 if period.start <= date.start and date.end <= period.end else None
