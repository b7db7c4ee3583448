"""The common record type of all fact file formats: the unparsed text of one statement."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple, Self

from graph.errors import InvalidInputError
from graph.model.literals import Datatype

type Rows = Generator[tuple[int, list[str]]]

MAX_ROWS_ABOVE_HEADER = 50
MAX_COUNTED_VALUES = 2


class TableNotFoundError(InvalidInputError):
    """The file lacks the requested worksheet, or a header with the expected columns."""


class NumericText(str):
    """A value that the file format marks as a number, so that locale-specific parsing does not apply."""


class FormattedNumber(NumericText):
    """A spreadsheet's number as displayed, with its unrounded value and the unit that its format shows."""

    number: Decimal
    unit: str

    def __new__(cls, text: str, number: Decimal = Decimal(0), unit: str = "") -> Self:
        instance = super().__new__(cls, text)
        instance.number, instance.unit = number, unit
        return instance


class Record(NamedTuple):
    line: int
    subject: str = ""
    predicate: str = ""
    object: str = ""
    value: str = ""
    unit: str = ""
    subject_id: str = ""
    object_id: str = ""
    subject_type: str = ""
    object_type: str = ""
    valid_from: str = ""
    valid_to: str = ""
    temporal: str = ""
    confidence: str = ""
    quote: str = ""
    qualifiers: tuple[tuple[str, str], ...] = ()
    datatype: Datatype | None = None
    """The value's datatype, if the file format declares it."""
    error: str = ""
    """The error message, if the row could not be read."""
    cells: Sequence[str] = ()
    """All cells of the row, in a tabular format."""


COLUMNS = Record._fields[1:-4]


class ColumnUsage(NamedTuple):
    name: str
    field: str
    """What the column is read as, such as `subject` or `works_at.role`. Empty if it is ignored."""
    value_count: int
    """The number of cells with a value in the rows read so far, up to `MAX_COUNTED_VALUES`."""


@dataclass(frozen=True)
class Table:
    """The rows of a tabular format, which `ColumnMapping` converts to records."""

    header: list[str]
    iter_rows: Callable[[], Iterator[tuple[int, list[str]]]]
    """Yields each row below the header, with its spreadsheet row number."""
    decimal_mark: str | None = "."


@dataclass(frozen=True)
class FactFile:
    iter_records: Callable[[], Iterator[Record]]
    """Reads the file from its start."""
    ignored_columns: tuple[str, ...] = ()
    decimal_mark: str | None = "."
    """The decimal mark of `1.234` if its column is ambiguous. None (unknown) in a file that is not comma-separated."""
    is_wide: bool = False
    """Whether each row describes an entity, with a record for each predicate."""
    shared_start_predicates: frozenset[str] = frozenset()
    """The predicates whose `valid_from` is that of the whole row."""
    list_columns: Callable[[], list[ColumnUsage]] = list
    has_multiple_records_per_line: bool = False
    root_subjects: Mapping[str, Record] = field(default_factory=dict)
    """The rows read so far whose reference by id is empty, by their own id. They may have no record that names them."""
