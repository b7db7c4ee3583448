"""The document upload route."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field
from starlette.datastructures import FormData, UploadFile

from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.errors import ForbiddenError, InvalidInputError, RateLimitError
from web.dependencies import PooledConnection, get_database, open_form, require_api_auth
from web.errors import build_problem_response, validate_parameters
from web.parameters import Parameters, VerbatimText

AUDIT_ACTION = "document.upload"
MAX_REQUEST_BYTES = 110_000_000

router = APIRouter()


class UploadFields(Parameters):
    model_config = ConfigDict(extra="forbid")

    folder: VerbatimText = Field("", description="The path prefix of the documents.")
    category: VerbatimText | None = None
    date: VerbatimText | None = Field(None, description="The documents' own date, in ISO 8601.")
    extract: Literal["true", "false"] = Field("false", description="Whether to queue fact extraction.")


@dataclass
class UploadAudit:
    outcome: audit_log.AuditOutcome = "error"


UploadAuth = Annotated[AuthContext, require_api_auth(AUDIT_ACTION)]


def audit_upload(request: Request, auth: UploadAuth) -> Iterator[UploadAudit]:
    """Check the permission, and record the outcome of the request in the audit log."""
    audit = UploadAudit()
    try:
        auth.require_permission("propose")
        yield audit
    except ForbiddenError, RateLimitError:
        audit.outcome = "refused"
        raise
    finally:
        if auth.token or audit.outcome != "ok":  # a signed-in user's write transactions are already audited
            with get_database(request).connection() as conn:
                audit_log.record_action(conn, auth, AUDIT_ACTION, audit.outcome)


async def read_form(request: Request) -> AsyncIterator[FormData]:
    async with open_form(request) as form:
        yield form


_FORM_SCHEMA = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "array", "items": {"type": "string", "format": "binary"}},
        **UploadFields.model_json_schema()["properties"],
    },
}


@router.post(
    "/kbs/{kb_id}/documents",
    summary="Upload documents",
    max_body_size=MAX_REQUEST_BYTES,
    openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM_SCHEMA}}}},
)
def upload_documents(
    request: Request,
    auth: UploadAuth,
    # The order matters: the body is read after the permission check, and before a connection is acquired.
    audit: Annotated[UploadAudit, Depends(audit_upload, scope="function")],
    form: Annotated[FormData, Depends(read_form, scope="function")],
    conn: PooledConnection,
) -> JSONResponse:
    """Store the files of a multipart request. The other fields may also be sent as query parameters."""
    from extract.connectors.protocol import Upload
    from extract.services import documents

    items = [*request.query_params.items(), *form.multi_items()]
    fields = validate_parameters(UploadFields, {name: value for name, value in items if isinstance(value, str)})
    files = [value for _, value in items if isinstance(value, UploadFile)]
    if not files:
        raise InvalidInputError("No file was sent. Send multipart/form-data, as `curl -F file=@report.pdf` does.")
    path_prefix = f"{fields.folder}/" if fields.folder else ""
    uploads = (Upload(path_prefix + (file.filename or ""), file.file.read(), fields.category) for file in files)
    outcomes = list(documents.add_documents(conn, auth, uploads, date=fields.date, extract=fields.extract == "true"))
    report = documents.build_upload_report(auth.knowledge_base.ids, outcomes)
    if not report["documents"]:
        return build_problem_response(400, "No file was stored. `failed` gives the reasons.", extensions=report)
    audit.outcome = "ok"
    return JSONResponse(report)
