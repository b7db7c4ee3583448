from dataclasses import replace

import pytest

from graph.errors import InvalidStateError, NotFoundError
from graph.ledger.ontology import save_terms
from graph.model.ontology import Class, Predicate
from graph.services import ontology


def test_save_term_derives_key_and_resolves_references(ledger):
    term = Predicate("", "Leads team at", domain=("Person",), parents=("works at",), qualifiers={"Team size": "number"})
    ontology.save_term(ledger.conn, ledger.auth, term)
    assert ledger.open_snapshot().ontology.predicates["leads_team_at"] == Predicate(
        "leads_team_at", "Leads team at", domain=("person",), parents=("works_at",), qualifiers={"team_size": "number"}
    )


def test_save_term_keeps_iri_of_imported_term(ledger):
    with ledger.write_transaction() as tx:
        save_terms(tx, [Class("ship", "Ship", iri="http://example.org/Ship")])
    result = ontology.save_term(ledger.conn, ledger.auth, Class("ship", "Vessel"))
    assert result.ontology.classes["ship"] == Class("ship", "Vessel", iri="http://example.org/Ship")


@pytest.mark.parametrize(
    ("term", "error_type"), [(Class("", "Person"), InvalidStateError), (Class("ship", "Ship"), NotFoundError)]
)
def test_save_term_rejects_duplicate_label_and_unknown_key(ledger, term, error_type):
    with pytest.raises(error_type):
        ontology.save_term(ledger.conn, ledger.auth, term)


def test_save_term_preview_reports_effects_and_rolls_back(ledger):
    ledger.assert_fact("Tom", "works_at", "Northwind", "2015")
    initial_time = ledger.assert_fact("Tom", "works_at", "Corvane", "2020")
    term = replace(ledger.open_snapshot().ontology.predicates["works_at"], functional=True)
    result = ontology.save_term(ledger.conn, ledger.auth, term, preview=True)
    assert [str(new_fact) for _, new_fact in result.effects.revised] == ["Tom works at Northwind (2015 to 2020)"]
    assert ledger.last_transaction_time == initial_time
