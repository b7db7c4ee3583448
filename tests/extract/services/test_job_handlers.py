import pytest

from extract.connectors.protocol import Upload
from extract.services import documents, extraction, job_handlers
from graph.db.connection import connect
from graph.documents.queries import DocumentFilter, count_documents
from graph.errors import ForbiddenError, InvalidStateError, UnavailableError
from graph.jobs import queue
from graph.review import queries
from graph.search import indexing, reindex
from tests.support.document_client import build_pdf


def run_one_step(conn, kb, job_id):
    job = queue.get_job(conn, kb, job_id)
    return queue.run_job_steps(conn, job, job_handlers.JOB_STEPS[job.kind], 0)


def test_upload_job_reports_failed_files_and_stores_others(document_client, conn, auth):
    files = {
        "a.pdf": b"not one",
        "b.txt": b"Heron",
        "c.exe": b"MZ",
        "d.pdf": build_pdf("Plover"),
        "../e.txt": b"Up",
        "f.md": b" ",
    }
    job_id = documents.enqueue_uploads(conn, auth, [Upload(*file) for file in files.items()])
    job = job_handlers.run_job_to_completion(conn, auth.kb, job_id)
    assert (job.status, job.done, job.total, job.failed) == ("done", 6, 6, 4)
    reasons = {item.path: item.reason[:16] for item in queue.list_job_items(conn, auth, job_id, only_failed=True)}
    assert reasons == {
        "a.pdf": "The file is dama", "c.exe": "Files of the typ", "../e.txt": "The path is '../",
        "f.md": "The document con",
    }  # fmt: skip
    assert sorted(document_client.search_paths_by_keyword("heron plover")) == ["b.txt", "d.pdf"]


def test_interrupted_job_resumes_without_loss_or_duplicates(ledger, conn, auth, dsn, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BATCH_FILES", 2)
    job_id = documents.enqueue_uploads(conn, auth, [Upload(f"{n % 4}.txt", b"Text %d" % n) for n in range(5)])
    assert run_one_step(conn, auth.kb, job_id).done == 2
    with monkeypatch.context() as patch, pytest.raises(UnavailableError), connect(dsn) as terminated_conn:
        patch.setattr(
            queue,
            "record_item_outcomes",
            lambda conn, *_: conn.execute("SELECT pg_terminate_backend(pg_backend_pid())"),
        )
        run_one_step(terminated_conn, auth.kb, job_id)
    assert count_documents(ledger.open_snapshot(), DocumentFilter()) == 2
    job_handlers.run_job_to_completion(conn, auth.kb, job_id)
    assert [item.outcome for item in queue.list_job_items(conn, auth, job_id)] == ["added"] * 4 + ["updated"]


def test_job_runs_on_one_connection_at_a_time(conn, auth, dsn):
    job = queue.get_job(conn, auth.kb, documents.enqueue_uploads(conn, auth, [Upload("a.txt", b"Text")]))
    results = []
    with connect(dsn) as other_conn:
        queue.run_job_steps(conn, job, lambda *_: bool(results.append(run_one_step(other_conn, job.kb, job.id))), 0)
    assert results == [None]


@pytest.mark.parametrize("change", ["revoked_at = now()", "expires_at = now()", "bases = ARRAY[gen_random_uuid()]"])
def test_a_job_stops_when_its_token_is_no_longer_valid(ledger, conn, auth, change):
    agent = ledger.create_token_auth()
    job_id = documents.enqueue_uploads(conn, agent, [Upload("a.txt", b"Text")])
    conn.execute(f"UPDATE tokens SET {change} WHERE id = %s", [agent.token_id])
    assert "no longer has access" in job_handlers.run_job_to_completion(conn, auth.kb, job_id).error
    assert count_documents(ledger.open_snapshot(), DocumentFilter()) == 0


def test_extraction_reads_only_selected_documents_using_document_date(document_client, ledger, conn, auth):
    document_client.upload_files({"other.txt": b"Tomas Reyes works at Tallow."})
    memo = b"Date: 24 May 2023\n\n" + b"Nothing much happened here.\n\n" * 500 + b"Ilse Varga joined Corvane last year."
    documents.enqueue_uploads(conn, auth, [Upload("memo.txt", memo)], extract=True)
    document_client.run_jobs()
    (proposal,) = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    assert (proposal.statement.subject.name, str(proposal.statement.valid_from)) == ("Ilse Varga", "2022")
    assert memo.decode()[proposal.quotes[0].start :] == proposal.quotes[0].sentence


def test_extraction_resolves_quoted_mail_against_its_own_date(document_client, ledger, conn, auth):
    mail = (
        b"From: ilse@example.org\nSubject: Re: Hires\nDate: Tue, 9 Jul 2024 09:00:00 +0000\n\n"
        b"Ilse Varga joined Corvane yesterday.\n\n"
        b"On Fri, 2 Feb 2024 at 08:30, Bo Lind <bo@example.org> wrote:\n> Tomas Reyes joined Tallow Foods yesterday.\n"
    )
    documents.enqueue_uploads(conn, auth, [Upload("reply.eml", mail)], extract=True)
    document_client.run_jobs()
    proposals = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    starts = {proposal.statement.subject.name: str(proposal.statement.valid_from) for proposal in proposals}
    assert starts == {"Ilse Varga": "2024-07-08", "Tomas Reyes": "2024-02-01"}


def test_extraction_does_not_resolve_first_person_to_uploader(document_client, ledger):
    document_client.add_text("letter.txt", "I work at Corvane.", extract=True)
    document_client.run_jobs()
    assert queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter()) == []


