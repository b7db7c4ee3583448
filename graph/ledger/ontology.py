"""Ontology changes, and reconciliation of the facts that they affect."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace

from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import observations
from graph.ledger.reconcile import reconcile_triples
from graph.ledger.transaction import WriteTransaction
from graph.model.ontology import MAX_KEY_LENGTH, Class, Ontology, Predicate, Term, get_predicate
from graph.text import validate_line


def save_terms(tx: WriteTransaction, terms: Iterable[Term]) -> list[Term]:
    """Add or update `terms`, reconcile the affected facts and return the changed terms.

    A term can change once per transaction.
    """
    old_ontology = tx.ontology
    changed_terms = list(
        {get_term_identity(term): term for term in terms if _find_current_term(old_ontology, term) != term}.values()
    )
    if not changed_terms:
        return []
    new_ontology = Ontology.from_terms([*old_ontology.terms, *changed_terms])
    for term in changed_terms:
        _validate_term(tx, term, new_ontology)
    _validate_hierarchy(changed_terms, old_ontology, new_ontology)
    _invalidate_terms(tx, changed_terms)
    rows = [(*get_term_identity(term), json.dumps(asdict(term))) for term in changed_terms]
    tx.insert_rows("terms", "kind, key, definition", rows)
    tx.ontology = new_ontology

    affected_keys = {
        key
        for term in changed_terms
        if isinstance(term, Predicate) and term.key in old_ontology.predicates
        if get_reconcile_traits(term) != get_reconcile_traits(old_ontology.predicates[term.key])
        for version in (old_ontology, new_ontology)
        for key in version.get_mapped_keys(version.get_canonical_predicate(term.key).key)
    }
    if affected_keys:
        triples = observations.stream_predicate_triples(tx, sorted(affected_keys))
        reconcile_triples(tx, triples, single_batch=True)
    return changed_terms


def remove_term(tx: WriteTransaction, term: Term) -> None:
    """Remove `term`, which must be unused."""
    remaining_terms = [remaining_term for remaining_term in tx.ontology.terms if remaining_term != term]
    dependent_keys = [other.key for other in remaining_terms if get_term_identity(term) in get_term_references(other)]
    if dependent_keys:
        raise InvalidStateError(f"{term.key} is used by {', '.join(dependent_keys[:5])}. Change those first.")
    if isinstance(term, Class):
        query = "SELECT 1 FROM entities WHERE kb = %(kb)s AND class_key = %(key)s AND invalidated_at IS NULL LIMIT 1"
        if tx.execute(query, key=term.key):
            raise InvalidStateError(f"Some entities are of the class {term.key}. Change their class first.")
    elif _get_observed_datatypes(tx, term.key):
        raise InvalidStateError(f"Facts have been recorded under {term.key}. Map it to another predicate instead.")
    _invalidate_terms(tx, [term])
    tx.ontology = Ontology.from_terms(remaining_terms)


def accept_predicate(tx: WriteTransaction, key: str, *, mapped_to: str | None = None) -> None:
    """Accept the inferred predicate `key` into the ontology, or map its facts to the existing predicate `mapped_to`."""
    predicate = get_predicate(tx.ontology, key)
    target = get_predicate(tx.ontology, mapped_to).key if mapped_to else None
    save_terms(tx, [replace(predicate, accepted=True, mapped_to=target)])


def get_term_identity(term: Term) -> tuple[str, str]:
    return "class" if isinstance(term, Class) else "predicate", term.key


def _find_current_term(ontology: Ontology, term: Term) -> Term | None:
    return (ontology.classes if isinstance(term, Class) else ontology.predicates).get(term.key)


def get_reconcile_traits(predicate: Predicate) -> tuple[object, ...]:
    """Return the attributes of `predicate` that determine how observations become facts."""
    return (
        predicate.temporal,
        predicate.functional,
        predicate.inverse_functional,
        predicate.symmetric,
        predicate.mapped_to,
    )


def get_term_references(term: Term) -> set[tuple[str, str]]:
    if isinstance(term, Class):
        return {("class", key) for key in term.parents}
    predicates = (*term.parents, term.inverse_of, term.mapped_to)
    return {("class", key) for key in term.domain + term.range} | {("predicate", key) for key in predicates if key}


def _validate_term(tx: WriteTransaction, term: Term, ontology: Ontology) -> None:
    validate_line(term.key, "The key", limit=MAX_KEY_LENGTH)
    validate_line(term.label, "The label")
    for kind, key in get_term_references(term):
        if key not in (ontology.classes if kind == "class" else ontology.predicates):
            raise InvalidInputError(f"{term.key} refers to the {kind} {key!r}, which is not in the ontology.")
    if isinstance(term, Class):
        return
    if term.datatype and (term.symmetric or term.transitive or term.inverse_of):
        raise InvalidInputError(f"{term.key} takes a value, so it cannot be symmetric, transitive or an inverse.")
    chain = [term.key]
    while target := ontology.predicates[chain[-1]].mapped_to:
        if target in chain:
            raise InvalidInputError(f"Mapping {term.key} to {term.mapped_to} would create a cycle.")
        chain.append(target)
    datatype = ontology.predicates[chain[-1]].datatype
    old_predicate = tx.ontology.predicates.get(term.key)
    if (
        old_predicate
        and (term.mapped_to or old_predicate.datatype != datatype)
        and _get_observed_datatypes(tx, term.key) - {datatype}
    ):
        object_description = f"{datatype} values" if datatype else "entities"
        raise InvalidStateError(
            f"{chain[-1]} would take {object_description}, and some facts under {term.key} have another datatype."
        )


def _validate_hierarchy(changed_terms: list[Term], old_ontology: Ontology, new_ontology: Ontology) -> None:
    """Reject a new parent that makes a term its own ancestor. A cycle that is already stored blocks no other edit."""
    for term in changed_terms:
        old_term = _find_current_term(old_ontology, term)
        terms = new_ontology.classes if isinstance(term, Class) else new_ontology.predicates
        new_parents = [key for key in term.parents if not (old_term and key in old_term.parents)]
        if path := _find_ancestor_path(terms, new_parents, term.key):
            kind = get_term_identity(term)[0]
            raise InvalidInputError(
                f"The {kind} {term.key} would be its own ancestor, in the cycle {' → '.join([term.key, *path])}. "
                "Remove one of these parents."
            )


def _find_ancestor_path(terms: Mapping[str, Term], start_keys: list[str], target_key: str) -> list[str] | None:
    """Return the shortest chain of parents from one of `start_keys` to `target_key`, including both."""
    child_keys: dict[str, str | None] = dict.fromkeys(start_keys)
    queue = deque(start_keys)
    while queue and target_key not in child_keys:
        key = queue.popleft()
        for parent in terms[key].parents:
            if parent not in child_keys:
                child_keys[parent] = key
                queue.append(parent)
    if target_key not in child_keys:
        return None
    path = [target_key]
    while child_key := child_keys[path[-1]]:
        path.append(child_key)
    return path[::-1]


def _get_observed_datatypes(tx: WriteTransaction, key: str) -> set[str | None]:
    """Return the datatypes observed under `key` or a predicate mapped to it. None denotes an entity."""
    query = "SELECT DISTINCT datatype FROM observations WHERE kb = %(kb)s AND predicate = ANY(%(keys)s)"
    return {row.datatype for row in tx.execute(query, keys=tx.ontology.get_mapped_keys(key))}


def _invalidate_terms(tx: WriteTransaction, terms: list[Term]) -> None:
    tx.changed_tables.add("terms")
    tx.execute(
        """
        WITH clock_update AS (UPDATE clocks SET terms_stamp = %(transaction_time)s WHERE kb = %(kb)s)
        UPDATE terms SET invalidated_at = %(transaction_time)s
        WHERE kb = %(kb)s AND invalidated_at IS NULL AND kind || ' ' || key = ANY(%(terms)s)
        """,
        terms=[" ".join(get_term_identity(term)) for term in terms],
    )
