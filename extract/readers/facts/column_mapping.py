"""Map columns to record fields: one row per fact or, with a mapping, one row per entity (wide format)."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

from extract.readers.facts.placeholders import (
    is_cell_placeholder,
    is_name_placeholder,
    is_text_placeholder,
    is_total_label,
)
from extract.readers.facts.records import COLUMNS, MAX_COUNTED_VALUES, ColumnUsage, FactFile, Record
from extract.readers.lenient_parsing import EMPTY_MARKERS
from graph.errors import InvalidInputError
from graph.model.ontology import Ontology
from graph.text import make_term_key

_MAKE_RECORD = partial(tuple.__new__, Record)  # `_make` without the Python-level call
_SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)
_REQUIRED_FIELDS = ("subject", "predicate", "object", "value", "subject_id", "object_id")
_NAME_PARTS = ("first_name", "last_name")
_SYNONYMS = {
    **dict.fromkeys(("from", "start", "start_date", "since", "validfrom"), "valid_from"),
    **dict.fromkeys(("to", "end", "end_date", "until", "valid_until", "valid_through", "validto"), "valid_to"),
    **dict.fromkeys(("relation", "relationship", "property"), "predicate"),
}


@dataclass
class _RecordTemplate:
    """The source of each field of one record in a row."""

    columns: dict[str, int] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    qualifiers: dict[str, int] = field(default_factory=dict)


class ColumnMapping:
    def __init__(self, header: Sequence[str], mapping: Mapping[str, str], ontology: Ontology) -> None:
        self.header = [name.strip() for name in header]
        self.ignored_columns: list[str] = []
        self._name_part_indexes: dict[str, int] = {}
        self.shared_template = _RecordTemplate()
        self.wide_templates: dict[str, _RecordTemplate] = {}
        targets = get_targets_by_index(header, mapping)
        normalized_names = {normalize_column_name(targets.get(index, name)) for index, name in enumerate(self.header)}
        exact_names = {make_term_key(targets.get(index, name)) for index, name in enumerate(self.header)}
        qualifiers = {key for predicate in ontology.predicates.values() for key in predicate.qualifiers}
        # In wide format, an unmapped "Start" or "Role" would apply to every predicate, so it is ignored.
        recognized_names = (
            {*COLUMNS, *qualifiers} if "predicate" in normalized_names else {"subject", "subject_id", "subject_type"}
        )
        for index, name in enumerate(self.header):
            if index in targets:
                self._assign_mapped_column(index, targets[index], ontology)
            elif (field_name := normalize_column_name(name)) in recognized_names and (
                field_name == make_term_key(name) or field_name not in exact_names
            ):
                self._assign_column(self.shared_template, field_name, index)
            elif name:
                self.ignored_columns.append(name)
        if self._name_part_indexes:
            self._assign_column(self.shared_template, "subject", min(self._name_part_indexes.values()))
        self._validate_columns()
        self._filled_lines: list[set[int]] = [set() for _ in header]
        self._uncounted_indexes = list(range(len(header)))
        self._root_subjects: dict[str, Record] = {}
        self._id_predicates = {
            template.constants["predicate"]
            for template in self.wide_templates.values()
            if "object_id" in template.columns and "object" not in template.columns
        }
        self._typed_predicates = {
            name
            for template in self.wide_templates.values()
            if (term := ontology.find_predicate(name := template.constants["predicate"])) and term.datatype != "text"
        }
        self._readers = [
            self._compile_reader(template) for template in self.wide_templates.values() or [_RecordTemplate()]
        ]

    def iter_records(self, rows: Iterable[tuple[int, list[str]]]) -> Iterator[Record]:
        header, width, is_wide = self.header, len(self.header), bool(self.wide_templates)
        for line, raw_cells in rows:
            if len(raw_cells) > width and any(raw_cells[width:]):
                error = f"The row has {len(raw_cells)} cells, and the header {width}. Quote any delimiter in a cell."
                yield Record(line, raw_cells[self.shared_template.columns.get("subject", 0)], error=error)
                continue
            cells = raw_cells if len(raw_cells) == width else (raw_cells + [""] * width)[:width]
            if not any(cells) or cells == header:
                continue
            for index in self._uncounted_indexes:
                if cells[index]:
                    self._count_value(index, line, cells[index])
            fields = self._join_name_parts(cells) if self._name_part_indexes else cells
            for get_fields, constants, qualifiers in self._readers:
                qualifier_values = (
                    tuple([(key, cells[i]) for key, i in qualifiers if not is_text_placeholder(cells[i])])
                    if qualifiers
                    else ()
                )
                record = _MAKE_RECORD(get_fields([*fields, line, qualifier_values, cells, *constants]))
                if not (is_wide and self._states_nothing(record)):
                    yield record if _SPREADSHEET_ERRORS.isdisjoint(cells) else _flag_spreadsheet_errors(record)
                elif record.predicate in self._id_predicates and record.subject and _has_subject(record):
                    self._root_subjects[record.subject_id] = record

    def build_fact_file(self, iter_records: Callable[[], Iterator[Record]], decimal_mark: str | None = ".") -> FactFile:
        shared_start_predicates = frozenset(
            template.constants["predicate"]
            for template in self.wide_templates.values()
            if "valid_from" not in template.columns
        )
        is_wide = bool(self.wide_templates)
        return FactFile(
            iter_records, tuple(self.ignored_columns), decimal_mark, is_wide, shared_start_predicates,
            self.list_columns, has_multiple_records_per_line=is_wide, root_subjects=self._root_subjects,
        )  # fmt: skip

    def list_columns(self) -> list[ColumnUsage]:
        templates = {"": self.shared_template} | {f"{key.split()[0]}.": t for key, t in self.wide_templates.items()}
        fields = {
            index: prefix + field_name
            for prefix, template in templates.items()
            for field_name, index in (template.columns | template.qualifiers).items()
        } | {index: f"subject.{part}" for part, index in self._name_part_indexes.items()}
        return [
            ColumnUsage(name, fields.get(index, ""), len(self._filled_lines[index]))
            for index, name in enumerate(self.header)
        ]

    def _join_name_parts(self, cells: list[str]) -> list[str]:
        """Return `cells` with the full name in the subject's column."""
        parts = [cells[self._name_part_indexes[part]] for part in _NAME_PARTS if part in self._name_part_indexes]
        errors = _SPREADSHEET_ERRORS.intersection(parts)
        full_name = min(errors) if errors else " ".join(part for part in parts if not is_name_placeholder(part))
        index = self.shared_template.columns["subject"]
        return [*cells[:index], full_name or max(parts), *cells[index + 1 :]]

    def _count_value(self, index: int, line: int, text: str) -> None:
        if text.lower() not in EMPTY_MARKERS:
            self._filled_lines[index].add(line)
        if len(self._filled_lines[index]) == MAX_COUNTED_VALUES:
            self._uncounted_indexes = [other for other in self._uncounted_indexes if other != index]

    def _states_nothing(self, record: Record) -> bool:
        """Return whether the subject, or the object or value, of a wide table's `record` is empty or a placeholder."""
        if not _has_subject(record):
            return True
        if record.value and record.predicate not in self._typed_predicates:
            return is_text_placeholder(record.value)
        return is_cell_placeholder(record.object or record.value or record.object_id)

    def _compile_reader(
        self, template: _RecordTemplate
    ) -> tuple[itemgetter[tuple[int, ...]], list[Any], list[tuple[str, int]]]:
        """Compile `template`.

        A row's cells are followed by its line, qualifiers, cells and constants, so one itemgetter fetches all fields.
        """
        constants = Record._field_defaults | self.shared_template.constants | template.constants
        del constants["qualifiers"], constants["cells"]
        column_indexes = {
            field_name: index
            for index, field_name in enumerate(["line", "qualifiers", "cells", *constants], len(self.header))
        }
        column_indexes |= self.shared_template.columns | template.columns
        get_fields = itemgetter(*(column_indexes[field_name] for field_name in Record._fields))
        return (
            get_fields,
            list(constants.values()),
            list((self.shared_template.qualifiers | template.qualifiers).items()),
        )

    def _assign_mapped_column(self, index: int, target: str, ontology: Ontology) -> None:
        target, _, class_name = target.partition(":")
        name, _, detail = target.partition(".")
        if not name:
            self.ignored_columns.append(self.header[index])
        elif name == "subject" and detail in _NAME_PARTS and detail not in self._name_part_indexes:
            self._name_part_indexes[detail] = index
            if class_name:
                self.shared_template.constants["subject_type"] = class_name
        elif detail and make_term_key(name) in COLUMNS:
            raise InvalidInputError(
                f"The column {self.header[index]!r} is mapped to {target}. Of the standard columns, only subject has "
                "parts: first_name and last_name, in one column each."
            )
        elif make_term_key(name) in COLUMNS:
            self._assign_column(self.shared_template, make_term_key(name), index)
            if class_name:
                self.shared_template.constants[f"{make_term_key(name)}_type"] = class_name
        else:
            predicate = ontology.find_predicate(name)
            # Two columns may map to one predicate. A detail column belongs to the nearest preceding one.
            key = predicate.key if predicate else make_term_key(name) or name
            field_name = make_term_key(detail) or (
                "object" if class_name or (predicate and not predicate.datatype) else "value"
            )
            if not detail and key in self.wide_templates and field_name in self.wide_templates[key].columns:
                self.wide_templates[f"{key} {index}"] = self.wide_templates.pop(key)
            template = self.wide_templates.setdefault(key, _RecordTemplate(constants={"predicate": name}))
            self._assign_column(template, field_name, index)
            if class_name:
                template.constants["object_type"] = class_name

    def _assign_column(self, template: _RecordTemplate, field_name: str, index: int) -> None:
        column_indexes = template.columns if field_name in COLUMNS else template.qualifiers
        if field_name in column_indexes:
            column_names = f"{self.header[column_indexes[field_name]]!r} and {self.header[index]!r}"
            raise InvalidInputError(
                f"The columns {column_names} are both {field_name}. Remove one, or skip it with --map COLUMN="
            )
        column_indexes[field_name] = index

    def _validate_columns(self) -> None:
        if not self.shared_template.columns.keys() & {"subject", "subject_id"}:
            raise InvalidInputError("No column is the subject. Name one with --map COLUMN=subject.")
        if not self.wide_templates and "predicate" not in self.shared_template.columns:
            raise InvalidInputError(
                "No column is a predicate. Name one with --map COLUMN=PREDICATE, as in Employer=works_at."
            )
        for template in self.wide_templates.values() or [self.shared_template]:
            if not template.columns.keys() & {"object", "value", "object_id"}:
                predicate_suffix = f" of {template.constants['predicate']}" if self.wide_templates else ""
                raise InvalidInputError(
                    f"No column is the object or value{predicate_suffix}. The columns are: {', '.join(self.header)}."
                )


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    key = make_term_key(name)
    return _SYNONYMS.get(key, key)


