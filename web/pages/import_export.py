"""The import page, the import of ontologies, and the export form.

Readers are imported inside the routes, so that the server starts without loading them.
"""

from typing import Annotated, BinaryIO
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from starlette.datastructures import FormData, UploadFile

from graph.errors import InvalidInputError
from graph.text import sanitize_text
from web.dependencies import EditorContext, UploadForm, ViewerContext
from web.parameters import Parameters, Text
from web.security import get_public_origin
from web.templating import format_count
from web.time_filters import normalize_time_filter

router = APIRouter(prefix="/kb/{kb_id}")

MAX_ONTOLOGY_BYTES = 64 << 20


class ExportQuery(Parameters):
    format: Text = ""
    as_of: Text = ""
    since: Text = ""
    base: Text = ""


@router.get("/import")
def show_import_form(ctx: EditorContext) -> Response:
    return ctx.render("import_export/import.html")


@router.post("/import/ontology", max_body_size=MAX_ONTOLOGY_BYTES)
def import_ontology_file(form: UploadForm, ctx: EditorContext) -> Response:
    from extract.services.ontology_import import import_ontology

    filename, file = get_uploaded_file(form)
    is_preview = form.get("step") != "import"
    report = import_ontology(ctx.conn, ctx.auth, file.read(), filename, is_preview)
    if is_preview:
        return ctx.render("import_export/ontology_report.html", report=report)
    classes = format_count(len(report.classes), "class", "classes")
    predicates = format_count(len(report.predicates), "predicate")
    return ctx.redirect(ctx.build_url("ontology"), f"Imported {classes} and {predicates}.")


@router.get("/export")
def show_export_form(ctx: ViewerContext) -> Response:
    route = f"/api/v1/kbs/{ctx.auth.knowledge_base.id}/export"
    return ctx.render("import_export/export.html", route=route, origin=get_public_origin(ctx.request))


@router.get("/export/check")
def check_export_options(ctx: ViewerContext, query: Annotated[ExportQuery, Query()]) -> Response:
    """Validate the options here, where the form can show an error, and then redirect to the download."""
    from export.service import ExportOptions, validate_export_options

    options = query.model_dump(exclude_defaults=True)
    options |= {
        name: normalize_time_filter(options[name], name, ctx.locale) for name in ("as_of", "since") if name in options
    }
    validate_export_options(ctx.conn, ctx.auth, ExportOptions(**options))
    return ctx.redirect(f"/api/v1/kbs/{ctx.auth.knowledge_base.id}/export?{urlencode(options)}")


def get_uploaded_file(form: FormData) -> tuple[str, BinaryIO]:
    upload = form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise InvalidInputError("The field 'file' is empty. Choose a file first.")
    return sanitize_text(upload.filename), upload.file
