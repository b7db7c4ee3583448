import re

from extract.services.documents import Upload, add_text, enqueue_uploads
from extract.services.job_handlers import run_all_jobs
from graph.documents.queries import resolve_document
from tests.support.web_client import get_public_id

FACTS_CSV = b"subject,predicate,object,valid_from\nIlse,works_at,Corvane,2019\nRui,works_at,Corvane,soon\n"


def add_document_and_get_path(ledger, text, auth=None):
    store_result = add_text(ledger.conn, auth or ledger.auth, "staff.md", text)
    return f"documents/{get_public_id(ledger, 'document', store_result.document.id)}"


def test_search_hit_is_highlighted_and_links_to_document_offset(web_client, ledger):
    add_document_and_get_path(ledger, "The <b>turbine</b> hums.")
    page = web_client.get("search", q="turbines").text
    assert '&lt;b&gt;<mark class="hit">turbine</mark>&lt;/b&gt;' in page
    link = re.search(r'href="([^"]*)#quote"', page)[1].replace("&amp;", "&")
    assert '<mark id="quote">The &lt;b&gt;turbine' in web_client.get(link).text


def test_deleting_document_removes_facts_and_restoring_returns_them(web_client, ledger):
    path = add_document_and_get_path(ledger, "Staff.\n\nIlse is one of Corvane's own.")
    fields = {"subject": "Ilse", "predicate": "works_at", "object": "Corvane"}
    assert web_client.post(f"{path}/fact", **fields, quote="Words that it lacks.").status_code == 400
    assert "Ilse works at Corvane" in web_client.submit_form(
        f"{path}/fact", **fields, quote="Ilse is one of Corvane's own."
    )
    assert "Ilse works at Corvane" not in web_client.submit_form(f"{path}/delete")
    assert "staff.md" in web_client.get_page_text("documents", show="deleted")
    assert "Ilse works at Corvane" in web_client.submit_form(f"{path}/restore")


def test_approved_agent_update_leaves_stale_evidence(web_client, ledger):
    path = add_document_and_get_path(ledger, "Ilse is one of us.")
    web_client.submit_form(
        f"{path}/fact", subject="Ilse", predicate="works_at", object="Corvane", quote="Ilse is one of us."
    )
    add_document_and_get_path(ledger, "Nobody is left.", ledger.create_token_auth())
    change = re.search(r'hx-get="(.*?/review/documents/.*?)"', web_client.get("review/documents").text)[1]
    assert "+Nobody is left." in web_client.get_page_text(change)
    web_client.submit_form(change, verdict="approve")
    assert "Ilse is one of us." in web_client.get_page_text(path, version=1)
    id = re.search(r'name="id" value="(.*?)"', web_client.get("review/stale").text)[1]
    assert "No stale evidence" in web_client.submit_form("review/stale", id=id, verdict="withdraw")
    assert "Ilse works at Corvane" not in web_client.get_page_text(path)


def test_uploaded_html_is_served_only_as_attachment(web_client, ledger):
    page = b"<html><body><p>A page with a script in it.</p><script>1</script></body></html>"
    web_client.submit_form("documents", files={"files": ("päge.html", page)})
    run_all_jobs(ledger.conn, ledger.auth.kb)
    original = web_client.get(re.search(r"documents/[\w-]{36}", web_client.get("documents").text)[0] + "/original")
    assert (original.content, original.headers["content-type"]) == (page, "application/octet-stream")
    assert original.headers["content-disposition"] == "attachment; filename*=UTF-8''p%C3%A4ge.html"


def test_import_shows_invalid_rows_and_writes_only_when_skipping_them(web_client, ledger):
    before, files = ledger.last_transaction_time, {"file": ("staff.csv", FACTS_CSV)}
    for step in ("preview", "import"):
        assert re.search("Row 3.*soon", web_client.submit_form("import/facts", files=files, step=step))
    assert ledger.last_transaction_time == before
    assert "1 new fact" in web_client.submit_form("import/facts", files=files, step="import the rest")
    assert ledger.describe_facts("Corvane") == ["Ilse works at Corvane (since 2019)"]


def test_ontology_is_previewed_and_imported(web_client):
    files = {"file": ("ships.ttl", b"<http://example.org/Ship> a <http://www.w3.org/2002/07/owl#Class> .")}
    assert "ship" in web_client.submit_form("import/ontology", files=files, step="preview")
    assert "Ship" not in web_client.get_page_text("ontology", kind="class")
    web_client.submit_form("import/ontology", files=files, step="import")
    assert "Ship" in web_client.get_page_text("ontology", kind="class")


def test_oversized_form_is_rejected_with_limit(web_client):
    response = web_client.post("documents/note", text="x" * (1 << 20))
    assert (response.status_code, "1,048,576 bytes" in response.text) == (413, True)


def test_manual_serves_every_page_and_blocks_path_traversal(web_client):
    chapters = re.findall(r'href="(/docs/.*?)"', web_client.get("/docs").text)
    assert "/docs/review" in chapters
    for chapter in chapters:
        assert "<h1 id=" in web_client.get(chapter).text
    assert web_client.get("/docs/%2E%2E/pyproject.toml").status_code == 404


def test_malformed_multipart_upload_returns_400(web_client):
    headers = {"Content-Type": "multipart/form-data; boundary=edge", "HX-Request": "true"}
    assert (
        web_client.http.post(web_client.resolve_path("documents"), content=b"garbled", headers=headers).status_code
        == 400
    )


def test_upload_lists_each_result_and_document_shows_warnings(web_client, ledger):
    uploads = [Upload("a.txt", "One \ufffd".encode()), Upload("b.zip", b"x")]
    enqueue_uploads(ledger.conn, ledger.auth, uploads)
    assert "Queued a.txt" in web_client.get_page_text("documents")
    run_all_jobs(ledger.conn, ledger.auth.kb)
    page_text = web_client.get_page_text("documents")
    assert "Added a.txt Characters that could not be decoded" in page_text
    assert "Failed b.zip Files of the type .zip" in page_text
    document_id = get_public_id(ledger, "document", resolve_document(ledger.open_snapshot(), "a.txt").id)
    assert "could not be decoded" in web_client.get_page_text(f"documents/{document_id}")
