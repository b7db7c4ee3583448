"""Merging, unmerging and splitting entities. Observations keep the entity that they originally referenced."""

from dataclasses import replace

from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import entities, observations
from graph.ledger.distinct_pairs import mark_distinct
from graph.ledger.entities import ENTITY_COLUMNS, Entity
from graph.ledger.observations import Observation
from graph.ledger.reconcile import reconcile_triples
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple
from graph.model.ids import make_not_found_error
from graph.text import validate_optional_line


def merge_entities(tx: WriteTransaction, source_id: int, target_id: int) -> None:
    """Merge `source_id` into `target_id`. The source's names become aliases, and its id a redirect."""
    source, target = entities.get_canonical_entity(tx, source_id), entities.get_canonical_entity(tx, target_id)
    if source.id == target.id:
        raise InvalidStateError(f"The source and the target are already one entity, {target.name!r}.")
    _check_external_ids(tx, source, target)
    moved_entities = [replace(source, merged_into=target.id, retired=False), *_list_merged_entities(tx, source.id)]
    versions = [replace(entity, canonical=target.id) for entity in moved_entities]
    if target.retired or (target.class_key is None and source.class_key):
        versions.append(replace(target, retired=False, class_key=target.class_key or source.class_key))
    entities.update_entities(tx, versions)
    reconcile_triples(tx, observations.list_entity_triples(tx, [entity.id for entity in moved_entities]), merging=True)
    tx.detail |= {"source": source.id, "target": target.id}


def unmerge_entity(tx: WriteTransaction, source_id: int) -> None:
    """Undo the merge of `source_id`, restoring its observations and those of the entities merged into it."""
    source = entities.get_entity(tx, source_id)
    if source.canonical is None:
        raise InvalidStateError(
            f"{source.name!r} is not merged into another entity. Pass the id of the merge's source."
        )
    cluster = _list_merged_entities(tx, source.canonical)
    detached_entities = [replace(source, merged_into=None, canonical=None)]
    for parent in detached_entities:
        detached_entities += [
            replace(child, canonical=source.id) for child in cluster if child.merged_into == parent.id
        ]
    entities.update_entities(tx, detached_entities)
    mark_distinct(tx, source.id, source.canonical)

    # The former timeline of each observation must be reconciled together with its new one.
    detached_ids = {entity.id for entity in detached_entities}
    triples = observations.list_entity_triples(tx, list(detached_ids))
    former_triples = [t for triple in triples for t in _substitute_entity(triple, detached_ids, source.canonical)]
    reconcile_triples(tx, triples + former_triples, merging=True)
    tx.detail |= {"source": source.id, "target": source.canonical}


def split_entity(tx: WriteTransaction, entity_id: int, fact_ids: list[int], disambiguator: str | None = None) -> Entity:
    """Move `fact_ids` from `entity_id` to a new entity with the same name, and return that entity."""
    entity = entities.get_canonical_entity(tx, entity_id)
    cluster = _get_cluster_ids(tx, entity.id)
    if not fact_ids:
        raise InvalidInputError("No facts are selected. Select the facts to move to the new entity.")
    originals: dict[int, Observation] = {}
    for fact_id in fact_ids:
        supporting_observations = observations.get_supporting_observations(tx, fact_id)
        if not any({o.triple.subject, o.triple.object} & cluster for o in supporting_observations.values()):
            raise make_not_found_error("fact")
        originals |= supporting_observations

    disambiguator = validate_optional_line(disambiguator, "The disambiguator")
    new_entity = entities.allocate_entity(tx, entity.name, entity.class_key, disambiguator)
    entities.create_entities(tx, [new_entity])
    mark_distinct(tx, entity.id, new_entity.id)
    copies = [
        replace(o, triple=_substitute_entity(o.triple, cluster, new_entity.id)[-1], replaces=id)
        for id, o in originals.items()
    ]
    observations.record_decisions(tx, "replace", originals)
    observations.record_observations(tx, copies)
    reconcile_triples(tx, [o.triple for o in (*originals.values(), *copies)], merging=True)
    tx.detail |= {"source": entity.id, "target": new_entity.id}
    return new_entity


def _substitute_entity(triple: Triple, old_ids: set[int], new_id: int) -> list[Triple]:
    """Return the variants of `triple` with `new_id` in place of `old_ids`.

    The last variant replaces all occurrences.
    """
    subject, predicate, object = triple
    return [
        Triple(s, predicate, o)
        for s in ([subject, new_id] if subject in old_ids else [subject])
        for o in ([object, new_id] if object in old_ids else [object])
    ]


def _list_merged_entities(tx: WriteTransaction, canonical_id: int) -> list[Entity]:
    query = f"SELECT {ENTITY_COLUMNS} FROM entities WHERE kb = %(kb)s AND canonical = %(id)s AND invalidated_at IS NULL"
    return tx.execute(query, Entity, id=canonical_id)


def _get_cluster_ids(tx: WriteTransaction, canonical_id: int) -> set[int]:
    return {canonical_id, *(member.id for member in _list_merged_entities(tx, canonical_id))}


def _load_external_ids(tx: WriteTransaction, canonical_id: int) -> dict[str, set[str]]:
    """Return the external ids of an entity and those merged into it, by source."""
    rows = tx.execute(
        """
        SELECT id_source, name FROM names WHERE kb = %(kb)s AND entity_id = ANY(%(cluster)s)
        AND id_source <> '' AND invalidated_at IS NULL
        """,
        cluster=list(_get_cluster_ids(tx, canonical_id)),
    )
    external_ids: dict[str, set[str]] = {}
    for row in rows:
        external_ids.setdefault(row.id_source, set()).add(row.name)
    return external_ids


def _check_external_ids(tx: WriteTransaction, source: Entity, target: Entity) -> None:
    source_ids, target_ids = _load_external_ids(tx, source.id), _load_external_ids(tx, target.id)
    for id_source in source_ids.keys() & target_ids.keys():
        if source_ids[id_source].isdisjoint(target_ids[id_source]):
            raise InvalidStateError(
                f"The source {id_source!r} gives these entities different ids ({min(source_ids[id_source])} and "
                f"{min(target_ids[id_source])}), so they cannot be merged. If they are the same, correct that source."
            )
