"""Options for reading and importing a fact file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from graph.errors import InvalidInputError
from graph.model.locale import DEFAULT_LOCALE, DateOrder, Locale
from graph.model.time_values import TimeValue


@dataclass(frozen=True)
class ImportOptions:
    skip_invalid: bool = False
    dry_run: bool = False
    document_date: TimeValue | None = None
    """The date as of which the file's content is stated."""
    source: str | None = None
    sync: bool = False
    mapping: Mapping[str, str] = field(default_factory=dict)
    """The result of `parse_column_mapping`."""
    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal: str | None = None
    same_name_decisions: Mapping[str, str] = field(default_factory=dict)
    """The result of `parse_same_name_decisions`."""
    allow_missing_columns: bool = False
    use_saved_settings: bool = True
    """Whether unset options are taken from the latest file of `source`."""
    preview_limit: int = 50
    """The number of changes that a dry run lists."""
    locale: Locale = DEFAULT_LOCALE
    """The knowledge base's locale, which the import service sets. It applies where the file determines nothing."""

    def __post_init__(self) -> None:
        if self.sync and not self.source:
            raise InvalidInputError("--sync requires --source NAME, which identifies the earlier files to replace.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InvalidInputError(f"The date order is {self.date_order!r}, where dmy or mdy is expected.")
        if self.decimal not in (None, ".", ","):
            raise InvalidInputError(f"The decimal mark is {self.decimal!r}, where a point or a comma is expected.")