def is_header(cells: Sequence[str], mapping: Mapping[str, str]) -> bool:
    if mapping:
        # A column that is only skipped may be absent.
        names = {_make_column_key(name) for name, target in mapping.items() if target}
        if names:
            return len(cells) > 1 and names <= set(map(_make_column_key, cells))
    names = {normalize_column_name(cell) for cell in cells}
    return "predicate" in names and not names.isdisjoint(("subject", "subject_id"))


def parse_column_mapping(entries: Sequence[str]) -> dict[str, str]:
    """Parse `COLUMN=TARGET` entries. One entry may contain several, separated by commas."""
    mapping = {}
    for entry in entries:
        assignments = entry.split(",")
        for assignment in assignments if all("=" in assignment for assignment in assignments) else [entry]:
            column, equals, target = assignment.rpartition("=")
            if not (equals and column.strip()):
                raise InvalidInputError(
                    f"The map {assignment!r} is not COLUMN=TARGET, as in Name=subject or Employer=works_at."
                )
            mapping[column.strip()] = target.strip()
    return mapping


def _has_subject(record: Record) -> bool:
    """Return False if a wide table's row is about a placeholder or holds totals. `Total` can be a company's name."""
    if not record.subject:
        return not is_total_label(record.subject_id)
    is_total = record.subject_type == "person" and is_total_label(record.subject)
    return record.subject == "#N/A" or not (is_total or is_cell_placeholder(record.subject))


def _flag_spreadsheet_errors(record: Record) -> Record:
    """Mark `record` invalid if a cell is a spreadsheet error value. In an optional field, "#N/A" means empty."""
    field_values = [(field_name, getattr(record, field_name)) for field_name in COLUMNS] + list(record.qualifiers)
    for field_name, text in field_values:
        if text in _SPREADSHEET_ERRORS and (text != "#N/A" or field_name in _REQUIRED_FIELDS):
            return record._replace(error=f"{field_name} is {text}, a spreadsheet error value. Fix the formula.")
    return record


def get_targets_by_index(header: Sequence[str], mapping: Mapping[str, str]) -> dict[int, str]:
    """Match `mapping` to `header` by exact name, else by key, so that `Bonus` and `Bonus %` can be mapped apart."""
    names = [name.strip() for name in header]
    by_key = {_make_column_key(column): target for column, target in mapping.items() if column not in names}
    targets = (mapping.get(name, by_key.get(_make_column_key(name))) for name in names)
    return {index: target for index, target in enumerate(targets) if target is not None}


def _make_column_key(name: str) -> str:
    return make_term_key(name) or name.strip()
