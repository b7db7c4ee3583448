"""Entities and their names. Each change creates a new row version."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, LiteralString

from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidInputError
from graph.ledger import blocking_index
from graph.ledger.transaction import WriteTransaction
from graph.model.ids import make_not_found_error
from graph.model.ontology import get_class
from graph.text import fold_text, validate_entity_name, validate_optional_line

ENTITY_COLUMNS: LiteralString = "id, name, class_key, disambiguator, merged_into, canonical, retired"


@dataclass(frozen=True, slots=True)
class Entity:
    id: int
    name: str
    class_key: str | None = None
    disambiguator: str | None = None
    merged_into: int | None = None
    canonical: int | None = None
    retired: bool = False

    @classmethod
    def from_row(cls, row: Any) -> Entity:
        return cls(row.id, row.name, row.class_key, row.disambiguator, row.merged_into, row.canonical, row.retired)


def allocate_entity(
    tx: WriteTransaction, name: str, class_key: str | None = None, disambiguator: str | None = None
) -> Entity:
    """Return an entity with a new id, without storing it."""
    return Entity(tx.allocate_id(), validate_entity_name(name), class_key, disambiguator)


def create_entities(tx: WriteTransaction, entities: Sequence[Entity]) -> None:
    create_entities_without_names(tx, entities)
    add_names(tx, [(entity.id, entity.name) for entity in entities])


def create_entities_without_names(tx: WriteTransaction, entities: Sequence[Entity]) -> None:
    """Store `entities`. Name lookups do not find them until this transaction calls `add_names`."""
    rows = [(e.id, e.name, e.class_key, e.disambiguator) for e in entities]
    tx.insert_rows("entities", "id, name, class_key, disambiguator", rows)


def add_names(tx: WriteTransaction, names: Iterable[tuple[int, str]], id_source: str | None = None) -> None:
    """Add `names`, which must be new to their entities. With `id_source`, they are that source's external ids."""
    rows = [(entity_id, name, fold_text(name), id_source) for entity_id, name in names]
    tx.insert_rows("names", "entity_id, name, folded, id_source", rows)
    if id_source is None:
        blocking_index.enqueue_entities(tx.conn, tx.kb, [entity_id for entity_id, *_ in rows])


def get_entity(tx: WriteTransaction, entity_id: int) -> Entity:
    """Return the latest version of `entity_id`, without following merges."""
    versions = tx.execute(f"SELECT {ENTITY_COLUMNS} FROM entity_at(%(kb)s, %(id)s, 'infinity')", Entity, id=entity_id)
    if not versions:
        raise make_not_found_error("entity")
    return versions[0]


def get_canonical_entity(tx: WriteTransaction, entity_id: int) -> Entity:
    """Return the entity that `entity_id` is merged into, or the entity itself."""
    entity = get_entity(tx, entity_id)
    return get_entity(tx, entity.canonical) if entity.canonical else entity


def find_entities_by_names(conn: Connection, kb: int, names: Iterable[str]) -> dict[str, list[Entity]]:
    """Map each folded name to the canonical entities that currently have it as a name or alias.

    A retired entity is returned only if no other entity has the name, so that using the name again restores it.
    """
    rows = conn.execute(
        f"""
        SELECT DISTINCT requested_name, e.* FROM unnest(%(names)s::text[]) requested_name, LATERAL (
            SELECT entity_id FROM names WHERE kb = %(kb)s AND folded = requested_name COLLATE "C"
            AND id_source IS NULL AND invalidated_at IS NULL {OPTIMIZATION_FENCE}) n,
        entity_at(%(kb)s, n.entity_id, 'infinity') named,
        entity_at(%(kb)s, coalesce(named.canonical, named.id), 'infinity') e
        ORDER BY e.retired, e.id
        """,
        {"kb": kb, "names": list(names)},
    )
    entities_by_name: dict[str, list[Entity]] = {}
    for row in rows:
        entities = entities_by_name.setdefault(row.requested_name, [])
        if not (row.retired and entities):
            entities.append(Entity.from_row(row))
    return entities_by_name


