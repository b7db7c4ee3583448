"""Users' earlier decisions against a statement, which an approval policy must not override."""

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.transaction import WriteTransaction
from graph.query.facts import Fact
from graph.review import names
from graph.review.proposals import Proposal
from graph.text import fold_text


def has_objection(tx: WriteTransaction, proposal: Proposal, facts: list[Fact]) -> bool:
    """Return whether a user decided against `proposal` or the `facts` that it adds, with any dates and qualifiers."""
    folded_names = [fold_text(reference.name) for reference in proposal.statement.entity_references]
    return (
        bool(names.find_ignored_names(tx, folded_names))
        or _has_rejected_triple(tx, proposal.id)
        or any(_has_retracted_or_replaced_triple(tx, fact) for fact in facts)
    )


def _has_rejected_triple(tx: WriteTransaction, proposal_id: int) -> bool:
    query = f"""
        SELECT true FROM proposals p, LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND subject_folded = p.subject_folded {OPTIMIZATION_FENCE}) other
        WHERE p.kb = %(kb)s AND p.id = %(id)s AND p.invalidated_at IS NULL
          AND other.status = 'rejected' AND other.invalidated_at IS NULL
          AND (other.action, other.predicate, other.object_folded, other.value)
              IS NOT DISTINCT FROM (p.action, p.predicate, p.object_folded, p.value)
        LIMIT 1"""
    return bool(tx.execute(query, id=proposal_id))


def _has_retracted_or_replaced_triple(tx: WriteTransaction, fact: Fact) -> bool:
    """Search the observations of `fact`'s entities, and of those merged into them."""
    query = f"""
        SELECT true FROM unnest(%(subjects)s::bigint[], %(objects)s::bigint[]) pair (subject, object), LATERAL (
            SELECT pair.subject UNION ALL
            SELECT id FROM entities WHERE kb = %(kb)s AND canonical = pair.subject AND invalidated_at IS NULL
        ) member (id), LATERAL (
            SELECT * FROM observations
            WHERE kb = %(kb)s AND subject = member.id AND predicate = ANY(%(keys)s::text[]) {OPTIMIZATION_FENCE}) o
        WHERE (SELECT true FROM decisions WHERE kb = %(kb)s AND observation_id = o.id AND kind <> 'keep'
               AND invalidated_at IS NULL LIMIT 1)
          AND (o.value = %(value)s
               OR pair.object = (SELECT coalesce(canonical, id) FROM entity_at(%(kb)s, o.object, 'infinity')))
        LIMIT 1"""
    subjects: list[int | None] = [fact.subject_id, *([fact.object_id] if fact.predicate.symmetric else [])]
    keys = [key for key in tx.ontology.predicates if tx.ontology.get_canonical_predicate(key).key == fact.predicate.key]
    objects = [fact.object_id, fact.subject_id][: len(subjects)]
    return bool(tx.execute(query, subjects=subjects, objects=objects, keys=keys, value=fact.value and fact.value.text))
