"""Sync a file that replaces its source's earlier files. Deleting the file undoes all its effects."""

import json
from collections.abc import Iterator, Set
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.documents.versions import Document
from graph.ledger import observations
from graph.ledger.observations import Observation, Source, row_to_observation
from graph.ledger.reconcile import RECONCILE_BATCH_SIZE
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import ABSENT_LINE, are_qualifiers_compatible
from graph.model.time_values import MICROSECOND, UNKNOWN, TimeValue, make_time_value, parse_optional_time

# The new file's rows and the source's rows that still support a fact, ordered by canonical triple.
_SYNC_ROWS_QUERY = f"""
    SELECT o.*, f.valid_to AS fact_end,
           ARRAY[s.id, coalesce(s.canonical, s.id)] && %(protected_ids)s::bigint[] AS is_protected,
           CASE WHEN canonical_predicate = ANY(%(symmetric)s)
                THEN ARRAY[least(subject_id, object_id), greatest(subject_id, object_id)]
                ELSE ARRAY[subject_id, object_id] END AS endpoints, canonical_predicate
    FROM documents d
    CROSS JOIN LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND document_id = d.id {OPTIMIZATION_FENCE}) o
    CROSS JOIN entity_at(%(kb)s, o.subject, 'infinity') s
    LEFT JOIN entity_at(%(kb)s, o.object, 'infinity') t ON true
    LEFT JOIN LATERAL (
        SELECT id, valid_to FROM facts WHERE kb = %(kb)s AND id = (
            SELECT fact_id FROM evidence WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at IS NULL LIMIT 1
        ) {OPTIMIZATION_FENCE}) f ON true,
    LATERAL (SELECT coalesce(s.canonical, s.id), coalesce(t.canonical, t.id),
                    coalesce(%(canonical_predicates)s::jsonb ->> o.predicate, o.predicate))
        k (subject_id, object_id, canonical_predicate)
    WHERE d.kb = %(kb)s AND d.source = %(source)s AND d.invalidated_at IS NULL
      AND (d.id = %(document)s OR f.id IS NOT NULL)
    ORDER BY endpoints, canonical_predicate, o.value, o.unit, o.id
"""


class _RepeatedRow(NamedTuple):
    """All occurrences of one row in the source's files."""

    observation: Observation
    """The first occurrence."""
    rows: list[Any]

    def get_qualifier_key(self) -> str:
        return str(sorted(self.observation.qualifiers.items()))


