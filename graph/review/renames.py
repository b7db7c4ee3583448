"""Renaming an entity when a `renamed_to` proposal is confirmed, and reversing it.

The confirmation links the two names to two entities. The next transaction time merges them into the older one, which
keeps its id, and the one after that renames it. All three share a database transaction, so they are consecutive.
"""

from dataclasses import replace

from graph.ledger import entities, merges
from graph.ledger.transaction import WriteTransaction
from graph.query.entity_lookup import list_entity_names
from graph.query.snapshot import get_transaction_snapshot
from graph.review.proposals import EntityReference, Proposal, Statement
from graph.text import fold_text

RENAME_PREDICATE = "renamed_to"


def is_rename(statement: Statement) -> bool:
    return statement.predicate == RENAME_PREDICATE and isinstance(statement.object, EntityReference)


def apply_rename(tx: WriteTransaction, statement: Statement) -> None:
    """Give the subject of the linked and reconciled `statement` its object's name. The old name remains an alias."""
    old_entity, new_entity = (
        entities.get_canonical_entity(tx, reference.entity_id or 0) for reference in statement.entity_references
    )
    known_names = {fold_text(row.name) for row in list_entity_names(get_transaction_snapshot(tx), old_entity.id)}
    # Repeating "A was renamed to B" after "B was renamed to C" must not restore the name B.
    is_repeat = fold_text(new_entity.name) in known_names and (
        fold_text(statement.subject.name) != fold_text(old_entity.name)
    )
    target_id, source_id = sorted((old_entity.id, new_entity.id))
    tx.advance_transaction_time()
    merges.merge_entities(tx, source_id, target_id)
    tx.advance_transaction_time()
    entities.rename_entity(tx, target_id, old_entity.name if is_repeat else new_entity.name)


def revert_rename(tx: WriteTransaction, proposal: Proposal) -> None:
    """Reverse the rename and the merge that confirming `proposal` made, except what a user has changed since."""
    writes = tx.execute(
        "SELECT stamp, action FROM writes WHERE kb = %(kb)s AND stamp >= %(confirmed_at)s ORDER BY stamp LIMIT 3",
        confirmed_at=proposal.recorded_at,
    )
    if len(writes) < 3 or len({row.action for row in writes}) > 1:
        return  # confirmed by a release that did not rename
    merged_rows = tx.execute(
        """
        SELECT e.id, e.merged_into FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, %(confirmed_at)s) named,
        entity_at(%(kb)s, coalesce(named.canonical, named.id), %(merged_at)s) e WHERE e.merged_into IS NOT NULL
        """,
        ids=[reference.entity_id for reference in proposal.statement.entity_references],
        confirmed_at=proposal.recorded_at, merged_at=writes[1].stamp,
    )  # fmt: skip
    for source_id, target_id in merged_rows:
        query = "SELECT name FROM entity_at(%(kb)s, %(id)s, %(time)s)"
        old_name, new_name = (tx.execute(query, str, id=target_id, time=row.stamp)[0] for row in writes[1:])
        target = entities.get_entity(tx, target_id)
        if target.name == new_name != old_name:
            entities.update_entities(tx, [replace(target, name=old_name)])
        tx.invalidate_rows(
            "names", [target_id], key="entity_id", condition="recorded_at = %(renamed_at)s AND name = %(name)s",
            renamed_at=writes[2].stamp, name=new_name,
        )  # fmt: skip
        tx.advance_transaction_time()
        if entities.get_entity(tx, source_id).merged_into == target_id:
            merges.unmerge_entity(tx, source_id)
            tx.advance_transaction_time()