def update_entities(tx: WriteTransaction, versions: Sequence[Entity]) -> None:
    """Replace the current versions.

    An entity can be updated once per transaction, and not in the one that created it.
    """
    tx.invalidate_rows("entities", [version.id for version in versions])
    tx.insert_rows("entities", ENTITY_COLUMNS, [astuple(version) for version in versions])


def edit_entity(
    tx: WriteTransaction, entity_id: int, *, name: str, class_key: str | None, disambiguator: str | None
) -> None:
    """Change an entity's name, class or disambiguator. The previous name remains as an alias."""
    entity = get_canonical_entity(tx, entity_id)
    edited_entity = replace(
        entity,
        name=validate_entity_name(name),
        class_key=get_class(tx.ontology, class_key).key if class_key else None,
        disambiguator=validate_optional_line(disambiguator, "The disambiguator"),
    )
    if edited_entity != entity:
        update_entities(tx, [edited_entity])
        add_alias(tx, entity.id, edited_entity.name)


def rename_entity(tx: WriteTransaction, entity_id: int, name: str) -> None:
    entity = get_canonical_entity(tx, entity_id)
    if name != entity.name:
        update_entities(tx, [replace(entity, name=validate_entity_name(name))])
        add_alias(tx, entity.id, name)


def add_alias(tx: WriteTransaction, entity_id: int, alias: str) -> None:
    entity, alias = get_canonical_entity(tx, entity_id), validate_entity_name(alias)
    query = """
        SELECT 1 FROM names WHERE kb = %(kb)s AND entity_id = %(id)s AND folded = %(folded)s
        AND id_source IS NULL AND invalidated_at IS NULL"""
    if not tx.execute(query, id=entity.id, folded=fold_text(alias)):
        add_names(tx, [(entity.id, alias)])


def remove_alias(tx: WriteTransaction, entity_id: int, alias: str) -> None:
    entity = get_canonical_entity(tx, entity_id)
    if fold_text(alias) == fold_text(entity.name):
        raise InvalidInputError(f"{entity.name!r} is this entity's name. Rename it first.")
    removed_rows = tx.execute(
        """
        UPDATE names SET invalidated_at = %(transaction_time)s WHERE kb = %(kb)s AND entity_id = %(id)s
        AND folded = %(folded)s AND invalidated_at IS NULL RETURNING 1
        """,
        id=entity.id,
        folded=fold_text(alias),
    )
    if not removed_rows:
        raise InvalidInputError(
            f"{alias[:100]!r} is not an alias of this entity. To remove a merged entity's name, unmerge it."
        )


def update_retired_flags(
    tx: WriteTransaction, entity_ids: Iterable[int], edited_entities: Iterable[Entity] = ()
) -> None:
    """Retire each entity that no live observation references, and restore the others.

    Call it after a withdrawal or restoration. An entity that is part of a merge is not retired, because a user has
    confirmed it. `edited_entities` are other new versions from this transaction, which can update an entity only once.
    """
    rows = tx.execute(
        """
        SELECT e.* FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, 'infinity') e
        WHERE e.recorded_at < %(transaction_time)s AND e.retired <> (e.canonical IS NULL AND (
            SELECT true FROM entities WHERE kb = %(kb)s AND canonical = n AND invalidated_at IS NULL
            UNION ALL SELECT true FROM observation_states WHERE kb = %(kb)s AND subject = n AND live
            UNION ALL SELECT true FROM observation_states WHERE kb = %(kb)s AND object = n AND live
            LIMIT 1) IS NULL)
        """,
        ids=list(set(entity_ids)),
    )
    versions = {entity.id: entity for entity in edited_entities}
    versions |= {row.id: replace(versions.get(row.id) or Entity.from_row(row), retired=not row.retired) for row in rows}
    update_entities(tx, list(versions.values()))
