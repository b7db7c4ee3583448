"""Subgraph queries for visualization: entities, a balanced sample of their neighbors, and the edges between."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.entities import Entity
from graph.query import entity_lookup, facts
from graph.query.facts import Fact, build_conflicting_ids_sql
from graph.query.snapshot import Snapshot


class Edge(NamedTuple):
    """The aggregate of all facts from one entity to another."""

    subject: int
    object: int
    predicates: list[str]
    fact_count: int
    has_conflict: bool


class NeighborSample(NamedTuple):
    entity_ids: list[int]
    omitted_fact_count: int


@dataclass(frozen=True)
class TimeExtent:
    """The valid-time bounds and the transaction times of some entities' facts, including invalidated ones."""

    earliest: datetime | None
    latest: datetime | None
    transaction_times: list[datetime]
    """Each transaction time at which one of the facts changed, in ascending order."""


def sample_neighbors(snapshot: Snapshot, entity_id: int, limit: int) -> NeighborSample:
    """Select up to `limit` neighbors, round-robin by predicate so that the most frequent one does not dominate."""
    groups = snapshot.fetch_rows(
        """
        SELECT (array_agg(other))[:%(limit)s * 20] AS others, count(*) AS fact_count
        FROM edges(%(kb)s, %(entity)s, %(as_of)s)
        WHERE other <> %(entity)s AND holds_at(holds, %(at)s)
        GROUP BY outgoing, predicate ORDER BY outgoing DESC, predicate
        """,
        entity=entity_id,
        limit=limit,
    )
    rounds = zip_longest(*(dict.fromkeys(group.others) for group in groups))
    interleaved_ids = (neighbor_id for round_ids in rounds for neighbor_id in round_ids if neighbor_id)
    neighbor_ids = list(dict.fromkeys(interleaved_ids))[:limit]
    edges = list_edges(snapshot, [entity_id], neighbor_ids) + list_edges(snapshot, neighbor_ids, [entity_id])
    total_fact_count = sum(group.fact_count for group in groups)
    return NeighborSample(neighbor_ids, total_fact_count - sum(edge.fact_count for edge in edges))


def list_edges(snapshot: Snapshot, subject_ids: Collection[int], object_ids: Collection[int]) -> list[Edge]:
    query = f"""
        SELECT s, o, f.* FROM unnest(%(subjects)s::bigint[]) s, unnest(%(objects)s::bigint[]) o, LATERAL (
            SELECT array_agg(DISTINCT predicate) AS predicates, count(*), bool_or((
                SELECT true FROM ({build_conflicting_ids_sql("%(as_of)s")}) c LIMIT 1)) IS TRUE AS has_conflict
            FROM facts f WHERE kb = %(kb)s AND subject = s AND object = o
            AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND holds_at(holds, %(at)s)) f
        WHERE s <> o AND f.count > 0"""
    return snapshot.fetch_rows(query, Edge, subjects=list(subject_ids), objects=list(object_ids))


def get_canonical_entities(snapshot: Snapshot, entity_ids: Collection[int]) -> list[Entity]:
    """Return the entities that existed at `snapshot.as_of`, following merges."""
    query = f"""
        SELECT {entity_lookup.ENTITY_COLUMNS_SQL}
        FROM unnest(%(ids)s::bigint[]) n, {entity_lookup.build_canonical_entity_sql("n")}"""
    return list(dict.fromkeys(snapshot.fetch_rows(query, Entity, ids=list(entity_ids))))


def get_time_extent(snapshot: Snapshot, entity_ids: Collection[int]) -> TimeExtent:
    rows = snapshot.fetch_rows(
        f"""
        SELECT recorded_at, invalidated_at, least(min(lower(holds)), min(upper(holds))) AS earliest,
               greatest(max(lower(holds)), max(upper(holds)) FILTER (WHERE upper(holds) < '3000-01-01Z')) AS latest
        FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT recorded_at, invalidated_at, holds FROM facts WHERE kb = %(kb)s AND subject = n UNION ALL
            SELECT recorded_at, invalidated_at, holds FROM facts
                WHERE kb = %(kb)s AND object = n {OPTIMIZATION_FENCE}) f
        GROUP BY 1, 2
        """,
        ids=list(entity_ids),
    )
    return TimeExtent(
        min((row.earliest for row in rows if row.earliest), default=None),
        max((row.latest for row in rows if row.latest), default=None),
        sorted(
            {
                transaction_time
                for row in rows
                for transaction_time in (row.recorded_at, row.invalidated_at)
                if transaction_time
            }
        ),
    )


def find_default_entity(snapshot: Snapshot) -> int | None:
    """Return the id of the entity that occurs most often in the newest facts, as a default starting node."""
    query = """
        SELECT entity FROM (
            SELECT subject, object FROM facts WHERE kb = %(kb)s AND recorded_at <= %(as_of)s
            AND visible_at(recorded_at, invalidated_at, %(as_of)s) ORDER BY recorded_at DESC, id DESC LIMIT 2000
        ) f, LATERAL (VALUES (subject), (object)) ends (entity)
        WHERE entity IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"""
    return next(iter(snapshot.fetch_rows(query, int)), None)


def list_numeric_facts(snapshot: Snapshot, entity_id: int, limit: int = 200) -> list[Fact]:
    """List the latest `limit` dated numeric facts of `entity_id`, oldest first."""
    query = """
        SELECT id FROM facts WHERE kb = %(kb)s AND subject = %(entity)s AND object IS NULL AND datatype = 'number'
        AND lower(holds) IS NOT NULL AND visible_at(recorded_at, invalidated_at, %(as_of)s)
        ORDER BY lower(holds) DESC, id DESC LIMIT %(limit)s"""
    newest_ids = snapshot.fetch_rows(query, int, entity=entity_id, limit=limit)
    return facts.get_facts(snapshot, newest_ids[::-1])
