"""Counting unreviewed mentions of a name, so that a client knows to search for them."""

from typing import LiteralString, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.query.snapshot import Snapshot
from graph.search import analyzer
from graph.text import fold_text

_MAX_SCANNED_PASSAGES = 100
"""The limit on passages with the name's rarest word, newest first. A higher one would slow reads of common names."""


class MentionCounts(NamedTuple):
    proposal_count: int
    """Pending proposals with this name, or with a name that starts with its words."""
    note_count: int
    """The sources of those proposals, plus notes that contain the name and produced no proposal."""


_POSTINGS_SQL: LiteralString = "FROM postings WHERE kb = %(kb)s AND generation = s.generation AND term = word"
_MENTIONS_SQL: LiteralString = f"""
    SELECT p.id AS proposal_id, q.document_id, NULL AS text FROM (
        SELECT * FROM proposals WHERE kb = %(kb)s AND subject_folded >= %(name)s AND subject_folded < %(after)s
        UNION ALL
        SELECT * FROM proposals WHERE kb = %(kb)s AND object_folded >= %(name)s AND object_folded < %(after)s
        {OPTIMIZATION_FENCE}
    ) p, LATERAL (
        SELECT document_id FROM quotes WHERE kb = %(kb)s AND proposal_id = p.id AND recorded_at <= %(as_of)s
        AND NOT quarantined(token_id) {OPTIMIZATION_FENCE}) q
    WHERE p.status = 'pending' AND visible_at(p.recorded_at, p.invalidated_at, %(as_of)s)
    UNION ALL
    SELECT NULL, p.document_id, p.text FROM search_indexes s, LATERAL (
        SELECT word FROM unnest(%(terms)s::text[]) word
        ORDER BY (SELECT sum(length(entries)) FROM (SELECT entries {_POSTINGS_SQL} LIMIT 20) b) NULLS FIRST LIMIT 1
    ) rarest, LATERAL (
        -- An entry has six bytes, and starts with its passage's id, low byte first.
        SELECT get_byte(entries, at) + (get_byte(entries, at + 1) << 8) + (get_byte(entries, at + 2) << 16)
               + (get_byte(entries, at + 3) << 24) AS id
        FROM (SELECT entries {_POSTINGS_SQL} ORDER BY first DESC {OPTIMIZATION_FENCE}) b,
        generate_series(length(entries) - 6, 0, -6) at LIMIT %(limit)s
    ) n, LATERAL (SELECT document_id, text FROM passages WHERE kb = %(kb)s AND id = n.id {OPTIMIZATION_FENCE}) p,
    document_at(%(kb)s, p.document_id, %(as_of)s) d
    WHERE s.kb = %(kb)s AND d.kind = 'note' AND visible_at(d.recorded_at, d.invalidated_at, %(as_of)s)
      AND NOT quarantined(d.token_id)
      AND (SELECT true FROM quotes WHERE kb = %(kb)s AND document_id = d.id AND recorded_at <= %(as_of)s
           LIMIT 1) IS NULL
"""


def count_unreviewed_mentions(snapshot: Snapshot, name: str) -> MentionCounts:
    folded_name, phrase = fold_text(name), analyzer.normalize_phrase(name)
    terms = list(analyzer.parse_query(phrase).weights)[:4]
    # A space sorts just before "!", so this range contains the name, and the name followed by more words.
    rows = snapshot.fetch_rows(
        _MENTIONS_SQL, name=folded_name, after=f"{folded_name}!", terms=terms, limit=_MAX_SCANNED_PASSAGES
    )
    note_ids = {row.document_id for row in rows if row.proposal_id or phrase in analyzer.normalize_phrase(row.text)}
    return MentionCounts(len({row.proposal_id for row in rows} - {None}), len(note_ids))
