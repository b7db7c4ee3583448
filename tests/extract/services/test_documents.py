import pytest

from extract.connectors.protocol import Upload
from extract.services import documents, extraction
from extract.services.notes import add_note
from graph.documents.queries import DocumentFilter, count_documents
from graph.errors import RateLimitError
from graph.jobs import queue
from graph.review.queries import count_pending_proposals
from graph.settings import get_settings

TEXT = "Ilse Varga works at Corvane."
UPLOADS = [Upload("a.txt", TEXT.encode())]
ADD_FUNCTIONS = {
    "text": lambda conn, auth, **options: documents.add_text(conn, auth, "a.txt", TEXT, **options),
    "files": lambda conn, auth, **options: list(documents.add_documents(conn, auth, UPLOADS, **options)),
    "job": lambda conn, auth, **options: documents.enqueue_uploads(conn, auth, UPLOADS, **options),
}


@pytest.mark.parametrize("add_document", ADD_FUNCTIONS.values(), ids=ADD_FUNCTIONS)
def test_unchanged_document_is_extracted_exactly_once(add_document, document_client, ledger, conn, auth):
    add_document(conn, auth)
    document_client.run_jobs()
    assert count_pending_proposals(ledger.open_snapshot()) == 0
    for _ in range(2):
        add_document(conn, auth, extract=True)
        add_document(conn, auth, extract=True)
        document_client.run_jobs()
    assert count_pending_proposals(ledger.open_snapshot()) == 1
    assert [job.kind for job in queue.list_jobs(conn, auth)].count("extract") == 1


def test_document_is_not_stored_if_queueing_extraction_fails(ledger, conn, auth, monkeypatch):
    monkeypatch.setattr(extraction, "_create_extraction_job", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(documents.add_documents(conn, auth, UPLOADS, extract=True))
    assert count_documents(ledger.open_snapshot(), DocumentFilter()) == 0


def test_pending_change_is_not_extracted(document_client, ledger, conn, auth):
    document_client.add_text("a.txt", "Earlier text.")
    assert document_client.add_text("a.txt", TEXT, auth=ledger.create_token_auth(), extract=True).status == "waiting"
    assert queue.list_unfinished_jobs(conn, auth.kb, "extract") == []


def test_write_quota_rejects_new_calls_but_not_queued_jobs(document_client, ledger, conn, monkeypatch):
    monkeypatch.setattr(get_settings(), "daily_writes", 1)
    token_auth = ledger.create_token_auth()
    document = documents.add_text(conn, token_auth, "b.txt", TEXT, extract=True).document
    for call_service in (
        *ADD_FUNCTIONS.values(),
        lambda conn, auth: documents.update_text(conn, auth, document.id, "New text."),
        lambda conn, auth: documents.add_from_url(conn, auth, "not a URL"),
        lambda conn, auth: extraction.enqueue_extraction(conn, auth, [document.id]),
        lambda conn, auth: add_note(conn, auth, TEXT),
    ):
        with pytest.raises(RateLimitError):
            call_service(conn, token_auth)
    document_client.run_jobs()
    assert count_pending_proposals(ledger.open_snapshot()) == 1
