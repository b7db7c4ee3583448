"""Tests of token budgets, cursors and fragments across all tools."""

import hashlib
import json
from collections.abc import Mapping
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extract.services.documents import add_text
from graph.ledger import decisions
from graph.services import erasure
from graph.settings import get_settings as configuration
from server.mcp import registry, schemas
from server.mcp.arguments import ReadArguments
from server.mcp.token_budget import count_tokens
from tests.support.mcp_client import join_fragments

LONG_NAME = "Société " + "𝔊é🙂" * 150
TEXT = "\n\n".join(f'Corvane memo {n}: "héllo" \\ <|endoftext|> 🙂 and some more words.' for n in range(60))
NESTED_LIST_KEYS = {"groups": "neighbors", "results": "items"}


@pytest.fixture(autouse=True)
def disable_rate_limit(monkeypatch):
    monkeypatch.setattr(configuration(), "rate_limit", 0)


@pytest.fixture
def read_calls(mcp_client, ledger):
    """Return at least one call for each read tool, on data with rows that exceed small budgets."""
    ledger.import_rows(
        *((f"Person {n}", "works_at", company, str(2000 + n)) for n in range(6) for company in ("Corvane", "Tallow")),
        *(("Corvane", "headcount", n, str(2000 + n)) for n in range(6)),
        ("Corvane", "subsidiary_of", LONG_NAME, "2010"),
        ("Ilse Brandt", "ceo_of", "Corvane", "2011"),
        ("Corvane", "status", "Long " * 300, "2012"),
        ("Corvane", "status", "Short", "2012"),
    )
    document = add_text(ledger.conn, ledger.auth, "memos.txt", TEXT, extract=False).document.id
    document = ledger.auth.knowledge_base.ids.encode("document", document)
    mcp_client.call_tool("remember", text="Mara Quill lives in Porto. Tomas Rell lives in Ghent.")
    modes = get_args(registry.TOOLS["browse"].arguments_model.model_fields["mode"].annotation)
    return [
        ("search_chunks", {"query": "memo", "hybrid_alpha": 0, "limit": 2}),
        ("get_document", {"document_id": document}),
        ("recall", {"query": "Where does Mara Quill live?"}),
        ("search_docs", {"query": "cursor"}),
        ("evaluate_retrieval", {"test_cases": [{"query": "memo", "expected": [document]}], "hybrid_alpha": 0}),
        ("find_entities", {"name": "Person"}),
        ("entity_facts", {"entity_id": "Corvane", "limit": 5}),
        ("entity_facts", {"entity_id": LONG_NAME}),
        ("neighbors", {"entity": "Corvane"}),
        ("timeline", {"entity": "Tallow"}),
        ("paths_between", {"from": "Corvane", "to": "Tallow"}),
        ("changes", {"since": "2020", "entity_id": "Tallow"}),
        *(("browse", {"mode": mode}) for mode in modes),
        ("entity", {"refs": ["entity:Corvane", "entity:Nobody", document]}),
        ("entity", {"refs": ["entity:Tallow", "entity:Person 1"], "view": "history"}),
        ("entity", {"refs": [document], "view": "content"}),
        ("metrics", {"mode": "points", "entities": ["Corvane"]}),
        ("metrics", {"mode": "series", "entities": ["Corvane"]}),
        ("metrics", {"mode": "grouped", "predicates": ["headcount"], "by": ["year", "entity"], "until": "2010"}),
        ("query_sql", {"sql": "SELECT * FROM facts ORDER BY id"}),
    ]


def merge_pages(pages):
    """Concatenate the text and each list of `pages`, flattening nested groups that a page boundary may split."""
    lists = {"text": "".join(page.get("text", "") for page in pages)}
    for page in pages:
        for name in (name for name in page if isinstance(page[name], list) and name not in ("notes", "columns")):
            for row in page[name]:
                nested_rows = row.get(NESTED_LIST_KEYS[name]) if name in NESTED_LIST_KEYS else None
                lists.setdefault(name, []).extend(
                    [{**row, NESTED_LIST_KEYS[name]: item} for item in nested_rows] if nested_rows else [row]
                )
    return lists


def assert_within_budget(result, budget):
    payload = json.dumps(result, separators=(",", ":"), ensure_ascii=False)
    assert count_tokens(payload) <= budget
    assert len(payload.encode()) <= 8 * budget


def assert_matches_schema(value, shape):
    if isinstance(shape, Mapping):
        for name, field_value in value.items():
            assert_matches_schema(field_value, shape[name])
    elif isinstance(shape, list):
        for item in value:
            assert_matches_schema(item, shape[0])
    else:
        allowed_types = get_args(shape) or (shape or type(None),)
        assert isinstance(value, (*allowed_types, int) if float in allowed_types else allowed_types)


