"""Tests of the `entity` tool."""

import re

import pytest

from extract.services.documents import add_text
from graph.documents import versions
from graph.ledger import decisions, merges
from server.mcp.tools.entity import VIEWS_BY_KIND

SENTENCE = "Mara Quill became CEO of Tallow Labs in June 2021."


def get_view_items(mcp_client, reference, view_name, **options):
    pages = mcp_client.get_pages("entity", refs=[reference], view=view_name, **options)
    return [item for page in pages for item in page["results"][0]["items"]]


def get_fact_id(mcp_client, name, predicate):
    return mcp_client.call_tool("entity_facts", entity_id=name, predicate=predicate)["facts"][0]["id"]


def test_evidence_returns_quote_passage_and_reviewer(mcp_client, remember_and_confirm):
    remember_result = remember_and_confirm(f"{SENTENCE} Everyone was pleased.")
    [short_ref] = re.findall(
        r"fact:[\w-]+", mcp_client.get_text("entity_facts", entity_id="Mara Quill", predicate="ceo_of")
    )
    [evidence] = get_view_items(mcp_client, short_ref, "evidence")
    assert (evidence["how"], evidence["person"], evidence["agent"]) == ("confirmed", "owner@example.org", "Test agent")
    assert (evidence["quote"], evidence["passage"]) == (SENTENCE, f"{SENTENCE} Everyone was pleased.")
    assert (evidence["document_id"], evidence["quote_start"]) == (remember_result["document_id"], 0)


def test_evidence_includes_unreviewed_duplicate(mcp_client, remember_and_confirm):
    remember_and_confirm(SENTENCE)
    proposals = mcp_client.call_tool("remember", text=f"{SENTENCE} Noted again.")["proposals"]
    assert {proposal_row["fate"] for proposal_row in proposals} == {"already_known"}
    results = get_view_items(mcp_client, get_fact_id(mcp_client, "Mara Quill", "ceo_of"), "evidence")
    assert [item["how"] for item in results] == ["confirmed", "unreviewed"]


def test_evidence_returns_import_row_or_manual_author(mcp_client, company_ledger):
    company_ledger.assert_fact("Corvane", "headcount", 120, "2023")
    import_evidence, manual_evidence = get_view_items(
        mcp_client, get_fact_id(mcp_client, "Corvane", "headcount"), "evidence"
    )
    assert (import_evidence["how"], import_evidence["path"], import_evidence["row"]) == ("imported", "facts.csv", 5)
    assert (manual_evidence["how"], manual_evidence["person"]) == ("typed", "owner@example.org")


def test_fact_history_lists_earlier_and_later_versions_with_reasons(mcp_client, company_ledger):
    company_ledger.assert_fact("Corvane", "headquartered_in", "Porto", "2022")
    middle_fact_id = company_ledger.list_facts("Ghent")[0].id
    with company_ledger.write_transaction("fact.retract", reason="Never there") as tx:
        decisions.retract_fact(tx, middle_fact_id)
    reference = f"fact:{company_ledger.auth.knowledge_base.ids.encode('fact', middle_fact_id)}"
    history = get_view_items(mcp_client, reference, "history")
    assert [(item["kind"], item["reason"]) for item in history] == [
        ("asserted", None),
        ("corrected", None),
        ("rejected", "Never there"),
    ]
    assert len(get_view_items(mcp_client, reference, "history", before=history[-1]["at"])) == 2
    assert get_view_items(mcp_client, reference, "evidence")[0]["row"] == 4


def test_lineage_returns_proof_after_premise_is_retracted(mcp_client, ledger):
    ledger.import_rows(("Tallow", "subsidiary_of", "Corvane"), ("Corvane", "subsidiary_of", "Holdco"))
    [derived] = mcp_client.call_tool("entity_facts", entity_id="Tallow")["derived_facts"]
    premise = get_fact_id(mcp_client, "Holdco", "subsidiary_of")
    assert [item["id"] for item in get_view_items(mcp_client, premise, "lineage")] == [premise, derived["id"]]
    assert [item["id"] for item in get_view_items(mcp_client, derived["rule_id"], "lineage")] == [derived["id"]]
    with ledger.write_transaction() as tx:
        decisions.retract_fact(tx, ledger.list_facts("Holdco")[0].id)
    assert [(item["depth"], item["statement"]) for item in get_view_items(mcp_client, derived["id"], "lineage")] == [
        (0, "Tallow subsidiary of Holdco"),
        (1, "Tallow subsidiary of Corvane"),
        (1, "Corvane subsidiary of Holdco"),
    ]
    assert [item["kind"] for item in get_view_items(mcp_client, derived["id"], "history")] == ["derived", "withdrawn"]


def test_proposal_history_and_lineage_show_outcome_and_fact(mcp_client, remember_and_confirm):
    [proposal] = [
        proposal_row["id"]
        for proposal_row in remember_and_confirm(SENTENCE)["proposals"]
        if proposal_row["predicate"] == "ceo_of"
    ]
    history = get_view_items(mcp_client, proposal, "history")
    assert [(item["status"], item["agent"]) for item in history] == [("pending", "Test agent"), ("confirmed", None)]
    assert [item["id"] for item in get_view_items(mcp_client, proposal, "lineage")] == [
        get_fact_id(mcp_client, "Mara Quill", "ceo_of")
    ]


