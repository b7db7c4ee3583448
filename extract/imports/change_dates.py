"""Date the changes in a synced file.

A staff sheet keeps the hire date when the salary or title changes. Such a value starts at the date of the first file
that has it, and later files that repeat it keep that start.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from extract.imports.sources import PreviousImport
from extract.imports.staging import StagedFile
from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.observations import FactFileRow, Observation, Source, row_to_observation
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple, are_qualifiers_compatible
from graph.model.literals import Value, deserialize_qualifiers
from graph.model.time_values import TimeValue, parse_end_time, parse_optional_time

_BATCH_SIZE = 5_000


class _SubjectHistory:
    """The rows about one subject in the source's earlier files, oldest first."""

    def __init__(self, rows: list[Observation]) -> None:
        self.latest_document_id = rows[-1].source.document_id
        self.starts = {row.valid_from for row in rows}
        self.starts_by_predicate: dict[str, set[TimeValue | None]] = defaultdict(set)
        self.latest_rows: dict[str, list[Observation]] = {}
        """For each predicate, the rows of the latest file that has it."""
        self.latest_rows_by_triple: dict[Triple, list[Observation]] = defaultdict(list)
        self.later_file_dates = {row.evidence_date for row in rows} - {rows[0].evidence_date}
        for row in rows:
            self.starts_by_predicate[row.triple.predicate].add(row.valid_from)
            latest_rows = self.latest_rows.get(row.triple.predicate)
            if latest_rows and latest_rows[0].source.document_id == row.source.document_id:
                latest_rows.append(row)
            else:
                self.latest_rows[row.triple.predicate] = [row]
        for latest_rows in self.latest_rows.values():
            for row in latest_rows:
                self.latest_rows_by_triple[row.triple].append(row)


class ChangeDater:
    def __init__(
        self, tx: WriteTransaction, staged: StagedFile, date: TimeValue, previous_imports: list[PreviousImport]
    ) -> None:
        self.tx, self.date, self.is_wide = tx, date, staged.file.is_wide
        # A file with the same date is being corrected, so it is not a state that this file changes.
        self.document_ids = [previous.id for previous in previous_imports if previous.document_date != date.text]
        predicates = staged.cell_parser.predicates
        self.shared_start_keys = {
            predicates[name].key for name in staged.file.shared_start_predicates if name in predicates
        }

    def iter_observation_batches(self, lines: Iterable[FactFileRow], source: Source) -> Iterator[list[Observation]]:
        """Yield the observations of `lines` in batches, each with the start that it has in this source."""
        batch: list[Observation] = []
        for _, subject_lines in groupby(lines, lambda line: line[1]):
            batch += (self._build_observation(line, source) for line in subject_lines)
            if len(batch) >= _BATCH_SIZE:
                yield self._date_batch(batch)
                batch = []
        yield self._date_batch(batch)

    def _build_observation(self, line: FactFileRow, source: Source) -> Observation:
        row_number, subject, object, quote, statement = line
        predicate, text, datatype, unit, qualifiers, valid_from, valid_to, confidence = statement
        return Observation(
            Triple(subject, predicate, Value(text, datatype, unit) if object is None else object),
            deserialize_qualifiers(json.loads(qualifiers)) if qualifiers else {},
            parse_optional_time(valid_from), parse_end_time(valid_to), self.date, confidence,
            source._replace(quote=quote, line=row_number),
        )  # fmt: skip

    def _date_batch(self, batch: list[Observation]) -> list[Observation]:
        rows = self.tx.execute(
            f"""
            SELECT o.* FROM unnest(%(ids)s::bigint[]) n,
            LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND subject = n {OPTIMIZATION_FENCE}) o
            WHERE o.document_id = ANY(%(documents)s::bigint[]) AND o.line > 0 ORDER BY o.subject, o.id
            """,
            ids=list({row.triple.subject for row in batch if row.valid_from or self.is_wide}),
            documents=self.document_ids,
        )
        histories = {
            subject: _SubjectHistory([row_to_observation(row) for row in subject_rows])
            for subject, subject_rows in groupby(rows, lambda row: row.subject)
        }
        rows_by_triple = defaultdict(list)
        for row in batch:
            rows_by_triple[row.triple].append(row)
        adjusted_rows = []
        for row in batch:
            history = histories.get(row.triple.subject)
            start = history and self._find_later_start(row, history, rows_by_triple[row.triple])
            ends_earlier = start and isinstance(row.valid_to, TimeValue) and row.valid_to.end <= start.start
            adjusted_rows.append(replace(row, valid_from=start) if start and not ends_earlier else row)
        return adjusted_rows

    def _find_later_start(
        self, row: Observation, history: _SubjectHistory, same_triple_rows: list[Observation]
    ) -> TimeValue | None:
        """Return the date of the file that introduced `row`, if it changed a value without giving a new start."""
        start, predicate = row.valid_from, self.tx.ontology.get_canonical_predicate(row.triple.predicate)
        if predicate.temporal != "state" or (start.start >= self.date.start if start else not self.is_wide):
            return None
        key = row.triple.predicate
        is_shared = key in self.shared_start_keys
        is_known_start = start in (history.starts if is_shared else history.starts_by_predicate[key])
        previous_rows = [
            previous
            for previous in history.latest_rows_by_triple.get(row.triple, ())
            if not self.is_wide or previous.source.document_id == history.latest_document_id
        ]
        if repeated_starts := [old.valid_from for old in previous_rows if _have_same_qualifiers(old, row)]:
            if start in repeated_starts or (start and not (is_shared or is_known_start)):
                return None
            later_starts = (old for old in repeated_starts if old and old in history.later_file_dates)
            return max((old for old in later_starts if not start or old.start > start.start), default=None)
        if not start:
            return self.date if key in history.latest_rows else None
        replaces_qualifier = any(
            not any(_have_same_qualifiers(old, new) for new in same_triple_rows) for old in previous_rows
        )
        if is_shared:
            latest_starts = [old.valid_from for old in history.latest_rows.get(key, ()) if old.valid_from]
            is_change = is_known_start or any(start.start < old.start for old in latest_starts)
        else:
            # A single value with a start of its own is a correction.
            is_change = is_known_start and (replaces_qualifier or (self.is_wide and not predicate.functional))
        return self.date if is_change else None


def _have_same_qualifiers(first: Observation, second: Observation) -> bool:
    return are_qualifiers_compatible(first.qualifiers, second.qualifiers)
