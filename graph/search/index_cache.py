"""In-memory cache of the per-passage data that ranking needs, as arrays indexed by passage id.

The underlying rows are append-only, so each search refreshes the cache by reading only what was added.
"""

import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import simsimd
from numpy.typing import NDArray
from psycopg.rows import args_row

from graph.db.connection import Connection
from graph.model.time_values import EARLIEST, LATEST, MICROSECOND, parse_optional_time
from graph.search import vectors
from graph.search.embeddings import Vectors
from graph.search.indexing import IndexRow
from graph.settings import get_settings

_BATCH_SIZE = 4_096
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NOT_INVALIDATED = np.iinfo(np.int64).max
# One element for each row of `documents`. A version is identified by its first passage id. The last three fields are
# dictionary-encoded labels.
_DOCUMENT_STATE_DTYPE = np.dtype([
    ("first", "i4"), ("document", "i8"), ("recorded", "i8"), ("invalidated", "i8"), ("date_start", "i8"),
    ("date_end", "i8"), ("prefix", "i4"), ("category", "i4"), ("token", "i4"),
])  # fmt: skip
UNDATED = np.iinfo(np.int64).min // 2
"""The date of a document without one. It is earlier than every date, and negating it does not overflow."""

_caches: OrderedDict[tuple[Hashable, UUID], SearchIndexCache] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True)
class SearchScope:
    """The documents to search. A path prefix includes everything under it, and exclusion wins over inclusion.

    A prefix is matched from the root or, if nothing matches there, at any depth.
    """

    category: str | None = None
    include_prefixes: Sequence[str] = ()
    exclude_prefixes: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    """With `since`, the half-open interval that a document's own date must overlap."""
    tags: Sequence[str] = ()
    """A document must have at least one of these."""


class _VectorRow(NamedTuple):
    passage_id: int
    packed_vector: bytes


