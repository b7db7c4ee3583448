"""Duplicate entity suggestions from names and shared neighbors. Only a user can merge them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import LiteralString, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger import blocking_index
from graph.ledger.entities import Entity
from graph.model import name_similarity
from graph.model.name_similarity import MIN_DUPLICATE_SCORE, NameSimilarity
from graph.query import entity_lookup
from graph.query.snapshot import Snapshot

BATCH_SIZE = 50
MAX_COMPARED_NAMES = 20
MAX_COMPARED_NEIGHBORS = 200


@dataclass(frozen=True, slots=True)
class DuplicateSuggestion:
    first: Entity
    second: Entity
    score: float
    """From the suggestion threshold to 1. It is a ranking score, not a probability."""
    reasons: list[str]


@dataclass(frozen=True, slots=True)
class EntityProfile:
    """The matching data of an entity and of all entities merged into it."""

    entity: Entity
    cluster_ids: list[int]
    names: list[str]
    id_sources: list[str]
    distinct_from_ids: list[int]

    def compute_name_similarity(self, other_names: Iterable[str]) -> NameSimilarity | None:
        return name_similarity.find_best_similarity(self.names, other_names)


class _CandidatePair(NamedTuple):
    score: float
    later: int
    earlier: int


class _PairConnections(NamedTuple):
    shared_neighbor_count: int
    is_linked: bool | None


_CANDIDATE_PAIRS_SQL: LiteralString = """
    SELECT score, later, earlier FROM duplicate_candidates
    WHERE kb = %(kb)s AND (score, later, earlier) < (%(score)s::float8, %(later)s::bigint, %(earlier)s::bigint)
    ORDER BY score DESC, later DESC, earlier DESC LIMIT %(batch)s
"""

# Iterate over the edges of the entity with fewer facts, and probe for each at the other entity.
_SHARED_NEIGHBORS_SQL: LiteralString = f"""
    SELECT (SELECT count(DISTINCT e.other) FROM (
                SELECT * FROM edges(%(kb)s, near, %(as_of)s) WHERE other IS NOT NULL LIMIT %(limit)s) e
            WHERE (SELECT true FROM facts WHERE kb = %(kb)s AND predicate = e.predicate
                   AND subject = CASE WHEN e.outgoing THEN far ELSE e.other END
                   AND object = CASE WHEN e.outgoing THEN e.other ELSE far END
                   AND visible_at(recorded_at, invalidated_at, %(as_of)s) LIMIT 1)) AS shared_neighbor_count,
           (SELECT true FROM (VALUES (near, far), (far, near)) v (s, o), LATERAL (
                SELECT FROM facts WHERE kb = %(kb)s AND subject = s AND object = o
                AND visible_at(recorded_at, invalidated_at, %(as_of)s) {OPTIMIZATION_FENCE}) f LIMIT 1) AS is_linked
    FROM unnest(%(first_ids)s::bigint[], %(second_ids)s::bigint[]) WITH ORDINALITY p (a, b, ordinal),
    LATERAL (SELECT count(*) < %(limit)s AS is_small
    FROM (SELECT FROM edges(%(kb)s, a, %(as_of)s) LIMIT %(limit)s) e) c,
    LATERAL (SELECT CASE WHEN is_small THEN a ELSE b END, CASE WHEN is_small THEN b ELSE a END) ends (near, far)
    ORDER BY ordinal
