"""The result of an import or a dry run."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from extract.imports.same_names import SameNameGroup
from graph.model.ids import IdCodec
from graph.query.write_effects import WriteEffects

MAX_REPORTED_INVALID_ROWS = 10_000
MAX_REPORTED_NOTES = 50
_JSON_KEYS = {"document_date": "dated"}
"""The documented JSON keys that differ from the field names."""


class InvalidRow(NamedTuple):
    row: int
    reason: str


@dataclass
class ImportReport:
    refused: bool = False
    """There were invalid rows and `skip_invalid` was not set, so nothing was written."""
    document_id: int | None = None
    """The new import document. None if nothing was written."""
    document_date: str | None = None
    added: int = 0
    unchanged: int = 0
    """Rows that duplicate an existing fact or an earlier row."""
    changed: int = 0
    """Facts that were ended or revised."""
    removed: int = 0
    conflicts: int = 0
    new_entities: int = 0
    renamed: int = 0
    new_predicates: list[str] = field(default_factory=list)
    new_classes: list[str] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    invalid: list[InvalidRow] = field(default_factory=list)
    invalid_count: int = 0
    notes: list[str] = field(default_factory=list)
    """Class mismatches, same-name entities that were not merged, and rules that were stopped."""
    note_count: int = 0
    same_name_groups: list[SameNameGroup] = field(default_factory=list)
    """The repeated names of a wide table. Their rows are invalid until the options have a decision."""
    effects: WriteEffects | None = None
    """The first changes that a dry run would make."""

    def add_invalid_row(self, row: int, reason: str) -> None:
        self.invalid_count += 1
        if len(self.invalid) < MAX_REPORTED_INVALID_ROWS:
            self.invalid.append(InvalidRow(row, reason))

    def add_note(self, text: str) -> None:
        if text not in self.notes:
            self.note_count += 1
            if len(self.notes) < MAX_REPORTED_NOTES:
                self.notes.append(text)

    def to_json(self, ids: IdCodec) -> dict[str, Any]:
        fields = {_JSON_KEYS.get(name, name): value for name, value in vars(self).items() if name != "effects"}
        invalid_rows = [row._asdict() for row in self.invalid]
        return fields | {
            "document_id": ids.encode_optional("document", self.document_id),
            "invalid": invalid_rows,
            "same_name_groups": [group._asdict() for group in self.same_name_groups],
        }