def test_failed_extraction_reports_error_and_can_be_retried(document_client, ledger, conn, auth, monkeypatch):
    document = document_client.add_text("a.txt", "Ilse Varga works at Corvane.", extract=True).document
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "get_extractor", lambda *_: 1 / 0)
        document_client.run_jobs()
    status = extraction.get_extraction_status(ledger.open_snapshot(), document.id)
    assert (status.outcome, status.reason) == ("failed", "ZeroDivisionError: division by zero")
    queue.retry_job(conn, auth, status.job_id)
    document_client.run_jobs()
    assert (
        extraction.get_extraction_status(ledger.open_snapshot(), document.id).outcome,
        queries.count_pending_proposals(ledger.open_snapshot()),
    ) == ("read", 1)
    with pytest.raises(InvalidStateError):
        queue.retry_job(conn, auth, status.job_id)


def test_search_is_complete_during_reindex_with_concurrent_writes(document_client, conn, auth, monkeypatch):
    monkeypatch.setattr(indexing, "PASSAGES_PER_STEP", 3)
    document_client.upload_files({f"{n}.txt": b"Heron number %d" % n for n in range(7)})
    document_client.run_jobs()
    initial_time = document_client.ledger.last_transaction_time
    initial_hits = [(hit.passage.id, hit.score) for hit in document_client.search("heron 3").hits]
    job, count = reindex.start_reindex(conn, auth), 7
    assert reindex.start_reindex(conn, auth).id == job.id
    while not job.finished_at:
        job = run_one_step(conn, auth.kb, job.id)
        document_client.add_text(f"late{count}.txt", "Another heron")
        count += 1
        assert (
            len(document_client.search_paths_by_keyword("heron", limit=50))
            == len(document_client.search_paths("bird", alpha=1, limit=50))
            == count
        )
    assert [
        (hit.passage.id, hit.score) for hit in document_client.search("heron 3", as_of=initial_time).hits
    ] == initial_hits
    query = "SELECT generation FROM postings WHERE kb = %(kb)s UNION SELECT generation FROM vectors WHERE kb = %(kb)s"
    assert conn.execute(query, {"kb": auth.kb}).fetchall() == [(job.id + 1,)]


def test_model_change_requires_admin_and_loadable_model(ledger, conn, auth, tmp_path):
    with pytest.raises(ForbiddenError):
        reindex.start_reindex(conn, ledger.create_token_auth(), model=str(tmp_path))
    with pytest.raises(UnavailableError, match="cannot be loaded"):
        reindex.start_reindex(conn, auth, model=str(tmp_path))
    assert queue.list_jobs(conn, auth) == []


def test_quoted_message_resolves_relative_times_against_its_own_date(document_client, ledger):
    text = (
        "# Message from Tom, dated 2024-03-04\n\nIlse Varga joined Corvane yesterday.\n\n"
        "# Message from Ana, dated 2021-06-10\n\nTom Hale joined Tallow Labs yesterday.\n"
    )
    document_client.add_text("thread.md", text, extract=True)
    document_client.run_jobs()
    proposals = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    starts = {proposal.statement.subject.name: str(proposal.statement.valid_from) for proposal in proposals}
    assert starts == {"Ilse Varga": "2024-03-03", "Tom Hale": "2021-06-09"}
