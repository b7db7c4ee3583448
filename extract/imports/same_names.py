"""Rows of a wide table that have the same name and no id, and so may describe different entities."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from extract.readers.facts.records import FactFile, Record
from graph.errors import InvalidInputError
from graph.model.ontology import Ontology
from graph.text import make_term_key

SAME_ENTITY = "same"
ANY_NAME = "*"
_MAX_LISTED_ROWS = 10


class SameNameGroup(NamedTuple):
    name: str
    rows: list[int]
    columns: list[str]
    """The columns that have a different value in each of the rows."""
    decision: str
    """`SAME_ENTITY`, the column that tells the entities apart, or empty if it is undecided."""

    @property
    def key(self) -> str:
        return make_same_name_key(self.name)

    def describe_error(self) -> str:
        *first_rows, last_row = self.rows[:_MAX_LISTED_ROWS]
        return (
            f"Rows {', '.join(map(str, first_rows))} and {last_row} are each about {self.name!r} with different "
            "values, and have no id. Map an id column to subject_id, or use --same-name to state that they are one "
            "entity or which column tells them apart."
        )


def make_same_name_key(name: str) -> str:
    """Return the key of a decision about `name`. It is a digest, so that the saved settings hold no erasable name."""
    return name if name == ANY_NAME else hashlib.sha256(_normalize_name(name).encode()).hexdigest()[:16]


def parse_same_name_decisions(entries: Iterable[str]) -> dict[str, str]:
    """Parse `NAME=same` and `NAME=COLUMN` entries."""
    decisions = {}
    for entry in entries:
        name, _, decision = (part.strip() for part in entry.rpartition("="))
        if not (name and decision) or (name == ANY_NAME and decision != SAME_ENTITY):
            raise InvalidInputError(f"--same-name is {entry!r}, where NAME=COLUMN, NAME=same or *=same is expected.")
        decisions[make_same_name_key(name)] = decision
    return decisions


def find_same_name_groups(file: FactFile, ontology: Ontology, decisions: Mapping[str, str]) -> list[SameNameGroup]:
    """Return the repeated names whose rows cannot be taken for one entity's without a decision."""
    if not file.is_wide or ANY_NAME in decisions:
        return []
    first_lines: dict[int, int] = {}
    repeated_keys = {
        key
        for record in file.iter_records()
        if not record.subject_id and first_lines.setdefault(key := _hash_subject(record), record.line) != record.line
    }
    records_by_subject: dict[int, dict[int, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in file.iter_records() if repeated_keys else ():
        if record.subject and not (record.subject_id or record.error) and _hash_subject(record) in repeated_keys:
            records_by_subject[_hash_subject(record)][record.line].append(record)
    groups = []
    for records_by_line in records_by_subject.values():
        rows = list(records_by_line.values())
        name = rows[0][0].subject
        if _may_be_different_entities(rows, ontology):
            cells_by_column = zip(*(row[0].cells for row in rows), strict=True)
            columns = [
                column.name
                for column, cells in zip(file.list_columns(), cells_by_column, strict=True)
                if all(cells) and len(set(map(_normalize_name, cells))) == len(rows)
            ]
            groups.append(
                SameNameGroup(name, list(records_by_line), columns, decisions.get(make_same_name_key(name), ""))
            )
    return groups


def assign_same_name_id(record: Record, header: Sequence[str], decisions: Mapping[str, str]) -> Record:
    """Give `record` an id made of its name and a cell, if `decisions` has a distinguishing column for its name."""
    column = decisions.get(make_same_name_key(record.subject), SAME_ENTITY)
    if record.subject_id or record.error or column == SAME_ENTITY:
        return record
    cells = {make_term_key(name): cell for name, cell in zip(header, record.cells, strict=True)}
    if cell := cells.get(make_term_key(column)):
        return record._replace(subject_id=f"{_normalize_name(record.subject)} ({_normalize_name(cell)})")
    return record._replace(
        error=f"The column {column!r} tells the entities called {record.subject!r} apart, and it is empty or missing."
    )


def _may_be_different_entities(rows: list[list[Record]], ontology: Ontology) -> bool:
    """Return whether `rows` are neither copies, nor one entity's history, nor a list of one predicate's values."""
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    open_rows = set()
    for records in rows:
        for record in records:
            predicate = ontology.find_predicate(record.predicate)
            is_constant = predicate and predicate.temporal == "eternal" and predicate.datatype
            if is_constant or (predicate and predicate.functional and not record.valid_to):
                start = "" if is_constant else record.valid_from
                values[record.predicate, start].add(_get_object(record))
        if not any(record.valid_to for record in records):
            open_rows.add(tuple((record.predicate, _get_object(record), record.qualifiers) for record in records))
    if any(len(distinct_values) > 1 for distinct_values in values.values()):
        return True
    return len(open_rows) > 1 and any(len(row) > 1 or row[0][2] for row in open_rows)


def _get_object(record: Record) -> str:
    return (record.object_id or record.object or record.value).casefold()


def _hash_subject(record: Record) -> int:
    return hash((_normalize_name(record.subject), record.subject_type))


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())
