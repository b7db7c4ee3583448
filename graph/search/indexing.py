"""Indexing document versions: keyword postings in the storing transaction, embeddings then or in a later job.

Modules that need numpy are imported on first use, so that a server starts without loading it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, LiteralString, NamedTuple
from uuid import UUID

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.documents.chunking import Chunk, Section, split_into_chunks
from graph.documents.versions import Document
from graph.jobs import queue
from graph.ledger.transaction import WriteTransaction
from graph.settings import get_settings

if TYPE_CHECKING:
    from graph.search.postings import TermCounts

MAX_INLINE_EMBEDDED_PASSAGES = 8
"""A document with at most this many passages is embedded synchronously. Larger ones are embedded by a job."""
PASSAGES_PER_STEP = 256
INDEX_COLUMNS: LiteralString = "s.kb, s.model, s.generation, s.last_passage, s.embedded_through, s.revision, s.epoch"


class IndexRow(NamedTuple):
    """A row of `search_indexes`, selected by `INDEX_COLUMNS`."""

    kb: int
    model: str
    generation: int
    last_passage: int
    embedded_through: int
    """Every passage up to this id has a vector."""
    revision: int
    """Incremented for each batch of vectors."""
    epoch: UUID
    """Replaced when the servers' in-memory caches must be discarded."""


@dataclass(frozen=True)
class AnalyzedDocument:
    """A text that was chunked and analyzed before the clock is locked."""

    chunks: list[Chunk]
    term_counts: list[TermCounts]
    model_name: str
    packed_vectors: list[bytes] | None


@dataclass(frozen=True)
class IndexStatus:
    model_name: str
    passage_count: int
    """The number of passages, across all document versions."""
    unembedded_count: int
    """The number of passages without an embedding, which only keyword search finds."""

    def to_json(self) -> dict[str, Any]:
        return {"model": self.model_name, "passages": self.passage_count, "unembedded": self.unembedded_count}


def get_embedding_model_name(conn: Connection, kb: int) -> str:
    row = conn.execute("SELECT model FROM search_indexes WHERE kb = %s", [kb]).fetchone()
    return str(row.model) if row else get_settings().embedding_model


def analyze_document(
    model_name: str, text: str, sections: Sequence[Section] = (), *, path: str | None = None, embed: bool = True
) -> AnalyzedDocument:
    """Chunk and analyze `text`, which must be sanitized.

    If the model is unavailable, chunks are limited by length only.
    """
    from graph.search import embeddings, postings, vectors

    embedder = embeddings.try_load_embedder(model_name)
    chunks = split_into_chunks(
        text, sections, lambda chunk: embedder is None or embedder.count_tokens(chunk) <= embedder.max_tokens
    )
    texts = [chunk.indexed_text for chunk in chunks]
    term_counts = [
        postings.analyze_passage(indexed_text, None if seq else path) for seq, indexed_text in enumerate(texts)
    ]
    if embed and embedder and 0 < len(chunks) <= MAX_INLINE_EMBEDDED_PASSAGES:
        return AnalyzedDocument(
            chunks, term_counts, model_name, [vectors.pack_vector(vector) for vector in embedder.embed_passages(texts)]
        )
    return AnalyzedDocument(chunks, term_counts, model_name, None)


def index_versions(tx: WriteTransaction, versions: Sequence[tuple[Document, AnalyzedDocument]]) -> None:
    """Store and index the passages of document versions that `tx` has recorded."""
    from graph.search import postings, vectors

    passage_count = sum(len(analyzed.chunks) for _, analyzed in versions)
    if not passage_count:
        return
    [index_row] = tx.execute(
        f"""
        INSERT INTO search_indexes AS s (kb, model, last_passage, embedded_through, revision)
        VALUES (%(kb)s, %(model)s, %(count)s, CASE WHEN %(embedded)s THEN %(count)s ELSE 0 END, 1)
        ON CONFLICT (kb) DO UPDATE SET last_passage = s.last_passage + %(count)s, revision = s.revision + 1,
            embedded_through = s.embedded_through + CASE
                WHEN %(embedded)s AND s.model = %(model)s AND s.embedded_through = s.last_passage THEN %(count)s
                    ELSE 0 END
        RETURNING {INDEX_COLUMNS}
        """,
        IndexRow,
        model=versions[0][1].model_name,
        count=passage_count,
        embedded=all(analyzed.packed_vectors for _, analyzed in versions),
    )
    passage_id = index_row.last_passage - passage_count
    rows, passage_terms, passage_vectors = [], [], []
    for document, analyzed in versions:
        for seq, (chunk, term_counts) in enumerate(zip(analyzed.chunks, analyzed.term_counts, strict=True)):
            passage_id += 1
            digest = hashlib.sha256(chunk.indexed_text.encode()).digest()[:16]
            position_columns = (passage_id, document.id, document.version, seq, chunk.start)
            rows.append((*position_columns, chunk.text, chunk.heading, chunk.page, term_counts.word_count, digest))
            passage_terms.append((passage_id, term_counts))
            if analyzed.packed_vectors and analyzed.model_name == index_row.model:
                passage_vectors.append(vectors.PassageVector(passage_id, document.id, analyzed.packed_vectors[seq]))
    tx.insert_rows("passages", "id, document_id, version, seq, start, text, heading, page, words, digest", rows)
    postings.insert_postings(tx.conn, tx.kb, index_row.generation, passage_terms)
    if passage_vectors:
        vectors.insert_vectors(tx.conn, tx.kb, index_row.generation, index_row.revision, passage_vectors)
    enqueue_embedding_job(tx.conn, tx.auth, index_row)


