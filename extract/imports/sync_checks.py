"""Reject a sync whose file has lost its rows or a column, because it would end or remove facts by accident."""

from collections.abc import Mapping

from extract.imports.sources import PreviousImport
from extract.readers.facts.records import MAX_COUNTED_VALUES, ColumnUsage, FactFile
from graph.errors import InvalidInputError
from graph.ledger.transaction import WriteTransaction
from graph.text import make_term_key


class MissingColumnError(InvalidInputError):
    """A column that had values in the source's previous file is missing or empty."""


def validate_columns(
    tx: WriteTransaction, file: FactFile, previous_import: PreviousImport, mapping: Mapping[str, str]
) -> None:
    columns = file.list_columns()
    if not columns:  # the format has no columns
        return
    previous_columns = previous_import.columns or _infer_time_columns(tx, previous_import.id)
    skipped_names = {make_term_key(name) for name, target in mapping.items() if not target}
    previously_filled_names = {make_term_key(column.name) for column in previous_columns if column.value_count}
    new_ignored_names = [
        column.name
        for column in columns
        if column.value_count and not column.field and make_term_key(column.name) not in previously_filled_names
    ]
    for previous in previous_columns:
        key = make_term_key(previous.name)
        if not (previous.field and previous.value_count) or key in skipped_names:
            continue
        matches = [column for column in columns if _is_same_column(column, previous)]
        if any(column.value_count for column in matches):
            continue
        # An end date or a column's only value can be cleared, and a row that states one fact has optional fields.
        is_emptied = file.is_wide and previous.value_count == MAX_COUNTED_VALUES and "valid_to" not in previous.field
        if is_emptied or not matches or (new_ignored_names and previous_import.columns):
            hint = f" Its values may be in {' or '.join(map(repr, new_ignored_names))}." if new_ignored_names else ""
            raise MissingColumnError(
                f"The source's previous file had values in the column {previous.name!r}, which is "
                f"{'empty' if matches else 'missing or not mapped'} in this one.{hint} Nothing was imported. "
                "Correct the file or the mapping, or pass --allow-missing-columns if the values no longer apply."
            )


def _is_same_column(column: ColumnUsage, previous: ColumnUsage) -> bool:
    return bool(column.field) and (
        previous.field in (column.field, column.field.partition(".")[2])
        or make_term_key(column.name) == make_term_key(previous.name)
    )


def _infer_time_columns(tx: WriteTransaction, document_id: int) -> list[ColumnUsage]:
    """Return the time columns that had values in an import whose document does not list its columns."""
    (counts,) = tx.execute(
        """
        SELECT count(valid_from), count(valid_to) AS end_count FROM observations
        WHERE kb = %(kb)s AND document_id = %(id)s AND line > 0
        """,
        id=document_id,
    )
    return [
        ColumnUsage(name, name, min(count, 1)) for name, count in zip(("valid_from", "valid_to"), counts, strict=True)
    ]
