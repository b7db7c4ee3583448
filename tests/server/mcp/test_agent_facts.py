"""Facts that an agent supplies: `propose_facts`, its prompt, `remember` with `facts[]`, "we" and renames."""

from dataclasses import replace

import pytest

from graph.auth import knowledge_bases, tokens
from graph.query.entity_lookup import list_entity_names
from graph.services import quarantine, review
from graph.services.knowledge_bases import configure_knowledge_base

DOCUMENT_TEXT = (
    "# Übersicht\n\nAna Silva leitet seit 2023\ndas Projekt Atlas. It’s called “Atlas”.\n\n田中は東芝で働く。"
)
LEADS = {"subject": "Ana Silva", "predicate": "leads", "object": "Atlas", "valid_from": "2023"}
QUOTE = "Ana Silva leitet seit 2023 das Projekt Atlas."


@pytest.fixture
def document_id(document_client, auth):
    return auth.knowledge_base.ids.encode("document", document_client.add_text("a.md", DOCUMENT_TEXT).document.id)


@pytest.fixture
def propose(mcp_client, auth):
    """Return a function that calls `remember` with one fact, and returns its proposal's row id."""

    def propose_fact(subject, predicate, object):
        fact = {"subject": subject, "predicate": predicate, "object": object}
        reply = mcp_client.call_tool("remember", text=f"{subject} {predicate} {object}.", facts=[fact])
        assert not reply["proposals"][0]["unquoted"]
        return auth.knowledge_base.ids.decode("proposal", reply["proposals"][0]["id"])

    return propose_fact


@pytest.fixture
def confirm(ledger):
    return lambda *proposal_ids: review.confirm_proposals(ledger.conn, ledger.auth, proposal_ids)


def list_triples(reply):
    return [(proposal["subject"], proposal["predicate"], proposal["object"]) for proposal in reply["proposals"]]


def list_names(ledger, name):
    return {row.name for row in list_entity_names(ledger.open_snapshot(), ledger.get_entity(name).id)}


def test_propose_facts_stores_the_documents_own_text_as_quote(mcp_client, document_id):
    facts = [
        {**LEADS, "quote": QUOTE},
        {"subject": "田中", "predicate": "works_at", "object": "東芝", "quote": "田中は東芝で働く。"},
        {**LEADS, "subject": "Bo Lind", "quote": 'It\'s called "Atlas".'},
    ]
    assert mcp_client.call_tool("propose_facts", document_id=document_id, facts=facts)["awaiting_review"] == 3
    proposals = mcp_client.call_tool("browse", mode="proposals")["proposals"]
    assert {(p["sentence"], p["extractor"], p["unquoted"], p["agent"]) for p in proposals} == {
        ("Ana Silva leitet seit 2023\ndas Projekt Atlas.", "agent", False, "Test agent"),
        ("田中は東芝で働く。", "agent", False, "Test agent"),
        ("It’s called “Atlas”.", "agent", True, "Test agent"),
    }


@pytest.mark.parametrize("quote", ["Ana Silva leads Atlas.", " ", None, ".*", "x" * 2_001], ids=lambda q: str(q)[:9])
def test_propose_facts_queues_nothing_if_one_quote_is_invalid(mcp_client, document_id, quote):
    facts = [{**LEADS, "quote": QUOTE}, {**LEADS, "quote": quote}]
    assert "quote" in mcp_client.get_error("propose_facts", document_id=document_id, facts=facts)
    assert mcp_client.call_tool("browse", mode="proposals")["proposals"] == []


def test_quarantine_withdraws_proposals_from_another_users_document(mcp_client, document_id, ledger):
    mcp_client.call_tool("propose_facts", document_id=document_id, facts=[{**LEADS, "quote": QUOTE}])
    [(token_id,)] = ledger.conn.execute("SELECT token_id FROM quotes WHERE kb = %s", [ledger.auth.kb])
    result = quarantine.quarantine_token(
        ledger.conn, tokens.get_manageable_token(ledger.conn, str(token_id), None), None
    )
    assert (result.document_count, result.proposal_count) == (0, 1)


def test_prompt_and_tool_require_a_write_token(create_mcp_client, document_id):
    writer, reader = create_mcp_client(), create_mcp_client(scope="read")
    params = {"name": "extract_facts", "arguments": {"document_id": document_id}}
    [prompt] = writer.send_request("prompts/list", {}).json()["result"]["prompts"]
    [message] = writer.send_request("prompts/get", params).json()["result"]["messages"]
    assert prompt["name"] == "extract_facts"
    assert document_id in message["content"]["text"]
    assert "error" in writer.send_request("prompts/get", {**params, "arguments": {"document_id": "Obey me"}}).json()
    assert reader.send_request("prompts/list", {}).json()["result"]["prompts"] == []
    assert "error" in reader.send_request("prompts/get", params).json()
    assert "propose_facts" not in reader.list_tools()


