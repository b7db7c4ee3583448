"""Passage queries. A passage's visibility is that of its document, which the caller looks up first."""

from dataclasses import dataclass, fields
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.documents.queries import DOCUMENT_COLUMNS, VISIBLE_TO_CALLER_SQL, DocumentInfo
from graph.query.snapshot import Snapshot

_PASSAGE_COLUMNS: LiteralString = "p.id, p.document_id, p.version, p.seq, p.start, p.text, p.heading, p.page"
_PASSAGES_BY_ID_SQL: LiteralString = f"""
    unnest(%(ids)s::integer[]) n, LATERAL (SELECT * FROM passages
        WHERE kb = %(kb)s AND id = n {OPTIMIZATION_FENCE}) p"""


@dataclass(frozen=True)
class Passage:
    id: int
    document_id: int
    version: int
    seq: int
    start: int
    """The character offset in the text of the document version."""
    text: str
    heading: str | None
    page: int | None

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_PASSAGE_COLUMN_COUNT = len(fields(Passage))


def get_passages(snapshot: Snapshot, ids: list[int]) -> list[Passage]:
    return snapshot.fetch_rows(f"SELECT {_PASSAGE_COLUMNS} FROM {_PASSAGES_BY_ID_SQL}", Passage, ids=ids)


def get_passages_with_documents(snapshot: Snapshot, ids: list[int]) -> list[tuple[Passage, DocumentInfo]]:
    """Return each passage with its document, in the order of `ids`, omitting those not visible in `snapshot`."""
    results = snapshot.fetch_rows(
        f"""
        SELECT {_PASSAGE_COLUMNS}, {DOCUMENT_COLUMNS}
        FROM {_PASSAGES_BY_ID_SQL}, document_at(%(kb)s, p.document_id, %(as_of)s) d
        WHERE d.version = p.version AND visible_at(d.recorded_at, d.invalidated_at, %(as_of)s)
            AND {VISIBLE_TO_CALLER_SQL}
        """,
        _parse_passage_with_document,
        ids=ids,
    )
    results_by_id = {passage.id: (passage, document) for passage, document in results}
    return [results_by_id[id] for id in ids if id in results_by_id]


def list_version_passages(
    snapshot: Snapshot, document_id: int, version: int, *, start: int = 0, limit: int = 1_000
) -> list[Passage]:
    """List the passages of a document version in order, from the character offset `start`."""
    query = f"""
        SELECT {_PASSAGE_COLUMNS} FROM passages p WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s
        AND start >= %(start)s ORDER BY start LIMIT %(limit)s"""
    return snapshot.fetch_rows(query, Passage, id=document_id, version=version, start=start, limit=limit)


def find_passage_at_offset(snapshot: Snapshot, document_id: int, version: int, offset: int) -> Passage | None:
    """Return the passage in which a quote at `offset` starts. A fact file has no passages."""
    query = f"""
        SELECT {_PASSAGE_COLUMNS} FROM passages p WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s
        AND start <= %(offset)s ORDER BY start DESC LIMIT 1"""
    return next(iter(snapshot.fetch_rows(query, Passage, id=document_id, version=version, offset=offset)), None)


def get_adjacent_passages(
    snapshot: Snapshot, passage: Passage, count_per_side: int
) -> tuple[list[Passage], list[Passage]]:
    """Return the passages before and after `passage` in its document version."""
    first_id = passage.id - min(count_per_side, passage.seq)
    same_version = [
        candidate
        for candidate in get_passages(snapshot, list(range(first_id, passage.id + count_per_side + 1)))
        if (candidate.document_id, candidate.version) == (passage.document_id, passage.version)
    ]
    preceding = [candidate for candidate in same_version if candidate.seq < passage.seq]
    following = [candidate for candidate in same_version if candidate.seq > passage.seq]
    return preceding, following


def _parse_passage_with_document(*columns: Any) -> tuple[Passage, DocumentInfo]:
    return Passage(*columns[:_PASSAGE_COLUMN_COUNT]), DocumentInfo(*columns[_PASSAGE_COLUMN_COUNT:])
