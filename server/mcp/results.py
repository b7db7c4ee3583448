"""A tool's result before pagination."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

type Json = dict[str, Any]
"""May contain datetimes, which are serialized as RFC 3339."""


class Row(NamedTuple):
    """One list item, as structured data and as text."""

    data: Any
    text: str
    after: Any = None
    """For keyset pagination: a short JSON value that the next call receives in `call.position.after`."""


type RowLists = Mapping[str, Sequence[Row]]


def render_row_lists(lists: RowLists) -> tuple[Json, list[str]]:
    fields = {name: [row.data for row in rows] for name, rows in lists.items()}
    return fields, [row.text for rows in lists.values() for row in rows]


@dataclass(slots=True)
class ToolResult:
    heading: str
    """The first line of the text content."""
    fields: Json = field(default_factory=dict)
    """The structured fields that every page repeats."""
    lists: RowLists = field(default_factory=dict)
    """Rows by list name. Page boundaries fall between rows."""
    has_more: bool | None = None
    """Whether more rows follow. Set by a tool that fetched only the rows from `call.position` onward.

    None means that `lists` is the full result. The paginator then skips the rows of earlier pages and rejects the
    cursor if the result has changed, which also supports data that a transaction time cannot pin.
    """
    body: str | None = None
    """A document's full text, instead of `lists`. It is paginated as text fragments."""
    page_size: int | None = None
    """The maximum number of rows, or characters of `body`, in one page of a full result."""
    notes: Sequence[str] = ()
    """Warnings for the model. They appear in both the structured and the text content."""
    truncation_field: str | None = None
    """The field that is set to true on a page that ends before the end of the first list, or of `body`."""
    render_rows: Callable[[RowLists], tuple[Json, list[str]]] = render_row_lists
    """Converts one page's rows to structured fields and text lines."""
