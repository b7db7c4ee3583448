"""The blocking index for duplicate detection. It is derived data outside the ledger, and is updated after a write.

A write only enqueues the entities whose names it added. The worker drains the queue, unless a reader does so first.
"""

from collections.abc import Collection, Sequence
from typing import LiteralString

from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.model import name_similarity

MAX_BLOCK_NEIGHBORS = 10
"""Within a block, an entity is compared with this many older and newer entities.

A short form with more matches is skipped.
"""
_BATCH_SIZE = 2_000
_ADVISORY_LOCK_NAMESPACE = 0x6B657973  # separates these advisory locks from others

_DEQUEUE_SQL: LiteralString = f"""
    WITH dequeued AS (
        DELETE FROM blocking_queue WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM (
                SELECT ctid, sum(cardinality(entity_ids)) OVER (ROWS UNBOUNDED PRECEDING) AS running_total
                FROM blocking_queue WHERE kb = %(kb)s LIMIT %(batch_size)s) pending
            WHERE running_total <= %(batch_size)s))
        RETURNING entity_ids)
    SELECT n.* FROM (SELECT DISTINCT unnest(entity_ids) AS id FROM dequeued) t, LATERAL (
        SELECT entity_id, folded FROM names
            WHERE kb = %(kb)s AND entity_id = id AND id_source IS NULL {OPTIMIZATION_FENCE}) n
"""
_KEY_ROWS_SQL: LiteralString = """
    unnest(%(keys)b::bigint[], %(sides)b::smallint[], %(ids)b::bigint[], %(indexes)b::integer[])
        k (key, side, id, name_index)
"""
_ORIGINAL_ID_SOURCES_SQL: LiteralString = """ARRAY(
    SELECT id_source FROM (
        SELECT id_source, invalidated_at, recorded_at = min(recorded_at) OVER () AS first
        FROM names WHERE kb = %(kb)s AND entity_id = {}) n
    WHERE id_source IS NOT NULL AND first AND invalidated_at IS NULL)"""
_OPPOSITE_SIDE_SQL: LiteralString = "SELECT * FROM blocking_keys WHERE kb = %(kb)s AND key = k.key AND side = -k.side"
# Same-name entities that one source has always given different ids can be numerous, so the query excludes them.
_CANDIDATES_SQL: LiteralString = f"""
    SELECT name_index, other, ARRAY(
        SELECT folded FROM names WHERE kb = %(kb)s AND entity_id = other AND id_source IS NULL) AS other_names
    FROM (
        SELECT DISTINCT name_index, id, other FROM {_KEY_ROWS_SQL}, LATERAL (
            SELECT entity_id AS other, CASE WHEN side = 0 THEN false ELSE EXISTS (
                SELECT FROM blocking_keys WHERE kb = %(kb)s AND key = m.key
                    AND side = 1 OFFSET %(max_neighbors)s) END AS oversized
            FROM (({_OPPOSITE_SIDE_SQL} AND entity_id < k.id ORDER BY entity_id DESC LIMIT %(max_neighbors)s) UNION ALL
                  ({_OPPOSITE_SIDE_SQL} AND entity_id > k.id ORDER BY entity_id LIMIT %(max_neighbors)s)) m) m
        WHERE NOT oversized {OPTIMIZATION_FENCE}) candidates
    WHERE NOT {_ORIGINAL_ID_SOURCES_SQL.format("id")} && {_ORIGINAL_ID_SOURCES_SQL.format("other")}
"""


def enqueue_entities(conn: Connection, kb: int, entity_ids: Sequence[int]) -> None:
    for offset in range(0, len(entity_ids), _BATCH_SIZE):
        conn.execute(
            "INSERT INTO blocking_queue VALUES (%s, %s::bigint[])",
            [kb, list(entity_ids[offset : offset + _BATCH_SIZE])],
        )


def reindex_entities(conn: Connection, kb: int, entity_ids: Sequence[int]) -> None:
    """Delete the entities' keys and candidate pairs, and enqueue them again. Call it after erasing names."""
    if entity_ids:
        _lock_index(conn, kb)
        for table, column in (
            ("blocking_keys", "entity_id"),
            ("duplicate_candidates", "later"),
            ("duplicate_candidates", "earlier"),
        ):
            query = f"DELETE FROM {table} WHERE kb = %s AND {column} IN (SELECT unnest(%s::bigint[]))"
            conn.execute(query, [kb, list(entity_ids)], prepare=False)
    enqueue_entities(conn, kb, entity_ids)


def drain_queue(conn: Connection, kb: int) -> None:
    while conn.execute("SELECT FROM blocking_queue WHERE kb = %s LIMIT 1", [kb]).rowcount:
        _index_batch(conn, kb)


def index_next_batch(conn: Connection) -> bool:
    """Index one batch of any knowledge base, and return whether there was one."""
    row = conn.execute("SELECT kb FROM blocking_queue ORDER BY kb LIMIT 1").fetchone()
    if row is None:
        return False
    _index_batch(conn, row.kb)
    return True


def _index_batch(conn: Connection, kb: int) -> None:
    with conn.transaction():
        _lock_index(conn, kb)
        names = conn.execute(_DEQUEUE_SQL, {"kb": kb, "batch_size": _BATCH_SIZE}).fetchall()
        keys = sorted(
            (key, side, name.entity_id, name_index)
            for name_index, name in enumerate(names)
            for key, side in name_similarity.get_blocking_keys(name.folded)
        )
        parameters = {"kb": kb, "max_neighbors": MAX_BLOCK_NEIGHBORS} | _to_column_arrays(
            keys, "keys", "sides", "ids", "indexes"
        )
        conn.execute(
            f"INSERT INTO blocking_keys SELECT %(kb)s, key, id, side FROM {_KEY_ROWS_SQL} ON CONFLICT DO NOTHING",
            parameters,
        )
        candidate_pairs = set()
        for name_index, other_id, other_names in conn.execute(_CANDIDATES_SQL, parameters):
            entity_id, name = names[name_index]
            if similarity := name_similarity.find_best_similarity([name], other_names):
                candidate_pairs.add((similarity.score, max(entity_id, other_id), min(entity_id, other_id)))
        if candidate_pairs:
            conn.execute(
                """
                INSERT INTO duplicate_candidates
                SELECT %(kb)s, * FROM unnest(%(scores)b::float8[], %(later)b::bigint[], %(earlier)b::bigint[])
                ON CONFLICT DO NOTHING
                """,
                {"kb": kb} | _to_column_arrays(candidate_pairs, "scores", "later", "earlier"),
            )


def _to_column_arrays(rows: Collection[tuple[float, ...]], *names: str) -> dict[str, list[float]]:
    return {name: [row[column] for row in rows] for column, name in enumerate(names)}


def _lock_index(conn: Connection, kb: int) -> None:
    """Lock the index until the transaction ends.

    Concurrent indexers would miss each other's names, and could reinsert keys that an erasure deleted.
    """
    conn.execute("SELECT pg_advisory_xact_lock(%s::integer, %s::integer)", [_ADVISORY_LOCK_NAMESPACE, kb])
