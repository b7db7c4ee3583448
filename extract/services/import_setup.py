"""Propose the source, worksheet and column mapping for an uploaded fact file."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePath

from extract.imports import sources
from extract.imports.mapping_suggestions import suggest_mapping
from extract.imports.options import ImportOptions
from extract.readers.facts.column_mapping import ColumnMapping, get_targets_by_index, is_header
from extract.readers.facts.formats import translate_read_errors
from extract.readers.facts.samples import TableSample, read_table_samples
from extract.readers.lenient_parsing import infer_date_order
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.model.locale import DateOrder
from graph.model.ontology import Ontology
from graph.model.time_values import TimeValue, parse_time_value
from graph.query.snapshot import open_snapshot

_DATE_IN_FILENAME = re.compile(r"(?<!\d)(20\d\d)[-_. ]?(\d\d)[-_. ]?(\d\d)(?!\d)")
_MAX_MATCHED_SOURCES = 100
_MIN_COLUMN_OVERLAP = 0.7


@dataclass(frozen=True)
class ImportSetup:
    options: ImportOptions
    """The proposed options. The mapping is empty if the file has the standard columns, or none."""
    sample: TableSample | None
    sheet_names: list[str]
    source_names: list[str]
    new_source_name: str
    previous_date: str | None
    """The date of the latest file of `options.source`."""


def propose_import_setup(
    conn: Connection, auth: AuthContext, path: Path, name: str, *, source: str | None = None, sheet: str | None = None
) -> ImportSetup:
    """Propose options for the file at `path`.

    With `source` None, it is the latest source that had these columns, or else a new one. An empty `source` means none.
    """
    auth.require_permission("decide")
    snapshot = open_snapshot(conn, auth)
    source_names = sources.list_source_names(snapshot)
    source = source and sources.resolve_source_name(snapshot, source)
    candidates = source_names[:_MAX_MATCHED_SOURCES] if source is None else [source] if source else []
    latest_imports = {
        candidate: previous_imports[0]
        for candidate in candidates
        if (previous_imports := sources.list_previous_imports(snapshot, candidate))
    }
    mappings: dict[str, dict[str, str]] = {
        candidate: latest.settings.get("map", {}) for candidate, latest in latest_imports.items()
    }

    def is_known_header(cells: list[str]) -> bool:
        return any(is_header(cells, mapping) for mapping in mappings.values()) or is_header(cells, {})

    with translate_read_errors(name):
        samples = read_table_samples(path, name, is_known_header)
    saved_sheets = {latest.settings.get("sheet") for latest in latest_imports.values()}
    sample = max(
        samples,
        key=lambda s: (
            s.sheet == sheet,
            is_known_header(s.header),
            s.sheet in saved_sheets,
            len(s.rows) * len(s.header),
        ),
        default=None,
    )
    is_standard = sample is None or is_header(sample.header, {})
    new_source_name = _make_source_name(name, source_names)
    if source is None and sample:
        overlaps = {candidate: _measure_overlap(sample, mapping) for candidate, mapping in mappings.items()}
        matches = [candidate for candidate, overlap in overlaps.items() if overlap >= _MIN_COLUMN_OVERLAP]
        source = max(matches, key=overlaps.__getitem__, default=None if is_standard else new_source_name)
    options = sources.apply_saved_settings(snapshot, ImportOptions(source=source or None))
    latest_import = latest_imports.get(source or "")
    mapping: dict[str, str] = {}
    if sample and (not is_standard or _measure_overlap(sample, dict(options.mapping)) == 1):
        mapping = _complete_mapping(sample, dict(options.mapping), snapshot.ontology)
    options = replace(
        options,
        mapping=mapping,
        sheet=sample.sheet if sample and len(samples) > 1 else None,
        sync=bool(latest_import.settings.get("sync") if latest_import else source and not is_standard),
        document_date=_parse_filename_date(name),
        date_order=options.date_order or (_infer_date_order(sample) if sample and mapping else None),
    )
    sheet_names = [other.sheet for other in samples if other.sheet]
    previous_date = latest_import.document_date if latest_import else None
    return ImportSetup(options, sample, sheet_names, source_names, new_source_name, previous_date)


def _measure_overlap(sample: TableSample, mapping: dict[str, str]) -> float:
    """Return the fraction of the columns that `mapping` uses that `sample` has."""
    used_columns = {name: target for name, target in mapping.items() if target}
    return min(len(get_targets_by_index(sample.header, used_columns)) / len(used_columns), 1) if used_columns else 0


def _complete_mapping(sample: TableSample, saved_mapping: dict[str, str], ontology: Ontology) -> dict[str, str]:
    """Return a target for each column. A column that is new to the source is skipped, unless it replaces one."""
    suggestions = suggest_mapping(sample, ontology)
    saved_targets = get_targets_by_index(sample.header, saved_mapping)
    if not any(saved_targets.values()):
        return suggestions
    missing_targets = set(saved_mapping.values()) - set(saved_targets.values())
    mapping = {name: target if target in missing_targets else "" for name, target in suggestions.items()}
    with suppress(InvalidInputError):  # a command may have left columns with standard names unmapped
        columns = ColumnMapping(sample.header, saved_mapping, ontology).list_columns()
        mapping |= {column.name: column.field for column in columns if column.field}
    return mapping | {sample.header[index]: target for index, target in saved_targets.items()}


def _make_source_name(filename: str, existing_names: list[str]) -> str:
    """Return an unused name for the source of `filename`, such as `staff` for `staff-2024-03-08.xlsx`."""
    stem = " ".join(re.findall(r"[^\W\d_]+", PurePath(filename.removesuffix(".gz")).stem))[:100] or "sheet"
    used_names = {name.casefold() for name in existing_names}
    names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name.casefold() not in used_names)


def _parse_filename_date(filename: str) -> TimeValue | None:
    if match := _DATE_IN_FILENAME.search(filename):
        with suppress(InvalidInputError):
            return parse_time_value("-".join(match.groups()))
    return None


def _infer_date_order(sample: TableSample) -> DateOrder | None:
    orders = {order for _, cells in sample.rows for cell in cells if (order := infer_date_order(cell))}
    return orders.pop() if len(orders) == 1 else None