"""


def list_duplicate_suggestions(snapshot: Snapshot, *, limit: int = 50, offset: int = 0) -> list[DuplicateSuggestion]:
    """List suggestions for the knowledge base, by descending name similarity, then newest.

    `first` is the older entity.
    """
    return list(islice(_iter_all_suggestions(snapshot), offset, offset + limit))


def find_entity_duplicates(snapshot: Snapshot, entity: Entity, limit: int = 10) -> list[DuplicateSuggestion]:
    """Return suggestions with `entity` as `first`.

    Candidates also include near spellings and entities two hops away.
    """
    profile = load_entity_profiles(snapshot, [entity.id]).get(entity.id)
    if profile is None:
        return []
    two_hop_ids = snapshot.fetch_rows(
        """
        SELECT DISTINCT far.other FROM (
            SELECT other FROM edges(%(kb)s, %(id)s, %(as_of)s) WHERE other IS NOT NULL LIMIT 20) near,
        LATERAL (SELECT other FROM edges(%(kb)s, near.other, %(as_of)s) WHERE other IS NOT NULL LIMIT 25) far
        """,
        int,
        id=entity.id,
    )
    similar_name_ids = [
        match.entity.id
        for match in entity_lookup.search_entities(snapshot, entity.name, blocking_index.MAX_BLOCK_NEIGHBORS)
    ]
    candidate_profiles = load_entity_profiles(
        snapshot,
        [*find_blocking_candidates(snapshot, profile.names), *similar_name_ids, *two_hop_ids],
    )
    distinct_candidates = {candidate.entity.id: candidate for candidate in candidate_profiles.values()}
    return _score_pairs(snapshot, [(profile, candidate) for candidate in distinct_candidates.values()])[:limit]


def find_blocking_candidates(snapshot: Snapshot, entity_names: list[str]) -> list[int]:
    """Return the ids of entities with a current or past name that shares a blocking key with one of `entity_names`."""
    blocking_index.drain_queue(snapshot.conn, snapshot.auth.kb)
    keys = [key for name in entity_names for key in name_similarity.get_blocking_keys(name)]
    return snapshot.fetch_rows(
        """
        SELECT DISTINCT entity_id FROM unnest(%(keys)s::bigint[], %(sides)s::smallint[]) k (key, side), LATERAL (
            SELECT entity_id FROM blocking_keys WHERE kb = %(kb)s AND key = k.key AND side = -k.side LIMIT 50) m
        """,
        int,
        keys=[key for key, _ in keys],
        sides=[side for _, side in keys],
    )


def load_entity_profiles(snapshot: Snapshot, entity_ids: Iterable[int]) -> dict[int, EntityProfile]:
    """Return profiles keyed by the requested id, following merges. Entities not visible in `snapshot` are omitted."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT n, e.*, merged.ids AS cluster_ids, labels.names[:%(limit)s] AS names, labels.sources, ARRAY(
            SELECT other_id FROM unnest(merged.ids) member, LATERAL (
                SELECT other_id FROM distinct_pairs WHERE kb = %(kb)s AND entity_id = member
                AND recorded_at <= %(as_of)s {OPTIMIZATION_FENCE}) a) AS distinct_from_ids
        FROM unnest(%(ids)s::bigint[]) n, {entity_lookup.build_canonical_entity_sql("n")},
        LATERAL (SELECT e.id || ARRAY(SELECT id FROM entities WHERE kb = %(kb)s AND canonical = e.id
                                      AND visible_at(recorded_at, invalidated_at, %(as_of)s))
                                          AS ids {OPTIMIZATION_FENCE}) merged,
        LATERAL (
            SELECT array_agg(name ORDER BY name <> e.name, name) FILTER (WHERE id_source IS NULL) AS names,
                   array_agg(id_source) FILTER (WHERE id_source IS NOT NULL) AS sources
            FROM unnest(merged.ids) member, LATERAL (
                SELECT name, id_source FROM names WHERE kb = %(kb)s AND entity_id = member
                AND visible_at(recorded_at, invalidated_at, %(as_of)s) {OPTIMIZATION_FENCE}) visible) labels
        WHERE NOT e.retired
        """,
        ids=list(set(entity_ids)),
        limit=MAX_COMPARED_NAMES,
    )
    return {
        row.n: EntityProfile(
            Entity.from_row(row), row.cluster_ids, row.names or [], row.sources or [], row.distinct_from_ids
        )
        for row in rows
    }


def are_classes_compatible(snapshot: Snapshot, class_key: str | None, other_key: str | None) -> bool:
    if class_key is None or other_key is None:
        return True
    is_allowed = snapshot.ontology.is_class_allowed
    return is_allowed(class_key, (other_key,)) or is_allowed(other_key, (class_key,))


def _iter_all_suggestions(snapshot: Snapshot) -> Iterator[DuplicateSuggestion]:
    blocking_index.drain_queue(snapshot.conn, snapshot.auth.kb)
    seen_pairs = set()
    cursor = _CandidatePair(math.inf, 0, 0)
    while candidate_rows := snapshot.fetch_rows(
        _CANDIDATE_PAIRS_SQL, _CandidatePair, batch=BATCH_SIZE, **cursor._asdict()
    ):
        cursor = candidate_rows[-1]
        id_pairs = [(row.earlier, row.later) for row in candidate_rows]
        profiles_by_id = load_entity_profiles(snapshot, (id for pair in id_pairs for id in pair))
        pairs = []
        for pair in id_pairs:
            if all(id in profiles_by_id for id in pair):
                first, second = sorted((profiles_by_id[id] for id in pair), key=lambda profile: profile.entity.id)
                if (first.entity.id, second.entity.id) not in seen_pairs:
                    seen_pairs.add((first.entity.id, second.entity.id))
                    pairs.append((first, second))
        yield from _score_pairs(snapshot, pairs)


def _score_pairs(snapshot: Snapshot, pairs: list[tuple[EntityProfile, EntityProfile]]) -> list[DuplicateSuggestion]:
    """Score `pairs`. Each shared neighbor raises the name score, and a pair that a fact links directly is excluded."""
    similar_pairs = []
    for profile, other_profile in pairs:
        if not _are_known_distinct(snapshot, profile, other_profile):
            similarity = profile.compute_name_similarity(other_profile.names)
            if similarity:
                similar_pairs.append((profile.entity, other_profile.entity, similarity))
    connections = snapshot.fetch_rows(
        _SHARED_NEIGHBORS_SQL,
        _PairConnections,
        first_ids=[first.id for first, _, _ in similar_pairs],
        second_ids=[second.id for _, second, _ in similar_pairs],
        limit=MAX_COMPARED_NEIGHBORS,
    )
    scored_suggestions = []
    for (first, second, similarity), (shared_count, is_linked) in zip(similar_pairs, connections, strict=True):
        score = 1 - (1 - similarity.score) * 0.6**shared_count
        if score >= MIN_DUPLICATE_SCORE and not is_linked:
            neighbor_reasons = (
                [f"{shared_count} shared neighbour{'s' if shared_count > 1 else ''}"] if shared_count else []
            )
            scored_suggestions.append(
                DuplicateSuggestion(first, second, round(score, 3), [similarity.reason, *neighbor_reasons])
            )
    return sorted(
        scored_suggestions, key=lambda candidate: (-candidate.score, -candidate.second.id, -candidate.first.id)
    )


def _are_known_distinct(snapshot: Snapshot, first: EntityProfile, second: EntityProfile) -> bool:
    return (
        first.entity.id == second.entity.id
        or not set(first.id_sources).isdisjoint(second.id_sources)
        or not set(first.distinct_from_ids).isdisjoint(second.cluster_ids)
        or not set(second.distinct_from_ids).isdisjoint(first.cluster_ids)
        or not are_classes_compatible(snapshot, first.entity.class_key, second.entity.class_key)
    )
