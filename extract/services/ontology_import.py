"""Ontology import. Imported terms are identified by IRI, and never replace the knowledge base's own terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count

from extract.readers import rdf
from extract.readers.ontologies import ParsedOntology, parse_ontology
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.ledger import ontology
from graph.model.ontology import Class, Ontology, Predicate, Term
from graph.services.transactions import write_transaction
from graph.text import make_term_key, validate_line

MAX_TERMS = 50_000
MAX_IRI_LENGTH = 2_000
_MAX_KEY_PART_LENGTH = 80
_OPAQUE_NAME = re.compile(r"[A-Za-z]{0,8}[_-]?\d{2,}|[PQ]\d|[0-9a-f-]{20,}")


@dataclass(frozen=True)
class OntologyReport:
    classes: list[str]
    """The keys that were added, as are `predicates`."""
    predicates: list[str]
    changed: list[str]
    unchanged: int
    prefixed: dict[str, str]
    """IRI to key, for new terms whose unprefixed key was already in use."""


def import_ontology(
    conn: Connection, auth: AuthContext, content: bytes, name: str, dry_run: bool = False
) -> OntologyReport:
    auth.require_permission("decide")
    graph = rdf.parse_rdf(content, name)
    parsed = parse_ontology(graph)
    if not parsed.terms:
        raise InvalidInputError(
            f"{name} declares no classes or properties. If it contains facts, import it as a fact file."
        )
    if len(parsed.terms) > MAX_TERMS:
        raise InvalidInputError(f"{name} has {len(parsed.terms):,} classes and properties; the limit is {MAX_TERMS:,}.")
    for term in parsed.terms:
        if validate_line(term.key, "An IRI", limit=MAX_IRI_LENGTH) != term.key:
            raise InvalidInputError(f"{term.key[:200]!r} is not an IRI.")
    prefixes = {str(namespace): prefix for prefix, namespace in graph.namespaces() if prefix}

    with write_transaction(conn, auth, "ontology.import", preview=dry_run) as tx:
        previous_ontology = tx.ontology
        terms = _replace_iris_with_keys(parsed, previous_ontology, prefixes)
        saved_terms = ontology.save_terms(tx, terms)
        tx.detail["terms"] = len(saved_terms)
    added_terms = [term for term in saved_terms if term.key not in _get_terms_of_same_type(previous_ontology, term)]
    return OntologyReport(
        classes=[term.key for term in added_terms if isinstance(term, Class)],
        predicates=[term.key for term in added_terms if isinstance(term, Predicate)],
        changed=[term.key for term in saved_terms if term.key in _get_terms_of_same_type(previous_ontology, term)],
        unchanged=len(terms) - len(saved_terms),
        prefixed={term.iri: term.key for term in added_terms if term.iri and term.key != _get_default_key(term)},
    )


def _replace_iris_with_keys(parsed: ParsedOntology, existing: Ontology, prefixes: Mapping[str, str]) -> list[Term]:
    # Terms that the file defines get keys before terms that it only references.
    sorted_terms = sorted(parsed.terms, key=lambda term: term.key in parsed.referenced_only)
    classes = _assign_keys([t for t in sorted_terms if isinstance(t, Class)], existing.classes, prefixes)
    predicates = _assign_keys([t for t in sorted_terms if isinstance(t, Predicate)], existing.predicates, prefixes)
    terms: list[Term] = []
    for term in sorted_terms:
        keys = classes if isinstance(term, Class) else predicates
        new_term: Term = replace(term, key=keys[term.key], parents=tuple(keys[iri] for iri in term.parents))
        if isinstance(new_term, Predicate):
            new_term = replace(
                new_term,
                domain=tuple(classes[iri] for iri in new_term.domain),
                range=tuple(classes[iri] for iri in new_term.range),
                inverse_of=new_term.inverse_of and predicates[new_term.inverse_of],
            )
        old_term = _get_terms_of_same_type(existing, new_term).get(new_term.key)
        if old_term is None:
            terms.append(new_term)
        elif term.key in parsed.referenced_only:
            terms.append(old_term)
        else:
            terms.append(_merge_term(old_term, new_term))
    return terms


def _merge_term(old: Term, new: Term) -> Term:
    """Merge `new` into `old`, keeping what OWL cannot express and what this file omits.

    Ontologies describe each other's terms partially.
    """
    label = old.label if new.label == rdf.get_local_name(new.iri or "") else new.label
    new = replace(new, label=label, parents=new.parents or old.parents, comment=new.comment or old.comment)
    if isinstance(old, Predicate) and isinstance(new, Predicate):
        return replace(
            new, temporal=old.temporal if new.temporal == "state" else new.temporal, unit=new.unit or old.unit,
            domain=new.domain or old.domain, range=new.range or old.range, qualifiers=old.qualifiers,
            phrases=old.phrases, mapped_to=old.mapped_to,
        )  # fmt: skip
    return new


def _assign_keys(terms: list[Term], existing: Mapping[str, Term], prefixes: Mapping[str, str]) -> dict[str, str]:
    keys = {term.iri: term.key for term in existing.values() if term.iri}
    # A key equal to another term's label would shadow that term's name in files and tools.
    used_keys = {*existing, *(make_term_key(term.label) for term in existing.values() if not term.iri)}
    for term in terms:
        if term.key not in keys:
            default_key = _get_default_key(term)
            namespace = term.key.removesuffix(rdf.get_local_name(term.key))
            prefix = (
                make_term_key(prefixes.get(namespace) or rdf.get_local_name(namespace))[:_MAX_KEY_PART_LENGTH]
                or "imported"
            )
            candidate_keys = chain(
                [default_key, f"{prefix}_{default_key}"], (f"{prefix}_{default_key}_{n}" for n in count(2))
            )
            keys[term.key] = next(key for key in candidate_keys if key not in used_keys)
            used_keys.add(keys[term.key])
    return keys


def _get_default_key(term: Term) -> str:
    """Derive a key from the IRI's local name, or from the label if the local name is a code such as P136."""
    name = rdf.get_local_name(term.iri or "")
    return (make_term_key(term.label if _OPAQUE_NAME.fullmatch(name) else name) or "term")[:_MAX_KEY_PART_LENGTH]


def _get_terms_of_same_type(existing: Ontology, term: Term) -> Mapping[str, Term]:
    return existing.classes if isinstance(term, Class) else existing.predicates
