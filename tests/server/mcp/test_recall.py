"""Tests of `recall`, and of the tags, redaction and deduplication of `remember`."""

import json
from datetime import UTC, datetime

import pytest

from graph.auth import tokens
from graph.errors import UnavailableError
from graph.search import reranker
from graph.services import erasure, facts, quarantine
from server.mcp.token_budget import count_tokens

OWNER_QUESTION = "Who owns billing-api?"


def make_fact(subject, predicate, object, **fields):
    return {"subject": subject, "predicate": predicate, "object": object, **fields}


def list_texts(reply):
    return [passage["text"] for passage in reply["passages"]]


def list_statuses(reply):
    return [(fact["subject"], fact["status"]) for fact in reply["facts"]]


@pytest.fixture
def owner_note_ids(remember_and_confirm):
    """Record two successive owners of billing-api, and return the ids of their notes."""
    return [
        remember_and_confirm(
            f"{name} owns billing-api.",
            occurred_at=date,
            facts=[make_fact(name, "responsible_for", "billing-api", valid_from=date)],
        )["document_id"]
        for name, date in (("Ada Lind", "2024-01-10"), ("Rui Costa", "2024-06-03"))
    ]


def test_current_fact_leads_and_outdated_passage_links_to_successor(mcp_client, owner_note_ids):
    result = mcp_client.get_result("recall", query=OWNER_QUESTION)
    reply, text = result["structuredContent"], result["content"][0]["text"]
    assert list_statuses(reply) == [("Rui Costa", "current"), ("Ada Lind", "ended")]
    old_id, new_id = owner_note_ids
    assert [(row["document_id"], row["outdated"], row.get("superseded_by")) for row in reply["passages"]] == [
        (new_id, False, None),
        (old_id, True, new_id),
    ]
    assert (reply["period"], reply["facts"][0]["document_id"]) == (None, new_id)
    assert text.splitlines()[1].startswith("- Rui Costa responsible for billing-api (since 2024-06-03)")
    assert "OUTDATED by document:" in text


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "Who owned billing-api in March?"},
        {"query": "Who owned billing-api before the handover on 3 June 2024?"},
        {"query": "Who originally owned billing-api?"},
        {"query": OWNER_QUESTION, "at": "2024-03"},
        {"query": OWNER_QUESTION, "at": "2024-03-01T10:00:00Z"},
        {"query": OWNER_QUESTION, "since": "2024-01", "until": "2024-02"},
    ],
)
def test_question_about_the_past_leads_with_what_was_true_then(mcp_client, owner_note_ids, arguments):
    reply = mcp_client.call_tool("recall", **arguments)
    assert (reply["facts"][0]["subject"], list_texts(reply)[0]) == ("Ada Lind", "Ada Lind owns billing-api.")
    assert reply["period"]["text"]


def test_as_of_does_not_know_later_notes(mcp_client, ledger, owner_note_ids, remember_and_confirm):
    as_of = ledger.last_transaction_time.isoformat()
    before = mcp_client.call_tool("recall", query=OWNER_QUESTION, as_of=as_of)
    remember_and_confirm("Mia Chen owns billing-api.", facts=[make_fact("Mia Chen", "responsible_for", "billing-api")])
    assert mcp_client.call_tool("recall", query=OWNER_QUESTION, as_of=as_of) == before


def test_later_statement_without_fact_comes_first(mcp_client):
    for date, minutes in (("2024-05", 20), ("2024-09", 30), ("2024-01", 10)):
        mcp_client.call_tool("remember", text=f"The session timeout is {minutes} minutes.", occurred_at=date)
    texts = list_texts(mcp_client.call_tool("recall", query="What is the session timeout?"))
    assert texts == [f"The session timeout is {minutes} minutes." for minutes in (30, 20, 10)]


def test_replaced_note_and_retracted_fact_are_outdated(mcp_client, ledger, remember_and_confirm):
    old_id = mcp_client.call_tool("remember", text="Standup is in room 4.")["document_id"]
    new_id = mcp_client.call_tool("remember", text="Standup is in room 9.", replaces=old_id)["document_id"]
    passages = mcp_client.call_tool("recall", query="Where is standup?")["passages"]
    assert [(row["document_id"], row.get("superseded_by")) for row in passages] == [(new_id, None), (old_id, new_id)]

    remember_and_confirm("Ada Lind lives in Ghent.", facts=[make_fact("Ada Lind", "lives_in", "Ghent")])
    facts.retract_fact(ledger.conn, ledger.auth, ledger.list_facts("Ada Lind")[0].id)
    reply = mcp_client.call_tool("recall", query="Where does Ada Lind live?")
    assert reply["facts"] == []
    assert [row["outdated"] for row in reply["passages"] if "Ghent" in row["text"]] == [True]


