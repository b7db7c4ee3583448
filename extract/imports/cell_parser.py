"""Parse the cells of a record into ontology terms, time values and literals."""

from contextlib import suppress
from functools import cached_property
from typing import cast, get_args

from extract.imports.column_profile import VALID_TIME_COLUMN, ColumnProfile, profile_columns
from extract.imports.options import ImportOptions
from extract.readers.facts.records import FactFile, FormattedNumber, NumericText, Record
from extract.readers.lenient_parsing import (
    EMPTY_MARKERS,
    NULL_MARKERS,
    AmbiguousValueError,
    depends_on_date_order,
    infer_date_order,
    infer_number_format,
    parse_lenient_end,
    parse_lenient_time,
    parse_lenient_value,
)
from extract.readers.rdf import get_local_name, is_iri
from graph.errors import InvalidInputError
from graph.model.literals import Datatype, Qualifiers, Value, parse_value
from graph.model.locale import DateOrder
from graph.model.ontology import Class, Ontology, Predicate, Temporal, validate_new_key
from graph.model.time_values import EndTime, TimeValue
from graph.text import make_term_key, validate_line

MAX_NEW_TERMS = 5_000


class CellParser:
    def __init__(self, file: FactFile, ontology: Ontology, options: ImportOptions) -> None:
        self.file, self.ontology, self.options = file, ontology, options
        self.qualifier_types = {k: v for p in ontology.predicates.values() for k, v in p.qualifiers.items()}
        self.predicates: dict[str, Predicate] = {}
        """Keyed by the name as written in the file, as is `classes`."""
        self.classes: dict[str, Class] = {}
        self.new_predicates: dict[str, Predicate] = {}
        self.new_classes: dict[str, Class] = {}

    @cached_property
    def column_profiles(self) -> dict[str, ColumnProfile]:
        """Column profiles by key. Computing them scans the whole file, so it is deferred until a cell is ambiguous."""
        return profile_columns(self.file.iter_records())

    def resolve_predicate(self, record: Record) -> Predicate:
        predicate = self.predicates.get(record.predicate)
        if predicate is None:
            if not record.predicate:
                raise InvalidInputError("The predicate is empty.")
            existing_term = self.ontology.find_predicate(record.predicate) or self.ontology.find_predicate(
                _strip_namespace(record.predicate)
            )
            predicate = (
                self.ontology.get_canonical_predicate(existing_term.key)
                if existing_term
                else self._create_predicate(record)
            )
            self.predicates[record.predicate] = predicate
        if record.temporal and _parse_temporal(record.temporal) != predicate.temporal:
            raise InvalidInputError(
                f"temporal is {record.temporal}, but the predicate {predicate.key} has temporal {predicate.temporal}."
            )
        return predicate

    def resolve_class_key(self, name: str) -> str:
        if name not in self.classes:
            key = validate_new_key(_strip_namespace(name))
            existing_term = self.ontology.find_class(name) or self.ontology.find_class(_strip_namespace(name))
            self.classes[name] = existing_term or self.new_classes.setdefault(
                key, Class(key, _make_label(name), iri=_parse_iri(name))
            )
        return self.classes[name].key

    def parse_valid_time(self, record: Record) -> tuple[TimeValue | None, EndTime]:
        start_order = self._resolve_date_order(record.valid_from, "valid_from", VALID_TIME_COLUMN)
        end_order = self._resolve_date_order(record.valid_to, "valid_to", VALID_TIME_COLUMN)
        try:
            valid_from = parse_lenient_time(record.valid_from, "valid_from", start_order, zone=self.options.locale.zone)
            return valid_from, parse_lenient_end(record.valid_to, "valid_to", end_order, zone=self.options.locale.zone)
        except AmbiguousValueError as error:
            raise InvalidInputError(f"{error} No other value in the file resolves this. Set --date-order.") from None

    def parse_literal(
        self, text: str, datatype: Datatype, unit: str | None, column: str, default_unit: str | None = None
    ) -> Value:
        if datatype == "number" and isinstance(text, FormattedNumber):
            plain_text = f"{text.number:f} {text.unit}"
            return parse_lenient_value(plain_text, datatype, unit, decimal_mark=".", default_unit=default_unit)
        if datatype == "text" or (datatype == "number" and (isinstance(text, NumericText) or text.isdigit())):
            return parse_value(text, datatype, unit or default_unit)
        key = make_term_key(column)
        order = self._resolve_date_order(text, "The value", key) if datatype == "date" else None
        mark, default_mark = self._resolve_decimal_mark(text, key) if datatype == "number" else (None, None)
        try:
            return parse_lenient_value(
                text, datatype, unit, order=order, decimal_mark=mark, default_decimal_mark=default_mark,
                default_unit=default_unit, locale=self.options.locale,
            )  # fmt: skip
        except AmbiguousValueError as error:
            option = "--decimal" if datatype == "number" else "--date-order"
            raise InvalidInputError(f"{error} No other value in the column resolves this. Set {option}.") from None

    def parse_qualifiers(self, record: Record, predicate: Predicate) -> Qualifiers:
        """Parse the qualifiers of `record`. For a relation, the row's unit applies to its numeric qualifiers."""
        qualifiers = {}
        for key, text in record.qualifiers:
            datatype = predicate.qualifiers.get(key) or self.qualifier_types.get(key, "text")
            unit = record.unit if datatype == "number" and not predicate.datatype else None
            if text.lower() not in (EMPTY_MARKERS if datatype == "text" else NULL_MARKERS):
                qualifiers[key] = self.parse_literal(text, datatype, unit or None, key)
        return qualifiers

    def parse_confidence(self, text: str) -> float:
        with suppress(InvalidInputError):
            value = parse_lenient_value(text, "number", decimal_mark="," if "," in text else ".")
            confidence = float(value.text) / (100 if value.unit == "%" else 1)
            if 0 <= confidence <= 1:
                return confidence
        raise InvalidInputError(f"confidence is {text[:60]!r}, where a number from 0 to 1 is expected.")

    def _resolve_date_order(self, text: str, name: str, column: str) -> DateOrder | None:
        """Return the order for `text`: from the options, else its column, the file's other dates or the locale."""
        if order := self.options.date_order:
            if infer_date_order(text) not in (None, order):
                raise InvalidInputError(f"{name} is {text[:60]!r}, which is not a date in the date order {order}.")
            return order
        if not (text and depends_on_date_order(text)):
            return None
        profiles = self.column_profiles
        orders = profiles[column].date_orders or {
            file_order for profile in profiles.values() for file_order in profile.date_orders
        }
        if len(orders) > 1:
            raise InvalidInputError(
                f"{name} is {text[:60]!r}, which could be day first or month first, and the file has dates in both "
                "orders. Write it as year-month-day."
            )
        return _get_single_item(orders) or self.options.locale.date_order

    def _resolve_decimal_mark(self, text: str, column: str) -> tuple[str | None, str | None]:
        """Return the known decimal mark and the default one, if `text` is valid with both marks."""
        number = infer_number_format(text)
        if not number or len(number.decimal_marks) == 1 or not {".", ","} & set(number.digits):
            return None, None
        if self.options.decimal:
            return self.options.decimal, None
        marks = self.column_profiles[column].decimal_marks
        # 1.234 uses the file's decimal mark. 1,234 and 70.000 are too likely to be grouped.
        has_default = not marks and "," not in number.digits and not number.digits.endswith("00")
        return _get_single_item(marks), self.file.decimal_mark if has_default else None

    def _create_predicate(self, record: Record) -> Predicate:
        key = validate_new_key(_strip_namespace(record.predicate))
        if key not in self.new_predicates:
            column = self.column_profiles[make_term_key(record.predicate)]
            datatype = column.infer_datatype(key) if record.value and not record.object else None
            temporal = _parse_temporal(record.temporal or column.temporal or "state")
            self.new_predicates[key] = Predicate(
                key, _make_label(record.predicate), temporal, datatype=datatype, iri=_parse_iri(record.predicate)
            )
        return self.new_predicates[key]


def _parse_iri(name: str) -> str | None:
    return validate_line(name, "The IRI") if is_iri(name) else None


def _strip_namespace(name: str) -> str:
    return get_local_name(name) if is_iri(name) else name


def _make_label(name: str) -> str:
    """Return `name` as written, or with spaces for underscores if it is written as a key."""
    name = _strip_namespace(name)
    return validate_line(name, "The label") if " " in name or name.istitle() else make_term_key(name).replace("_", " ")


def _parse_temporal(text: str) -> Temporal:
    if text.lower() not in get_args(Temporal.__value__):
        raise InvalidInputError(f"temporal is {text[:60]!r}, where state, event or eternal is expected.")
    return cast(Temporal, text.lower())


def _get_single_item[T](items: set[T]) -> T | None:
    return next(iter(items)) if len(items) == 1 else None
