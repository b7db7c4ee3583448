"""Use cases that edit the ontology one term at a time."""

from dataclasses import replace
from typing import Literal

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidStateError
from graph.ledger import ontology as ledger_ontology
from graph.model.ontology import Class, Ontology, Term, get_class, get_predicate, validate_new_key
from graph.query.write_effects import get_write_effects
from graph.services.results import EffectsResult, WriteResult
from graph.services.transactions import write_transaction
from graph.text import validate_line

type TermKind = Literal["predicate", "class"]

_MAX_PREVIEW_EFFECTS = 10


def save_term(conn: Connection, auth: AuthContext, term: Term, *, preview: bool = False) -> EffectsResult:
    """Update the term that `term.key` names or, if the key is empty, add `term` under a key made from its label.

    `term` may reference classes and predicates by key, label or IRI. A saved predicate is accepted, and an updated
    term keeps its IRI.
    """
    term = replace(term, label=validate_line(term.label, "The label"))
    with write_transaction(conn, auth, "ontology.save", preview=preview) as tx:
        ledger_ontology.save_terms(tx, [_resolve_references(tx.ontology, _assign_identity(tx.ontology, term))])
        effects = get_write_effects(tx, limit=_MAX_PREVIEW_EFFECTS) if preview else None
    return EffectsResult(tx.transaction_time, tx.ontology, effects)


def remove_term(conn: Connection, auth: AuthContext, kind: TermKind, key: str) -> WriteResult:
    """Remove the class or predicate `key`, which must be unused."""
    with write_transaction(conn, auth, "ontology.remove") as tx:
        ledger_ontology.remove_term(tx, get_term(tx.ontology, kind, key))
    return WriteResult(tx.transaction_time)


def accept_predicate(conn: Connection, auth: AuthContext, key: str, *, mapped_to: str | None = None) -> WriteResult:
    """Accept the inferred predicate `key` into the ontology, or map its facts to the predicate `mapped_to`."""
    with write_transaction(conn, auth, "ontology.accept") as tx:
        if (predicate := get_predicate(tx.ontology, key)).accepted:
            outcome = f"mapped to {predicate.mapped_to}" if predicate.mapped_to else "accepted"
            raise InvalidStateError(
                f"The predicate {predicate.key} has already been {outcome}. Nothing was changed. "
                "To change it, edit it on the Ontology page."
            )
        ledger_ontology.accept_predicate(tx, key, mapped_to=mapped_to)
    return WriteResult(tx.transaction_time)


def get_term(ontology: Ontology, kind: TermKind, name: str) -> Term:
    """Return the class or predicate whose key, label or IRI is `name`, or raise `NotFoundError`."""
    return get_class(ontology, name) if kind == "class" else get_predicate(ontology, name)


def _assign_identity(ontology: Ontology, term: Term) -> Term:
    """Return `term` with the key and IRI of the stored term that it updates, or else with a new key."""
    kind: TermKind = "class" if isinstance(term, Class) else "predicate"
    if term.key:
        stored_term = get_term(ontology, kind, term.key)
        return replace(term, key=stored_term.key, iri=stored_term.iri)
    key = validate_new_key(term.label)
    find_term = ontology.find_class if kind == "class" else ontology.find_predicate
    if find_term(key):
        raise InvalidStateError(f"The ontology already has {key}. Edit that {kind}, or choose another label.")
    return replace(term, key=key)


def _resolve_references(ontology: Ontology, term: Term) -> Term:
    """Return `term` with the names of classes, predicates and qualifiers replaced by their keys."""

    def resolve_keys(kind: TermKind, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(get_term(ontology, kind, name).key for name in names)

    if isinstance(term, Class):
        return replace(term, parents=resolve_keys("class", term.parents))
    return replace(
        term,
        domain=resolve_keys("class", term.domain),
        range=() if term.datatype else resolve_keys("class", term.range),
        unit=validate_line(term.unit or "", "The unit", required=False) or None,
        parents=resolve_keys("predicate", term.parents),
        inverse_of=get_predicate(ontology, term.inverse_of).key if term.inverse_of else None,
        mapped_to=get_predicate(ontology, term.mapped_to).key if term.mapped_to else None,
        qualifiers={validate_new_key(name): datatype for name, datatype in term.qualifiers.items()},
        accepted=True,
    )