def test_note_that_reports_an_end_is_not_outdated(mcp_client, remember_and_confirm):
    job = make_fact("Ada Lind", "works_at", "Corvane")
    remember_and_confirm("Ada Lind works at Corvane.", occurred_at="2023", facts=[job])
    ending = job | {"action": "end", "valid_to": "2024-05"}
    end_id = remember_and_confirm("Ada Lind left Corvane in May.", occurred_at="2024-06", facts=[ending])["document_id"]
    passages = mcp_client.call_tool("recall", query="Where does Ada Lind work?")["passages"]
    assert [(row["outdated"], row.get("superseded_by")) for row in passages] == [(False, None), (True, end_id)]


def test_pending_proposal_is_unreviewed(mcp_client):
    mcp_client.call_tool(
        "remember", text="Ada Lind lives in Ghent.", facts=[make_fact("Ada Lind", "lives_in", "Ghent")]
    )
    assert list_statuses(mcp_client.call_tool("recall", query="Where does Ada live?")) == [("Ada Lind", "unreviewed")]


def test_imported_facts_are_found_by_partial_name_predicate_and_second_hop(mcp_client, company_ledger):
    company_ledger.import_rows(("Priya Natarajan", "lives_in", "Leeds", "2022"))
    for question, expected in (
        ("Where does Priya live?", "Leeds"),
        ("Who is the chief financial officer?", "Priya Natarajan CFO of Corvane"),
        ("Where does the CFO of Corvane live?", "Priya Natarajan lives in Leeds"),
    ):
        assert expected in "".join(mcp_client.get_text("recall", query=question).splitlines()[1:3]), question


def test_former_name_finds_notes_that_use_the_new_one(mcp_client, owner_note_ids, remember_and_confirm):
    renaming = make_fact("billing-api", "renamed_to", "tollgate")
    remember_and_confirm("billing-api was renamed to tollgate.", occurred_at="2024-07", facts=[renaming])
    mcp_client.call_tool("remember", text="tollgate listens on port 8443.", occurred_at="2024-08")
    reply = mcp_client.call_tool("recall", query="Which port does billing-api listen on?")
    assert list_texts(reply)[0] == "tollgate listens on port 8443."


@pytest.mark.parametrize("query", ["xqzv blorp fnargle", "How do I bake sourdough bread?", "?!"])
def test_unrelated_query_returns_nothing(mcp_client, owner_note_ids, query):
    reply = mcp_client.call_tool("recall", query=query)
    assert (reply["facts"], reply["passages"]) == ([], [])
    assert mcp_client.call_tool("search_chunks", query=query)["chunks"] == []


def test_unknown_name_is_reported(mcp_client, owner_note_ids):
    notes = mcp_client.call_tool("recall", query="Who owns ledger-api?")["notes"]
    assert notes == ["No entity or passage has the name 'ledger-api'."]


def test_update_in_other_words_precedes_the_best_match(mcp_client):
    for date, text in (
        ("2024-01", "Uploads of delivery photos are capped at 5 MB."),
        ("2024-07", "Bumped the limit on proof-of-delivery images to 12 MB."),
        ("2024-09", "The office wifi is slow on Mondays."),
    ):
        mcp_client.call_tool("remember", text=text, occurred_at=date)
    texts = list_texts(mcp_client.call_tool("recall", query="What is the cap on photo uploads?"))
    assert ("12 MB" in texts[0], "5 MB" in texts[1]) == (True, True)


def test_excerpts_are_verbatim_and_pages_fit_the_budget_without_repeats(mcp_client, document_client):
    turns = [f"Ada: Turbine {number} needs {number + 2} litres of oil at each service." for number in range(30)]
    document_client.add_text("chat.txt", "\n".join(turns), date="2024-03-01")
    results = list(mcp_client.iter_results("recall", query="How much oil does turbine 17 need?", token_budget=800))
    assert max(count_tokens(json.dumps(result, separators=(",", ":"))) for result in results) <= 800
    texts = [text for result in results for text in list_texts(result["structuredContent"])]
    assert texts[0] == turns[17]
    assert len(results) > 1 and len(set(texts)) == len(texts) and set(texts) <= set(turns)


def test_briefing_has_each_section_and_omits_outdated_notes(mcp_client, ledger, owner_note_ids):
    next_year = datetime.now(UTC).year + 1
    ledger.import_rows(
        ("Apollo", "deadline", f"{next_year}-03-01"), ("Corvane", "chose", "Postgres", "2024-02"),
        ("Mia Chen", "cfo_of", "Corvane", "2020"), ("Tom Berg", "cfo_of", "Corvane", "2020"),
    )  # fmt: skip
    reply = mcp_client.call_tool("recall")
    assert {(fact["section"], fact["subject"]) for fact in reply["facts"]} == {
        ("conflicts", "Mia Chen"), ("conflicts", "Tom Berg"), ("deadlines", "Apollo"), ("decisions", "Corvane"),
        ("changes", "Rui Costa"), ("changes", "Ada Lind"),
    }  # fmt: skip
    assert list_texts(reply) == ["Rui Costa owns billing-api."]
    reply = mcp_client.call_tool("recall", entities=["Apollo"])
    assert (list_statuses(reply), reply["passages"]) == ([("Apollo", "current")], [])
    reply = mcp_client.call_tool("recall", query="What happened in January 2024?")
    assert list_texts(reply) == ["Ada Lind owns billing-api."]


