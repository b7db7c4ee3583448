"""The entity to erase, and the search for the rows that mention it."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import LiteralString

from graph.db.clock import ClockState, get_clock_state
from graph.db.planner import OPTIMIZATION_FENCE
from graph.erasure.name_forms import NameForms, get_name_parts
from graph.model.time_values import EARLIEST
from graph.query.snapshot import Snapshot
from graph.text import fold_text

_IDENTIFYING_PREDICATE = re.compile(
    r"(?:^|_)(?:e_?mail|(?:tele)?phone|mobile|address|passport|ssn|iban|username|login|handle|badge|id)(?:_|$)"
)
_EMAIL_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+\.[^\s@]+")
_MAX_OTHER_NAMES = 200

# For each kind of row: its id, its table, its text, and a condition that selects the rows added since a scan.
_SEARCHED_TEXTS: tuple[tuple[str, LiteralString, LiteralString, LiteralString, LiteralString], ...] = (
    ("document", "document_id", "contents", "text", "recorded_at > %(since)s"),
    ("document", "document_id", "document_changes", "concat_ws(' ', text, category)", "id > %(last_id)s"),
    ("document", "id", "documents", "concat_ws(' ', path, category, source)", "recorded_at > %(since)s"),
    ("observation", "id", "observations", "concat_ws(' ', value, (SELECT string_agg(value ->> 0, ' ') "
        "FROM jsonb_each(qualifiers)), quote)", "id > %(last_id)s AND (datatype = 'text' OR qualifiers IS NOT NULL "
        "OR quote IS NOT NULL)"),
    ("proposal", "id", "proposals", "concat_ws(' ', subject_name, object_name, value, (SELECT "
        "string_agg(value ->> 0, ' ') FROM jsonb_each(qualifiers)))", "recorded_at > %(since)s"),
    ("entity", "id", "entities", "concat_ws(' ', name, disambiguator)",
        "recorded_at > '-infinity' AND recorded_at > %(since)s"),
    ("write", "number_of(stamp)", "writes", "reason", "stamp > %(since)s"),
    ("rule", "id", "rules", "concat_ws(' ', name, definition)", "recorded_at > %(since)s"),
)  # fmt: skip


@dataclass(frozen=True)
class ErasureTarget:
    """An entity to erase, with the entities merged into it."""

    ids: set[int]
    forms: NameForms
    unique_names: list[str]
    """The folded names that no other entity has."""


@dataclass(frozen=True)
class Mentions:
    """The ids of the rows that mention a target, by kind of row."""

    forms: NameForms
    clock_state: ClockState
    """The state of the clock before the search."""
    ids: dict[str, set[int]]
    unambiguous_ids: dict[str, set[int]]


def load_target(snapshot: Snapshot, entity_id: int) -> ErasureTarget:
    query = "SELECT id FROM entities WHERE kb = %(kb)s AND canonical = %(id)s AND invalidated_at IS NULL"
    ids = [entity_id, *snapshot.fetch_rows(query, int, id=entity_id)]
    names = snapshot.fetch_rows(
        f"""
        SELECT n.name, n.folded, n.id_source, EXISTS (
            SELECT FROM names WHERE kb = %(kb)s AND folded = n.folded AND entity_id <> ALL(%(ids)s::bigint[])) AS shared
        FROM unnest(%(ids)s::bigint[]) id, LATERAL (
            SELECT * FROM names WHERE kb = %(kb)s AND entity_id = id {OPTIMIZATION_FENCE}) n
        """,
        ids=ids,
    )
    values = snapshot.fetch_rows(
        f"""
        SELECT o.predicate, o.value, EXISTS (
            SELECT FROM observations WHERE kb = %(kb)s AND hashtextextended(value, 0) = hashtextextended(o.value, 0)
            AND value = o.value AND predicate = o.predicate AND subject <> ALL(%(ids)s::bigint[])) AS shared
        FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT * FROM observations WHERE kb = %(kb)s AND subject = n AND datatype = 'text' {OPTIMIZATION_FENCE}) o
        """,
        ids=ids,
    )
    values = [
        row for row in values if _IDENTIFYING_PREDICATE.search(row.predicate) or _EMAIL_ADDRESS.fullmatch(row.value)
    ]
    query = "SELECT class_key FROM entity_at(%(kb)s, %(id)s, 'infinity')"
    is_person = any(
        class_key in (None, "person", *snapshot.ontology.get_subclasses("person"))
        for (class_key,) in snapshot.fetch_rows(query, id=entity_id)
    )
    own_names = {row.name for row in names if row.id_source is None}
    other_names = snapshot.fetch_rows(
        """
        SELECT name FROM names WHERE kb = %(kb)s AND string_to_array(folded, ' ') && %(words)s::text[]
        AND id_source IS NULL AND entity_id <> ALL(%(ids)s::bigint[]) ORDER BY entity_id LIMIT %(limit)s
        """,
        str,
        words=[fold_text(part) for name in own_names for part in get_name_parts(name)],
        ids=ids,
        limit=_MAX_OTHER_NAMES,
    )
    forms = NameForms.from_names(
        own_names,
        {row.name for row in names if row.id_source is not None} | {row.value for row in values},
        {row.folded for row in names if row.shared} | {fold_text(row.value) for row in values if row.shared},
        other_names,
        is_person=is_person,
    )
    return ErasureTarget(set(ids), forms, [row.folded for row in names if not row.shared and row.id_source is None])


def find_mentions(snapshot: Snapshot, forms: NameForms, earlier: Mentions | None = None) -> Mentions:
    """Search all history for `forms`. This reads all text, so call it before locking the clock.

    With the clock locked, pass that result as `earlier`: only the rows added since are then searched.
    """
    clock_state = get_clock_state(snapshot.conn, snapshot.auth.kb)
    since: datetime = EARLIEST
    last_id, mentions = 0, Mentions(forms, clock_state, defaultdict(set), defaultdict(set))
    if earlier and earlier.forms == forms:
        since, last_id = earlier.clock_state.transaction_time, earlier.clock_state.last_id
        mentions = replace(earlier, clock_state=clock_state)
    for kind, id_column, table, text_sql, is_new_sql in _SEARCHED_TEXTS:
        query = f"""
            SELECT * FROM (SELECT {id_column}, {text_sql} AS text FROM {table} WHERE kb = %(kb)s AND {is_new_sql}) t
            WHERE text ~ %(pattern)s"""
        for id, text in snapshot.fetch_rows(query, pattern=forms.sql_pattern, since=since, last_id=last_id):
            if forms.is_mentioned(text):
                mentions.ids[kind].add(id)
                if forms.is_unambiguously_mentioned(text):
                    mentions.unambiguous_ids[kind].add(id)
    return mentions
