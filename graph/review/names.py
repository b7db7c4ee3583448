"""Corrections to an entity name that apply to every pending proposal with that name, and ignored names."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from difflib import SequenceMatcher
from typing import NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import NotFoundError
from graph.ledger.transaction import WriteTransaction
from graph.query.snapshot import Snapshot
from graph.review.proposals import NEW_ENTITY_ID, EntityReference, Proposal, Statement
from graph.text import fold_text

_MIN_RESPELLING_SIMILARITY = 0.85


class NameCorrection(NamedTuple):
    name: str
    replacement: EntityReference

    def apply_to(self, statement: Statement) -> Statement:
        """Replace each reference to `name`, unless a reviewer has already linked it."""

        def correct_reference(reference: EntityReference) -> EntityReference:
            is_match = reference.entity_id is None and fold_text(reference.name) == fold_text(self.name)
            return self.replacement if is_match else reference

        if isinstance(statement.object, EntityReference):
            statement = replace(statement, object=correct_reference(statement.object))
        return replace(statement, subject=correct_reference(statement.subject))


class IgnoredName(NamedTuple):
    id: int
    name: str
    recorded_at: datetime


def infer_edited_class(previous_references: Collection[EntityReference], name: str) -> str | None:
    """Return the class that `name`, or a near-identical spelling of it, has in `previous_references`.

    For any other name return None: the class then comes from the entity with that name, or from the predicate.
    """

    def measure_similarity(reference: EntityReference) -> float:
        return SequenceMatcher(None, fold_text(reference.name), fold_text(name)).ratio()

    reference = max(previous_references, key=measure_similarity)
    return reference.class_key if measure_similarity(reference) >= _MIN_RESPELLING_SIMILARITY else None


def iterate_name_corrections(previous: Statement, edited: Statement) -> Iterator[NameCorrection]:
    """Yield the changes of name, class or link between two versions of a statement. Swapping roles is not one."""
    unmatched = [reference for reference in edited.entity_references if reference not in previous.entity_references]
    for reference in previous.entity_references:
        if reference in edited.entity_references or not unmatched:
            continue
        replacement = next((other for other in unmatched if other.name == reference.name), unmatched[0])
        unmatched.remove(replacement)
        if replacement.entity_id != NEW_ENTITY_ID:  # on several proposals, it would create one entity for each
            yield NameCorrection(reference.name, replacement)


def list_proposals_with_name(snapshot: Snapshot, name: str) -> list[Proposal]:
    """List the pending proposals whose subject or object is `name`, without their quotes."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT * FROM (
            SELECT * FROM proposals WHERE kb = %(kb)s AND subject_folded = %(folded)s UNION ALL
            SELECT * FROM proposals WHERE kb = %(kb)s AND object_folded = %(folded)s AND subject_folded <> %(folded)s
            {OPTIMIZATION_FENCE}
        ) p WHERE status = 'pending' AND visible_at(recorded_at, invalidated_at, %(as_of)s) ORDER BY id
        """,
        folded=fold_text(name),
    )
    return [Proposal.from_row(row) for row in rows]


def build_corrected_proposals(snapshot: Snapshot, correction: NameCorrection) -> list[Proposal]:
    """Return new, unstored versions of the pending proposals that `correction` changes."""
    return [
        replace(proposal, statement=statement)
        for proposal in list_proposals_with_name(snapshot, correction.name)
        if (statement := correction.apply_to(proposal.statement)) != proposal.statement
    ]


def insert_ignored_name(tx: WriteTransaction, name: str) -> int:
    query = """
        INSERT INTO ignored_names VALUES (%(kb)s, %(folded)s, %(id)s, %(name)s, %(transaction_time)s)
        ON CONFLICT (kb, folded) DO NOTHING"""
    tx.execute(query, folded=fold_text(name), id=tx.allocate_id(), name=name)
    return tx.last_id


def delete_ignored_name(tx: WriteTransaction, name_id: int, *, missing_ok: bool = False) -> None:
    query = "DELETE FROM ignored_names WHERE kb = %(kb)s AND id = %(id)s RETURNING id"
    if not tx.execute(query, id=name_id) and not missing_ok:
        raise NotFoundError("That name is not ignored. Another user may have removed it from the list.")


def list_ignored_names(snapshot: Snapshot) -> list[IgnoredName]:
    query = "SELECT id, name, recorded_at FROM ignored_names WHERE kb = %(kb)s ORDER BY folded"
    return snapshot.fetch_rows(query, IgnoredName)


def find_ignored_names(tx: WriteTransaction, folded_names: Collection[str]) -> set[str]:
    query = "SELECT folded FROM ignored_names WHERE kb = %(kb)s AND folded = ANY(%(names)s::text[])"
    return set(tx.execute(query, str, names=list(folded_names)))
