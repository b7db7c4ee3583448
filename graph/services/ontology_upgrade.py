"""Adding the terms that the starter ontology has gained to an existing knowledge base."""

from dataclasses import dataclass

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.ledger.ontology import get_term_references, save_terms
from graph.model.ontology import Class, Ontology, Term
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.services.transactions import write_transaction

_NEW_CLASS_KEYS = ("team", "software", "decision", "incident")
_NEW_PREDICATE_KEYS = (
    "responsible_for", "maintains", "runs_on", "rejected", "supersedes", "renamed_to", "caused_by", "affected",
    "version", "license", "release_date",
)  # fmt: skip


@dataclass(frozen=True)
class UpgradeResult:
    added: list[str]
    kept: list[str]
    """The new starter keys that the knowledge base already defines. Their definitions are unchanged."""


def list_missing_terms(ontology: Ontology) -> list[Term]:
    """List the new starter terms that `ontology` lacks, and the missing classes that they reference."""
    classes = [STARTER_ONTOLOGY.classes[key] for key in _NEW_CLASS_KEYS if not ontology.find_class(key)]
    predicates = [STARTER_ONTOLOGY.predicates[key] for key in _NEW_PREDICATE_KEYS if not ontology.find_predicate(key)]
    terms: list[Term] = [*classes, *predicates]
    for term in terms:  # also visits the classes that it appends
        for kind, key in sorted(get_term_references(term)):
            if kind == "class" and key not in ontology.classes and STARTER_ONTOLOGY.classes[key] not in terms:
                terms.append(STARTER_ONTOLOGY.classes[key])
    return sorted(terms, key=lambda term: not isinstance(term, Class))


def upgrade_ontology(conn: Connection, auth: AuthContext, *, preview: bool = False) -> UpgradeResult:
    """Add the missing starter terms. No existing term is changed."""
    with write_transaction(conn, auth, "ontology.upgrade", preview=preview) as tx:
        added_keys = [term.key for term in save_terms(tx, list_missing_terms(tx.ontology))]
    return UpgradeResult(added_keys, [key for key in _NEW_CLASS_KEYS + _NEW_PREDICATE_KEYS if key not in added_keys])
