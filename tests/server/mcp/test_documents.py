import pytest

from graph.review import document_changes
from tests.support.document_client import DocumentClient, build_pdf


@pytest.fixture
def documents_client(create_mcp_client):
    return create_mcp_client(query="?tools=documents", name="Librarian")


def test_search_hit_has_contract_fields_and_document_offsets(document_client, mcp_client):
    document_client.upload_files(
        {"papers/birds.pdf": build_pdf("Owls hunt at night.", "Herons wade in rivers.")}, date="2024-03"
    )
    result = mcp_client.call_tool("search_chunks", query="herons")
    hit = result["chunks"][0]
    assert (result["limit"], result["limit_reached"], result["next_cursor"]) == (6, False, None)
    expected = {"filename": "birds.pdf", "seq": 1, "page": 2, "truncated": False, "date": "2024-03", "agent": None}
    assert expected.items() <= hit.items()
    document = mcp_client.call_tool("get_document", document_id=hit["document_id"])
    assert document["text"][hit["start"] : hit["end"]] == hit["text"] == "Herons wade in rivers."
    assert hit["document_id"] in mcp_client.get_text("search_chunks", query="herons")


def test_search_returns_same_six_chunks_with_and_without_budget(document_client, mcp_client):
    document_client.upload_files({f"{n}.txt": b"Herons wade. " * (n + 1) for n in range(9)})
    unpaged = mcp_client.call_tool("search_chunks", query="herons")
    pages = mcp_client.get_pages("search_chunks", query="herons", token_budget=1_200)
    assert (len(unpaged["chunks"]), unpaged["limit_reached"], len(pages) > 1) == (6, True, True)
    assert [chunk for page in pages for chunk in page["chunks"]] == unpaged["chunks"]


def test_search_shows_note_agent_and_proposal_statuses(mcp_client):
    note_id = mcp_client.call_tool("remember", text="Ilse Varga works at Corvane.")["document_id"]
    mcp_client.call_tool("remember", text="Never mind that.", replaces=note_id)
    text = mcp_client.get_text("search_chunks", query="Corvane")
    assert all(part in text for part in ("OUTDATED", "by owner@example.org via Test agent", "proposals: 1 pending"))


def test_get_document_paginates_long_text(document_client, mcp_client, auth):
    text = "A line of the log.\n" * 1_500
    document_id = auth.knowledge_base.ids.encode("document", document_client.add_text("log.txt", text).document.id)
    pages = mcp_client.get_pages("get_document", document_id=document_id)
    assert [(len(page["text"]), page["truncated"]) for page in pages] == [(24_000, True), (4_500, False)]


def test_get_document_hides_deleted_and_foreign_documents(document_client, mcp_client, auth, ledger_factory):
    document = document_client.add_text("a.md", "Heron").document
    as_of, document_id = (
        mcp_client.call_tool("search_chunks", query="heron")["as_of"],
        auth.knowledge_base.ids.encode("document", document.id),
    )
    document_client.delete_document(document.id)
    assert mcp_client.call_tool("get_document", document_id=document_id, as_of=as_of)["text"] == "Heron"
    other_ledger = ledger_factory()
    foreign_id = other_ledger.auth.knowledge_base.ids.encode(
        "document", DocumentClient(other_ledger).add_text("a.md", "Secret").document.id
    )
    errors = {mcp_client.get_error("get_document", document_id=id) for id in (document_id, foreign_id, "made-up")}
    assert errors == {"No document with that id in this knowledge base."}


def test_search_docs_searches_only_manual(document_client, mcp_client):
    document_client.add_text("a.md", "Quokka reindex")
    assert mcp_client.call_tool("search_docs", query="quokka")["sections"] == []
    assert mcp_client.call_tool("search_docs", query="scanned PDF OCR")["sections"][0]["page"] == "documents"


def test_agent_adds_document_but_changes_need_review(documents_client, document_client, ledger):
    added = documents_client.call_tool(
        "add_document", filepath="ops/run.md", content="Restart the heron.", category="ops"
    )
    assert (added["status"], document_client.search_paths("heron")) == ("added", ["ops/run.md"])
    for tool, arguments in (
        ("add_document", {"filepath": "./ops/run.md", "content": "Other"}),
        ("update_document", {"document_id": added["document_id"], "content": "Other"}),
        ("remove_document", {"filepath": "ops/run.md"}),
    ):
        reply = documents_client.call_tool(tool, **arguments)
        assert (reply["status"], reply["notes"][0][:15]) == ("waiting", "Awaiting review")
        assert (
            document_client.read_text("ops/run.md"),
            document_changes.count_pending_changes(ledger.open_snapshot()),
        ) == ("Restart the heron.", 1)


def test_read_token_gets_only_evaluate_retrieval(create_mcp_client):
    reader = create_mcp_client(query="?tools=documents", scope="read")
    assert reader.list_tools().keys() - create_mcp_client(scope="read").list_tools().keys() == {"evaluate_retrieval"}
    assert "read scope" in reader.get_error("add_document", filepath="a.md", content="Text")


def test_add_from_url_rejects_loopback_url(documents_client, server_url):
    assert "not on the public internet" in documents_client.get_error("add_from_url", url=f"{server_url}/healthz")


def test_reindex_documents_reuses_running_job(documents_client, document_client):
    document_client.add_text("a.md", "Heron")
    assert (
        documents_client.call_tool("reindex_documents")["job_id"]
        == documents_client.call_tool("reindex_documents")["job_id"]
    )


def test_evaluate_retrieval_returns_means_and_ranks(documents_client, document_client):
    document_client.upload_files({"a.txt": b"heron heron", "b.txt": b"heron and some other birds", "c.txt": b"owl"})
    cases = [
        {"query": "heron", "expected_filepath": "a.txt"},
        {"query": "heron", "expected": ["b.txt", "c.txt"]},
        {"query": "heron", "expected": "c.txt"},
    ]
    report = documents_client.call_tool("evaluate_retrieval", test_cases=cases, hybrid_alpha=0)
    assert [query["rank"] for query in report["queries"]] == [1, 2, None]
    assert (report["mrr"], report["recall"], report["ndcg"]) == (0.5, 0.5, 0.4623)
    invalid_cases = [{"query": "heron", "expected": "z.txt"}]
    assert "Test case 1: No document is at" in documents_client.get_error(
        "evaluate_retrieval", test_cases=invalid_cases
    )
