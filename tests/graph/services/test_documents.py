"""Restoring, re-adding, moving and quarantining documents."""

import pytest

from extract.connectors import filesystem
from extract.services import documents as ingestion
from extract.services.notes import add_note as remember
from graph.auth import knowledge_bases, tokens
from graph.documents import queries as document_queries
from graph.documents.comparison import find_dropped_spans
from graph.errors import ForbiddenError
from graph.review import queries
from graph.services import documents, facts, quarantine, review
from graph.services.consistency import find_violations
from tests.support.ledger_client import LedgerClient
from tests.support.rdf import add_file, add_note, make_agent_fact, propose_facts

SENTENCE = "Ada Lind joined Corvane in March 2019."
FACT = make_agent_fact("Ada Lind", "works_at", "Corvane", "2019-03")
FACT_DESCRIPTIONS = ["Ada Lind works at Corvane (since 2019-03)"]


def list_pending_ids(ledger):
    return [proposal.id for proposal in queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())]


def get_token(ledger, token_auth):
    return tokens.get_manageable_token(ledger.conn, str(token_auth.token_id), None)


@pytest.fixture
def editor(ledger, user_factory):
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, user := user_factory(), "editor")
    return LedgerClient(
        ledger.conn, knowledge_bases.open_as_user(ledger.conn, user, str(ledger.auth.knowledge_base.id))
    )


@pytest.mark.parametrize("deleted_source", ["file", "note"])
def test_restore_queues_no_known_fact(ledger, document_client, deleted_source):
    ids = {"file": add_file(ledger, "a.md", SENTENCE, FACT), "note": add_note(ledger, SENTENCE, FACT, confirm=False)}
    document = document_client.add_text("a.md", f"{SENTENCE}\nMore.").document
    propose_facts(ledger, document, f"{SENTENCE}\nMore.", FACT, confirm=False)
    document_client.delete_document(ids[deleted_source])
    assert len(list_pending_ids(ledger)) == (1 if deleted_source == "file" else 0)
    document_client.restore_document(ids[deleted_source])
    assert (list_pending_ids(ledger), ledger.describe_facts("Ada Lind")) == ([], FACT_DESCRIPTIONS)


@pytest.mark.parametrize("decide", [None, review.reject_proposals, review.confirm_proposals])
def test_restore_does_not_duplicate_proposal_made_after_deletion(ledger, document_client, decide):
    document_client.delete_document(first_id := add_note(ledger, SENTENCE, FACT, confirm=False))
    second_id = add_note(ledger, SENTENCE, FACT, confirm=False)
    if decide:
        decide(ledger.conn, ledger.auth, list_pending_ids(ledger))
    expected_ids = list_pending_ids(ledger)
    document_client.restore_document(first_id)
    assert list_pending_ids(ledger) == expected_ids
    if decide is None:
        document_client.delete_document(second_id)
        assert list_pending_ids(ledger) == expected_ids


@pytest.mark.parametrize("is_retracted", [False, True])
def test_adding_deleted_file_again_keeps_its_decisions(ledger, document_client, is_retracted):
    document = document_client.add_text("a.md", SENTENCE).document
    propose_facts(ledger, document, SENTENCE, FACT)
    if is_retracted:
        facts.retract_fact(ledger.conn, ledger.auth, ledger.list_facts("Ada Lind")[0].id)
    document_client.delete_document(document.id)
    [outcome] = document_client.upload_files({"a.md": SENTENCE.encode()})
    propose_facts(ledger, document, SENTENCE, FACT, confirm=False)
    assert (outcome.status, outcome.document_id, list_pending_ids(ledger)) == ("added", document.id, [])
    query = "SELECT count(*) FROM facts WHERE kb = %(kb)s AND invalidated_at IS NULL"
    assert ledger.open_snapshot().fetch_count(query) == (0 if is_retracted else 1)
    assert find_violations(ledger.conn, ledger.auth) == []


