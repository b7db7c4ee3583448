"""A source's earlier files, and the settings that they were read with.

The settings are stored in the text of each import document, so deleting a file also reverts them.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from extract.imports.options import ImportOptions
from extract.readers.facts.records import ColumnUsage
from graph.db.planner import OPTIMIZATION_FENCE
from graph.query.snapshot import Snapshot
from graph.text import validate_line

MAX_SOURCE_NAME_LENGTH = 200
_COLUMNS_PREFIX = "columns: "


class PreviousImport(NamedTuple):
    id: int
    document_date: str | None
    description: str

    @property
    def settings(self) -> dict[str, Any]:
        settings = {}
        for line in self.description.split("\n"):
            key, _, value = line.partition(": ")
            with suppress(ValueError):  # the heading and the digest are not JSON
                settings[key] = json.loads(value)
        return settings

    @property
    def columns(self) -> list[ColumnUsage]:
        return [ColumnUsage(*column) for column in self.settings.get("columns", ())]

    def has_same_content(self, description: str) -> bool:
        """Return whether the file and its read options are those of `description`. Older imports list no columns."""
        return self.description.split(f"\n{_COLUMNS_PREFIX}")[0].strip() == (
            description.split(f"\n{_COLUMNS_PREFIX}", maxsplit=1)[0].strip()
        )


def build_description(digest: str, row_count: int, columns: list[ColumnUsage], options: ImportOptions) -> str:
    """Return the import document's text, which depends on the file's content and read options but not on its name."""
    settings = {
        "map": options.mapping, "sheet": options.sheet, "date order": options.date_order, "decimal": options.decimal,
        "sync": options.sync, "same name": options.same_name_decisions, "columns": options.source and columns,
    }  # fmt: skip
    lines = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items() if value)
    return f"A fact file.\nrows: {row_count}\nSHA-256: {digest}\n{lines}"


def list_source_names(snapshot: Snapshot, *, include_deleted: bool = False) -> list[str]:
    """Return the names of the sources that files were imported from, most recently used first."""
    return snapshot.fetch_rows(
        """
        SELECT source FROM documents
        WHERE kb = %(kb)s AND source IS NOT NULL AND kind = 'import' AND (%(deleted)s OR invalidated_at IS NULL)
        GROUP BY source ORDER BY max(id) DESC
        """,
        str,
        deleted=include_deleted,
    )


def resolve_source_name(snapshot: Snapshot, name: str) -> str:
    """Return the existing source that differs from `name` only in letter case or whitespace, else `name`."""
    name = validate_line(name, "The source's name", limit=MAX_SOURCE_NAME_LENGTH)
    names = list_source_names(snapshot, include_deleted=True)  # external ids outlive a deleted file
    matches = [other for other in names if other.casefold().split() == name.casefold().split()]
    return name if name in matches or not matches else matches[0]


def list_previous_imports(snapshot: Snapshot, source: str | None, description: str = "") -> list[PreviousImport]:
    """Return the imports of `source`, newest first. Without a source, return those with the same `description`."""
    return snapshot.fetch_rows(
        f"""
        SELECT d.id, d.dated, c.text FROM (
            SELECT id FROM documents WHERE kb = %(kb)s AND source = %(source)s AND invalidated_at IS NULL
            UNION
            SELECT document_id FROM contents WHERE kb = %(kb)s AND sha256 = %(digest)s AND %(source)s::text IS NULL
        ) n, document_at(%(kb)s, n.id, 'infinity') d, LATERAL (
            SELECT text FROM contents
                WHERE kb = %(kb)s AND document_id = d.id AND version = d.version {OPTIMIZATION_FENCE}) c
        WHERE d.kind = 'import' AND d.invalidated_at IS NULL AND d.source IS NOT DISTINCT FROM %(source)s
        ORDER BY d.id DESC
        """,
        PreviousImport,
        source=source,
        digest=hashlib.sha256(description.encode()).digest(),
    )


def apply_saved_settings(snapshot: Snapshot, options: ImportOptions) -> ImportOptions:
    """Return `options` with the source's stored name, and with its latest file's settings for those that are unset."""
    if not options.source:
        return options
    source = resolve_source_name(snapshot, options.source)
    previous_imports = list_previous_imports(snapshot, source) if options.use_saved_settings else []
    saved = previous_imports[0].settings if previous_imports else {}
    return replace(
        options,
        source=source,
        mapping=options.mapping or saved.get("map", {}),
        sheet=options.sheet or saved.get("sheet"),
        date_order=options.date_order or saved.get("date order"),
        decimal=options.decimal or saved.get("decimal"),
        same_name_decisions=saved.get("same name", {}) | dict(options.same_name_decisions),
    )
