"""Entity linking: resolving the names in a proposal to entities."""

from dataclasses import dataclass, replace

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidStateError
from graph.ledger import entities
from graph.ledger.entities import Entity
from graph.ledger.transaction import WriteTransaction
from graph.model.name_similarity import EXACT_MATCH, NameSimilarity
from graph.model.ontology import Ontology
from graph.model.own_entity import resolve_own_pronoun
from graph.query import duplicates, entity_lookup
from graph.query.entity_lookup import EntityMatch
from graph.query.snapshot import Snapshot
from graph.review.proposals import NEW_ENTITY_ID, EntityReference
from graph.text import fold_text


@dataclass(frozen=True, slots=True)
class LinkCandidate(EntityMatch):
    score: float
    reason: str


def link_entity(tx: WriteTransaction, reference: EntityReference, allowed_classes: tuple[str, ...]) -> Entity:
    """Return the reviewer's choice, else the only entity with exactly this name or alias, else a new entity."""
    if reference.entity_id is None:
        reference = replace(reference, name=resolve_own_pronoun(reference.name, tx.auth.knowledge_base.own_entity))
    if reference.entity_id:
        entity = entities.get_canonical_entity(tx, reference.entity_id)
        if not _find_members_with_name(tx, entity.id, reference.name):
            entities.add_alias(tx, entity.id, reference.name)  # the name then links automatically
        return entity
    if reference.entity_id != NEW_ENTITY_ID:
        folded_name = fold_text(reference.name)
        same_name_entities = entities.find_entities_by_names(tx.conn, tx.kb, [folded_name]).get(folded_name, [])
        matching_entities = _filter_by_class(tx.ontology, same_name_entities, allowed_classes)
        if len(matching_entities) > 1:
            raise InvalidStateError(
                f"{len(matching_entities)} entities are called {reference.name!r}. Pick one in Review, then confirm."
            )
        if matching_entities:
            return matching_entities[0]
    class_key = reference.class_key if reference.class_key in tx.ontology.classes else None
    entity = entities.allocate_entity(
        tx, reference.name, class_key or (allowed_classes[0] if len(allowed_classes) == 1 else None)
    )
    entities.create_entities(tx, [entity])
    return entity


def find_named_member(tx: WriteTransaction, entity_id: int, name: str) -> int:
    """Return the member of `entity_id`'s merge cluster that has `name`, so that an unmerge assigns the fact to it."""
    member_ids = _find_members_with_name(tx, entity_id, name)
    return entity_id if entity_id in member_ids else min(member_ids, default=entity_id)


def list_link_candidates(snapshot: Snapshot, reference: EntityReference, limit: int = 5) -> list[LinkCandidate]:
    """Return link candidates, best first. The extracted class may be wrong, so it affects only the ranking."""
    name_matches = {
        match.entity.id: match.is_exact for match in entity_lookup.search_entities(snapshot, reference.name, 2 * limit)
    }
    similarities: dict[Entity, NameSimilarity] = {}
    candidate_ids = [*name_matches, *duplicates.find_blocking_candidates(snapshot, [reference.name])]
    for profile in duplicates.load_entity_profiles(snapshot, candidate_ids).values():
        is_exact = name_matches.get(profile.entity.id)
        similarity = EXACT_MATCH if is_exact else profile.compute_name_similarity([reference.name])
        if similarity:
            similarities[profile.entity] = similarity
    best_entities = sorted(
        similarities,
        key=lambda entity: (
            -similarities[entity].score,
            not duplicates.are_classes_compatible(snapshot, entity.class_key, reference.class_key),
            entity.id,
        ),
    )[:limit]
    counts = entity_lookup.count_facts_by_entity(snapshot, [entity.id for entity in best_entities])
    return [
        LinkCandidate(entity, counts[entity.id], similarities[entity] == EXACT_MATCH, *similarities[entity])
        for entity in best_entities
    ]


def _find_members_with_name(tx: WriteTransaction, entity_id: int, name: str) -> set[int]:
    query = f"""
        SELECT e.id FROM (
            SELECT entity_id FROM names WHERE kb = %(kb)s AND folded = %(folded)s
            AND id_source IS NULL AND invalidated_at IS NULL {OPTIMIZATION_FENCE}
        ) n, entity_at(%(kb)s, n.entity_id, 'infinity') e WHERE coalesce(e.canonical, e.id) = %(id)s"""
    return set(tx.execute(query, int, id=entity_id, folded=fold_text(name)))


def _filter_by_class(
    ontology: Ontology, same_name_entities: list[Entity], allowed_classes: tuple[str, ...]
) -> list[Entity]:
    """Narrow `same_name_entities` by the predicate's domain or range. Return all of them if none matches."""
    return [
        entity for entity in same_name_entities if ontology.is_class_allowed(entity.class_key, allowed_classes)
    ] or same_name_entities