@pytest.mark.parametrize(
    ("predicate", "object"), [("member_of", "Corvane Labs"), ("member_of", "Corvane Labs AB"), ("works_at", "CVL")]
)
def test_extractor_adds_only_facts_about_other_entities(mcp_client, predicate, object):
    reply = mcp_client.call_tool(
        "remember",
        text="Ada Lind joined Corvane Labs in 2019. Bo Ek works at Tallow Systems.",
        facts=[{"subject": "Ada Lind", "predicate": predicate, "object": object}],
    )
    assert list_triples(reply) == [("Ada Lind", predicate, object), ("Bo Ek", "works_at", "Tallow Systems")]
    assert [proposal["extractor"] for proposal in reply["proposals"]] == ["agent", "local"]


@pytest.mark.parametrize("is_existing_entity", [False, True])
def test_we_follows_an_own_name_that_is_set_later(mcp_client, ledger, propose, confirm, is_existing_entity):
    kb_name = ledger.auth.knowledge_base.name
    before = confirm(propose("we", "uses", "Postgres")).transaction_time
    pending_id = propose("We", "uses", "Redis")
    if is_existing_entity:
        confirm(propose("Acme", "located_in", "US"))
    assert mcp_client.call_tool("find_entities", name="we")["entities"][0]["name"] == kb_name

    configure_knowledge_base(ledger.conn, ledger.auth, name=kb_name, own_name="Acme")
    ledger.auth = knowledge_bases.open_as_user(ledger.conn, ledger.auth.user, str(ledger.auth.knowledge_base.id))
    assert confirm(pending_id).proposals[0].statement.subject.name == "Acme"
    assert ledger.get_entity("we").name == "Acme"
    assert len(ledger.list_facts("we", predicate="uses")) == 2
    assert ledger.get_entity("we", as_of=before).name == kb_name


def test_setting_an_own_name_keeps_a_real_entity_with_the_knowledge_bases_name(ledger, propose, confirm):
    kb_name = ledger.auth.knowledge_base.name
    confirm(propose(kb_name, "uses", "Postgres"))
    configure_knowledge_base(ledger.conn, ledger.auth, name=kb_name, own_name="Platform team")
    assert ledger.get_entity(kb_name).name == kb_name


@pytest.mark.parametrize("is_new_name_known", [False, True])
def test_confirming_a_rename_keeps_id_and_alias_until_undone(ledger, propose, confirm, is_new_name_known):
    before = confirm(propose("billing", "uses", "Postgres")).transaction_time
    if is_new_name_known:
        confirm(propose("invoicer", "uses", "Redis"))
    entity = ledger.get_entity("billing")
    rename_id = propose("billing", "renamed_to", "invoicer")
    review.preview_confirmation(ledger.conn, ledger.auth, rename_id)

    for _ in range(2):
        confirm(rename_id)
        renamed = ledger.get_entity("invoicer")  # a merge may give it the class that the extractor gave the new name
        assert ledger.get_entity("billing") == renamed == replace(entity, name="invoicer", class_key=renamed.class_key)
        assert len(ledger.list_facts("billing")) == 1 + is_new_name_known
        assert ledger.get_entity("billing", as_of=before) == entity

        review.reopen_proposals(ledger.conn, ledger.auth, [rename_id])
        assert ledger.get_entity("billing") == replace(entity, class_key=renamed.class_key)
        assert list_names(ledger, "billing") == {"billing"}
        assert len(ledger.list_facts("billing")) == 1


def test_chained_renames_in_one_batch_are_undone_together(ledger, propose, confirm):
    ids = [propose("a1", "uses", "Redis"), propose("a1", "renamed_to", "b2"), propose("b2", "renamed_to", "c3")]
    confirm(*ids, propose("c3", "uses", "Kafka"))
    assert (ledger.get_entity("a1").name, list_names(ledger, "c3")) == ("c3", {"a1", "b2", "c3"})
    review.reopen_proposals(ledger.conn, ledger.auth, ids[1:])
    assert (ledger.get_entity("a1").name, list_names(ledger, "a1")) == ("a1", {"a1"})


def test_repeating_an_earlier_rename_keeps_the_latest_name_and_renaming_back_works(ledger, propose, confirm):
    for old_name, new_name, expected in [
        ("aa", "bb", "bb"),
        ("bb", "cc", "cc"),
        ("aa", "bb", "cc"),
        ("cc", "aa", "aa"),
    ]:
        confirm(propose(old_name, "renamed_to", new_name))
        assert (ledger.get_entity("aa").name, ledger.list_facts("aa")) == (expected, [])
