import pytest

from graph.documents import passages, versions
from graph.documents.queries import (
    DocumentFilter,
    count_documents_by_category,
    get_document,
    list_document_history,
    list_documents,
    read_original_file,
)
from graph.errors import ForbiddenError, InvalidInputError, InvalidStateError, NotFoundError
from graph.query.snapshot import open_snapshot
from graph.review import decisions, document_changes, queries, stale_evidence
from graph.services import documents
from graph.services.transactions import write_transaction

SENTENCE = "Ilse Varga works at Corvane."


def test_upload_creates_version_only_when_content_changes(document_client):
    outcomes = [document_client.upload_files({"report.txt": data})[0] for data in (b"One", b"One", b"Two")]
    assert [(o.status, o.version) for o in outcomes] == [("added", 1), ("unchanged", 1), ("updated", 2)]
    snapshot = document_client.ledger.open_snapshot()
    history = list_document_history(snapshot, outcomes[0].document_id)
    assert [read_original_file(snapshot, document) for document in history] == [b"Two", b"One"]


def test_same_filename_in_two_directories_creates_two_documents(document_client):
    first, second = document_client.upload_files({"a/report.txt": b"Same", "b\\report.txt": b"Same"})
    assert (second.path, second.status, second.document_id != first.document_id) == ("b/report.txt", "added", True)


def test_new_version_inherits_category_and_resets_date_when_text_changes(document_client):
    document_client.add_text("a.md", "One", category="plans", date="2024-03")
    recategorized_version = document_client.add_text("a.md", "One", category="archive").document
    rewritten_version = document_client.add_text("a.md", "Two").document
    assert [(d.category, d.document_date) for d in (recategorized_version, rewritten_version)] == [
        ("archive", "2024-03"),
        ("archive", None),
    ]


@pytest.mark.parametrize("path", ["", "/", "../a.md", "a/../../b.md", "a\nb.md", "x" * 601])
def test_add_text_rejects_invalid_path(document_client, path):
    with pytest.raises(InvalidInputError, match="The path is"):
        document_client.add_text(path, "Text")


def test_deleted_document_is_listed_separately_and_cannot_be_restored_to_occupied_path(document_client):
    old = document_client.add_text("a.md", "Old", category="plans").document
    document_client.delete_document(old.id)
    new = document_client.add_text("a.md", "New").document
    snapshot = document_client.ledger.open_snapshot()
    assert [[e.id for e in list_documents(snapshot, DocumentFilter(deleted=d))] for d in (False, True)] == [
        [new.id],
        [old.id],
    ]
    assert count_documents_by_category(snapshot) == {None: 1}
    with pytest.raises(NotFoundError):
        get_document(snapshot, old.id)
    with pytest.raises(InvalidStateError, match="Another document is now at"):
        document_client.restore_document(old.id)


def test_agent_update_is_pending_until_approved_and_attributed_to_agent(document_client, conn, ledger):
    document_client.add_text("a.md", "Old line")
    agent_auth = ledger.create_token_auth("Scribe")
    earlier, later = (document_client.add_text("a.md", text, auth=agent_auth) for text in ("First try", "# New\nline"))
    assert (later.status, document_client.read_text("a.md"), document_client.search_paths_by_keyword("new")) == (
        "waiting",
        "Old line",
        [],
    )
    assert [change.id for change in document_changes.list_pending_changes(ledger.open_snapshot())] == [later.change_id]
    assert document_changes.diff_pending_change(ledger.open_snapshot(), later.change_id)[1:] == [
        "-Old line",
        "+# New",
        "+line",
    ]
    with pytest.raises(InvalidStateError):
        documents.approve_document_change(conn, ledger.auth, earlier.change_id)
    documents.approve_document_change(conn, ledger.auth, later.change_id)
    hit = document_client.search("new").hits[0]
    assert (hit.document.version, hit.document.token_name, hit.passage.heading) == (2, "Scribe", "New")
    assert document_changes.count_pending_changes(ledger.open_snapshot()) == 0


@pytest.mark.parametrize(
    ("decide", "expected_paths"),
    [(documents.approve_document_change, []), (documents.decline_document_change, ["a.md"])],
)
def test_agent_removal_requires_user_decision(document_client, conn, ledger, decide, expected_paths):
    agent_auth = ledger.create_token_auth()
    change_id = documents.request_removal(
        conn, agent_auth, document_client.add_text("a.md", "Heron", auth=agent_auth).document.id
    )
    assert document_client.search_paths("heron") == ["a.md"]
    with pytest.raises(ForbiddenError):
        decide(conn, agent_auth, change_id)
    decide(conn, ledger.auth, change_id)
    assert document_client.search_paths("heron") == expected_paths


