"""Sync a connector's fact file, unless that would end an unusual share of the source's facts."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

from extract.connectors.protocol import ItemContent
from extract.connectors.repository import StoredConnector
from extract.imports.options import ImportOptions
from extract.imports.report import ImportReport
from extract.services.fact_import import import_facts
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError

MAX_ENDED_SHARE = 0.25
MAX_UNCHECKED_ENDED_COUNT = 2
"""In a small source, this many facts may end whatever their share, provided that some fact remains."""
_MAX_REPORTED_ROWS = 3


def sync_fact_file(
    conn: Connection, auth: AuthContext, stored: StoredConnector, content: ItemContent
) -> dict[str, int]:
    """Sync `content` or hold it for approval, and return the counts. Repeating it after a crash adds nothing."""
    # A connector that is added again with the same location and query continues the same source.
    digest = hashlib.sha256(f"{stored.location}\n{stored.options['query']}".encode()).hexdigest()[:8]
    options = ImportOptions(
        source=f"{stored.name} ({digest})", sync=True, mapping=stored.options["mapping"], decimal=".",
        use_saved_settings=False,
    )  # fmt: skip
    held_reason, counts = None, {}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, content.filename)
        path.write_bytes(content.data)
        if content.version != stored.approved_version:
            held_reason = _get_hold_reason(_import_file(conn, auth, path, replace(options, dry_run=True), stored.name))
        if not held_reason:
            report = _import_file(conn, auth, path, options, stored.name)
            counts = {
                "added": report.added, "updated": report.changed, "unchanged": report.unchanged,
                "removed": report.removed,
            }  # fmt: skip
    conn.execute(
        "UPDATE connectors SET held_version = %s, held_reason = %s, approved_version = NULL WHERE id = %s",
        [held_reason and content.version, held_reason, stored.id],
    )
    return counts


def _import_file(conn: Connection, auth: AuthContext, path: Path, options: ImportOptions, name: str) -> ImportReport:
    report = import_facts(conn, auth, path, options, name=f"{name}{path.suffix}")
    if report.refused:
        reasons = " ".join(row.reason for row in report.invalid[:_MAX_REPORTED_ROWS])
        raise InvalidInputError(f"Nothing was imported, because of invalid rows ({report.invalid_count:,}). {reasons}")
    return report


def _get_hold_reason(report: ImportReport) -> str | None:
    ended_count = report.changed + report.removed
    fact_count = ended_count + report.unchanged
    if ended_count <= MAX_ENDED_SHARE * fact_count or (ended_count <= MAX_UNCHECKED_ENDED_COUNT and report.unchanged):
        return None
    return (
        f"The result would end or change {ended_count:,} of this source's {fact_count:,} facts, and add "
        f"{report.added:,}. Nothing changes until an admin approves it."
    )
