"""Entity listing and statistics for a knowledge base."""

from dataclasses import dataclass
from datetime import datetime
from typing import LiteralString, NamedTuple

from graph.ledger.entities import Entity
from graph.query.entity_lookup import ENTITY_COLUMNS_SQL
from graph.query.filters import resolve_class_keys
from graph.query.snapshot import Snapshot

_VISIBLE_SQL: LiteralString = "kb = %(kb)s AND visible_at(recorded_at, invalidated_at, %(as_of)s)"
_ACTIVE_ENTITY_SQL: LiteralString = f"{_VISIBLE_SQL} AND canonical IS NULL AND NOT retired"


@dataclass(frozen=True, slots=True)
class PredicateUsage:
    """Statistics about the facts of one predicate."""

    fact_count: int
    earliest_start: str | None
    latest_start: str | None
    """The maximum `valid_from`; `earliest_start` is the minimum."""


class EntityPredicateCount(NamedTuple):
    predicate: str
    is_subject: bool
    fact_count: int


def list_entities(
    snapshot: Snapshot, class_name: str | None = None, *, after: int = 0, limit: int = 50
) -> list[Entity]:
    """List the entities of `class_name` and its subclasses, oldest first.

    `after` is the last id of the previous page.
    """
    class_keys = resolve_class_keys(snapshot.ontology, class_name)
    query = f"""
        SELECT {ENTITY_COLUMNS_SQL} FROM entities e WHERE {_ACTIVE_ENTITY_SQL} AND id > %(after)s
        AND (%(classes)s::text[] IS NULL OR class_key = ANY(%(classes)s)) ORDER BY id LIMIT %(limit)s"""
    return snapshot.fetch_rows(query, Entity, classes=class_keys, after=after, limit=limit)


def count_entities_by_class(snapshot: Snapshot) -> dict[str | None, int]:
    """Return the number of entities in each class, largest first."""
    return dict(
        snapshot.fetch_rows(
            f"SELECT class_key, count(*) FROM entities WHERE {_ACTIVE_ENTITY_SQL} GROUP BY 1 ORDER BY 2 DESC, 1"
        )
    )


def get_predicate_usage(snapshot: Snapshot) -> dict[str, PredicateUsage]:
    """Return the usage of each predicate that has facts, most used first."""
    query = f"""
        SELECT predicate, count(*), min(time_prefix(valid_from, false)), max(time_prefix(valid_from, false))
        FROM facts WHERE {_VISIBLE_SQL} GROUP BY 1 ORDER BY 2 DESC, 1"""
    return {key: PredicateUsage(*usage) for key, *usage in snapshot.fetch_rows(query)}


def count_entity_predicates(snapshot: Snapshot, entity_id: int) -> list[EntityPredicateCount]:
    """Count the facts of `entity_id` by predicate and direction, highest count first."""
    query = """
        SELECT predicate, outgoing, count(*) FROM edges(%(kb)s, %(entity)s, %(as_of)s)
        GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"""
    return snapshot.fetch_rows(query, EntityPredicateCount, entity=entity_id)


def count_derived_facts(snapshot: Snapshot) -> int:
    return snapshot.fetch_count(f"SELECT count(*) FROM derivations WHERE {_VISIBLE_SQL}")


def get_last_transaction_time(snapshot: Snapshot) -> datetime | None:
    query = "SELECT max(stamp) AS transaction_time FROM writes WHERE kb = %(kb)s AND stamp <= %(as_of)s"
    transaction_time: datetime | None = snapshot.fetch_rows(query)[0].transaction_time
    return transaction_time
