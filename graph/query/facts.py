"""The read model for facts, with entity names, source documents and conflicts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.model.ids import make_not_found_error
from graph.model.literals import Qualifiers, Value, deserialize_qualifiers
from graph.model.ontology import IS_A, Predicate
from graph.model.time_values import format_valid_time
from graph.query.snapshot import Snapshot

FACT_COLUMN_COUNT = 17
"""The number of columns that `build_fact_columns_sql` selects."""


@dataclass(slots=True)
class AbstractFact:
    """The fields shared by asserted and derived facts."""

    id: int
    subject_id: int
    subject_name: str
    predicate: Predicate
    object_id: int | None
    object_name: str | None
    value: Value | None
    valid_from: str | None
    valid_to: str | None
    """An ISO 8601 prefix, "unknown", or None if the fact has not ended."""
    holds_from: datetime | None
    holds_to: datetime | None
    undated: bool
    """Whether the valid-time range is empty, so that no `at` filter selects the fact."""
    confidence: float
    recorded_at: datetime
    invalidated_at: datetime | None

    @property
    def object_text(self) -> str:
        return str(self.value) if self.value is not None else str(self.object_name)

    @property
    def valid_time_text(self) -> str:
        return format_valid_time(self.valid_from, self.valid_to, self.predicate.temporal)

    @property
    def details_text(self) -> str:
        return self.valid_time_text

    def __str__(self) -> str:
        sentence = f"{self.subject_name} {self.predicate.label} {self.object_text}"
        details = self.details_text
        return f"{sentence} ({details})" if details else sentence


@dataclass(slots=True)
class Fact(AbstractFact):
    qualifiers: Qualifiers
    supersedes: int | None
    document_ids: Sequence[int]
    conflicting_fact_ids: Sequence[int]
    """The ids of the facts that have an open conflict with this one."""

    @property
    def details_text(self) -> str:
        if not self.qualifiers:
            return self.valid_time_text
        qualifier_texts = [f"{key}: {value}" for key, value in self.qualifiers.items()]
        return "; ".join(filter(None, [*qualifier_texts, self.valid_time_text]))


def build_fact_columns_sql(alias: LiteralString, time_sql: LiteralString) -> LiteralString:
    """Return the `AbstractFact` columns of a `facts` or `derivations` row at the transaction time `time_sql`."""
    return f"""
        {alias}.id, {alias}.subject, (SELECT name FROM entity_at(%(kb)s, {alias}.subject, {time_sql})) AS subject_name,
        {alias}.predicate, {alias}.object,
            (SELECT name FROM entity_at(%(kb)s, {alias}.object, {time_sql})) AS object_name,
        {alias}.value, {alias}.datatype, {alias}.unit, {alias}.valid_from, {alias}.valid_to,
        lower({alias}.holds) AS holds_from, upper({alias}.holds) AS holds_to, isempty({alias}.holds) AS undated,
        {alias}.confidence, {alias}.recorded_at, {alias}.invalidated_at"""


def build_conflicting_ids_sql(time_sql: LiteralString) -> LiteralString:
    """Return SQL for the ids of the facts that have an open conflict with the fact `f` at `time_sql`."""
    is_open_sql = f"kb = %(kb)s AND status = 'open' AND visible_at(recorded_at, invalidated_at, {time_sql})"
    return f"""
        SELECT incoming_id FROM conflicts WHERE prior_id = f.id AND {is_open_sql} UNION ALL
        SELECT prior_id FROM conflicts WHERE incoming_id = f.id AND {is_open_sql}"""


# The documents of the fact `f`. Each sync repeats its rows, so a source has only its first and its latest file listed.
_DOCUMENT_IDS_SQL: LiteralString = """
    SELECT CASE WHEN cardinality(ids) > 2 THEN ARRAY(
        SELECT unnest(ARRAY[min(d.id), max(d.id)])
        FROM unnest(ids) document_id, document_at(%(kb)s, document_id, 'infinity') d
        GROUP BY d.source, CASE WHEN d.kind <> 'import' OR d.source IS NULL THEN d.id END
    ) ELSE coalesce(ids, '{}') END
    FROM (SELECT array_agg(document_id) AS ids FROM evidence
          WHERE kb = %(kb)s AND fact_id = f.id AND document_id IS NOT NULL
            AND visible_at(recorded_at, invalidated_at, last_visible)) e"""

# Joins to the alias `n`, which must provide a fact's `id` and the `visible_time` at which to read it.
FACT_JOIN_SQL: LiteralString = f"""
    LATERAL (
        SELECT {build_fact_columns_sql("f", "n.visible_time")}, f.qualifiers, f.supersedes,
               ({_DOCUMENT_IDS_SQL}) AS document_ids,
               nullif(ARRAY({build_conflicting_ids_sql("n.visible_time")}), '{{}}') AS conflicting_fact_ids
        FROM facts f,
             LATERAL (SELECT least(n.visible_time, f.invalidated_at - interval '1 microsecond')) t (last_visible)
        WHERE f.kb = %(kb)s AND f.id = n.id AND visible_at(f.recorded_at, NULL, n.visible_time) {OPTIMIZATION_FENCE}
    ) f
"""


def get_facts(snapshot: Snapshot, fact_ids: Sequence[int]) -> list[Fact]:
    """Return facts in the order of `fact_ids`.

    A fact invalidated before `snapshot.as_of` is returned in its last state.
    """
    if not fact_ids:
        return []
    query = f"""
        SELECT f.* FROM (
            SELECT id, position, %(as_of)s::timestamptz AS visible_time
            FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY n (id, position)) n, {FACT_JOIN_SQL}
        ORDER BY position"""
    return [parse_fact_row(snapshot, row) for row in snapshot.fetch_rows(query, ids=list(fact_ids))]


def get_facts_by_id(snapshot: Snapshot, fact_ids: Iterable[int]) -> dict[int, Fact]:
    return {fact.id: fact for fact in get_facts(snapshot, list(set(fact_ids)))}


def get_fact(snapshot: Snapshot, fact_id: int) -> Fact:
    matching_facts = get_facts(snapshot, [fact_id])
    if not matching_facts:
        raise make_not_found_error("fact")
    return matching_facts[0]


def parse_fact_row(snapshot: Snapshot, row: Sequence[Any]) -> Fact:
    """Build a `Fact` from a row that starts with the columns of `FACT_JOIN_SQL`."""
    qualifiers, supersedes, document_ids, conflicting_ids = row[FACT_COLUMN_COUNT : FACT_COLUMN_COUNT + 4]
    return build_fact(
        Fact, snapshot, row, deserialize_qualifiers(qualifiers), supersedes, sorted(set(document_ids)),
        sorted(conflicting_ids) if conflicting_ids else (),
    )  # fmt: skip


def build_fact[F: AbstractFact](
    fact_type: Callable[..., F], snapshot: Snapshot, row: Sequence[Any], *subclass_fields: object
) -> F:
    """Build a `fact_type` from a row that starts with the columns of `build_fact_columns_sql`."""
    fact_id, subject_id, subject_name, key, object_id, object_name, value_text, datatype, unit = row[:9]
    predicate = snapshot.ontology.predicates.get(key) or (IS_A if key == IS_A.key else Predicate(key, key))
    value = None if value_text is None else Value(value_text, datatype, unit)
    return fact_type(
        fact_id, subject_id, subject_name, predicate, object_id, object_name, value, *row[9:FACT_COLUMN_COUNT],
        *subclass_fields,
    )  # fmt: skip