def enqueue_embedding_job(conn: Connection, auth: AuthContext, index_row: IndexRow) -> None:
    """Ensure that a job will embed the passages without a vector. The caller must hold the lock on `index_row`."""
    pending_count = index_row.last_passage - index_row.embedded_through
    if pending_count and not queue.list_unfinished_jobs(conn, auth.kb, "embed"):
        queue.create_job(conn, auth, "embed", pending_count, after=index_row.embedded_through)


def run_embedding_step(conn: Connection, job: queue.Job) -> bool:
    from graph.search import embeddings, vectors

    index_row = get_index_row(conn, job.kb)
    after_id = index_row.embedded_through
    through_id = min(after_id + PASSAGES_PER_STEP, index_row.last_passage)
    passage_vectors = vectors.embed_missing_passages(
        conn, job.kb, index_row.generation, embeddings.load_embedder(index_row.model), after_id, through_id
    )
    with conn.transaction():
        locked_row = get_index_row(conn, job.kb, lock=True)
        if locked_row.epoch != index_row.epoch:  # reindexed or erased concurrently
            return True
        vectors.insert_vectors(conn, job.kb, index_row.generation, locked_row.revision + 1, passage_vectors)
        query = "UPDATE search_indexes SET revision = revision + 1, embedded_through = %s WHERE kb = %s"
        conn.execute(query, [through_id, job.kb])
        queue.update_progress(
            conn, job, through_id - job.options["after"], locked_row.last_passage - job.options["after"]
        )
        if through_id == locked_row.last_passage:  # finish under the lock, so that the next writer enqueues a new job
            queue.finish_job(conn, job)
        return through_id < locked_row.last_passage


def get_index_status(conn: Connection, auth: AuthContext) -> IndexStatus:
    query = """
        SELECT model, last_passage, (
            SELECT count(*) FROM passages p WHERE p.kb = s.kb AND p.id > s.embedded_through AND (
                SELECT true FROM vectors WHERE kb = s.kb AND generation = s.generation AND passage_id = p.id) IS NULL)
        FROM search_indexes s WHERE kb = %(kb)s"""
    statuses = conn.fetch_all(query, {"kb": auth.kb}, IndexStatus)
    return statuses[0] if statuses else IndexStatus(get_settings().embedding_model, 0, 0)


def remove_from_index(conn: Connection, kb: int, document_id: int) -> None:
    """Delete a document's postings and vectors. Call this in the erasure transaction, before deleting its passages."""
    from graph.search import postings

    conn.execute("UPDATE search_indexes SET epoch = gen_random_uuid() WHERE kb = %s", [kb])
    rows = conn.execute("SELECT id FROM passages WHERE kb = %s AND document_id = %s", [kb, document_id])
    if passage_ids := [row.id for row in rows]:
        postings.delete_postings(conn, kb, passage_ids)
        conn.execute("DELETE FROM vectors WHERE kb = %s AND document_id = %s", [kb, document_id])


def get_index_row(conn: Connection, kb: int, *, lock: bool = False) -> IndexRow:
    """Return the index row of `kb`, which must exist."""
    query = f"SELECT {INDEX_COLUMNS} FROM search_indexes s WHERE kb = %(kb)s"
    [index_row] = conn.fetch_all(f"{query} FOR UPDATE" if lock else query, {"kb": kb}, IndexRow)
    return index_row
