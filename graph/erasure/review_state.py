"""Erasing the names and proposal ids that review stores outside the proposals."""

from graph.erasure.eraser import Eraser
from graph.erasure.name_forms import NameForms


def erase_review_state(eraser: Eraser) -> None:
    """Delete the rows that refer to erased proposals. Call this after the proposals are erased.

    A failed lookup has no source and may misspell an erased name, so all of them are deleted.
    """
    eraser.delete_rows("failed_lookups", "true")
    eraser.delete_rows(
        "ignored_names",
        """NOT EXISTS (
            SELECT FROM proposals WHERE kb = %(kb)s AND subject_folded = r.folded UNION ALL
            SELECT FROM proposals WHERE kb = %(kb)s AND object_folded = r.folded)""",
    )
    for table in ("feedback_exclusions", "policy_decisions"):
        eraser.delete_rows(table, "proposal_id = ANY(%(ids)s)", ids=eraser.deleted_ids["proposal"])


def redact_policies(eraser: Eraser, forms: NameForms) -> None:
    """Redact the name `forms` in approval policies. A redacted path prefix matches no document."""
    rows = eraser.execute("SELECT id, name, path_prefix FROM approval_policies WHERE kb = %(kb)s")
    eraser.execute(
        """
        UPDATE approval_policies a SET name = n.name, path_prefix = n.path_prefix
        FROM unnest(%(ids)s::bigint[], %(names)s::text[], %(prefixes)s::text[]) n (id, name, path_prefix)
        WHERE a.kb = %(kb)s AND a.id = n.id
        """,
        ids=[row.id for row in rows],
        names=[forms.redact_text(row.name) for row in rows],
        prefixes=[forms.redact_text(row.path_prefix) for row in rows],
    )
