"""Repairs of a format 1 backup. `tests/system/generate_repair_fixture.py` describes its contents."""

from pathlib import Path

import pytest

from graph.auth import knowledge_bases
from graph.auth.permissions import AuthContext
from graph.db.connection import connect
from graph.query import derived, duplicates, entity_lookup, rules
from graph.services import entities, facts
from graph.services.consistency import find_violations
from graph.services.repairs import REPAIR_ACTION, repair_knowledge_bases
from server.backup import restore_backup
from tests.support.ledger_client import LedgerClient

BACKUP_PATH = Path(__file__).parents[2] / "system" / "format_1" / "repairable.dump"


@pytest.fixture(scope="module")
def team(database_factory):
    restore_backup(restored_dsn := database_factory(), BACKUP_PATH)
    with connect(restored_dsn) as conn:
        [knowledge_base] = [kb for kb in knowledge_bases.list_knowledge_bases(conn) if kb.name == "Team"]
        yield LedgerClient(conn, AuthContext(knowledge_base, "admin", None))


def list_write_times(team, action):
    return [row.stamp for row in team.conn.execute("SELECT stamp FROM writes WHERE action = %s ORDER BY 1", [action])]


@pytest.fixture
def before_repair(team):
    return {"before": list_write_times(team, REPAIR_ACTION)[0].isoformat()}


def test_repair_is_one_write_and_only_where_needed(team):
    repair_knowledge_bases(team.conn)
    assert len(list_write_times(team, REPAIR_ACTION)) == 1
    assert find_violations(team.conn, team.auth) == []


def test_lost_rehire_is_restored(team, before_repair):
    assert team.describe_facts("Bo Lind", at="2026") == ["Bo Lind works at Corvane (since 2022)"]
    assert team.describe_facts("Bo Lind", at="2026", **before_repair) == []


def test_correction_returns_to_unmerged_entity(team, before_repair):
    assert team.describe_facts("A. Lind") == ["A. Lind works at Corvane (since 2020)"]
    assert team.describe_facts("Ada Lind", predicate="works_at") == []
    assert team.describe_facts("Ada Lind", predicate="works_at", **before_repair) == [
        "Ada Lind works at Corvane (since 2020)"
    ]


def test_repaired_corrections_follow_later_unmerge_and_undo(team):
    names = entity_lookup.list_entity_names(team.open_snapshot(), team.get_entity("Cy Roos").id)
    entities.unmerge_entity(team.conn, team.auth, next(name.entity_id for name in names if name.name == "C. Roos"))
    assert team.describe_facts("C. Roos") == ["C. Roos works at Corvane (2013 to 2018)"]
    assert team.describe_facts("Cy Roos", predicate="works_at") == []
    facts.undo_transaction(team.conn, team.auth, list_write_times(team, "fact.end")[-1])
    assert team.describe_facts("C. Roos") == ["C. Roos works at Corvane (since 2013)"]


def test_rule_stopped_at_old_default_is_resumed(team, before_repair):
    for times, expected in (({}, ["Valve part of Plant"]), (before_repair, [])):
        snapshot = team.open_snapshot(**times)
        page = derived.list_entity_derivations(snapshot, team.get_entity("Valve").id)
        assert list(map(str, page.derived_facts)) == expected
        assert bool(rules.describe_missing_conclusions(snapshot)) == (not expected)


def test_existing_names_are_indexed_again(team):
    snapshot = team.open_snapshot()
    assert [match.entity.name for match in entity_lookup.search_entities(snapshot, "Газпромбонк")] == ["Газпромбанк"]
    assert {"PT Bank Mandiri", "Bank Mandiri"} in [
        {suggestion.first.name, suggestion.second.name}
        for suggestion in duplicates.list_duplicate_suggestions(snapshot)
    ]
