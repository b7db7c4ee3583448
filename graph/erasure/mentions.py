"""The proposals and notes that are erased with an entity, and the mentions of it that remain."""

from typing import Any, NamedTuple

from graph.erasure.eraser import Eraser
from graph.erasure.target import ErasureTarget, Mentions


class DocumentSummary(NamedTuple):
    id: int
    path: str


def find_target_proposals(eraser: Eraser, target: ErasureTarget, observation_ids: set[int]) -> set[int]:
    """Return the proposals that are linked to `target`, or that name it and are linked to no other entity."""
    confirmed_ids = eraser.select_distinct("proposal_id", "observations", "id = ANY(%(ids)s)", ids=observation_ids)
    return confirmed_ids | eraser.select_distinct(
        "id",
        "proposals",
        """
        invalidated_at IS NULL AND (
            subject_id = ANY(%(ids)s) OR coalesce(subject_id, 0) = 0 AND subject_folded = ANY(%(names)s::text[]) OR
            object_id = ANY(%(ids)s) OR coalesce(object_id, 0) = 0 AND object_folded = ANY(%(names)s::text[]))""",
        ids=target.ids,
        names=target.unique_names,
    )


def find_exclusive_notes(
    eraser: Eraser, document_ids: set[int], observation_ids: set[int], proposal_ids: set[int]
) -> set[int]:
    """Return the notes among `document_ids` that have no other observations or proposals than the given ones."""
    return eraser.select_distinct(
        "id",
        "documents",
        """
        id = ANY(%(documents)s) AND kind = 'note' AND NOT EXISTS (
            SELECT FROM observations WHERE kb = %(kb)s AND document_id = r.id AND id <> ALL(%(observations)s) UNION ALL
            SELECT FROM quotes WHERE kb = %(kb)s AND document_id = r.id AND proposal_id <> ALL(%(proposals)s))""",
        documents=document_ids,
        observations=observation_ids,
        proposals=proposal_ids,
    )


def find_proposals_by_name_form(
    eraser: Eraser, target: ErasureTarget, mentions: Mentions, related_document_ids: set[int]
) -> set[int]:
    """Return the unlinked proposals about a form of `target`'s name, such as its surname in a related document."""
    rows = eraser.execute(
        """
        SELECT p.*, EXISTS (
            SELECT FROM quotes WHERE kb = %(kb)s AND proposal_id = p.id AND document_id <> ALL(%(documents)s)
        ) AS has_unrelated_quote
        FROM proposals p WHERE kb = %(kb)s AND id = ANY(%(ids)s) AND invalidated_at IS NULL AND status <> 'confirmed'
        """,
        ids=mentions.ids["proposal"],
        documents=related_document_ids,
    )
    return {
        row.id
        for row in rows
        for name, entity_id in (
            (row.subject_name, row.subject_id),
            (row.object_folded and row.object_name, row.object_id),
        )
        if name
        and not entity_id
        and target.forms.is_form(name)
        and (target.forms.is_unambiguously_mentioned(name) or not row.has_unrelated_quote)
    }


def find_mentioning_documents(eraser: Eraser, mentions: Mentions) -> list[DocumentSummary]:
    """Return the remaining documents that mention the target, including deleted ones and earlier versions."""
    ids = mentions.ids["document"] | eraser.select_distinct(
        "document_id", "quotes", "proposal_id = ANY(%(ids)s)", ids=mentions.ids["proposal"]
    )
    return list_latest_documents(eraser, ids | {row.document_id for row in _find_unredacted(eraser, mentions)} - {None})


def describe_other_mentions(eraser: Eraser, mentions: Mentions) -> list[str]:
    """Describe the remaining mentions that belong to no document: in entities' names, rules and typed values."""
    query = "SELECT e.* FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, 'infinity') e"
    descriptions = {f"The entity {row.name}" for row in eraser.execute(query, ids=mentions.ids["entity"])
                    if mentions.forms.is_mentioned(f"{row.name} {row.disambiguator or ''}")}  # fmt: skip
    rule_names = eraser.select_distinct("name", "rules", "id = ANY(%(ids)s)", ids=mentions.ids["rule"])
    descriptions |= {f"The rule {name}" for name in rule_names}
    descriptions |= {
        f"A {row.predicate} fact of {row.subject_name}: {row.text}"
        for row in _find_unredacted(eraser, mentions)
        if row.document_id is None
    }
    return sorted(descriptions)


def _find_unredacted(eraser: Eraser, mentions: Mentions) -> list[Any]:
    rows = eraser.execute(
        """
        SELECT document_id, predicate, (SELECT name FROM entity_at(%(kb)s, subject, 'infinity')) AS subject_name,
               concat_ws(' ', value, (SELECT string_agg(value ->> 0, ' ') FROM jsonb_each(qualifiers)), quote) AS text
        FROM observations WHERE kb = %(kb)s AND id = ANY(%(ids)s)
        """,
        ids=mentions.ids["observation"],
    )
    return [row for row in rows if mentions.forms.is_mentioned(row.text)]


def list_latest_documents(eraser: Eraser, ids: set[int]) -> list[DocumentSummary]:
    query = "SELECT d.id, d.path FROM unnest(%(ids)s::bigint[]) n, document_at(%(kb)s, n, 'infinity') d ORDER BY 2, 1"
    return [DocumentSummary(*row) for row in eraser.execute(query, ids=ids)]
