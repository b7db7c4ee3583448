"""Computing and storing passage embeddings."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.documents.chunking import prepend_headings
from graph.search.embeddings import Embedder, Vectors

VECTOR_WIRE_DTYPE = np.dtype(">f4")
VECTOR_HEADER = struct.Struct(">HH")
"""pgvector's binary format: the dimension count and two unused bytes, then each element as `VECTOR_WIRE_DTYPE`."""


class PassageVector(NamedTuple):
    passage_id: int
    document_id: int
    packed_vector: bytes


def pack_vector(vector: Vectors) -> bytes:
    return VECTOR_HEADER.pack(len(vector), 0) + vector.astype(VECTOR_WIRE_DTYPE).tobytes()


def unpack_vectors(packed_vectors: Sequence[bytes]) -> Vectors:
    elements = np.frombuffer(b"".join(packed_vectors), VECTOR_WIRE_DTYPE).reshape(len(packed_vectors), -1)
    return elements[:, VECTOR_HEADER.size // VECTOR_WIRE_DTYPE.itemsize :].astype(np.float32)


def embed_missing_passages(
    conn: Connection, kb: int, generation: int, embedder: Embedder, after_id: int, through_id: int
) -> list[PassageVector]:
    """Embed the passages in `(after_id, through_id]` that have no vector.

    A passage reuses the vector of an identical passage in the same document.
    """
    rows = conn.execute(
        f"""
        SELECT p.id, p.document_id, p.heading, p.text, p.digest, (
            SELECT vector_send(v.embedding) FROM passages same, LATERAL (
                SELECT embedding FROM vectors
                WHERE kb = %(kb)s AND generation = %(generation)s AND passage_id = same.id {OPTIMIZATION_FENCE}) v
            WHERE same.kb = %(kb)s AND same.document_id = p.document_id AND same.digest = p.digest
            LIMIT 1) AS existing_vector
        FROM passages p WHERE p.kb = %(kb)s AND p.id > %(after)s AND p.id <= %(through)s AND (
            SELECT true FROM vectors WHERE kb = %(kb)s AND generation = %(generation)s AND passage_id = p.id) IS NULL
        """,
        {"kb": kb, "generation": generation, "after": after_id, "through": through_id},
    ).fetchall()
    texts = {row.digest: prepend_headings(row.heading, row.text) for row in rows if row.existing_vector is None}
    new_vectors = (
        dict(zip(texts, map(pack_vector, embedder.embed_passages(list(texts.values()))), strict=True)) if texts else {}
    )
    return [PassageVector(row.id, row.document_id, row.existing_vector or new_vectors[row.digest]) for row in rows]


def insert_vectors(
    conn: Connection, kb: int, generation: int, revision: int, passage_vectors: Sequence[PassageVector]
) -> None:
    with conn.cursor().copy("COPY vectors FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "int4", "int4", "int8", "int8", "bytea"])
        for passage_id, document_id, packed_vector in passage_vectors:
            copy.write_row((kb, generation, passage_id, document_id, revision, packed_vector))