class SearchIndexCache:
    """The cached search index of one knowledge base. Callers must hold `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.size = 1  # there is no passage 0
        self.revision = 0
        self.transaction_time = EARLIEST
        self._first_passage_ids = np.zeros(1, np.int32)
        self._word_counts = np.zeros(1, np.float32)
        self._scales = np.zeros(1, np.float32)
        self._quantized_vectors = np.zeros((1, 0), np.int8)
        self._document_states = np.zeros(0, _DOCUMENT_STATE_DTYPE)
        self._label_codes: dict[str, dict[Any, int]] = {"prefix": {}, "category": {}, "token": {}}

    @property
    def first_passage_ids(self) -> NDArray[np.int32]:
        """For each passage, the id of the first passage of its document version."""
        return self._first_passage_ids[: self.size]

    @property
    def word_counts(self) -> NDArray[np.float32]:
        return self._word_counts[: self.size]

    @property
    def embedded_mask(self) -> NDArray[np.bool_]:
        return self._scales[: self.size] > 0

    @property
    def size_megabytes(self) -> float:
        return (
            self._quantized_vectors.nbytes + self._document_states.nbytes + 3 * self._first_passage_ids.nbytes
        ) / 1e6

    def get_visible_mask(
        self, as_of: datetime, scope: SearchScope, hidden_tokens: Collection[UUID], tagged_ids: Sequence[int]
    ) -> NDArray[np.bool_]:
        """Return the mask of passages in `scope`. `tagged_ids` are the documents that have one of `scope.tags`."""
        states, state_mask = self._document_states, self._get_visible_state_mask(as_of, hidden_tokens)
        if scope.category:
            state_mask &= states["category"] == self._label_codes["category"].get(scope.category, -1)
        if scope.include_prefixes or scope.exclude_prefixes:
            state_mask &= self._match_path_prefixes(scope.include_prefixes or ["/"])
            state_mask &= ~self._match_path_prefixes(scope.exclude_prefixes)
        if scope.since or scope.until:
            state_mask &= states["date_end"] > to_epoch_microseconds(scope.since or EARLIEST)
            state_mask &= states["date_start"] < to_epoch_microseconds(scope.until or LATEST)
        if scope.tags:
            state_mask &= np.isin(states["document"], tagged_ids)
        version_mask = np.zeros(self.size, np.bool_)
        version_mask[states["first"][state_mask]] = True
        return version_mask[self.first_passage_ids]

    def get_passage_dates(self) -> NDArray[np.int64]:
        """Return the start of each passage's document date in microseconds since the epoch, or `UNDATED`."""
        version_dates = np.full(self.size, UNDATED, np.int64)
        version_dates[self._document_states["first"]] = self._document_states["date_start"]
        return np.asarray(version_dates[self.first_passage_ids], np.int64)

    def get_latest_date(self, as_of: datetime, hidden_tokens: Collection[UUID]) -> datetime | None:
        """Return the latest own date of the documents that are visible at `as_of`."""
        state_mask = self._get_visible_state_mask(as_of, hidden_tokens)
        latest = self._document_states["date_start"].max(initial=UNDATED, where=state_mask)
        return None if latest == UNDATED else _EPOCH + int(latest) * MICROSECOND

    def compute_cosines(self, vector: Vectors) -> NDArray[np.float32]:
        """Return the cosine similarity of `vector` to every passage, or 0 for a passage without an embedding.

        The scan is exhaustive, so neither filters nor other knowledge bases can reduce recall.
        """
        if not self._quantized_vectors.shape[1]:
            return np.zeros(self.size, np.float32)
        quantized_query, scale = _quantize_vectors(vector[np.newaxis])
        products = np.asarray(
            simsimd.cdist(quantized_query, self._quantized_vectors[: self.size], metric="dot", out_dtype="float32")
        )
        cosines: NDArray[np.float32] = products[0] * self._scales[: self.size] * scale[0]
        return cosines

    def get_centroid(self, passage_ids: list[int]) -> Vectors | None:
        """Return the normalized mean vector of `passage_ids`, or None if none is embedded."""
        total = self._scales[passage_ids] @ self._quantized_vectors[passage_ids]
        return total / np.linalg.norm(total) if total.any() else None

    def load_new_rows(self, conn: Connection, index_row: IndexRow, transaction_time: datetime) -> None:
        """Load the rows added since the last call.

        `index_row` and the clock's `transaction_time` must have been read in one database snapshot.
        """
        while self.size <= index_row.last_passage:
            self._reserve_capacity(index_row.last_passage + 1)
            self._load_passages(conn, index_row.kb, min(self.size + 16 * _BATCH_SIZE, index_row.last_passage + 1))
        if self.transaction_time < transaction_time:
            self._load_document_states(conn, index_row.kb, transaction_time)
        if self.revision < index_row.revision:
            self._load_vectors(conn, index_row)

    def _match_label(self, label: str, is_selected_by_code: list[bool]) -> NDArray[np.bool_]:
        return np.asarray(np.take(np.array(is_selected_by_code, np.bool_), self._document_states[label]))

    def _match_path_prefixes(self, prefixes: Sequence[str]) -> NDArray[np.bool_]:
        directories = self._label_codes["prefix"]
        selected = [False] * len(directories)
        for prefix in prefixes:
            normalized_prefix = prefix.replace("\\", "/").removeprefix("./").strip("/")
            matches = [
                normalized_prefix in ("", ".") or directory.startswith(f"{normalized_prefix}/")
                for directory in directories
            ]
            matches = matches if any(matches) else [f"/{normalized_prefix}/" in directory for directory in directories]
            selected = [is_selected or is_match for is_selected, is_match in zip(selected, matches, strict=True)]
        return self._match_label("prefix", selected)

    def _reserve_capacity(self, size: int) -> None:
        if size > len(self._first_passage_ids):
            for name in ("_first_passage_ids", "_word_counts", "_scales", "_quantized_vectors"):
                old_array = getattr(self, name)
                new_array = np.zeros((size + size // 8 + 64, *old_array.shape[1:]), old_array.dtype)
                new_array[: len(old_array)] = old_array
                setattr(self, name, new_array)

    def _load_passages(self, conn: Connection, kb: int, size: int) -> None:
        query = "SELECT id, id - seq AS first, words FROM passages WHERE kb = %s AND id >= %s AND id < %s"
        ids, first_passage_ids, word_counts = (
            np.array(conn.execute(query, [kb, self.size, size]).fetchall(), np.int32).reshape(-1, 3).T
        )
        self._first_passage_ids[ids], self._word_counts[ids], self.size = first_passage_ids, word_counts, size

    def _get_visible_state_mask(self, as_of: datetime, hidden_tokens: Collection[UUID]) -> NDArray[np.bool_]:
        states, as_of_microseconds = self._document_states, to_epoch_microseconds(as_of)
        state_mask = (states["recorded"] <= as_of_microseconds) & (states["invalidated"] > as_of_microseconds)
        if hidden_tokens:
            state_mask &= self._match_label(
                "token", [token not in hidden_tokens for token in self._label_codes["token"]]
            )
        return np.asarray(state_mask, np.bool_)

    def _load_document_states(self, conn: Connection, kb: int, transaction_time: datetime) -> None:
        rows = conn.execute(
            """
            SELECT p.id AS first, d.id, d.dated, d.recorded_at, d.invalidated_at, d.path, d.category, d.token_id FROM (
                SELECT * FROM documents
                    WHERE kb = %(kb)s AND recorded_at > %(after)s AND recorded_at <= %(transaction_time)s
                UNION ALL
                SELECT * FROM documents WHERE kb = %(kb)s AND invalidated_at > %(after)s AND recorded_at <= %(after)s
            ) d, LATERAL (
                SELECT id FROM passages WHERE kb = %(kb)s AND document_id = d.id AND version = d.version
                ORDER BY start LIMIT 1) p
            """,
            {"kb": kb, "after": self.transaction_time, "transaction_time": transaction_time},
        )
        new_states = []
        for row in rows:
            recorded_at = to_epoch_microseconds(row.recorded_at)
            invalidated_at = to_epoch_microseconds(row.invalidated_at) if row.invalidated_at else _NOT_INVALIDATED
            if row.recorded_at <= self.transaction_time:
                states = self._document_states
                states["invalidated"][(states["first"] == row.first) & (states["recorded"] == recorded_at)] = (
                    invalidated_at
                )
            else:
                values = (row.path[: row.path.rfind("/") + 1], row.category, row.token_id)
                labels = zip(self._label_codes.values(), values, strict=True)
                label_codes = [codes.setdefault(value, len(codes)) for codes, value in labels]
                date = parse_optional_time(row.dated)
                date_bounds = map(to_epoch_microseconds, (date.start, date.end)) if date else (UNDATED, UNDATED)
                new_states.append((row.first, row.id, recorded_at, invalidated_at, *date_bounds, *label_codes))
        if new_states:
            self._document_states = np.concatenate([self._document_states, np.array(new_states, _DOCUMENT_STATE_DTYPE)])
        self.transaction_time = transaction_time

    def _load_vectors(self, conn: Connection, index_row: IndexRow) -> None:
        query = """
            SELECT passage_id, vector_send(embedding) FROM vectors
            WHERE kb = %s AND generation = %s AND revision > %s AND revision <= %s"""
        cursor = conn.cursor(binary=True, row_factory=args_row(_VectorRow))
        rows = cursor.stream(query, [index_row.kb, index_row.generation, self.revision, index_row.revision])
        for batch in batched(rows, _BATCH_SIZE, strict=False):
            self._cache_vectors(batch)
        self.revision = index_row.revision

    def _cache_vectors(self, rows: Sequence[_VectorRow]) -> None:
        quantized_vectors, scales = _quantize_vectors(vectors.unpack_vectors([row.packed_vector for row in rows]))
        if not self._quantized_vectors.shape[1]:
            self._quantized_vectors = np.zeros((len(self._first_passage_ids), quantized_vectors.shape[1]), np.int8)
        ids = [row.passage_id for row in rows]
        self._quantized_vectors[ids], self._scales[ids] = quantized_vectors, scales


def get_index_cache(conn: Connection, epoch: UUID, kb: int) -> SearchIndexCache:
    """Return the cache for `kb` at `epoch`.

    Creating one evicts the least recently used caches over the memory limit.
    """
    kb_key = (conn.info.host, conn.info.dbname, kb)
    with _lock:
        if (kb_key, epoch) not in _caches:
            total_megabytes = sum(cache.size_megabytes for cache in _caches.values())
            for key in list(_caches):
                if total_megabytes > get_settings().search_memory or key[0] == kb_key:
                    total_megabytes -= _caches.pop(key).size_megabytes
            _caches[kb_key, epoch] = SearchIndexCache()
        _caches.move_to_end((kb_key, epoch))
        return _caches[kb_key, epoch]


def _quantize_vectors(rows: Vectors) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `rows` quantized to int8, and for each row the scale factor that restores its values."""
    scales = np.abs(rows).max(axis=1) / np.float32(127)
    return np.rint(rows / scales[:, np.newaxis]).astype(np.int8), scales


def to_epoch_microseconds(instant: datetime) -> int:
    return (instant - _EPOCH) // MICROSECOND
