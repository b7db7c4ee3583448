"""Import a fact file atomically, through the regular write path."""

import hashlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from extract.imports import sources
from extract.imports.change_dates import ChangeDater
from extract.imports.entity_resolution import EntityResolver
from extract.imports.options import ImportOptions
from extract.imports.report import ImportReport
from extract.imports.sources import PreviousImport
from extract.imports.staging import StagedFile
from extract.imports.sync import end_missing_facts
from extract.imports.sync_checks import validate_columns
from extract.readers.facts.formats import open_fact_file, translate_read_errors
from extract.readers.facts.records import FactFile, TableNotFoundError
from graph.auth.locales import load_locale
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.db.maintenance import vacuum_after_load
from graph.documents import versions
from graph.documents.versions import Document
from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import observations, ontology
from graph.ledger.observations import Source
from graph.ledger.reconcile import reconcile_document
from graph.ledger.transaction import WriteTransaction
from graph.model.ontology import Class, Ontology, Predicate
from graph.model.time_values import TimeValue, make_time_value, parse_optional_time, serialize_time
from graph.query import rules
from graph.query.snapshot import get_transaction_snapshot, open_snapshot
from graph.query.write_effects import describe_undefined_results, get_write_effects
from graph.services.transactions import write_transaction
from graph.text import validate_line


class _RestageRequiredError(Exception):
    """Rolls the transaction back because the knowledge base no longer matches the staged file."""


class _DuplicateImportError(Exception):
    """Rolls the transaction back because an identical file is already imported."""


def import_facts(
    conn: Connection, auth: AuthContext, path: Path, options: ImportOptions, *, name: str | None = None
) -> ImportReport:
    """Import the fact file at `path`, and return a report.

    Invalid rows are listed in the report, which then has `refused` set. An unreadable file raises an error. `name` is
    the original filename when `path` is a temporary copy.
    """
    auth.require_permission("decide")
    options = replace(options, locale=load_locale(conn, auth.kb))
    name, requested_options = validate_line(name or path.name, "The file's name"), options
    row_errors: dict[int, str] = {}
    while True:
        with translate_read_errors(name):
            snapshot = open_snapshot(conn, auth)
            current_ontology = snapshot.ontology
            saved_options = sources.apply_saved_settings(snapshot, requested_options)
            file, options = _open_file(path, name, saved_options, requested_options, current_ontology)
            with path.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
        with closing(StagedFile(file, current_ontology, options)) as staged:
            with translate_read_errors(name):
                staged.stage_records(row_errors)
            report = staged.report
            if report.invalid and (not options.skip_invalid or (options.sync and not staged.row_count)):
                report.refused = True
                return report
            if options.sync and not staged.row_count:
                raise InvalidInputError(
                    f"{name} has no rows with a fact, so a sync would end every fact of the source {options.source!r}."
                    + "".join(
                        f" The column {column.name!r} is empty."
                        for column in file.list_columns()
                        if file.is_wide and column.field and not column.value_count
                    )
                )
            description = sources.build_description(digest, staged.row_count, file.list_columns(), options)
            try:
                with write_transaction(conn, auth, "import", preview=options.dry_run) as tx:
                    _write_staged_file(tx, staged, name, description, options, row_errors)
            except _RestageRequiredError:
                continue
            except _DuplicateImportError:
                report.unchanged = staged.row_count
                return report
        vacuum_after_load(conn, staged.row_count)
        return report


def _open_file(
    path: Path, name: str, options: ImportOptions, requested_options: ImportOptions, ontology: Ontology
) -> tuple[FactFile, ImportOptions]:
    """Open the file with `options`, or else without the saved worksheet or mapping, and return the options used."""
    without_sheet = replace(options, sheet=requested_options.sheet)
    errors = []
    for attempt in (options, without_sheet, replace(without_sheet, mapping=requested_options.mapping)):
        try:
            return open_fact_file(path, name, attempt.mapping, attempt.sheet, ontology), attempt
        except TableNotFoundError as error:
            errors.append(error)
    raise errors[1]


