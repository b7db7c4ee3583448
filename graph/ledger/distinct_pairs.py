"""User decisions that two entities are distinct."""

from graph.errors import InvalidStateError
from graph.ledger import entities
from graph.ledger.transaction import WriteTransaction


def mark_distinct(tx: WriteTransaction, entity_id: int, other_id: int) -> None:
    """Exclude the pair from duplicate suggestions, even after merges with other entities.

    A user may still merge them.
    """
    first_id, second_id = sorted(entities.get_canonical_entity(tx, id).id for id in (entity_id, other_id))
    if first_id == second_id:
        raise InvalidStateError("Both ids refer to one entity. Unmerge them first.")
    tx.execute(
        """
        INSERT INTO distinct_pairs VALUES (%(kb)s, %(first)s, %(second)s, %(transaction_time)s)
        ON CONFLICT DO NOTHING
        """,
        first=first_id,
        second=second_id,
    )
    tx.detail |= {"source": first_id, "target": second_id}
