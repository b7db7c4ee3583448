"""A test client for adding and searching documents, and builders for small files of each format."""

import io
from dataclasses import dataclass

from extract.services import documents, job_handlers
from graph.documents import queries, versions
from graph.query.snapshot import open_snapshot
from graph.search import retrieval
from tests.support.file_builders import build_pdf_from_streams, draw_text
from tests.support.ledger_client import LedgerClient


@dataclass
class DocumentClient:
    ledger: LedgerClient

    def add_text(self, path, text, *, auth=None, **options):
        return documents.add_text(self.ledger.conn, auth or self.ledger.auth, path, text, **options)

    def upload_files(self, files, *, auth=None, **options):
        uploads = [documents.Upload(path, data) for path, data in files.items()]
        return list(documents.add_documents(self.ledger.conn, auth or self.ledger.auth, uploads, **options))

    def run_jobs(self):
        job_handlers.run_all_jobs(self.ledger.conn, self.ledger.auth.kb)

    def search(self, query, *, auth=None, as_of=None, **options):
        return retrieval.search_passages(
            open_snapshot(self.ledger.conn, auth or self.ledger.auth, as_of=as_of), query, **options
        )

    def search_paths(self, query, **options):
        return [hit.document.path for hit in self.search(query, **options).hits]

    def search_paths_by_keyword(self, query, **options):
        return self.search_paths(query, alpha=0, **options)

    def read_text(self, path):
        snapshot = self.ledger.open_snapshot()
        return queries.read_document_text(snapshot, queries.resolve_document(snapshot, path))[0]

    def delete_document(self, document_id):
        with self.ledger.write_transaction("document.delete") as tx:
            versions.delete_document(tx, document_id)

    def restore_document(self, document_id):
        with self.ledger.write_transaction("document.restore") as tx:
            versions.restore_document(tx, document_id)


def serialize_office_document(document):
    """Return the bytes of a Word, PowerPoint or Excel document."""
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def build_pdf(*pages, trailer=""):
    """Return a PDF with one line of text on each page."""
    streams = (draw_text(line, 40, 700) if line else "0 0 90 90 re f" for line in pages)
    return build_pdf_from_streams(*streams, trailer=trailer)
