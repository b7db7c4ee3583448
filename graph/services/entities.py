"""Use cases that edit, merge and split entities."""

from collections.abc import Iterable
from dataclasses import dataclass

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.ledger import distinct_pairs, entities, merges
from graph.ledger.entities import Entity
from graph.query.write_effects import get_write_effects
from graph.services.results import EffectsResult, WriteResult
from graph.services.transactions import write_transaction

_MAX_PREVIEW_EFFECTS = 12


@dataclass(frozen=True)
class SplitResult(WriteResult):
    new_entity: Entity


def edit_entity(
    conn: Connection,
    auth: AuthContext,
    entity_id: int,
    *,
    name: str,
    class_key: str | None,
    disambiguator: str | None,
    added_aliases: Iterable[str] = (),
    removed_aliases: Iterable[str] = (),
) -> WriteResult:
    """Set the name, class and disambiguator of `entity_id`, and update its aliases. The old name becomes an alias."""
    with write_transaction(conn, auth, "entity.edit") as tx:
        entities.edit_entity(tx, entity_id, name=name, class_key=class_key, disambiguator=disambiguator)
        for alias in removed_aliases:
            entities.remove_alias(tx, entity_id, alias)
        for alias in added_aliases:
            entities.add_alias(tx, entity_id, alias)
    return WriteResult(tx.transaction_time)


def merge_entities(
    conn: Connection,
    auth: AuthContext,
    source_id: int,
    target_id: int,
    *,
    reason: str | None = None,
    preview: bool = False,
) -> EffectsResult:
    """Merge `source_id` into `target_id`. The source's names become aliases, and its id a redirect."""
    with write_transaction(conn, auth, "entity.merge", reason=reason, preview=preview) as tx:
        merges.merge_entities(tx, source_id, target_id)
        effects = get_write_effects(tx, limit=_MAX_PREVIEW_EFFECTS) if preview else None
    return EffectsResult(tx.transaction_time, tx.ontology, effects)


def unmerge_entity(conn: Connection, auth: AuthContext, source_id: int, *, reason: str | None = None) -> WriteResult:
    """Undo the merge of `source_id`, which regains its own facts."""
    with write_transaction(conn, auth, "entity.unmerge", reason=reason) as tx:
        merges.unmerge_entity(tx, source_id)
    return WriteResult(tx.transaction_time)


def split_entity(
    conn: Connection,
    auth: AuthContext,
    entity_id: int,
    fact_ids: list[int],
    *,
    disambiguator: str | None = None,
) -> SplitResult:
    """Move `fact_ids` from `entity_id` to a new entity with the same name."""
    with write_transaction(conn, auth, "entity.split") as tx:
        new_entity = merges.split_entity(tx, entity_id, fact_ids, disambiguator)
    return SplitResult(tx.transaction_time, new_entity)


def mark_distinct(conn: Connection, auth: AuthContext, entity_id: int, other_id: int) -> WriteResult:
    """Exclude the pair of `entity_id` and `other_id` from duplicate suggestions."""
    with write_transaction(conn, auth, "entity.keep_apart") as tx:
        distinct_pairs.mark_distinct(tx, entity_id, other_id)
    return WriteResult(tx.transaction_time)
