"""Arithmetic on attributes, such as `salary * 12 / works_at.headcount`."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import NamedTuple, NoReturn

from graph.errors import InvalidInputError
from graph.model.literals import MAX_DIGITS, Value, parse_value
from graph.rules.statements import RuleLimitError

MAX_FORMULA_CHARS = 200
ROUNDED_DIGITS = 28
"""The significant digits kept of a result without a finite decimal representation, such as 1/3."""

_TOKEN = re.compile(r"[\w.]+|\S")
_NUMBER = re.compile(r"\d+(\.\d+)?", re.ASCII)
_PRECEDENCE_LEVELS = (("+", "-"), ("*", "/"))

# A constant, an attribute name, or a binary operation.
type Expression = "Fraction | str | tuple[Expression, str, Expression]"


class Quantity(NamedTuple):
    amount: Fraction
    unit: str | None


@dataclass(frozen=True)
class Formula:
    expression: Expression
    operand_names: tuple[str, ...]

    @classmethod
    def from_text(cls, text: str) -> Formula:
        if len(text) > MAX_FORMULA_CHARS:
            raise InvalidInputError(f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_CHARS}.")
        lexemes = _TOKEN.findall(text)
        tokens = deque([*lexemes, ""])
        expression = _parse_expression(tokens)
        if tokens[0]:
            _raise_unexpected_token(tokens[0], "+, -, * or /")
        return cls(expression, tuple(dict.fromkeys(lexeme for lexeme in lexemes if _is_name(lexeme))))

    def compute_value(self, operands: Mapping[str, Value]) -> Value | None:
        """Evaluate the formula. Return None if it is undefined: a division by zero, or a sum of different units."""
        result = _evaluate_expression(self.expression, operands)
        if result is None:
            return None
        numerator, denominator = map(Decimal, result.amount.as_integer_ratio())
        exact_context = Context(prec=MAX_DIGITS)
        number = exact_context.divide(numerator, denominator)
        if exact_context.flags[Inexact]:
            number = Context(prec=ROUNDED_DIGITS).divide(numerator, denominator)
        if abs(number.adjusted()) >= MAX_DIGITS:
            raise RuleLimitError(f"Its formula's result exceeds the limit of {MAX_DIGITS} digits.")
        return parse_value(str(number), "number")._replace(unit=result.unit)


def _parse_expression(tokens: deque[str], level: int = 0) -> Expression:
    if level == len(_PRECEDENCE_LEVELS):
        return _parse_operand(tokens)
    expression = _parse_expression(tokens, level + 1)
    while tokens[0] in _PRECEDENCE_LEVELS[level]:
        expression = expression, tokens.popleft(), _parse_expression(tokens, level + 1)
    return expression


def _parse_operand(tokens: deque[str]) -> Expression:
    token = tokens.popleft()
    if token == "-":
        return Fraction(0), "-", _parse_operand(tokens)
    if token == "(":
        expression = _parse_expression(tokens)
        if (closing_token := tokens.popleft()) != ")":
            _raise_unexpected_token(closing_token, "a closing parenthesis")
        return expression
    if _is_name(token):
        return token
    return Fraction(token) if _NUMBER.fullmatch(token) else _raise_unexpected_token(token, "a number or an attribute")


def _is_name(token: str) -> bool:
    return any(character.isalpha() for character in token)


def _raise_unexpected_token(token: str, expected: str) -> NoReturn:
    raise InvalidInputError(f"The formula {f'has {token!r}' if token else 'ends'} where {expected} is expected.")


def _evaluate_expression(expression: Expression, operands: Mapping[str, Value]) -> Quantity | None:
    if isinstance(expression, Fraction):
        return Quantity(expression, None)
    if isinstance(expression, str):
        return Quantity(Fraction(operands[expression].text), operands[expression].unit)
    left_expression, operator, right_expression = expression
    left, right = _evaluate_expression(left_expression, operands), _evaluate_expression(right_expression, operands)
    if left is None or right is None:
        return None
    has_same_unit = (left.unit or "").casefold() == (right.unit or "").casefold()
    if operator == "*":
        return Quantity(left.amount * right.amount, "·".join(filter(None, (left.unit, right.unit))) or None)
    if operator == "/":
        if not right.amount:
            return None
        unit = f"{left.unit or 1}/{right.unit}" if right.unit else left.unit
        return Quantity(left.amount / right.amount, None if has_same_unit else unit)
    if left.unit and right.unit and not has_same_unit:
        return None
    return Quantity(left.amount + (right.amount if operator == "+" else -right.amount), left.unit or right.unit)
