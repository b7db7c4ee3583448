"""Loading all observations that can affect the facts of a set of triples."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, LiteralString, NamedTuple, Protocol

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.transaction import WriteTransaction, format_id_array
from graph.model.facts import ABSENT_LINE, ResolvedObservation, Triple
from graph.model.literals import Datatype, Value, deserialize_qualifiers
from graph.model.ontology import Predicate
from graph.model.time_values import EndTime, TimeValue, parse_end_time, parse_optional_time

type TriplePattern = tuple[int | None, str, int | Value | None]
"""A triple in which None matches anything."""

OBSERVATION_COLUMNS: LiteralString = """
    id, subject, predicate, object, value, datatype, unit, qualifiers, valid_from, valid_to,
    dated AS evidence_date, confidence, document_id, replaces, line"""

_BY_PREDICATE_SQL = f"""
    SELECT {OBSERVATION_COLUMNS},
           CASE WHEN id > %(last_reconciled_id)s THEN invalidated_at IS NULL ELSE live END AS live
    FROM observation_states WHERE kb = %(kb)s AND predicate = (%(keys)s::text[])[k.p] COLLATE "C"
"""
# The parallel arrays of each pattern shape. A predicate is passed as its one-based index in `keys`.
_PATTERN_ARRAYS = (
    "exact_subjects", "exact_predicates", "exact_objects",
    "subjects", "subject_predicates",
    "objects", "object_predicates",
    "value_predicates",
)  # fmt: skip
# Index probes with a known result are skipped: an observation from this transaction is live and supports no fact yet.
_OBSERVATIONS_SQL = f"""
    SELECT o.*,
           CASE WHEN o.id <= %(last_reconciled_id)s THEN (
               SELECT array_agg(fact_id) FROM evidence e
               WHERE e.kb = %(kb)s AND e.observation_id = o.id AND e.invalidated_at IS NULL) END AS fact_ids,
           CASE WHEN o.id <= (SELECT max(observation_id) FROM decisions WHERE kb = %(kb)s) THEN (
               SELECT json_agg(json_build_array(kind, other_id)) FROM decisions_in_force d
               WHERE d.kb = %(kb)s AND d.observation_id = o.id) END AS decisions
    FROM (
        SELECT o.* FROM unnest(
            %(exact_subjects)s::bigint[], %(exact_predicates)s::int[], %(exact_objects)s::bigint[]) k (s, p, o),
        LATERAL ({_BY_PREDICATE_SQL} AND subject = k.s AND object = k.o {OPTIMIZATION_FENCE}) o
        UNION ALL
        SELECT o.* FROM unnest(%(subjects)s::bigint[], %(subject_predicates)s::int[]) k (s, p),
        LATERAL ({_BY_PREDICATE_SQL} AND subject = k.s {OPTIMIZATION_FENCE}) o
        UNION ALL
        SELECT o.* FROM unnest(%(object_predicates)s::int[], %(objects)s::bigint[]) k (p, o),
        LATERAL ({_BY_PREDICATE_SQL} AND object = k.o {OPTIMIZATION_FENCE}) o
        UNION ALL
        SELECT o.* FROM unnest(%(value_predicates)s::int[], %(values)s::text[]) k (p, v),
        LATERAL ({_BY_PREDICATE_SQL} AND hashtextextended(value, 0) = hashtextextended(k.v, 0)
            AND value = k.v {OPTIMIZATION_FENCE}) o
    ) o
"""


class ObservationRow(Protocol):
    """A row with `OBSERVATION_COLUMNS` and the observation's state. A protocol, so that rows need no conversion."""

    id: int
    subject: int
    predicate: str
    object: int | None
    value: str
    datatype: Datatype
    """`value` and `datatype` are null if `object` is set."""
    unit: str | None
    qualifiers: dict[str, list[Any]] | None
    valid_from: str | None
    valid_to: str | None
    evidence_date: str | None
    confidence: float
    document_id: int | None
    replaces: int | None
    line: int | None
    live: bool
    fact_ids: list[int] | None
    """The current facts that the observation supports."""
    decisions: list[tuple[str, int]] | None
    """The `kind` and `other_id` of each decision in force."""


class TimelineRows(NamedTuple):
    """The observation rows of complete timelines, and the canonical id of each merged entity."""

    rows: Iterable[ObservationRow]
    canonical: dict[int, int]


@dataclass(slots=True)
class TimelineGroups:
    timelines: list[list[ResolvedObservation]] = field(default_factory=list)
    """The effective observations, in groups that cannot affect each other."""
    allowed_pairs: set[frozenset[Triple]] = field(default_factory=set)
    evidence: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """Maps each fact that these observations currently support to its observation ids."""


