from graph.ledger import observations
from graph.services.consistency import find_violations
from tests.support.servers import run_cli


def test_check_reports_unreconciled_observation_and_changes_nothing(ledger, dsn):
    ledger.assert_fact("Ann", "ceo_of", "Corvane", "2019")
    assert find_violations(ledger.conn, ledger.auth) == []
    with ledger.write_transaction() as tx:
        observations.record_observations(tx, [ledger.make_observation(tx, "Ann", "uses", "Tallow")])
    result = run_cli("check", ledger.auth.knowledge_base.name, database_url=dsn)
    assert result.returncode == 1
    assert "1 facts differ from those computed from the observations and decisions" in result.stderr
    assert ledger.last_transaction_time == tx.transaction_time


def test_check_reports_fact_invalidated_by_direct_sql(ledger):
    ledger.assert_fact("Ann", "ceo_of", "Corvane", "2019")
    with ledger.write_transaction() as tx:
        tx.execute("UPDATE facts SET invalidated_at = %(transaction_time)s WHERE kb = %(kb)s")
    assert find_violations(ledger.conn, ledger.auth)[:2] == [
        "1 facts have no evidence, or are invalidated and still have current evidence",
        "1 current derivations have an invalidated premise",
    ]