def test_document_lineage_lists_supported_facts_as_of(mcp_client, ledger):
    document = ledger.import_rows(("Tallow", "owns", "Corvane"))
    as_of = mcp_client.call_tool("browse", mode="overview")["as_of"]
    with ledger.write_transaction() as tx:
        versions.delete_document(tx, document)
    reference = ledger.auth.knowledge_base.ids.encode("document", document)
    assert get_view_items(mcp_client, reference, "lineage") == []
    assert [item["statement"] for item in get_view_items(mcp_client, reference, "lineage", as_of=as_of)] == [
        "Tallow owns Corvane"
    ]


def test_entity_views_show_merged_entities(mcp_client, company_ledger):
    company_ledger.assert_fact("Corvane Ltd", "headcount", 90, "2020")
    assert [item["name"] for item in get_view_items(mcp_client, "entity:Corvane", "similar")] == ["Corvane Ltd"]
    source = company_ledger.get_entity("Corvane Ltd").id
    with company_ledger.write_transaction("entity.merge") as tx:
        merges.merge_entities(tx, source, company_ledger.get_entity("Corvane").id)
    assert get_view_items(mcp_client, "entity:Corvane", "versions")[-1]["name"] == "Corvane Ltd"
    assert "merged" in {item.get("kind") for item in get_view_items(mcp_client, "entity:Corvane", "history")}
    [result] = mcp_client.call_tool("entity", refs="entity:Corvane", view="record", field="merged_ids.0")["results"]
    assert result["value"] == company_ledger.auth.knowledge_base.ids.encode("entity", source)
    assert "It has id, name" in mcp_client.get_error("entity", refs="entity:Corvane", view="record", field="size")


def test_content_view_supports_line_range_grep_and_version(mcp_client, ledger):
    def add_version(word):
        text = "\n".join(f"{word} {number}" for number in range(1, 101))
        return add_text(ledger.conn, ledger.auth, "log.txt", text, extract=False).document.id

    add_version("Old")
    document = ledger.auth.knowledge_base.ids.encode("document", add_version("Line"))
    *lines, last = get_view_items(mcp_client, document, "content", start_line=11, lines=2)
    assert lines == [{"line": 11, "text": "Line 11"}, {"line": 12, "text": "Line 12"}]
    assert "start_line=13" in last["truncated"]
    results = get_view_items(mcp_client, document, "content", grep="LINE 10", context_lines=1)
    assert [item["line"] for item in results] == [9, 10, 11, 99, 100]
    assert get_view_items(mcp_client, document, "content", version=1)[0]["text"] == "Old 1"
    assert [item["version"] for item in get_view_items(mcp_client, document, "versions")] == [1, 2]


def test_every_available_view_returns_result(mcp_client, company_ledger, remember_and_confirm):
    remember_result = remember_and_confirm(SENTENCE)
    page = mcp_client.call_tool("entity_facts", entity_id="Mara Quill")
    derived = page["derived_facts"][0]
    references = [
        "entity:Mara Quill", page["facts"][0]["id"], derived["id"], derived["rule_id"], remember_result["document_id"],
        remember_result["proposals"][0]["id"],
    ]  # fmt: skip
    cards = [card for page in mcp_client.get_pages("entity", refs=references) for card in page["results"]]
    assert [card["kind"] for card in cards] == list(VIEWS_BY_KIND)
    for card in cards:
        for view_name in card["available_views"]:
            assert mcp_client.call_tool("entity", refs=[card["ref"]], view=view_name)["results"][0]["id"] == card["id"]


def test_invalid_reference_does_not_fail_others(mcp_client, company_ledger):
    valid_result, error_result = mcp_client.call_tool("entity", refs=["entity:Corvane", "entity:Zzyzx"])["results"]
    assert valid_result["fact_count"] == 5
    assert "No entity" in error_result["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"refs": ["entity:Corvane", "run:7"]}, "must be kind:id"),
        ({"refs": ["entity:Corvane"], "view": "content"}, "views of entity references are card"),
        ({"refs": ["entity:Corvane"], "grep": "x"}, "view card does not accept grep"),
        ({"refs": ["entity:Corvane"] * 21}, "at most 20"),
    ],
)
def test_entity_rejects_invalid_arguments(mcp_client, company_ledger, arguments, message):
    assert message in mcp_client.get_error("entity", **arguments)


def test_foreign_and_unknown_references_return_same_error(
    mcp_client, company_ledger, ledger_factory, create_mcp_client
):
    other_ledger = ledger_factory()
    other_ledger.import_rows(("Ilse Brandt", "cfo_of", "Corvane", "2019"))
    other_client = create_mcp_client(other_ledger)
    [short_ref] = re.findall(r"fact:[\w-]+", other_client.get_text("timeline", entity="Corvane"))
    references = [
        short_ref,
        f"fact:{get_fact_id(other_client, 'Corvane', 'cfo_of')}",
        "fact:00000000-0000-0000-0000-000000000000",
    ]
    assert {mcp_client.get_error("entity", refs=[reference]) for reference in references} == {
        "No fact with that id in this knowledge base."
    }
