"""Everything that Hitherto does to control the Postgres planner.

Every statement is written to scan an index from `kb`, and uses one generic plan. A custom plan would rely on
statistics that do not cover a new knowledge base or an import in progress.
"""

import time
from typing import Any, Final

import psycopg

OPTIMIZATION_FENCE: Final = "OFFSET 0"
"""Ends a subquery that the planner must not merge into the outer query.

Postgres never flattens a subquery that has an OFFSET, and pushes no outer condition into it. A fenced LATERAL subquery
therefore runs once for each outer row, as an index lookup. Without the fence, a generic plan that was made while the
tables were nearly empty may reorder the join, and scan a whole knowledge base once it has grown. Do not remove one
without measuring on both a new and a large database.
"""

SESSION_SETTINGS_SQL: Final = """
    SET jit = off; SET max_parallel_workers_per_gather = 0; SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off; SET random_page_cost = 1.1; SET work_mem = '32MB'
"""
REPLAN_CHECK_INTERVAL_SECONDS = 1.0
MIN_REPLAN_ROWS = 500
"""A write that inserts this many rows discards its plans, since one made for a tiny table may scan all of it."""

_TABLE_SIZE_MAGNITUDES_SQL: Final = """
    SELECT array_agg(length(pg_relation_size(oid)::text) ORDER BY oid) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"""


def discard_plans(conn: psycopg.Connection[Any]) -> None:
    conn.execute("DISCARD PLANS", prepare=False)


class TableGrowthMonitor:
    """The table sizes for which one connection's plans were made."""

    def __init__(self) -> None:
        self._planned_sizes: list[int] | None = None
        self._next_check_time = 0.0

    def replan_if_grown(self, conn: psycopg.Connection[Any]) -> None:
        """Discard cached plans if a table's size has changed by an order of magnitude.

        Nothing else invalidates a plan made for a tiny table until an import commits.
        """
        if time.monotonic() < self._next_check_time:
            return
        self._next_check_time = time.monotonic() + REPLAN_CHECK_INTERVAL_SECONDS
        [(sizes,)] = conn.execute(_TABLE_SIZE_MAGNITUDES_SQL).fetchall()
        if sizes != self._planned_sizes:
            self._planned_sizes = sizes
            discard_plans(conn)
