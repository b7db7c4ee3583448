from dataclasses import replace

import pytest

from extract.services.ontology_import import import_ontology
from graph.errors import InvalidInputError
from graph.model.ontology import Class
from graph.services.ontology import get_term, save_term


@pytest.mark.parametrize(
    ("kind", "key", "parent", "cycle"),
    [
        ("class", "person", "trainee", "person → trainee → staff_member → person"),
        ("class", "place", "place", "place → place"),
        ("predicate", "works_at", "ceo_of", "works_at → ceo_of → works_at"),
    ],
)
def test_save_term_rejects_cycle(ledger, kind, key, parent, cycle):
    save_term(ledger.conn, ledger.auth, Class("", "Staff member", ("person",)))
    save_term(ledger.conn, ledger.auth, Class("", "Trainee", ("staff_member",)))
    term = get_term(ledger.open_snapshot().ontology, kind, key)
    with pytest.raises(InvalidInputError, match=cycle):
        save_term(ledger.conn, ledger.auth, replace(term, parents=(parent,)))
    assert get_term(ledger.open_snapshot().ontology, kind, key) == term


def test_import_ontology_rejects_cycle(ledger):
    content = b"""
        @prefix : <https://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        :Aa rdfs:subClassOf :Bb . :Bb rdfs:subClassOf :Aa ."""
    with pytest.raises(InvalidInputError, match="aa → bb → aa"):
        import_ontology(ledger.conn, ledger.auth, content, "cycle.ttl")
