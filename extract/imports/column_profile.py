"""Column profiling: infer a file's date order, decimal mark and predicate datatypes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from extract.readers import lenient_parsing
from extract.readers.currencies import is_currency
from extract.readers.facts.records import FormattedNumber, NumericText, Record
from graph.errors import InvalidInputError
from graph.model.literals import Datatype
from graph.model.locale import DateOrder
from graph.text import make_term_key

VALID_TIME_COLUMN = "valid_from and valid_to"
_make_cached_term_key = lru_cache(maxsize=4096)(make_term_key)
_CODE_PATTERN = re.compile(r"0\d|\+|\d+(?:\.\d+){3}$", re.ASCII)
"""Matches a leading zero, a phone number and an IPv4 address."""
_DATE_OR_NUMBER = re.compile(r"^\d|\d[-/.,]\d")
_TRAILING_ZERO = re.compile(r"\d\d?\.\d?0")
_CODE_WORDS = frozenset(
    "version code id sku phone telephone mobile fax zip postcode isbn iban ssn serial ref reference pin".split()  # noqa: SIM905
)
_QUANTITY_WORDS = frozenset(
    "amount area average balance budget cost depth distance duration fee fte height hours length margin "  # noqa: SIM905
    "mass pay percent percentage price probability quantity rate rating ratio revenue salary score share speed tax "
    "temperature total value volume wage weight width".split()
)


@dataclass
class ColumnProfile:
    """Summary of the values of one predicate or qualifier, or of all valid times in a file."""

    date_orders: set[DateOrder] = field(default_factory=set)
    decimal_marks: set[str] = field(default_factory=set)
    datatypes: set[Datatype] = field(default_factory=set)
    temporal: str = ""
    has_trailing_zero: bool = False
    """Whether a value such as `3.10` would lose a digit as a number."""
    has_quantity: bool = False
    """Whether a value has a unit, or is marked as a number by the file format."""

    def infer_datatype(self, key: str) -> Datatype:
        """Return the datatype for a new predicate `key`. Text is preferred in doubt, because it loses nothing."""
        datatype = next(iter(self.datatypes)) if len(self.datatypes) == 1 else "text"
        if datatype != "number" or self.has_quantity:
            return datatype
        words = key.split("_")
        is_code = words[-1] in _CODE_WORDS or (
            words[-1] in ("number", "no") and len(words) > 1 and words[-2] in _CODE_WORDS
        )
        return "text" if is_code or (self.has_trailing_zero and _QUANTITY_WORDS.isdisjoint(words)) else "number"

    def add_value(self, text: str, datatype: Datatype | None = None, unit: str = "") -> None:
        if isinstance(text, NumericText):
            self.datatypes.add("number")
            self.has_quantity |= bool(datatype or unit or (isinstance(text, FormattedNumber) and text.unit))
        elif text.lower() not in lenient_parsing.NULL_MARKERS:
            value_format = _infer_format(text, is_currency(unit))
            self.datatypes.add(datatype or value_format.datatype)
            self.date_orders.update(value_format.date_orders)
            self.decimal_marks.update(value_format.decimal_marks)
            self.has_trailing_zero |= bool(_TRAILING_ZERO.fullmatch(text))
            self.has_quantity |= bool(unit) or value_format.has_unit


class _ValueFormat(NamedTuple):
    datatype: Datatype
    date_orders: tuple[DateOrder, ...] = ()
    decimal_marks: tuple[str, ...] = ()
    has_unit: bool = False


def profile_columns(records: Iterable[Record]) -> dict[str, ColumnProfile]:
    columns: dict[str, ColumnProfile] = defaultdict(ColumnProfile)
    for record in records:
        column = columns[_make_cached_term_key(record.predicate)]
        column.temporal = column.temporal or record.temporal
        if record.value or _DATE_OR_NUMBER.search(record.object):
            column.add_value(record.value or record.object, record.datatype, record.unit)
        for time in (record.valid_from, record.valid_to):
            if time and (order := lenient_parsing.infer_date_order(time)):
                columns[VALID_TIME_COLUMN].date_orders.add(order)
        for key, text in record.qualifiers:
            columns[key].add_value(text)
    return columns


@lru_cache(maxsize=1 << 16)
def _infer_format(text: str, is_money: bool) -> _ValueFormat:
    """Infer the datatype, date order and decimal mark of `text`.

    Postcodes, phone numbers, `4B` and "3 dogs" are text, although a numeric predicate would accept them.
    """
    if text.lower() in ("true", "false", "yes", "no"):
        return _ValueFormat("bool")
    if number := lenient_parsing.infer_number_format(text):
        is_money = is_money or is_currency(number.unit)
        is_code = not is_money and (number.has_letters or _CODE_PATTERN.match(text))
        marks = tuple(number.decimal_marks) if len(number.decimal_marks) == 1 else ()
        return _ValueFormat("text" if is_code else "number", (), marks, bool(number.unit))
    order = lenient_parsing.infer_date_order(text)
    try:
        is_date = len(text) < 60 and lenient_parsing.parse_lenient_time(text, order="dmy")
    except InvalidInputError:
        is_date = False
    return _ValueFormat("date" if is_date else "text", (order,) if order else ())