def test_only_file_with_same_content_counts_as_moved(ledger, document_client, tmp_path):
    def add_and_delete_file(directory_name, text):
        (file := tmp_path / directory_name / "report.md").parent.mkdir(exist_ok=True)
        file.write_text(text)
        uploads = filesystem.read_uploads(ledger.conn, ledger.auth.kb, filesystem.scan_files([file]), None)
        [outcome] = ingestion.add_documents(ledger.conn, ledger.auth, uploads)
        file.unlink()
        return outcome.path

    assert add_and_delete_file("a", "Sales rose.") == "report.md"
    assert add_and_delete_file("b", "The boiler leaks.") == "b/report.md"
    assert add_and_delete_file("c", "Sales rose.") == "report.md"
    assert add_and_delete_file("c", "Sales rose again.") == "report.md"
    assert document_client.read_text("b/report.md") == "The boiler leaks."


def test_dropped_spans_cover_missing_sentences_and_rows():
    old_text = "# Plan\n\nAda joined. Bo left\nin May. Cy stays.\n\nx, 1\ny, 2"
    spans = find_dropped_spans(old_text, "# Plan\n\nAda\njoined. Cy stays.\n\nx, 1")
    assert [old_text[start:end] for start, end in spans] == ["Bo left", "in May.", "y, 2"]


def test_token_replaces_only_its_owners_notes(ledger, editor):
    note_id = add_note(ledger, "The launch is on 3 May.", auth=ledger.create_token_auth())
    public_id = ledger.auth.knowledge_base.ids.encode("document", note_id)
    with pytest.raises(ForbiddenError, match="only its owner's notes"):
        remember(ledger.conn, editor.create_token_auth(), "The launch is cancelled.", replaces=public_id)
    assert document_queries.get_document(ledger.open_snapshot(), note_id).replaced_by is None
    result = remember(ledger.conn, ledger.create_token_auth(), "The launch is cancelled.", replaces=public_id)
    assert document_queries.get_document(ledger.open_snapshot(), note_id).replaced_by == result.note.id


def test_quarantine_hides_only_what_token_wrote(ledger, document_client):
    agent, reader = ledger.create_token_auth(), ledger.create_token_auth("Reader")
    document_client.add_text("updated.md", "# Fruit\n\nKumquat by a user.")
    change_id = document_client.add_text("updated.md", "Kumquat by an agent.", auth=agent).change_id
    documents.approve_document_change(ledger.conn, ledger.auth, change_id)
    for path in ("same.md", "replaced.md", "own.md"):
        document_client.add_text(path, f"Kumquat in {path}.", auth=agent)
    document_client.upload_files({"same.md": b"Kumquat in same.md.", "replaced.md": b"Kumquat, replaced."})

    def read_visible_texts():
        snapshot = LedgerClient(ledger.conn, reader).open_snapshot()
        hits = document_client.search("Kumquat", auth=reader, alpha=0).hits
        return {hit.document.path: document_queries.read_document_text(snapshot, hit.document)[0] for hit in hits}

    original_texts = read_visible_texts()
    for _ in range(2):
        assert quarantine.quarantine_token(ledger.conn, get_token(ledger, agent), None).document_count == 1
        assert read_visible_texts() == {
            "updated.md": "# Fruit\n\nKumquat by a user.",
            "same.md": "Kumquat in same.md.",
            "replaced.md": "Kumquat, replaced.",
        }
        quarantine.release_token(ledger.conn, get_token(ledger, agent), None)
        assert read_visible_texts() == original_texts


def test_owner_lifts_only_own_quarantine_and_only_as_editor(ledger, editor):
    add_note(ledger, SENTENCE, FACT, auth=(agent := editor.create_token_auth()), confirm=False)
    conn, token, owner = ledger.conn, get_token(ledger, agent), editor.auth.user
    quarantine.quarantine_token(conn, token, owner)
    quarantine.release_token(conn, token, owner)
    for users in ([None], [ledger.auth.user], [owner, None]):
        for user in users:
            quarantine.quarantine_token(conn, token, user)
        with pytest.raises(ForbiddenError, match="admin or operator quarantined"):
            quarantine.release_token(conn, token, owner)
        assert quarantine.release_token(conn, token, None).proposal_count == 1
    quarantine.quarantine_token(conn, token, owner)
    knowledge_bases.set_member_role(conn, ledger.auth, owner, None)
    with pytest.raises(ForbiddenError, match="no longer an editor"):
        quarantine.release_token(conn, token, owner)
    assert list_pending_ids(ledger) == []
    quarantine.release_token(conn, token, None)
    with pytest.raises(ForbiddenError, match="no longer an editor"):
        quarantine.quarantine_token(conn, token, owner)
