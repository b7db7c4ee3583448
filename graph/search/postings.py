"""The inverted index: for each term, the passages that contain it."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graph.db.connection import Connection
from graph.search import analyzer

POSTING_DTYPE = np.dtype([("passage", "<i4"), ("count", "<u2")])
_BATCH_SIZE = 1_024
_pack_posting = struct.Struct("<iH").pack


class TermCounts(NamedTuple):
    """A passage's term counts, in a tenth of a dict's memory, since a whole document's are loaded at once."""

    joined_terms: str
    counts: array[int]
    word_count: int


def analyze_passage(indexed_text: str, path: str | None = None) -> TermCounts:
    """Count the terms of a passage. Pass `path` for a file's first passage, so that its filename is searchable too."""
    counts = analyzer.count_terms(indexed_text)
    if path:
        counts |= analyzer.count_terms(path.rpartition("/")[2].rsplit(".", 1)[0])
    return TermCounts("\n".join(counts), array("H", counts.values()), analyzer.count_content_words(counts))


def build_inverted_index(passages: Iterable[tuple[int, TermCounts]]) -> dict[str, bytearray]:
    entries: dict[str, bytearray] = defaultdict(bytearray)
    for passage_id, (joined_terms, counts, _) in passages:
        for term, count in zip(joined_terms.split("\n"), counts, strict=False):
            entries[term] += _pack_posting(passage_id, count)
    return entries


def insert_postings(conn: Connection, kb: int, generation: int, passages: Sequence[tuple[int, TermCounts]]) -> None:
    """Index `passages`. Their ids must be ascending, and greater than all ids already indexed."""
    with conn.cursor().copy("COPY postings FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "int4", "text", "int4", "int4", "bytea"])
        for batch in (passages[offset : offset + _BATCH_SIZE] for offset in range(0, len(passages), _BATCH_SIZE)):
            for term, entries in sorted(build_inverted_index(batch).items()):
                copy.write_row((kb, generation, term, batch[0][0], batch[-1][0], entries))


def delete_postings(conn: Connection, kb: int, passage_ids: Collection[int]) -> None:
    """Delete the postings of `passage_ids` from every generation. This scans all postings of the knowledge base."""
    rows = conn.execute(
        """
        SELECT generation, term, first, entries FROM postings
        WHERE kb = %s AND EXISTS (SELECT FROM unnest(%s::integer[]) n WHERE n BETWEEN first AND last)
        """,
        [kb, list(passage_ids)],
    )
    deleted_ids, updated_rows = np.array(list(passage_ids)), []
    for row in rows:
        entries = np.frombuffer(row.entries, POSTING_DTYPE)
        remaining_entries = entries[~np.isin(entries["passage"], deleted_ids)].tobytes()
        if remaining_entries != row.entries:
            updated_rows.append({**row._asdict(), "kb": kb, "entries": remaining_entries})
    conn.cursor().executemany(
        """
        MERGE INTO postings USING (SELECT) nothing
        ON kb = %(kb)s AND generation = %(generation)s AND term = %(term)s AND first = %(first)s
        WHEN MATCHED AND %(entries)s = ''::bytea THEN DELETE WHEN MATCHED THEN UPDATE SET entries = %(entries)s
        """,
        updated_rows,
    )
