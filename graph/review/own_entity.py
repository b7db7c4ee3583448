"""Moving what was recorded about "we" under the knowledge base's name to the entity's new name."""

from dataclasses import replace

from graph.ledger import entities, merges
from graph.ledger.transaction import WriteTransaction
from graph.query.snapshot import get_transaction_snapshot
from graph.review import queries
from graph.review.proposals import EntityReference, Proposal, store_proposals
from graph.text import fold_text


def rename_default_own_entity(tx: WriteTransaction, default_name: str, new_name: str) -> None:
    """Replace `default_name` with `new_name` in pending proposals and in the graph.

    An entity that a quote or an import calls `default_name` is a real entity of that name, and is not changed.
    """
    folded_default, folded_new = fold_text(default_name), fold_text(new_name)
    if folded_default == folded_new:
        return
    _rename_in_proposals(tx, folded_default, new_name)
    entities_by_name = entities.find_entities_by_names(tx.conn, tx.kb, [folded_default, folded_new])
    sources, targets = entities_by_name.get(folded_default, []), entities_by_name.get(folded_new, [])
    if len(sources) != 1 or len(targets) > 1 or _is_named_by_source(tx, sources[0].id, default_name):
        return
    if targets and targets[0].id != sources[0].id:
        merges.merge_entities(tx, sources[0].id, targets[0].id)
    elif fold_text(sources[0].name) == folded_default:
        entities.rename_entity(tx, sources[0].id, new_name)


def _rename_in_proposals(tx: WriteTransaction, folded_name: str, new_name: str) -> None:
    def rename_reference[T](reference: T) -> T:
        if isinstance(reference, EntityReference) and fold_text(reference.name) == folded_name:
            return replace(reference, name=new_name)
        return reference

    query = """
        SELECT id FROM proposals WHERE kb = %(kb)s AND status = 'pending' AND invalidated_at IS NULL
        AND %(name)s IN (subject_folded, object_folded)"""
    renamed_proposals: list[Proposal] = []
    for proposal in queries.get_proposals(get_transaction_snapshot(tx), tx.execute(query, int, name=folded_name)):
        if not any(folded_name in fold_text(quote.sentence) for quote in proposal.quotes):
            statement = proposal.statement
            statement = replace(
                statement, subject=rename_reference(statement.subject), object=rename_reference(statement.object)
            )
            renamed_proposals.append(
                replace(proposal, statement=statement, fingerprint=statement.compute_fingerprint())
            )
    store_proposals(tx, renamed_proposals)


def _is_named_by_source(tx: WriteTransaction, entity_id: int, name: str) -> bool:
    query = """
        SELECT 1 FROM observations WHERE kb = %(kb)s AND (subject = %(id)s OR object = %(id)s)
        AND (strpos(lower(quote), lower(%(name)s)) > 0 OR document_id IS NOT NULL AND proposal_id IS NULL) LIMIT 1"""
    return bool(tx.execute(query, id=entity_id, name=name))
