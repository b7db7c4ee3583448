"""Preview and import a fact file, with its column mapping.

Readers are imported inside the route, so that the server starts without loading them.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import APIRouter, Response

from graph.errors import InvalidInputError, InvalidStateError
from graph.query.snapshot import open_snapshot
from graph.query.write_effects import WriteEffects
from web.context import KnowledgeBasePageContext
from web.dependencies import EditorContext, UploadForm
from web.errors import validate_parameters
from web.pages.import_export import get_uploaded_file
from web.templating import format_count

if TYPE_CHECKING:
    from extract.imports.options import ImportOptions
    from extract.imports.report import ImportReport
    from extract.services.import_setup import ImportSetup

router = APIRouter(prefix="/kb/{kb_id}")

MAX_FACT_FILE_BYTES = 1024 << 20


@router.post("/import/facts", max_body_size=MAX_FACT_FILE_BYTES)
def import_fact_file(form: UploadForm, ctx: EditorContext) -> Response:
    """Preview or import a fact file. The browser sends it again after the preview, so the server keeps no copy."""
    from extract.services.fact_import import import_facts
    from extract.services.import_setup import propose_import_setup
    from web.import_form import FactImportFields, build_import_options

    filename, file = get_uploaded_file(form)
    fields = validate_parameters(FactImportFields, form)
    with tempfile.NamedTemporaryFile(prefix="hitherto-import-") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        path = Path(copy.name)
        setup = propose_import_setup(
            ctx.conn, ctx.auth, path, filename, source=fields.source_name, sheet=fields.sheet or None
        )
        options = build_import_options(fields, form, setup, ctx.locale)
        try:
            report = import_facts(ctx.conn, ctx.auth, path, options, name=filename)
        except (InvalidInputError, InvalidStateError) as error:
            if not options.dry_run:
                raise
            return _render_setup(ctx, setup, options, None, error)  # the settings are needed to correct the error
    if options.dry_run or report.refused:
        return _render_setup(ctx, setup, options, report, None)
    url = ctx.build_object_url("document", report.document_id) if report.document_id else ctx.build_url("import")
    ended = f", {ended_count:,} ended or revised" if (ended_count := report.changed + report.removed) else ""
    added = format_count(report.added, "new fact")
    return ctx.redirect(url, f"Imported: {added}, {report.unchanged:,} unchanged{ended}.")


def _render_setup(
    ctx: KnowledgeBasePageContext,
    setup: ImportSetup,
    options: ImportOptions,
    report: ImportReport | None,
    error: Exception | None,
) -> Response:
    from extract.imports.sync_checks import MissingColumnError
    from web import import_form

    ontology = open_snapshot(ctx.conn, ctx.auth).ontology
    header = setup.sample.header if setup.sample and options.mapping else ()
    return ctx.render(
        "import_export/fact_setup.html",
        setup=setup,
        setup_key=import_form.make_setup_key(setup),
        options=options,
        source_options=[
            *((import_form.SOURCE_PREFIX + name, name) for name in setup.source_names),
            (import_form.NEW_SOURCE, "A new source"),
            (import_form.NO_SOURCE, "No source: a single file"),
        ],
        target_options={
            index: import_form.list_target_options(name, dict(options.mapping), ontology)
            for index, name in enumerate(header)
            if name and name not in header[:index]
        },
        report=report,
        effect_sections=_split_effects(report, report.effects) if report and report.effects else (),
        error=error and str(error),
        has_missing_column=isinstance(error, MissingColumnError),
        format_reason=import_form.replace_option_advice,
        ontology=ontology,
    )


def _split_effects(report: ImportReport, effects: WriteEffects) -> list[tuple[str, int, WriteEffects]]:
    """Return the preview's sections, each with its title and total, so that additions do not hide the endings."""
    additions = replace(effects, revised=[], removed=[], conflicts=[])
    changes = WriteEffects([], effects.revised, effects.removed, effects.conflicts, [], [], [], [], [], False)
    change_count = report.changed + report.removed
    changes = replace(changes, is_truncated=len(effects.revised) + len(effects.removed) < change_count)
    sections = [
        ("Endings and changes", change_count + report.conflicts, changes),
        ("Additions", report.added, additions),
    ]
    return [section for section in sections if section[1]]
