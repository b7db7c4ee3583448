"""The facts of one entity: all of them, its neighbors, or its timeline."""

from dataclasses import dataclass
from typing import Literal, LiteralString

from graph.ledger.entities import Entity
from graph.query.facts import FACT_JOIN_SQL, Fact, parse_fact_row
from graph.query.filters import join_conditions, parse_fact_filter
from graph.query.snapshot import Snapshot

type FactListMode = Literal["facts", "neighbors", "timeline"]

# ISO 8601 prefixes sort correctly as text. Outgoing facts come first, except in a timeline.
_ORDER_BY_SQL: dict[FactListMode, LiteralString] = {
    "facts": 'valid_from COLLATE "C" DESC NULLS LAST, id',
    "neighbors": 'predicate COLLATE "C", other, id',
    "timeline": "coalesce(lower(holds), upper(holds)), id",
}
_EDGES_SQL: LiteralString = "edges(%(kb)s, %(entity)s, %(as_of)s)"
_HAS_DATE_SQL: LiteralString = "(valid_from IS NOT NULL OR NOT (isempty(holds) OR holds = '(,)'))"


@dataclass(frozen=True, slots=True)
class EntityFacts:
    entity: Entity
    facts: list[Fact]
    total_count: int
    """The number of the entity's facts at this transaction time."""
    matched_count: int
    """The number of facts that match the filters, across all pages."""
    undated_count: int
    """The number of facts excluded only because their dates are unknown."""


def get_entity_facts(
    snapshot: Snapshot,
    entity: Entity,
    mode: FactListMode = "facts",
    *,
    predicate: str | None = None,
    object_type: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = 80,
    offset: int = 0,
) -> EntityFacts:
    """Return one page of the facts of `entity`.

    `since` and `until` select facts whose valid time overlaps that interval.
    """
    fact_filter = parse_fact_filter(snapshot.ontology, predicate, object_type, since, until)
    if mode == "neighbors" and fact_filter.predicates:
        # Match the asserted facts that imply the predicate, so that derived ones add no duplicates.
        implying_keys = snapshot.ontology.get_implying_keys(fact_filter.predicates[0])
        fact_filter = fact_filter._replace(predicates=sorted(implying_keys))
    type_filter = join_conditions(
        ("other IS NOT NULL", mode == "neighbors"), (fact_filter.build_term_sql("other"), True)
    )
    time_filter = join_conditions(
        (_HAS_DATE_SQL, mode == "timeline"),
        ("holds_at(holds, %(at)s)", snapshot.at),
        (fact_filter.build_window_sql(), True),
    )
    not_ended_filter = join_conditions(
        ("NOT %(at)s >> holds", snapshot.at), ("NOT %(window)s >> holds", fact_filter.window)
    )
    # Incoming facts are not sorted if the outgoing ones fill the page.
    directions: tuple[LiteralString, ...] = ("true",) if mode == "timeline" else ("outgoing", "NOT outgoing")
    ordered_ids_sql = " UNION ALL ".join(
        f"""(SELECT id FROM {_EDGES_SQL} WHERE {direction} AND {type_filter} AND {time_filter}
             ORDER BY {_ORDER_BY_SQL[mode]} LIMIT %(offset)s::bigint + %(limit)s)"""
        for direction in directions
    )
    rows = snapshot.fetch_rows(
        f"""
        SELECT f.*, counts.* FROM (
            SELECT count(*) AS total_count,
                   count(*) FILTER (WHERE {time_filter} AND {type_filter}) AS matched_count,
                   count(*) FILTER (WHERE (valid_from IS NULL AND {not_ended_filter} OR isempty(holds))
                                    AND NOT ({time_filter}) AND {type_filter}) AS undated_count
            FROM {_EDGES_SQL}
        ) counts LEFT JOIN ((
            SELECT id, row_number() OVER () AS position, %(as_of)s::timestamptz AS visible_time
            FROM ({ordered_ids_sql}) sides LIMIT %(limit)s OFFSET %(offset)s) n CROSS JOIN {FACT_JOIN_SQL}
        ) ON true ORDER BY position
        """,
        entity=entity.id,
        limit=limit,
        offset=offset,
        **fact_filter._asdict(),
    )
    counts = rows[0]  # an empty page has one row, with only the counts
    page = [parse_fact_row(snapshot, row) for row in rows if row.id]
    return EntityFacts(entity, page, counts.total_count, counts.matched_count, counts.undated_count)
