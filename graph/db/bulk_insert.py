"""Bulk inserts: a prepared INSERT for a few rows, and binary COPY, which needs no server-side parsing, for more."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, islice
from typing import Any, LiteralString

from psycopg import postgres
from psycopg.adapt import Dumper
from psycopg.pq import Format

from graph.db.connection import Connection
from graph.model.facts import UNDATED, TimeRange, format_time_range
from graph.model.time_values import EARLIEST, LATEST, MICROSECOND

_MAX_INSERT_ROWS = 3
_POSTGRES_EPOCH = EARLIEST.replace(year=2000)
_RANGE_EMPTY, _RANGE_LOWER_INCLUSIVE, _RANGE_LOWER_INFINITE, _RANGE_UPPER_INFINITE = 1, 2, 8, 16
_COLUMN_TYPE_CACHE: dict[str, list[int]] = {}


def insert_rows(conn: Connection, table: LiteralString, columns: LiteralString, rows: Iterable[tuple[Any, ...]]) -> int:
    """Insert `rows` and return their count. Pass JSON as text, and a range as a `TimeRange`."""
    rows = iter(rows)
    first_rows = list(islice(rows, _MAX_INSERT_ROWS + 1))
    if len(first_rows) > _MAX_INSERT_ROWS:
        return _copy_rows(conn, table, columns, chain(first_rows, rows))
    if first_rows:
        values = (
            format_time_range(value) if isinstance(value, tuple) else value for row in first_rows for value in row
        )
        conn.fetch_all(
            _build_insert_sql(table, columns, len(first_rows)),
            {str(index): value for index, value in enumerate(values)},
        )
    return len(first_rows)


@lru_cache(maxsize=256)
def _build_insert_sql(table: LiteralString, columns: LiteralString, row_count: int) -> LiteralString:
    column_count = columns.count(",") + 1
    values = (
        ", ".join(f"%({row * column_count + column})s" for column in range(column_count)) for row in range(row_count)
    )
    return f"INSERT INTO {table} ({columns}) VALUES ({'), ('.join(values)})"


def _copy_rows(conn: Connection, table: LiteralString, columns: LiteralString, rows: Iterable[tuple[Any, ...]]) -> int:
    cursor = conn.cursor()
    statement = f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)"
    if statement not in _COLUMN_TYPE_CACHE:
        description = cursor.execute(f"SELECT {columns} FROM {table} LIMIT 0", prepare=False).description
        _COLUMN_TYPE_CACHE[statement] = [column.type_code for column in description or ()]
    cursor.adapters.register_dumper(None, _JsonTextDumper)
    cursor.adapters.register_dumper(None, _TimeRangeDumper)
    with cursor.copy(statement) as copy:
        copy.set_types(_COLUMN_TYPE_CACHE[statement])
        for row in rows:
            copy.write_row(row)
    return cursor.rowcount


class _JsonTextDumper(Dumper):
    format = Format.BINARY
    oid = postgres.types["jsonb"].oid

    def dump(self, text: str) -> bytes:
        return b"\x01" + text.encode()


class _TimeRangeDumper(Dumper):
    format = Format.BINARY
    oid = postgres.types["tstzrange"].oid

    @staticmethod
    @lru_cache(maxsize=1 << 16)
    def dump(holds: TimeRange) -> bytes:
        """Encode `holds` as a binary tstzrange. The driver's dumper is five times slower."""
        if holds == UNDATED:
            return bytes([_RANGE_EMPTY])
        flags = _RANGE_LOWER_INCLUSIVE if holds[0] > EARLIEST else _RANGE_LOWER_INFINITE
        if holds[1] == LATEST:
            flags |= _RANGE_UPPER_INFINITE
        bounds = ((bound - _POSTGRES_EPOCH) // MICROSECOND for bound in holds if EARLIEST < bound < LATEST)
        return bytes([flags]) + b"".join([struct.pack("!iq", 8, bound) for bound in bounds])