class _SourceSync:
    def __init__(self, tx: WriteTransaction, document: Document, date: TimeValue, previous_document_id: int) -> None:
        self.tx, self.document, self.date, self.previous_document_id = tx, document, date, previous_document_id
        self.replaced_ids: list[int] = []
        self.endings: list[Observation] = []

    def compare_rows(self, rows: list[Any]) -> None:
        """Compare the new and earlier `rows` of one triple."""
        new_observations = [row_to_observation(row) for row in rows if row.document_id == self.document.id]
        active_rows = self._get_active_rows(
            [row for row in rows if row.document_id != self.document.id], new_observations
        )
        previous_intervals = {_get_valid_time(repeated_row.observation) for repeated_row in active_rows}
        for _, group in groupby(
            sorted(active_rows, key=_RepeatedRow.get_qualifier_key), _RepeatedRow.get_qualifier_key
        ):
            same_qualifier_rows = list(group)
            new_intervals = {
                _get_valid_time(new)
                for new in new_observations
                if _have_compatible_qualifiers(new, same_qualifier_rows[0].observation)
            }
            dates_were_edited = not new_intervals <= previous_intervals
            for repeated_row in same_qualifier_rows:
                old, latest_row = repeated_row.observation, repeated_row.rows[-1]
                if (
                    latest_row.is_protected
                    or _get_valid_time(old) in new_intervals
                    or (new_intervals and _get_valid_time(old) == (None, None))
                ):
                    continue
                # A new state interval does not correct a past interval that an earlier file dropped.
                if dates_were_edited and (
                    latest_row.document_id == self.previous_document_id or not self._has_ended(old)
                ):
                    self.replaced_ids += [row.id for row in repeated_row.rows]
                elif not self._has_ended(old):
                    ids = [row.id for row in repeated_row.rows]
                    self._end_missing_row(repeated_row.rows[0], old, ids, self._get_end(old, new_observations))

    def save_changes(self) -> None:
        observations.record_decisions(self.tx, "replace", self.replaced_ids, document_id=self.document.id)
        observations.record_observations(self.tx, self.endings)
        self.replaced_ids, self.endings = [], []

    def _get_active_rows(self, earlier_rows: list[Any], new_observations: list[Observation]) -> list[_RepeatedRow]:
        """Return the earlier rows that no sync has ended, or whose ending this file reverts."""
        active_rows: dict[object, _RepeatedRow] = {}
        for row in earlier_rows:
            observation = row_to_observation(row)
            key = (
                observation.valid_from,
                None if row.line == ABSENT_LINE else observation.valid_to,
                *sorted(observation.qualifiers.items()),
            )
            if row.line != ABSENT_LINE:
                active_rows.setdefault(key, _RepeatedRow(observation, [])).rows.append(row)
            elif any(self._contradicts_ending(new, observation) for new in new_observations):
                self.replaced_ids.append(row.id)
            else:
                active_rows.pop(key, None)
        return list(active_rows.values())

    def _has_ended(self, old: Observation) -> bool:
        if self.tx.ontology.get_canonical_predicate(old.triple.predicate).temporal != "state" or old.valid_to is None:
            return False
        return old.valid_to == UNKNOWN or old.valid_to.start <= self.date.start

    def _contradicts_ending(self, new: Observation, ending: Observation) -> bool:
        """Return whether the reappearing row `new` contradicts `ending`.

        An undated row only starts a second state interval.
        """
        if not _have_compatible_qualifiers(new, ending):
            return False
        assert ending.evidence_date
        return (new.valid_from or self.date).start < ending.evidence_date.end

    def _get_end(self, old: Observation, new_observations: list[Observation]) -> TimeValue:
        """Return the file's date, or the period before it if the same triple starts then with other qualifiers.

        An end includes its whole period, in which both roles would otherwise hold.
        """
        has_successor = any(
            (new.valid_from or self.date) == self.date and not _have_compatible_qualifiers(new, old)
            for new in new_observations
        )
        if has_successor and self.date.precision in ("year", "month", "day"):
            return make_time_value(self.date.start - MICROSECOND, self.date.precision)
        return self.date

    def _end_missing_row(self, row: Any, old: Observation, ids: list[int], end: TimeValue) -> None:
        """End a missing row if it is a state that had started. Otherwise replace it as incorrect."""
        start_time = old.valid_from or old.evidence_date
        is_state = self.tx.ontology.get_canonical_predicate(row.predicate).temporal == "state"
        source = Source(self.document.id, self.document.version)
        ending = replace(
            old, valid_to=end, evidence_date=self.date, source=source._replace(line=ABSENT_LINE), replaces=None
        )
        conflicting_starts = list(self._iter_conflicting_starts(row)) if is_state else []
        if not is_state or (start_time and start_time.start >= self.date.start) or old.valid_from in conflicting_starts:
            self.replaced_ids += ids
        elif old.valid_to:  # shorten the stated interval
            self.replaced_ids += ids
            self.endings.append(replace(ending, evidence_date=old.evidence_date, replaces=row.id, source=source))
        elif row.fact_end or any(
            (not start_time or start_time < start) and start.start < self.date.end for start in conflicting_starts
        ):
            self.endings.append(replace(ending, valid_to=UNKNOWN))  # the successor's start gives a more precise end
        else:
            self.endings.append(ending)

    def _iter_conflicting_starts(self, row: Any) -> Iterator[TimeValue]:
        predicate = self.tx.ontology.get_canonical_predicate(row.predicate)
        if predicate.single_valued:
            conflicting_rows = self.tx.execute(
                f"""
                SELECT valid_from FROM (
                    SELECT * FROM observations WHERE kb = %(kb)s AND subject = %(subject)s AND predicate = %(key)s
                    UNION ALL
                    SELECT * FROM observations WHERE kb = %(kb)s AND object = %(object)s AND predicate = %(key)s
                    {OPTIMIZATION_FENCE}) o
                WHERE document_id = %(document)s AND line > 0
                """,
                subject=row.subject if predicate.functional else None, key=predicate.key,
                object=row.object if predicate.inverse_functional else None, document=self.document.id,
            )  # fmt: skip
            yield from filter(
                None, (parse_optional_time(conflicting_row.valid_from) for conflicting_row in conflicting_rows)
            )


def end_missing_facts(
    tx: WriteTransaction, document: Document, date: TimeValue, previous_document_id: int, protected_names: Set[str]
) -> None:
    """End the facts that the new file omits, except those of entities in `protected_names`.

    Call this after recording the file's observations and before reconciling.
    """
    protected_rows = tx.execute(
        f"""
        SELECT entity_id FROM unnest(%(names)s::text[]) requested_name,
        LATERAL (SELECT entity_id FROM names
            WHERE kb = %(kb)s AND folded = requested_name COLLATE "C" {OPTIMIZATION_FENCE}) n
        """,
        names=list(protected_names),
    )
    predicates = tx.ontology.predicates.values()
    rows = tx.stream_rows(
        _SYNC_ROWS_QUERY,
        source=document.source,
        document=document.id,
        protected_ids=[row.entity_id for row in protected_rows],
        symmetric=[p.key for p in predicates if p.symmetric],
        canonical_predicates=json.dumps(
            {p.key: tx.ontology.get_canonical_predicate(p.key).key for p in predicates if p.mapped_to}
        ),
    )
    sync = _SourceSync(tx, document, date, previous_document_id)
    for _, same_triple in groupby(rows, lambda row: (row.endpoints, row.canonical_predicate, row.value, row.unit)):
        sync.compare_rows(list(same_triple))
        if len(sync.replaced_ids) + len(sync.endings) >= RECONCILE_BATCH_SIZE:
            sync.save_changes()
    sync.save_changes()


def _have_compatible_qualifiers(first: Observation, second: Observation) -> bool:
    return are_qualifiers_compatible(first.qualifiers, second.qualifiers)


def _get_valid_time(observation: Observation) -> tuple[object, object]:
    return observation.valid_from, observation.valid_to
