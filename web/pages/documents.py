"""The document list, the forms that add documents, and their background jobs.

Readers and models are imported inside the routes, so that the server starts without loading them.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from starlette.datastructures import UploadFile

from graph.documents import queries
from graph.documents.versions import DocumentKind
from graph.jobs import queue
from graph.query.snapshot import Snapshot
from graph.review import provenance
from web.context import KnowledgeBasePageContext
from web.dependencies import EditorContext, RequestedSnapshot, UploadForm, ViewerContext
from web.errors import validate_parameters
from web.parameters import FormFlag, FormText, Integer, Parameters, Text
from web.templating import format_count

router = APIRouter(prefix="/kb/{kb_id}")

PAGE_SIZE = 50
MAX_UPLOAD_BYTES = 500 << 20
MAX_JOBS = 5
MAX_FAILED_ITEMS = 20
MAX_LISTED_UPLOADS = 100
UPLOAD_RESULT_LIFETIME = timedelta(minutes=10)


class DocumentListQuery(Parameters):
    show: Literal[DocumentKind, "deleted"] | None = None
    category: Text = ""
    path: Text = ""
    before: Integer = 0


class UploadFields(Parameters):
    folder: Text = ""
    category: Text = ""
    date: Text = ""
    extract: bool = False


@router.get("/documents")
def list_documents(
    ctx: ViewerContext, snapshot: RequestedSnapshot, query: Annotated[DocumentListQuery, Query()]
) -> Response:
    return ctx.render("documents/documents.html", **_load_document_list(ctx, snapshot, query))


@router.get("/documents/shelf")
def refresh_document_list(
    ctx: ViewerContext, snapshot: RequestedSnapshot, query: Annotated[DocumentListQuery, Query()]
) -> Response:
    """Render only the jobs and the list. The page polls this route while a job is running."""
    return ctx.render("documents/list.html", **_load_document_list(ctx, snapshot, query))


@router.post("/documents", max_body_size=MAX_UPLOAD_BYTES)
def upload_documents(form: UploadForm, ctx: EditorContext) -> Response:
    from extract.connectors.protocol import Upload
    from extract.readers.documents.formats import MAX_FILE_BYTES
    from extract.services.documents import enqueue_uploads

    fields = validate_parameters(UploadFields, form)
    directory = fields.folder.strip("/")
    path_prefix = f"{directory}/" if directory else ""
    uploads = (
        Upload(path_prefix + file.filename, file.file.read(MAX_FILE_BYTES + 1), fields.category or None)
        for file in form.getlist("files")
        if isinstance(file, UploadFile) and file.filename
    )
    enqueue_uploads(ctx.conn, ctx.auth, uploads, date=fields.date or None, extract=fields.extract)
    return ctx.redirect(ctx.build_url("documents"))


@router.get("/documents/note")
def show_note_form(ctx: EditorContext) -> Response:
    return ctx.render("documents/note.html")


@router.post("/documents/note")
def add_note(ctx: EditorContext, text: FormText = "", date: FormText = "") -> Response:
    from extract.services import notes

    result = notes.add_note(ctx.conn, ctx.auth, text, occurred_at=date or None)
    pending_count = sum(enqueued.proposal.status == "pending" for enqueued in result.proposal_results)
    if pending_count:
        review_url = ctx.build_url("review", document=ctx.ids.encode("document", result.note.id))
        return ctx.redirect(review_url, f"The note is saved, with {format_count(pending_count, 'proposal')}.")
    return ctx.redirect(
        ctx.build_object_url("document", result.note.id), "The note is saved. No new fact was found in it."
    )


@router.get("/documents/address")
def show_url_form(ctx: EditorContext) -> Response:
    return ctx.render("documents/url.html")


@router.post("/documents/address")
def add_from_url(ctx: EditorContext, url: FormText = "", date: FormText = "", extract: FormFlag = False) -> Response:
    from extract.services import documents

    result = documents.add_from_url(ctx.conn, ctx.auth, url, date=date or None, extract=extract)
    return ctx.redirect(ctx.build_object_url("document", result.document.id), f"The page is {result.status}.")


@router.post("/documents/reindex")
def reindex_documents(ctx: EditorContext) -> Response:
    from graph.search.reindex import start_reindex

    start_reindex(ctx.conn, ctx.auth)
    return ctx.redirect(ctx.build_url("documents"), "The index is being rebuilt. Search keeps working meanwhile.")


@router.post("/jobs/{job_id}/retry")
def retry_job(ctx: EditorContext, job_id: Integer) -> Response:
    queue.retry_job(ctx.conn, ctx.auth, job_id)
    return ctx.redirect(ctx.build_url("documents"), "The job is queued again.")


def _load_document_list(ctx: KnowledgeBasePageContext, snapshot: Snapshot, query: DocumentListQuery) -> dict[str, Any]:
    kind = None if query.show == "deleted" else query.show
    document_filter = queries.DocumentFilter(kind, query.category or None, query.path or None, query.show == "deleted")
    documents = queries.list_documents(snapshot, document_filter, before=query.before or None, limit=PAGE_SIZE + 1)
    filter_params = query.model_dump(exclude={"before"})
    next_url = None
    if len(documents) > PAGE_SIZE:
        documents = documents[:PAGE_SIZE]
        next_url = ctx.build_url("documents", before=documents[-1].id, **filter_params)
    note_ids = [document.id for document in documents if document.kind == "note"]
    return {
        "snapshot": snapshot,
        "documents": documents,
        "note_excerpts": provenance.get_note_excerpts(snapshot, note_ids),
        "next_url": next_url,
        "refresh_url": ctx.build_url("documents", "shelf", before=query.before or None, **filter_params),
        "jobs": [(job, _list_reported_items(ctx, job)) for job in queue.list_jobs(ctx.conn, ctx.auth, limit=MAX_JOBS)],
    }


def _list_reported_items(ctx: KnowledgeBasePageContext, job: queue.Job) -> list[queue.JobItem]:
    """List the failed items of `job` and then, for a recent upload, its other files."""
    items = (
        queue.list_job_items(ctx.conn, ctx.auth, job.id, only_failed=True, limit=MAX_FAILED_ITEMS) if job.failed else []
    )
    if job.kind == "add" and (job.done < job.total or datetime.now(UTC) - job.created_at < UPLOAD_RESULT_LIFETIME):
        uploads = queue.list_job_items(ctx.conn, ctx.auth, job.id, limit=MAX_LISTED_UPLOADS)
        items += [item for item in uploads if item.outcome != "failed"]
    return items
