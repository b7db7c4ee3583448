"""The `documents` toolset. An agent can add a document; an update or removal needs a reviewer's approval."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from graph.documents import queries
from graph.documents.queries import DocumentInfo
from graph.errors import InvalidInputError
from graph.query.snapshot import open_snapshot
from server.mcp.arguments import LenientModel, ReadArguments, ToolArguments, decode_json_string
from server.mcp.entity_refs import parse_ref
from server.mcp.formatting import to_single_line
from server.mcp.results import Row, ToolResult
from server.mcp.tool import ToolCall, declare_tool
from server.mcp.tools.search import WEB_CONTENT_WARNING

if TYPE_CHECKING:
    from graph.services.documents import StoreResult

MAX_TEST_CASES = 200
_STORE_RESULT_SCHEMA = {"document_id": str, "path": str, "version": int, "status": str, "review_url": str | None}
_PENDING_REVIEW_NOTE = "Awaiting review: nothing has changed yet. A user must approve it."


class DocumentMetadataArguments(ToolArguments):
    category: str | None = None
    date: str | None = Field(None, description="The document's own date")


class AddDocumentArguments(DocumentMetadataArguments):
    content: str = Field(description="Text or Markdown")
    filepath: str = Field(description="Such as runbooks/deploy.md")
    extract: bool = Field(False, description="Also propose its facts for review")


class DocumentRefArguments(ToolArguments):
    document_id: str | None = None
    filepath: str | None = Field(None, description="The path, instead of document_id")


class UpdateDocumentArguments(DocumentRefArguments, DocumentMetadataArguments):
    content: str = Field(description="The full new text")


class AddFromUrlArguments(DocumentMetadataArguments):
    url: str
    extract: bool = Field(False, description="Also propose its facts for review")


class RetrievalTestCase(LenientModel):
    query: str
    expected: list[str] = Field(description="Paths or ids of the relevant documents")

    @model_validator(mode="before")
    @classmethod
    def _accept_expected_filepath(cls, raw_value: Any) -> Any:
        """Accept `expected_filepath`, the name that test sets for other tools use, as an alias of `expected`."""
        raw_value = decode_json_string(raw_value)
        if isinstance(raw_value, dict) and "expected_filepath" in raw_value and "expected" not in raw_value:
            return {key.removesuffix("_filepath"): value for key, value in raw_value.items()}
        return raw_value


class EvaluateRetrievalArguments(ReadArguments):
    test_cases: list[RetrievalTestCase] = Field(max_length=MAX_TEST_CASES)
    k: int = Field(10, ge=1, le=100)
    hybrid_alpha: float | None = Field(None, ge=0, le=1)
    rerank: bool = False


@declare_tool("add_document", _STORE_RESULT_SCHEMA, is_write=True, toolset="documents")
def add_document(call: ToolCall, arguments: AddDocumentArguments) -> ToolResult:
    """Store text as a document, which is searchable immediately. For a sentence or two, use remember.

    `status` is `added`, `unchanged`, or `waiting` if the path has different text: a user must approve the replacement.
    """
    from extract.services.documents import add_text

    options = arguments.model_dump(include={"date", "category", "extract"})
    return _convert_store_result(call, add_text(call.conn, call.auth, arguments.filepath, arguments.content, **options))


@declare_tool("update_document", _STORE_RESULT_SCHEMA, is_write=True, toolset="documents")
def update_document(call: ToolCall, arguments: UpdateDocumentArguments) -> ToolResult:
    """Request the replacement of a document's text. A user must approve it.

    Approval creates a new version. The previous one stays readable with `as_of`.
    """
    from extract.services.documents import update_text

    entry, options = _resolve_document(call, arguments), arguments.model_dump(include={"date", "category"})
    return _convert_store_result(call, update_text(call.conn, call.auth, entry.id, arguments.content, **options))


@declare_tool("remove_document", _STORE_RESULT_SCHEMA, is_write=True, toolset="documents")
def remove_document(call: ToolCall, arguments: DocumentRefArguments) -> ToolResult:
    """Request the removal of a document or note, and of the facts that depend on it. A user must approve it."""
    from graph.services.documents import request_removal

    entry = _resolve_document(call, arguments)
    request_removal(call.conn, call.auth, entry.id)
    return _build_document_result(call, entry.id, entry.path, entry.version, "waiting")


@declare_tool("add_from_url", _STORE_RESULT_SCHEMA, is_write=True, toolset="documents", open_world=True)
def add_from_url(call: ToolCall, arguments: AddFromUrlArguments) -> ToolResult:
    """Fetch a public web page or PDF, and store it as a document marked as from the open web.

    Only public http and https URLs are fetched, including redirects. The limits are 20 MB and 20 seconds. The URL is
    the document's path, so fetching it again returns `unchanged`, or a new version that a user must approve.
    """
    from extract.services import documents

    options = arguments.model_dump(include={"date", "category", "extract"})
    result = _convert_store_result(call, documents.add_from_url(call.conn, call.auth, arguments.url, **options))
    result.notes = [*result.notes, WEB_CONTENT_WARNING]
    return result


@declare_tool(
    "reindex_documents", {"job_id": int, "status": str, "done": int, "total": int}, is_write=True, toolset="documents"
)
def reindex_documents(call: ToolCall, arguments: ToolArguments) -> ToolResult:
    """Rebuild the search index in the background. Rarely needed: documents are indexed when they are added.

    Search uses the current index until the new one replaces it. `browse` with the mode `jobs` shows progress. If a
    rebuild is in progress, its job is returned.
    """
    from graph.search import reindex

    job = reindex.start_reindex(call.conn, call.auth)
    return ToolResult(
        f"Reindexing is {job.status} as job {job.id}: {job.done:,} of {job.total:,} passages.",
        {"job_id": job.id, "status": job.status, "done": job.done, "total": job.total},
    )


_QUERY_RESULT_SCHEMA = {"query": str, "rank": int | None, "recall": float, "ndcg": float, "top": str | None}


@declare_tool(
    "evaluate_retrieval",
    {"k": int, "mrr": float, "recall": float, "ndcg": float, "queries": [_QUERY_RESULT_SCHEMA]},
    toolset="documents",
)
def evaluate_retrieval(call: ToolCall, arguments: EvaluateRetrievalArguments) -> ToolResult:
    """Measure search on queries whose relevant documents are known: MRR, recall and nDCG at k, and each query's rank.

    Ranks count documents, not passages. An expected document that does not exist is an error, not a miss. For more
    than 200 cases, use `hitherto evaluate`.
    """
    from graph.search import evaluation, ranking

    cases = [evaluation.EvaluationCase(test_case.query, test_case.expected) for test_case in arguments.test_cases]
    alpha = ranking.DEFAULT_ALPHA if arguments.hybrid_alpha is None else arguments.hybrid_alpha
    report = evaluation.evaluate_search(
        call.open_snapshot(arguments), cases, k=arguments.k, alpha=alpha, rerank=arguments.rerank
    )
    rows = [
        Row(
            result.to_json(),
            f"- {f'rank {result.rank}' if result.rank else 'not found'}: {to_single_line(result.query)}",
        )
        for result in report.results
    ]
    return ToolResult(str(report), {"k": arguments.k, **report.mean_metrics}, {"queries": rows}, notes=report.notes)


def _resolve_document(call: ToolCall, arguments: DocumentRefArguments) -> DocumentInfo:
    snapshot = open_snapshot(call.conn, call.auth)
    if arguments.document_id and not arguments.filepath:
        return queries.get_document(snapshot, parse_ref(snapshot.ids, "document", arguments.document_id))
    if arguments.filepath and not arguments.document_id:
        return queries.resolve_document(snapshot, arguments.filepath)
    raise InvalidInputError("Pass exactly one of document_id and filepath.")


def _convert_store_result(call: ToolCall, store_result: StoreResult) -> ToolResult:
    return _build_document_result(
        call, store_result.document.id, store_result.document.path, store_result.document.version, store_result.status
    )


def _build_document_result(call: ToolCall, document_id: int, path: str, version: int, status: str) -> ToolResult:
    public_id = call.auth.knowledge_base.ids.encode("document", document_id)
    result = ToolResult(
        f"{status.capitalize()}: {to_single_line(path)}; document_id {public_id}",
        {"document_id": public_id, "path": path, "version": version, "status": status, "review_url": None},
    )
    if status == "waiting":
        review_url = result.fields["review_url"] = call.build_page_url(f"review/documents?document={public_id}")
        result.heading += f"; review at {review_url}"
        result.notes = [_PENDING_REVIEW_NOTE]
    return result