def test_token_cannot_delete_or_restore_document(document_client, conn, ledger):
    current_id, deleted_id = (document_client.add_text(path, "Text").document.id for path in ("a.md", "b.md"))
    document_client.delete_document(deleted_id)
    for operation, document_id in ((versions.delete_document, current_id), (versions.restore_document, deleted_id)):
        with (
            pytest.raises(ForbiddenError),
            write_transaction(conn, ledger.create_token_auth(), "test", permission="propose") as tx,
        ):
            operation(tx, document_id)


def test_quarantine_hides_documents_and_pending_changes(document_client, conn, ledger):
    untrusted_auth = ledger.create_token_auth()
    untrusted_document = document_client.add_text("planted.md", "Text", auth=untrusted_auth).document
    documents.request_removal(conn, untrusted_auth, untrusted_document.id)
    conn.execute("UPDATE tokens SET quarantined_at = now() WHERE id = %s", [untrusted_auth.token_id])
    snapshot = open_snapshot(conn, ledger.create_token_auth())
    assert (
        list_documents(snapshot, DocumentFilter())
        == document_changes.list_pending_changes(ledger.open_snapshot())
        == []
    )
    with pytest.raises(NotFoundError):
        get_document(snapshot, untrusted_document.id)


@pytest.fixture
def confirmed_document(document_client, ledger):
    """Return a document with one confirmed fact."""
    document = document_client.add_text(
        "team.md", f"# Plans\n\nNone yet.\n\n# Team\n\n{SENTENCE}", extract=True
    ).document
    document_client.run_jobs()
    with ledger.write_transaction("review.confirm") as tx:
        decisions.confirm_proposals(
            tx, [proposal.id for proposal in queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())]
        )
    assert len(ledger.describe_facts("Ilse Varga")) == 1
    return document


def test_find_passage_at_offset_locates_quote(confirmed_document, conn, ledger):
    row = conn.execute("SELECT * FROM observations WHERE kb = %s", [ledger.auth.kb]).fetchone()
    passage = passages.find_passage_at_offset(ledger.open_snapshot(), row.document_id, row.version, row.quote_start)
    assert (passage.heading, passage.text[row.quote_start - passage.start :]) == ("Team", SENTENCE)


def test_delete_removes_facts_and_restore_reinstates_them(confirmed_document, document_client, ledger):
    document_client.delete_document(confirmed_document.id)
    with pytest.raises(NotFoundError):
        ledger.describe_facts("Ilse Varga")
    document_client.restore_document(confirmed_document.id)
    assert len(ledger.describe_facts("Ilse Varga")) == 1


def test_evidence_is_stale_only_while_sentence_is_missing(confirmed_document, document_client, ledger):
    counts = []
    for text in ("Moved up.\nIlse Varga works\nat Corvane.", "Nobody.", "Still nobody.", SENTENCE):
        document_client.add_text("team.md", text)
        counts.append(
            (stale_evidence.count_stale_evidence(ledger.open_snapshot()), len(ledger.describe_facts("Ilse Varga")))
        )
    assert counts == [(0, 1), (1, 1), (1, 1), (0, 1)]


@pytest.mark.parametrize(
    ("resolve", "expected_fact_count"),
    [(stale_evidence.keep_stale_evidence, 1), (stale_evidence.withdraw_stale_evidence, 0)],
)
def test_stale_evidence_can_be_resolved_only_once(
    confirmed_document, document_client, conn, ledger, resolve, expected_fact_count
):
    document_client.add_text("team.md", "Nobody.")
    (item,) = stale_evidence.list_stale_evidence(ledger.open_snapshot())
    assert (item.quote, item.path, item.fact.subject_name) == (SENTENCE, "team.md", "Ilse Varga")
    with ledger.write_transaction() as tx:
        resolve(tx, item.observation_id)
    fact_count = conn.execute("SELECT FROM facts WHERE kb = %s AND invalidated_at IS NULL", [ledger.auth.kb]).rowcount
    assert (stale_evidence.count_stale_evidence(ledger.open_snapshot()), fact_count) == (0, expected_fact_count)
    with pytest.raises(InvalidStateError), ledger.write_transaction() as tx:
        resolve(tx, item.observation_id)