class MergeClusters:
    """Clusters of merged entities, loaded on demand."""

    def __init__(self, tx: WriteTransaction) -> None:
        self.tx = tx
        self.canonical: dict[int, int] = {}
        self.members: dict[int, set[int]] = {}
        self.has_merges = bool(tx.execute("SELECT 1 FROM entities WHERE kb = %(kb)s AND canonical IS NOT NULL LIMIT 1"))

    def load_clusters(self, entities: Iterable[object]) -> None:
        if not self.has_merges:
            return
        rows = self.tx.execute(
            f"""
            SELECT m.id, m.canonical FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, 'infinity') e, LATERAL (
                SELECT id, canonical FROM entities
                WHERE kb = %(kb)s AND canonical = coalesce(e.canonical, e.id)
                    AND invalidated_at IS NULL {OPTIMIZATION_FENCE}) m
            """,
            ids=list({entity for entity in entities if isinstance(entity, int)} - self.canonical.keys()),
        )
        for member, canonical in rows:
            self.canonical[member] = self.canonical[canonical] = canonical
            cluster = self.members[member] = self.members.setdefault(canonical, {canonical})
            cluster.add(member)

    def expand_patterns(self, patterns: set[TriplePattern]) -> set[TriplePattern]:
        """Expand each pattern to all members of its entities' clusters: an observation may reference any."""
        self.load_clusters(endpoint for subject, _, object in patterns for endpoint in (subject, object))
        return expand_to_clusters(patterns, self.members)


def expand_to_clusters(patterns: set[TriplePattern], clusters: Mapping[Any, set[int]]) -> set[TriplePattern]:
    """Return `patterns` with each entity that is a key of `clusters` replaced by every member of its cluster."""
    if not clusters:
        return patterns
    return {
        (subject, predicate, object)
        for subject_id, predicate, object_id in patterns
        for subject in clusters.get(subject_id, (subject_id,))
        for object in clusters.get(object_id, (object_id,))
    }


def load_timelines(
    tx: WriteTransaction, triples: Iterable[Triple], processed_ids: bytearray | None = None
) -> TimelineRows:
    """Load the complete timelines of `triples`.

    `processed_ids` flags the observations of earlier batches. Their timelines were complete, so they are skipped.
    """
    clusters = MergeClusters(tx)
    rows: dict[int, ObservationRow] = {}
    queried_patterns: set[TriplePattern] = set()
    while new_patterns := clusters.expand_patterns(get_timeline_patterns(tx, triples)) - queried_patterns:
        queried_patterns |= new_patterns
        new_rows = [
            row for row in fetch_observations(tx, new_patterns) if not (processed_ids and processed_ids[row.id])
        ]
        rows |= {row.id: row for row in new_rows}
        # If a predicate is single-valued in both directions, its timeline extends along the whole chain of conflicting
        # triples.
        chaining_keys = {
            key
            for key in {row.predicate for row in new_rows}
            if can_chain_conflicts(tx.ontology.get_canonical_predicate(key))
        }
        triples = [row_to_triple(row) for row in new_rows if row.predicate in chaining_keys] if chaining_keys else []
    if processed_ids:
        for id in rows:
            processed_ids[id] = True
    clusters.load_clusters(endpoint for row in rows.values() for endpoint in (row.subject, row.object))
    return TimelineRows(rows.values(), clusters.canonical)


def row_to_triple(row: Any) -> Triple:
    """Return the triple of an `observations` or `facts` row."""
    object = row.object if row.object is not None else Value(row.value, row.datatype, row.unit)
    return Triple(row.subject, row.predicate, object)


def can_chain_conflicts(predicate: Predicate) -> bool:
    return predicate.single_valued and (predicate.symmetric or (predicate.functional and predicate.inverse_functional))


def get_timeline_patterns(tx: WriteTransaction, triples: Iterable[Triple]) -> set[TriplePattern]:
    patterns: set[TriplePattern] = set()
    canonical_predicates: dict[str, tuple[Predicate, list[str]]] = {}
    for subject, stated_key, object in triples:
        if stated_key not in canonical_predicates:
            canonical_predicate = tx.ontology.get_canonical_predicate(stated_key)
            canonical_predicates[stated_key] = canonical_predicate, tx.ontology.get_mapped_keys(canonical_predicate.key)
        predicate, keys = canonical_predicates[stated_key]
        for key in keys:
            if predicate.symmetric and isinstance(object, int):
                for first, second in ((subject, object), (object, subject)):
                    bidirectional_patterns: list[TriplePattern] = [(first, key, None), (None, key, first)]
                    patterns.update(bidirectional_patterns if predicate.single_valued else [(first, key, second)])
                continue
            if predicate.inverse_functional:
                patterns.add((None, key, object))
            if predicate.functional:
                patterns.add((subject, key, None))
            elif not predicate.inverse_functional:
                patterns.add((subject, key, object if isinstance(object, int) else None))
    return patterns


