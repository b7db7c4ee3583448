from graph.ledger import ontology
from graph.model.ontology import Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from tests.support.servers import run_cli_json


def test_upgrade_adds_missing_terms_and_changes_none(ledger, web_client, dsn):
    own_version = Predicate("release", "Version", datatype="number")
    with ledger.write_transaction() as tx:
        for key in ("caused_by", "affected", "version", "competitor_of"):
            ontology.remove_term(tx, tx.ontology.predicates[key])
        ontology.remove_term(tx, tx.ontology.classes["incident"])
        ontology.save_terms(tx, [own_version])

    kb_id = str(ledger.auth.knowledge_base.id)
    preview = run_cli_json("ontology", "upgrade", kb_id, "--dry-run", database_url=dsn)
    assert preview["added"] == ["incident", "caused_by", "affected"]
    assert "Incident, caused by, affected" in web_client.get_page_text("ontology")

    web_client.submit_form("ontology/upgrade")
    predicates = ledger.open_snapshot().ontology.predicates
    assert (predicates["affected"], predicates["release"]) == (STARTER_ONTOLOGY.predicates["affected"], own_version)
    assert not predicates.keys() & {"version", "competitor_of"}
    assert "New starter terms" not in web_client.get_page_text("ontology")