def test_pages_fit_budget_and_add_up_to_unpaged_result(create_mcp_client, read_calls):
    mcp_client = create_mcp_client(query="?tools=documents")
    read_tool_names = {name for name, tool in registry.TOOLS.items() if issubclass(tool.arguments_model, ReadArguments)}
    assert {name for name, _ in read_calls} == read_tool_names
    unpaged_results = [mcp_client.get_pages(name, **arguments) for name, arguments in read_calls]
    for (name, _), pages in zip(read_calls, unpaged_results, strict=True):
        assert_matches_schema(pages, [schemas.get_output_fields(registry.TOOLS[name])])

    @settings(max_examples=3)
    @given(st.lists(st.integers(512, 900) | st.integers(512, 8_000), min_size=1, max_size=3))
    def check_budgets(budgets):
        for (name, arguments), unpaged in zip(read_calls, unpaged_results, strict=True):
            results, cursor = [], None
            while cursor or not results:
                budget = budgets[len(results) % len(budgets)]
                results.append(mcp_client.get_result(name, **arguments, token_budget=budget, cursor=cursor))
                assert_within_budget(results[-1], budget)
                cursor = results[-1]["structuredContent"]["next_cursor"]
                assert cursor is None or cursor in results[-1]["content"][0]["text"]
            assert merge_pages(join_fragments(results)) == merge_pages(unpaged), name

    check_budgets()


def test_document_is_paginated_as_text_fragments(mcp_client, read_calls):
    pages = mcp_client.get_pages("get_document", **dict(read_calls)["get_document"], token_budget=1_000)
    assert {page["format"] for page in pages} == {"text_fragment"}
    assert [page["complete"] for page in pages] == [False] * (len(pages) - 1) + [True]
    assert all(TEXT.startswith(page["text"], page["offset"]) for page in pages)
    assert (pages[0]["total_chars"], pages[0]["sha256"]) == (len(TEXT), hashlib.sha256(TEXT.encode()).hexdigest())


def test_errors_and_writes_respect_budget(mcp_client):
    assert_within_budget(mcp_client.get_result("timeline", entity="𝔊🙂" * 250, token_budget=512), 512)
    facts = [{"subject": f"Firm {n}", "predicate": "owns", "object": "Tallow"} for n in range(20)]
    result = mcp_client.get_result("remember", text="They all own Tallow.", facts=facts, token_budget=512)
    assert_within_budget(result, 512)
    assert result["structuredContent"]["awaiting_review"] >= 20
    assert "did not fit" in result["structuredContent"]["notes"][-1]


@pytest.mark.parametrize(
    ("tool", "arguments"), [("entity_facts", {"entity_id": "Corvane"}), ("changes", {"since": "2020"})]
)
def test_pages_read_one_snapshot_during_concurrent_writes(mcp_client, ledger, tool, arguments):
    ledger.import_rows(*((f"Person {n}", "works_at", "Corvane") for n in range(90)))
    unpaged, results = mcp_client.get_pages(tool, **arguments), []
    for result in mcp_client.iter_results(tool, **arguments, token_budget=8_000):
        results.append(result)
        ledger.assert_fact(f"Newcomer {len(results)}", "works_at", "Corvane", "2024")
        with ledger.write_transaction() as tx:
            decisions.retract_fact(tx, ledger.list_facts("Corvane")[-1].id)
    assert merge_pages(join_fragments(results)) == merge_pages(unpaged)
    assert len(unpaged[0].get("facts") or unpaged[0]["changes"]) == unpaged[0]["limit"]
    assert sum(map(len, merge_pages(unpaged).values())) == 90


def test_cursor_is_bound_to_knowledge_base_tool_and_arguments(
    mcp_client, create_mcp_client, company_ledger, ledger_factory
):
    arguments = {"entity": "Corvane", "limit": 1}
    cursor = mcp_client.call_tool("timeline", **arguments)["next_cursor"]
    error_messages = {
        mcp_client.get_error("neighbors", **arguments, cursor=cursor),
        mcp_client.get_error("timeline", **arguments, since="2001", cursor=cursor),
        mcp_client.get_error("timeline", **arguments, cursor=cursor[:20] + "AB"[cursor[20] == "A"] + cursor[21:]),
        mcp_client.get_error("timeline", **arguments, cursor="made up ☃"),
        create_mcp_client(ledger_factory()).get_error("timeline", **arguments, cursor=cursor),
    }
    assert [message.endswith("Start again without a cursor.") for message in error_messages] == [True]


def test_cursor_expires_after_erasure(mcp_client, company_ledger):
    cursor = mcp_client.call_tool("timeline", entity="Corvane", limit=1)["next_cursor"]
    erasure.erase_entity(company_ledger.conn, company_ledger.auth, company_ledger.get_entity("Ghent").id)
    assert "Start again" in mcp_client.get_error("timeline", entity="Corvane", limit=1, cursor=cursor)
