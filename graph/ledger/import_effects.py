"""The effects of an import on entities: external ids, names and classes.

Deleting the import reverts them, and restoring reapplies them.
"""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger import blocking_index, entities
from graph.ledger.entities import Entity
from graph.ledger.transaction import WriteTransaction

# Selects each entity in `ids` with the latest live file of the same source that references it.
_LAST_REFERENCING_FILE_SQL = f"""
    SELECT id, (
        SELECT max(document_id) FROM (
            SELECT document_id FROM observations WHERE kb = %(kb)s AND subject = n.id
            UNION SELECT document_id FROM observations WHERE kb = %(kb)s AND object = n.id
        ) o, document_at(%(kb)s, o.document_id, 'infinity') d
        WHERE d.kind = 'import' AND d.invalidated_at IS NULL AND coalesce(d.source, '') = %(source)s
    ) AS last_file_id FROM unnest(%(ids)s::bigint[]) n (id) {OPTIMIZATION_FENCE}"""


class _EntityEdit(NamedTuple):
    """An import's change to the name or class of `entity`, which is the current version."""

    entity: Entity
    old_name: str
    new_name: str
    old_class: str | None
    new_class: str | None
    imported_at: datetime


class _ExternalId(NamedTuple):
    entity_id: int
    name: str
    is_current: bool


def update_import_effects(
    tx: WriteTransaction, document_id: int, source: str | None, entity_ids: list[int], is_deleted: bool
) -> list[Entity]:
    """Return the new entity versions that the caller must save.

    Call it after the import has been deleted or restored.
    """
    source = source or ""
    _update_external_ids(tx, entity_ids, source)
    edits = _load_entity_edits(tx, document_id, entity_ids)
    last_file_ids = _find_last_referencing_files(tx, [edit.entity.id for edit in edits], source)
    versions = []
    for edit in edits:
        if last_file_ids.get(edit.entity.id, 0) > document_id:  # a later file has superseded the edit
            continue
        version = _revert_edit(tx, edit) if is_deleted else _reapply_edit(tx, edit)
        if version != edit.entity:
            versions.append(version)
    return versions


def _load_entity_edits(tx: WriteTransaction, document_id: int, entity_ids: list[int]) -> list[_EntityEdit]:
    rows = tx.execute(
        """
        SELECT e.*, old.name AS old_name, new.name AS new_name, old.class_key AS old_class, new.class_key AS new_class,
               d.imported_at
        FROM (SELECT min(recorded_at) AS imported_at FROM documents WHERE kb = %(kb)s AND id = %(document_id)s) d,
             unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, d.imported_at - interval '1 microsecond') old,
             entity_at(%(kb)s, n, d.imported_at) new, entity_at(%(kb)s, n, 'infinity') e
        WHERE (old.name, old.class_key) IS DISTINCT FROM (new.name, new.class_key)
        """,
        ids=entity_ids,
        document_id=document_id,
    )
    return [
        _EntityEdit(Entity.from_row(row), row.old_name, row.new_name, row.old_class, row.new_class, row.imported_at)
        for row in rows
    ]


def _find_last_referencing_files(tx: WriteTransaction, entity_ids: list[int], source: str) -> dict[int, int]:
    """Map each of `entity_ids` that a live file of `source` references to the id of the latest such file."""
    rows = tx.execute(_LAST_REFERENCING_FILE_SQL, ids=entity_ids, source=source)
    return {row.id: row.last_file_id for row in rows if row.last_file_id}


def _update_external_ids(tx: WriteTransaction, entity_ids: list[int], source: str) -> None:
    """Give each entity its external ids from `source` only while a live file of that source references it."""
    external_ids = tx.execute(
        """
        SELECT n, latest.* FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT name, invalidated_at IS NULL AS is_current FROM names
            WHERE kb = %(kb)s AND entity_id = n AND id_source = %(source)s ORDER BY recorded_at DESC LIMIT 1) latest
        """,
        _ExternalId,
        ids=entity_ids,
        source=source,
    )
    referenced_ids = _find_last_referencing_files(tx, [row.entity_id for row in external_ids], source).keys()
    removed_ids = [row.entity_id for row in external_ids if row.is_current and row.entity_id not in referenced_ids]
    tx.invalidate_rows("names", removed_ids, key="entity_id", condition="id_source = %(source)s", source=source)
    blocking_index.enqueue_entities(tx.conn, tx.kb, removed_ids)  # without external ids they may be duplicates
    restored_names = [
        (row.entity_id, row.name) for row in external_ids if not row.is_current and row.entity_id in referenced_ids
    ]
    entities.add_names(tx, restored_names, id_source=source)


def _revert_edit(tx: WriteTransaction, edit: _EntityEdit) -> Entity:
    """Revert the import's name and class changes, except for values that were edited afterwards."""
    entity = edit.entity
    if edit.new_name != edit.old_name and entity.name == edit.new_name:
        entity = replace(entity, name=edit.old_name)
        tx.execute(
            """
            UPDATE names SET invalidated_at = %(transaction_time)s
            WHERE kb = %(kb)s AND entity_id = %(id)s AND name = %(name)s
              AND id_source IS NULL AND recorded_at >= %(imported_at)s AND invalidated_at IS NULL
            """,
            id=entity.id,
            name=edit.new_name,
            imported_at=edit.imported_at,
        )
    return replace(entity, class_key=edit.old_class) if entity.class_key == edit.new_class else entity


def _reapply_edit(tx: WriteTransaction, edit: _EntityEdit) -> Entity:
    entity = edit.entity
    if edit.new_name != edit.old_name and entity.name == edit.old_name:
        entity = replace(entity, name=edit.new_name)
        entities.add_alias(tx, entity.id, entity.name)
    if entity.class_key == edit.old_class and edit.new_class in tx.ontology.classes:
        entity = replace(entity, class_key=edit.new_class)
    return entity
