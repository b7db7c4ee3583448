"""Path search between two entities, shortest first."""

import time
from dataclasses import dataclass
from itertools import chain
from typing import LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidInputError
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot

MAX_HOPS = 3
SEARCH_TIMEOUT_SECONDS = 2.0
"""After this time, the search returns the paths found so far and is marked incomplete."""

# Degrees are counted only to choose the cheaper side, so the count is capped.
_MAX_COUNTED_DEGREE = 500


@dataclass(frozen=True, slots=True)
class PathSearchResult:
    paths: list[list[Fact]]
    """Simple paths from the first entity to the second."""
    is_complete: bool
    """False if the search timed out, in which case other paths may exist."""


def _build_hop_sql(start: LiteralString, time_range: LiteralString, end: LiteralString | None = None) -> LiteralString:
    """Return SQL for the facts from `start` (to `end`, if given) that overlap `time_range`, in index order."""
    end_condition = f"= {end}" if end else "IS NOT NULL"
    return f"""LATERAL (
        (SELECT id, object AS other, holds * {time_range} AS shared FROM facts
         WHERE kb = %(kb)s AND subject = {start} AND object {end_condition}
           AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND holds_at(holds, {time_range}) ORDER BY object, id)
        UNION ALL
        (SELECT id, subject, holds * {time_range} FROM facts
         WHERE kb = %(kb)s AND object = {start} AND subject {end_condition}
           AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND holds_at(holds, {time_range})
               ORDER BY subject, id)
        {OPTIMIZATION_FENCE})"""


def _build_degree_sql(entity: LiteralString, limit: LiteralString) -> LiteralString:
    return f"(SELECT count(*) FROM (SELECT FROM edges(%(kb)s, {entity}, %(as_of)s) LIMIT {limit}) counted)"


# Start from the endpoint with the lower degree (a), and stop at the limit. For three hops, each neighbor x of a is
# joined to b from whichever has the lower degree, so that a hub is probed by index and never scanned. The UNION ALL
# branches run in order, and only as far as LIMIT requires.
_PATHS_SQL: LiteralString = f"""
    WITH degrees AS MATERIALIZED (
        SELECT {_build_degree_sql("%(start_id)s", "%(max_degree)s")} AS first,
            {_build_degree_sql("%(end_id)s", "%(max_degree)s")} AS second
    ), ends AS MATERIALIZED (
        SELECT CASE WHEN first <= second THEN %(start_id)s ELSE %(end_id)s END::bigint AS a,
               CASE WHEN first <= second THEN %(end_id)s ELSE %(start_id)s END::bigint AS b,
               greatest(first, second) AS b_degree, %(at)s::tstzrange AS within,
               clock_timestamp() + %(seconds)s * interval '1 second' AS deadline
        FROM degrees
    )
    SELECT a, ARRAY[e1.id] AS ids FROM ends, {_build_hop_sql("a", "within", "b")} e1
    UNION ALL
    SELECT a, ARRAY[e1.id, e2.id]
    FROM ends, {_build_hop_sql("a", "within")} e1, {_build_hop_sql("e1.other", "e1.shared", "b")} e2
    WHERE %(hops)s >= 2 AND e1.other NOT IN (a, b)
    UNION ALL
    SELECT a, e1.id || rest.ids FROM ends, {_build_hop_sql("a", "within")} e1,
    LATERAL (SELECT {_build_degree_sql("e1.other", "b_degree")} < b_degree AS from_x
             WHERE e1.other NOT IN (a, b) AND clock_timestamp() < deadline {OPTIMIZATION_FENCE}) choice,
    LATERAL (
        SELECT ARRAY[e2.id, e3.id] AS ids
        FROM {_build_hop_sql("e1.other", "e1.shared")} e2, {_build_hop_sql("e2.other", "e2.shared", "b")} e3
        WHERE from_x AND e2.other NOT IN (a, b, e1.other)
        UNION ALL
        SELECT ARRAY[e2.id, e3.id]
        FROM {_build_hop_sql("b", "e1.shared")} e3, {_build_hop_sql("e1.other", "e3.shared", "e3.other")} e2
        WHERE NOT from_x AND e3.other NOT IN (a, b, e1.other)
        {OPTIMIZATION_FENCE}
    ) rest
    WHERE %(hops)s >= 3
    LIMIT %(limit)s OFFSET %(offset)s
"""


def find_paths(
    snapshot: Snapshot, start_id: int, end_id: int, *, max_hops: int = MAX_HOPS, limit: int = 10, offset: int = 0
) -> PathSearchResult:
    """Find paths, traversing facts in either direction.

    With `snapshot.at`, a path's facts must share an instant in it.
    """
    id_paths, is_complete = find_path_fact_ids(
        snapshot, start_id, end_id, max_hops=max_hops, limit=limit, offset=offset
    )
    facts_by_id = facts.get_facts_by_id(snapshot, chain.from_iterable(id_paths))
    return PathSearchResult([[facts_by_id[id] for id in id_path] for id_path in id_paths], is_complete)


def find_path_fact_ids(
    snapshot: Snapshot, start_id: int, end_id: int, *, max_hops: int = MAX_HOPS, limit: int = 10, offset: int = 0
) -> tuple[list[list[int]], bool]:
    """Return the paths as lists of fact ids, and whether the search was complete."""
    if not 1 <= max_hops <= MAX_HOPS:
        raise InvalidInputError(f"max_hops is {max_hops}; it must be 1, 2 or 3.")
    if start_id == end_id:
        raise InvalidInputError("The start and end of the path are the same entity. Specify two different entities.")
    started_at = time.monotonic()
    rows = snapshot.fetch_rows(
        _PATHS_SQL,
        hops=max_hops,
        max_degree=_MAX_COUNTED_DEGREE,
        seconds=SEARCH_TIMEOUT_SECONDS,
        limit=limit,
        offset=offset,
        start_id=start_id,
        end_id=end_id,
    )
    id_paths = [row.ids if row.a == start_id else row.ids[::-1] for row in rows]
    return id_paths, len(rows) == limit or time.monotonic() - started_at < SEARCH_TIMEOUT_SECONDS