def test_tags_and_dates_filter_recall_and_search(mcp_client, ledger, remember_and_confirm):
    for city, tag, date in (("Ghent", "Web", "2024-01-05"), ("Porto", "mobile", "2024-02-05")):
        fact = make_fact(f"{city} Labs", "headquartered_in", city)
        note = remember_and_confirm(f"{city} Labs is based in {city}.", tags=[tag], occurred_at=date, facts=[fact])
    for arguments in ({"query": "Where are the labs based?"}, {}):
        reply = mcp_client.call_tool("recall", tags=["WEB"], **arguments)
        assert (list_statuses(reply), list_texts(reply)) == (
            [("Ghent Labs", "current")],
            ["Ghent Labs is based in Ghent."],
        )
    for arguments in (
        {"tags": ["mobile", "other"]},
        {"since": "2024-02"},
        {"since": "2024-02-05", "until": "2024-02-05"},
    ):
        chunks = mcp_client.call_tool("search_chunks", query="labs", **arguments)["chunks"]
        assert [chunk["document_id"] for chunk in chunks] == [note["document_id"]]
    erasure.erase_document(ledger.conn, ledger.auth, ledger.open_snapshot().ids.decode("document", note["document_id"]))
    assert ledger.open_snapshot().fetch_rows("SELECT tag FROM document_tags WHERE kb = %(kb)s", str) == ["web"]


def test_same_note_is_stored_once_a_day_and_recalled_once(mcp_client):
    first, second, later = (
        mcp_client.call_tool("remember", text="Deploys are frozen.", occurred_at=date, tags=[tag])["document_id"]
        for date, tag in (("2024-03-01T09:00Z", "a"), ("2024-03-01T17:00Z", "b"), ("2024-06-01", "a"))
    )
    assert first == second != later
    for tags, expected_id in (([], later), (["b"], first)):
        passages = mcp_client.call_tool("recall", query="Are deploys frozen?", tags=tags)["passages"]
        assert [passage["document_id"] for passage in passages] == [expected_id]


def test_note_repeated_after_a_reversal_is_a_new_note(mcp_client):
    texts = ("Staging is down.", "Lunch is at noon.", "Staging is down.", "Staging is up.", "Staging is down.")
    ids = [mcp_client.call_tool("remember", text=text)["document_id"] for text in texts]
    assert ids[0] == ids[2] != ids[4]


def test_remember_redacts_secret_and_rejects_it_in_facts(mcp_client):
    text = "The staging password is Tr0ub4dor&3."
    error = mcp_client.get_error("remember", text=text, facts=[make_fact("staging", "uses", "Tr0ub4dor&3")])
    assert "facts contains a key, token or password" in error and "Tr0ub4dor" not in error
    reply = mcp_client.call_tool("remember", text=text)
    assert reply["redacted"] == ["Password or Secret"] and "Redacted 1 secret" in reply["notes"][-1]
    stored_text = mcp_client.call_tool("get_document", document_id=reply["document_id"])["text"]
    assert stored_text == "The staging password is [REDACTED]."


def test_quarantined_notes_and_proposals_are_hidden(create_mcp_client, ledger):
    writer, reader = create_mcp_client(), create_mcp_client()
    writer.call_tool("remember", text="Ada Lind lives in Ghent.", facts=[make_fact("Ada Lind", "lives_in", "Ghent")])
    token_id = tokens.authenticate_token(
        ledger.conn, writer.token, str(ledger.auth.knowledge_base.id), "test"
    ).auth.token_id
    quarantine.quarantine_token(ledger.conn, tokens.get_manageable_token(ledger.conn, str(token_id), None), None)
    for arguments in ({"query": "Where does Ada Lind live?"}, {}):
        assert "Ghent" not in json.dumps(reader.get_result("recall", **arguments))


def test_recall_works_without_the_reranker_and_says_so(mcp_client, owner_note_ids, monkeypatch):
    def fail_to_load(**_):
        raise UnavailableError("The model is still loading.")

    monkeypatch.setattr(reranker, "load_reranker", fail_to_load)
    reply = mcp_client.call_tool("recall", query=OWNER_QUESTION)
    assert reply["facts"][0]["subject"] == "Rui Costa"
    assert reply["notes"] == ["These results are not reranked. The model is still loading."]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"at": "2024", "since": "2023"}, "at cannot be combined"),
        ({"since": "soon"}, "since is 'soon'"),
        ({"entities": ["Nobody"]}, "No entity is called 'Nobody'"),
        ({"tags": [" "]}, "A tag"),
        ({"query": "x" * 2_001}, "the limit is 2,000"),
    ],
)
def test_invalid_argument_is_named(mcp_client, arguments, expected_message):
    assert expected_message in mcp_client.get_error("recall", **arguments)