def fetch_observations(tx: WriteTransaction, patterns: set[TriplePattern]) -> list[ObservationRow]:
    """Return the observations that match `patterns`, with one index lookup for each pattern."""
    columns: dict[str, list[Any]] = {name: [] for name in _PATTERN_ARRAYS}
    keys: dict[str, int] = {}
    values = []
    # Sorting follows index order, and gives new facts about one entity adjacent ids and pages.
    for subject, key, object in sorted(patterns, key=lambda pattern: pattern[0] or 0):
        predicate_index = keys.setdefault(key, len(keys) + 1)
        if subject is not None and object is not None:
            columns["exact_subjects"].append(subject)
            columns["exact_predicates"].append(predicate_index)
            columns["exact_objects"].append(object)
        elif subject is not None:
            columns["subjects"].append(subject)
            columns["subject_predicates"].append(predicate_index)
        elif isinstance(object, Value):
            columns["value_predicates"].append(predicate_index)
            values.append(object.text)
        else:
            columns["object_predicates"].append(predicate_index)
            columns["objects"].append(object)
    arrays = {name: format_id_array(numbers) for name, numbers in columns.items()}
    return tx.execute(
        _OBSERVATIONS_SQL, keys=list(keys), values=values, last_reconciled_id=tx.last_reconciled_id, **arrays
    )


def group_by_timeline(
    tx: WriteTransaction, rows: Iterable[ObservationRow], canonical: dict[int, int]
) -> TimelineGroups:
    groups = TimelineGroups()
    effective_observations: list[tuple[ResolvedObservation, Predicate, int | None]] = []
    triples: dict[int, Triple] = {}
    retracted_keys = set()
    keep_decisions = []
    get_canonical_predicate = cache(tx.ontology.get_canonical_predicate)
    for row in rows:
        predicate = get_canonical_predicate(row.predicate)
        observation = _resolve_observation(row, predicate, canonical)
        triples[observation.id] = observation.triple
        # A fact between two entities is hidden while they are merged.
        is_effective = row.live and (
            observation.triple.subject != observation.triple.object or row.subject == row.object
        )
        for fact_id in row.fact_ids or ():
            groups.evidence[fact_id].add(observation.id)
        for kind, other_id in row.decisions or ():
            if kind == "keep":
                keep_decisions.append((observation.id, other_id))
            else:
                is_effective = False
            if kind == "retract":
                retracted_keys.add(observation.get_content_key())
        if is_effective:
            effective_observations.append((observation, predicate, row.line))

    groups.allowed_pairs = {
        frozenset((triples[first_id], triples[second_id]))
        for first_id, second_id in keep_decisions
        if second_id in triples
    }
    if retracted_keys:
        effective_observations = [
            (observation, predicate, line)
            for observation, predicate, line in effective_observations
            if line is None or observation.get_content_key() not in retracted_keys
        ]
    get_stated_triples = cache(
        lambda: {observation.triple for observation, _, line in effective_observations if line != ABSENT_LINE}
    )
    timelines: dict[Hashable, list[ResolvedObservation]] = defaultdict(list)
    for observation, predicate, line in effective_observations:
        # An absent row can only end a stated triple.
        if line != ABSENT_LINE or observation.triple in get_stated_triples():
            timelines[get_timeline_key(observation.triple, predicate)].append(observation)
    groups.timelines = list(timelines.values())
    return groups


def _resolve_observation(row: ObservationRow, predicate: Predicate, canonical: dict[int, int]) -> ResolvedObservation:
    subject, object_id = row.subject, row.object
    if canonical:
        subject = canonical.get(subject, subject)
        object_id = None if object_id is None else canonical.get(object_id, object_id)
    is_reversed = False
    if predicate.symmetric and object_id is not None and object_id < subject:
        subject, object_id, is_reversed = object_id, subject, True
    object = Value(row.value, row.datatype, row.unit) if object_id is None else object_id
    valid_from, valid_to, evidence_date = _parse_times(row.valid_from, row.valid_to, row.evidence_date)
    return ResolvedObservation(
        row.id, Triple(subject, predicate.key, object), deserialize_qualifiers(row.qualifiers), valid_from, valid_to,
        evidence_date, row.confidence, row.document_id, row.replaces, is_reversed,
    )  # fmt: skip


@lru_cache(maxsize=1 << 14)
def _parse_times(
    valid_from: str | None, valid_to: str | None, evidence_date: str | None
) -> tuple[TimeValue | None, EndTime, TimeValue | None]:
    return parse_optional_time(valid_from), parse_end_time(valid_to), parse_optional_time(evidence_date)


def get_timeline_key(triple: Triple, predicate: Predicate) -> Hashable:
    if not predicate.single_valued:
        return triple
    if can_chain_conflicts(predicate):
        return predicate.key
    return (predicate.key, triple.subject if predicate.functional else triple.object)
