"""Recomputing facts at every transaction time as if the erased observations had never existed.

Facts are a function of observations, decisions, merges and the ontology, so each affected group is reconciled in memory
at each transaction time when one of those changed. A row with the same content as a stored row keeps its id.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

from graph.erasure.eraser import Eraser
from graph.erasure.history import HistoryLoader, ObservationHistory
from graph.ledger import reconcile
from graph.ledger.conflicts import ComputedConflict
from graph.ledger.reconcile import ChangeKind
from graph.ledger.timelines import group_by_timeline, row_to_triple
from graph.model.facts import ComputedFact, format_time_range

type Row = dict[str, Any]

_CONTENT_COLUMNS = reconcile.FACT_CONTENT_COLUMNS.split(", ")
_get_fact_lifetime = itemgetter("recorded_at", "invalidated_at", "supersedes", "opened_as", "closed_as")
_get_evidence_key = itemgetter("fact_id", "observation_id", "recorded_at", "invalidated_at")
_get_conflict_key = itemgetter("prior_id", "incoming_id", "reason", "status")
_get_conflict_lifetime = itemgetter("recorded_at", "invalidated_at", "closed_as")


def replay_history(
    eraser: Eraser, history_loader: HistoryLoader, observation_ids: set[int], erased_ids: set[int]
) -> None:
    """Rewrite the facts, evidence and conflicts connected to `observation_ids` as if `erased_ids` had never existed."""
    merges = _group_by_id(eraser.execute("SELECT * FROM entities WHERE kb = %(kb)s AND canonical IS NOT NULL"))
    for batch in history_loader.load_histories(observation_ids):
        document_ids = {row.document_id for history in batch for row in (*history.observations, *history.decisions)}
        query = "SELECT id, recorded_at, invalidated_at FROM documents WHERE kb = %(kb)s AND id = ANY(%(ids)s)"
        documents = _group_by_id(eraser.execute(query, ids=document_ids - {None}))
        replays = [_HistoryReplay(history_loader, history, erased_ids, documents, merges) for history in batch]
        for replay in replays:
            replay.replay_transactions()
        _store_facts(eraser, replays)
        _store_conflicts(eraser, replays)


class _HistoryReplay:
    def __init__(
        self,
        history_loader: HistoryLoader,
        history: ObservationHistory,
        erased_ids: set[int],
        documents: dict[int, list[Any]],
        merges: dict[int, list[Any]],
    ) -> None:
        self.history_loader, self.history, self.documents = history_loader, history, documents
        self.observations = [row for row in history.observations if row.id not in erased_ids]
        entity_ids = {endpoint for row in self.observations for endpoint in (row.subject, row.object)}
        self.merges = [version for entity in entity_ids for version in merges.get(entity, ())]
        self.facts: list[Row] = []
        self.evidence: list[Row] = []
        self.conflicts: list[Row] = []

    def replay_transactions(self) -> None:
        if not self.observations:
            return
        self.unused_facts, self.unused_conflicts = defaultdict(list), defaultdict(list)
        for row in self.history.facts:
            self.unused_facts[reconcile.get_stored_content(row)].append(row)
        for row in sorted(self.history.conflicts, key=lambda row: row.id):
            self.unused_conflicts[_get_conflict_key(row._asdict())].append(row)
        self.current_facts: dict[tuple[Any, ...], list[Row]] = {}
        self.current_evidence: dict[tuple[int, int], Row] = {}
        self.current_conflicts: list[Row] = []

        document_ids = {row.document_id for row in (*self.observations, *self.history.decisions)}
        inputs = [
            *self.observations,
            *self.history.decisions,
            *(version for id in document_ids for version in self.documents.get(id, ())),
        ]
        merge_times = _collect_transaction_times(self.merges) | {
            row.recorded_at for row in self.history.facts if row.opened_as == "merged"
        }
        merge_times |= {row.invalidated_at for row in self.history.facts if row.closed_as == "merged"}
        epoch_ends = {epoch_end for epoch_end, _ in self.history_loader.epochs[:-1]}
        for transaction_time in sorted(_collect_transaction_times(inputs) | merge_times | epoch_ends):
            self._reconcile_at(transaction_time, merging=transaction_time in merge_times)

    def _reconcile_at(self, transaction_time: datetime, merging: bool) -> None:
        computed_facts, conflicts = self._compute_facts_at(transaction_time)
        old_rows, self.current_facts = self.current_facts, defaultdict(list)
        rows: dict[ComputedFact, Row] = {}
        new_facts = []
        for fact in computed_facts:
            content = reconcile.fact_to_row(fact)
            if old_rows.get(content):
                rows[fact] = old_rows[content].pop()
            else:
                rows[fact] = {
                    **dict(zip(_CONTENT_COLUMNS, content, strict=True)),
                    **self._create_row(self.unused_facts[content], transaction_time),
                }
                rows[fact]["qualifiers"] = json.loads(rows[fact]["qualifiers"] or "null")
                rows[fact]["holds"] = format_time_range(fact.holds)
                new_facts.append(fact)
            self.current_facts[content].append(rows[fact])

        obsolete_rows = {row["id"]: row for matching_rows in old_rows.values() for row in matching_rows}
        obsolete_evidence: dict[int, set[int]] = {id: set() for id in obsolete_rows}
        for fact_id, observation_id in self.current_evidence:
            if fact_id in obsolete_evidence:
                obsolete_evidence[fact_id].add(observation_id)
        supersedes, opened_as, closed_as = reconcile.classify_changes(
            new_facts, obsolete_evidence, computed_facts, merging
        )
        for fact, kind in zip(new_facts, opened_as, strict=True):
            rows[fact] |= {"supersedes": supersedes.get(fact), "opened_as": kind}
            self.facts.append(rows[fact])
        for id, row in obsolete_rows.items():
            row |= {"invalidated_at": transaction_time, "closed_as": closed_as[id]}
        ids = {fact: row["id"] for fact, row in rows.items()}
        self._update_evidence(ids, transaction_time)
        self._update_conflicts(dict(reconcile.iterate_conflict_states(conflicts, ids)), closed_as, transaction_time)

    def _compute_facts_at(self, transaction_time: datetime) -> tuple[list[ComputedFact], list[ComputedConflict]]:
        def is_effective(row: Any) -> bool:
            document_versions = self.documents.get(row.document_id)
            return _is_visible_at(row, transaction_time) and (
                document_versions is None
                or any(_is_visible_at(version, transaction_time) for version in document_versions)
            )

        decisions = defaultdict(list)
        for row in filter(is_effective, self.history.decisions):
            decisions[row.observation_id].append((row.kind, row.other_id))
        rows = [
            SimpleNamespace(**row._asdict(), live=is_effective(row), decisions=decisions.get(row.id), fact_ids=None)
            for row in self.observations
            if row.recorded_at <= transaction_time
        ]
        epoch_tx = self.history_loader.get_transaction_at(transaction_time)
        canonical = {
            version.id: version.canonical for version in self.merges if _is_visible_at(version, transaction_time)
        }
        return reconcile.compute_facts(epoch_tx, group_by_timeline(epoch_tx, rows, canonical))

    def _create_row(self, identical_rows: list[Any], transaction_time: datetime) -> Row:
        """Return a row recorded at `transaction_time`, reusing the id of the first identical row still valid then."""
        while (
            identical_rows and identical_rows[0].invalidated_at and identical_rows[0].invalidated_at <= transaction_time
        ):
            del identical_rows[0]
        id = identical_rows.pop(0).id if identical_rows else self.history_loader.eraser.tx.allocate_id()
        return {"id": id, "recorded_at": transaction_time, "invalidated_at": None, "closed_as": None}

    def _update_evidence(self, ids: dict[ComputedFact, int], transaction_time: datetime) -> None:
        old_rows, self.current_evidence = self.current_evidence, {}
        for fact, id in ids.items():
            for observation in fact.observations:
                row = old_rows.pop((id, observation.id), None)
                if row is None:
                    row = {"fact_id": id, "observation_id": observation.id, "document_id": observation.document_id}
                    row |= {"recorded_at": transaction_time, "invalidated_at": None}
                    self.evidence.append(row)
                self.current_evidence[id, observation.id] = row
        for row in old_rows.values():
            row["invalidated_at"] = transaction_time

    def _update_conflicts(
        self,
        expected_conflicts: dict[tuple[int, int], tuple[str, str]],
        closed_as: dict[int, ChangeKind | None],
        transaction_time: datetime,
    ) -> None:
        old_rows, self.current_conflicts = self.current_conflicts, []
        for row in old_rows:
            pair = row["prior_id"], row["incoming_id"]
            if expected_conflicts.get(pair) == (row["reason"], row["status"]):
                del expected_conflicts[pair]
                self.current_conflicts.append(row)
            else:
                row |= {
                    "invalidated_at": transaction_time,
                    "closed_as": reconcile.get_conflict_resolution(pair, expected_conflicts, closed_as),
                }
        for (prior, incoming), (reason, status) in expected_conflicts.items():
            row = {"prior_id": prior, "incoming_id": incoming, "reason": reason, "status": status}
            row |= self._create_row(self.unused_conflicts[_get_conflict_key(row)], transaction_time)
            self.current_conflicts.append(row)
            self.conflicts.append(row)


def _store_facts(eraser: Eraser, replays: list[_HistoryReplay]) -> None:
    old_rows = {row.id: row._asdict() for replay in replays for row in replay.history.facts}
    new_rows = {row["id"]: row for replay in replays for row in replay.facts}
    evidence = [row for replay in replays for row in replay.evidence]
    stored_evidence = {_get_evidence_key(row._asdict()) for replay in replays for row in replay.history.evidence}
    deleted_ids = old_rows.keys() - new_rows.keys()
    changed_ids = _find_changed_ids(old_rows, new_rows, _get_fact_lifetime) | {
        evidence_key[0] for evidence_key in stored_evidence ^ set(map(_get_evidence_key, evidence))
    }
    eraser.deleted_ids["fact"] |= deleted_ids
    eraser.rewritten_ids["fact"] |= changed_ids - deleted_ids
    eraser.rewritten_ids["entity"] |= {old_rows[id]["subject"] for id in deleted_ids}
    eraser.transaction_times |= {
        old_rows[id][column]
        for id in deleted_ids
        for column in ("recorded_at", "invalidated_at")
        if old_rows[id][column]
    }
    previously_current_rows = (
        row for replay in replays for row in replay.history.facts if row.id in changed_ids and not row.invalidated_at
    )
    eraser.lost_triples.update(map(row_to_triple, previously_current_rows))
    eraser.delete_rows("evidence", "fact_id = ANY(%(ids)s)", ids=changed_ids)
    eraser.delete_rows("facts", "id = ANY(%(ids)s)", ids=changed_ids)
    eraser.insert_rows("facts", [row for id, row in new_rows.items() if id in changed_ids])
    eraser.insert_rows("evidence", [row for row in evidence if row["fact_id"] in changed_ids])


def _store_conflicts(eraser: Eraser, replays: list[_HistoryReplay]) -> None:
    old_rows = {row.id: row._asdict() for replay in replays for row in replay.history.conflicts}
    new_rows = {row["id"]: row for replay in replays for row in replay.conflicts}
    changed_ids = _find_changed_ids(old_rows, new_rows, _get_conflict_lifetime)
    eraser.deleted_ids["conflict"] |= old_rows.keys() - new_rows.keys()
    eraser.rewritten_ids["conflict"] |= changed_ids & new_rows.keys()
    eraser.delete_rows("conflicts", "id = ANY(%(ids)s)", ids=changed_ids)
    eraser.insert_rows("conflicts", [row for id, row in new_rows.items() if id in changed_ids])


def _find_changed_ids(old_rows: dict[int, Row], new_rows: dict[int, Row], get_lifetime: itemgetter[Any]) -> set[int]:
    return (old_rows.keys() ^ new_rows.keys()) | {
        id for id in old_rows.keys() & new_rows.keys() if get_lifetime(old_rows[id]) != get_lifetime(new_rows[id])
    }


def _group_by_id(rows: Iterable[Any]) -> dict[int, list[Any]]:
    versions_by_id = defaultdict(list)
    for row in rows:
        versions_by_id[row.id].append(row)
    return versions_by_id


def _collect_transaction_times(rows: Iterable[Any]) -> set[datetime]:
    return {
        transaction_time
        for row in rows
        for transaction_time in (row.recorded_at, row.invalidated_at)
        if transaction_time
    }


def _is_visible_at(row: Any, transaction_time: datetime) -> bool:
    return bool(
        row.recorded_at <= transaction_time and (row.invalidated_at is None or row.invalidated_at > transaction_time)
    )