def _write_staged_file(
    tx: WriteTransaction,
    staged: StagedFile,
    name: str,
    description: str,
    options: ImportOptions,
    row_errors: dict[int, str],
) -> None:
    report, source, snapshot = staged.report, options.source, get_transaction_snapshot(tx)
    if source and source != sources.resolve_source_name(snapshot, source):
        raise _RestageRequiredError
    previous_imports = sources.list_previous_imports(snapshot, source, description)
    if (
        previous_imports
        and previous_imports[0].has_same_content(description)
        and (not options.document_date or options.document_date.text == previous_imports[0].document_date)
    ):
        raise _DuplicateImportError
    is_sync = options.sync and bool(previous_imports)
    document_date = (
        _resolve_sync_date(tx, options.document_date, previous_imports) if is_sync else options.document_date
    )

    if is_sync and not options.allow_missing_columns:
        validate_columns(tx, staged.file, previous_imports[0], options.mapping)

    _save_new_terms(tx, staged)
    first_new_id = tx.last_id + 1
    resolver = EntityResolver(tx, source, report)
    entity_ids = resolver.resolve_mentions(staged.mentions)
    if resolver.errors:
        for line, subject, object, *_ in staged.iter_lines(range(staged.mentions.count)):
            if row_error := resolver.errors.get(subject) or (object is not None and resolver.errors.get(object)):
                row_errors[line] = row_error
        raise _RestageRequiredError

    document = versions.add_document(tx, "import", name, description, document_date=document_date, source=source)
    row_source, lines = Source(document.id, document.version), staged.iter_lines(entity_ids)
    if is_sync and document_date:
        for batch in ChangeDater(tx, staged, document_date, previous_imports).iter_observation_batches(
            lines, row_source
        ):
            observations.record_observations(tx, batch)
        end_missing_facts(tx, document, document_date, previous_imports[0].id, staged.protected_names)
    else:
        observations.record_file_rows(tx, row_source, document_date, lines)
    changes = reconcile_document(tx, document.id, first_new_id)

    report.document_date, report.added = serialize_time(document_date), changes["asserted"]
    report.changed, report.removed = changes["corrected"], changes["rejected"]
    revised_count, report.conflicts = _count_revisions_and_conflicts(tx, document)
    report.unchanged = max(staged.row_count - report.added - revised_count, 0)
    tx.detail |= {"document": document.id, "rows": staged.row_count, "added": report.added}
    tx.apply_rules()
    for rule_id in tx.detail.get("stopped_rules", ()):
        rule = rules.get_rule(get_transaction_snapshot(tx), rule_id)
        report.notes.insert(0, f"The rule {rule.name!r} was stopped: {rule.stop_reason}")
        report.note_count += 1
    rule_warnings = describe_undefined_results(tx)
    report.notes[:0] = rule_warnings
    report.note_count += len(rule_warnings)
    if options.dry_run:
        report.effects = get_write_effects(tx, options.preview_limit)
    else:
        report.document_id = document.id


def _resolve_sync_date(
    tx: WriteTransaction, requested_date: TimeValue | None, previous_imports: list[PreviousImport]
) -> TimeValue:
    """Return the date of a sync. Without `requested_date`, the file describes the state at the transaction time."""
    document_date = requested_date or make_time_value(tx.transaction_time)
    latest_date = max(
        filter(None, (parse_optional_time(previous.document_date) for previous in previous_imports)), default=None
    )
    if latest_date and document_date.end <= latest_date.start:
        raise InvalidStateError(
            f"This file is dated {document_date}, and the source already has one dated {latest_date}. "
            "Correct the date, or delete the later file first."
        )
    return document_date


def _save_new_terms(tx: WriteTransaction, staged: StagedFile) -> None:
    staged_ontology, current_ontology = staged.cell_parser.ontology, tx.ontology
    if any(
        staged_ontology.predicates.get(key) != current_ontology.predicates.get(key) for key in staged.predicates
    ) or any(staged_ontology.classes.get(key) != current_ontology.classes.get(key) for key in staged.classes):
        raise _RestageRequiredError
    added_terms = ontology.save_terms(tx, staged.get_new_terms())
    staged.report.new_predicates = [term.key for term in added_terms if isinstance(term, Predicate)]
    staged.report.new_classes = [term.key for term in added_terms if isinstance(term, Class)]


def _count_revisions_and_conflicts(tx: WriteTransaction, document: Document) -> tuple[int, int]:
    """Return the number of facts that the file's rows revised, and the number of conflicts that it opened."""
    (row,) = tx.execute(
        """
        SELECT (
            SELECT count(*) FROM facts f
                WHERE kb = %(kb)s AND recorded_at = %(transaction_time)s AND opened_as <> 'asserted' AND (
                SELECT true FROM evidence e WHERE e.kb = %(kb)s AND e.fact_id = f.id AND e.document_id = %(document)s
                AND (SELECT line > 0 FROM observations WHERE kb = %(kb)s AND id = e.observation_id) LIMIT 1)
        ) AS revised_count, (
            SELECT count(*) FROM conflicts WHERE kb = %(kb)s AND id > %(document)s AND status = 'open'
        ) AS conflict_count
        """,
        document=document.id,
    )
    return row.revised_count, row.conflict_count
