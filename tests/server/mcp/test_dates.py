"""Named periods, date order and time zones, through the tools."""

from itertools import permutations

import pytest

from graph.auth import locales
from graph.errors import InvalidStateError
from graph.model.locale import Locale
from graph.review import queries
from graph.services import review
from tests.support.rdf import export_bytes, run_select


def test_quarterly_revenue_holds_for_full_quarter_in_every_interface(mcp_client, ledger, remember_and_confirm):
    [proposal] = remember_and_confirm("Corvane had revenue of $4M in Q1 2024.")["proposals"]
    assert (proposal["valid_from"], proposal["valid_from_period"]) == ("2024-01", "2024-Q1")
    for at, fact_count in {"2023-12": 0, "2024-03-31": 1, "2024-04": 0, "2024-H1": 1, "Q2 2024": 0}.items():
        assert len(mcp_client.call_tool("entity_facts", entity_id="Corvane", at=at)["facts"]) == fact_count
    [fact] = mcp_client.call_tool("entity_facts", entity_id="Corvane")["facts"]
    assert [fact[key] for key in ("valid_from", "valid_from_precision", "valid_from_period", "holds_to")] == [
        "2024-01-01T00:00:00Z", "month", "2024-Q1", "2024-04-01T00:00:00Z",
    ]  # fmt: skip
    assert "in 2024-Q1" in mcp_client.get_text("entity_facts", entity_id="Corvane")


def test_sql_views_and_export_give_iso_prefix_beside_period(mcp_client, ledger):
    ledger.assert_fact("Ada", "works_at", "Corvane", "2024-W11", "2024-winter")
    sql = "SELECT valid_from, valid_to, valid_from_period, valid_to_period FROM facts"
    expected = ["2024-03-11", "2025-02", "2024-W11", "2024-winter"]
    assert mcp_client.call_tool("query_sql", sql=sql)["rows"] == [expected]
    query = """SELECT ?a ?b ?c ?d {
        ?s schema:validFrom ?a; schema:validThrough ?b; hitherto:validFromPeriod ?c; hitherto:validToPeriod ?d }"""
    assert list(run_select(export_bytes(ledger), query)) == [tuple(expected)]


@pytest.mark.parametrize("predicate", ["works_at", "acquired"])
def test_overlapping_periods_join_at_finest_precision_in_any_order(ledger, predicate):
    for index, dates in enumerate(permutations(("2024-H1", "2024-Q1", "2024-02"))):
        for date in dates:
            ledger.assert_fact(f"Subject {index}", predicate, "Corvane", date)
    assert [fact.valid_from for fact in ledger.list_facts("Corvane")] == ["2024-02"] * 6


def test_events_in_different_quarters_stay_separate(ledger):
    for date in ("2024-Q1", "2024-Q2", "2024-07", "2024"):
        ledger.assert_fact("Halden", "invested_in", "Corvane", date)
    assert sorted(fact.valid_from for fact in ledger.list_facts("Corvane")) == ["2024-07", "2024-Q1", "2024-Q2"]


def test_ambiguous_date_blocks_bulk_confirmation_until_selected(mcp_client, ledger, conn, auth):
    text = "Ada Lind joined Corvane on 6/3/2024. Bo Lind joined Corvane in 2020."
    interpretations = mcp_client.call_tool("remember", text=text)["proposals"][0]["date_interpretations"]
    assert {order: each["valid_from"] for order, each in interpretations.items()} == {
        "dmy": "2024-03-06",
        "mdy": "2024-06-03",
    }
    ids = [proposal.id for proposal in queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())]
    with pytest.raises(InvalidStateError, match=r"6 March 2024 \(dmy\) or 3 June 2024 \(mdy\)"):
        review.confirm_proposals(conn, auth, ids)
    review.confirm_proposals(conn, auth, ids, date_order="dmy")
    assert {fact.valid_from for fact in ledger.list_facts("Corvane")} == {"2024-03-06", "2020"}
    mcp_client.call_tool("remember", text=text)
    assert queries.count_pending_proposals(ledger.open_snapshot()) == 0


def test_remember_uses_offset_and_locale(mcp_client, conn, auth):
    locales.update_locale(conn, auth, Locale("Asia/Tokyo", "dmy"))
    for text, occurred_at, expected in (
        ("Ada Lind joined Corvane today.", "2024-03-15T21:30:00-08:00", "2024-03-15"),
        ("Bo Lind joined Corvane yesterday.", "2024-03-14T22:00:00Z", "2024-03-14"),
        ("Cy Lind joined Corvane on 6/3/2024.", "2024-12", "2024-03-06"),
    ):
        [proposal] = mcp_client.call_tool("remember", text=text, occurred_at=occurred_at)["proposals"]
        assert (proposal["valid_from"], "date_interpretations" in proposal) == (expected, False)
