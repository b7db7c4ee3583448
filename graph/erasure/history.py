"""Loading all rows that ever affected the facts of some observations, under every past merge and ontology."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from graph.db.clock import get_clock_state
from graph.erasure.eraser import Eraser
from graph.ledger import ontology_versions, timelines
from graph.ledger.ontology import get_reconcile_traits
from graph.ledger.reconcile import FACT_CONTENT_COLUMNS, RECONCILE_BATCH_SIZE
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple
from graph.model.ontology import Ontology
from graph.model.time_values import LATEST, MICROSECOND


class DisjointSet:
    """A union-find structure in which each set is identified by a root member."""

    def __init__(self) -> None:
        self.parents: dict[Any, Any] = {}

    def find_root(self, item: Any) -> Any:
        while (parent := self.parents.get(item, item)) != item:
            self.parents[item] = self.parents.get(parent, parent)
            item = parent
        return item

    def union(self, first: Hashable, second: Hashable) -> None:
        self.parents[self.find_root(first)] = self.find_root(second)


@dataclass
class ObservationHistory:
    """The stored rows of a group of observations that has never affected another group."""

    observations: list[Any] = field(default_factory=list)
    decisions: list[Any] = field(default_factory=list)
    facts: list[Any] = field(default_factory=list)
    evidence: list[Any] = field(default_factory=list)
    conflicts: list[Any] = field(default_factory=list)


class HistoryLoader:
    """Loads observation histories. Construct it before erasing merges, because stored facts were grouped by them."""

    def __init__(self, eraser: Eraser) -> None:
        self.eraser = eraser
        self.epochs = _load_ontology_epochs(eraser.tx)
        self.merged_entities = DisjointSet()
        merges = eraser.execute("SELECT id, canonical FROM entities WHERE kb = %(kb)s AND canonical IS NOT NULL")
        for member, canonical in merges:
            self.merged_entities.union(member, canonical)
        clusters = defaultdict(set)
        for entity in {entity for merge in merges for entity in merge}:
            clusters[self.merged_entities.find_root(entity)].add(entity)
        self.clusters = {entity: cluster for cluster in clusters.values() for entity in cluster}

    def get_transaction_at(self, transaction_time: datetime) -> WriteTransaction:
        """Return the write transaction with the predicate traits that applied at `transaction_time`."""
        return self.epochs[bisect_right(self.epochs, transaction_time, key=lambda epoch: epoch[0])][1]

    def load_histories(self, observation_ids: Iterable[int]) -> Iterator[list[ObservationHistory]]:
        """Yield the histories that contain `observation_ids`, in batches."""
        pending_ids = set(observation_ids)
        while pending_ids:
            rows = self._load_connected_observations(
                {pending_ids.pop() for _ in range(min(RECONCILE_BATCH_SIZE, len(pending_ids)))}
            )
            pending_ids.difference_update(rows)
            yield self._group_into_histories(rows)

    def _load_connected_observations(self, ids: set[int]) -> dict[int, Any]:
        rows: dict[int, Any] = {}
        queried_patterns: set[timelines.TriplePattern] = set()
        while ids:
            query = "SELECT *, dated AS evidence_date FROM observations WHERE kb = %(kb)s AND id = ANY(%(ids)s)"
            new_rows = self.eraser.execute(query, ids=ids)
            rows.update((row.id, row) for row in new_rows)
            new_patterns = self._get_patterns([timelines.row_to_triple(row) for row in new_rows]) - queried_patterns
            queried_patterns |= new_patterns
            ids = self.eraser.select_distinct("id", "observations", "replaces = ANY(%(ids)s)", ids=ids)
            ids |= {row.replaces for row in new_rows if row.replaces}
            ids |= {row.id for row in timelines.fetch_observations(self.eraser.tx, new_patterns)}
            ids = {id for id in ids if id not in rows}
        return rows

    def _get_patterns(self, triples: list[Triple]) -> set[timelines.TriplePattern]:
        patterns: set[timelines.TriplePattern] = set()
        for _, epoch_tx in self.epochs:
            known_triples = [triple for triple in triples if triple.predicate in epoch_tx.ontology.predicates]
            patterns |= timelines.get_timeline_patterns(epoch_tx, known_triples)
        return timelines.expand_to_clusters(patterns, self.clusters)

    def _group_into_histories(self, rows: dict[int, Any]) -> list[ObservationHistory]:
        components = DisjointSet()
        for row in rows.values():
            for timeline in self._iterate_timeline_keys(timelines.row_to_triple(row)):
                components.union(row.id, timeline)
            if row.replaces:
                components.union(row.id, row.replaces)
        histories: dict[Hashable, ObservationHistory] = defaultdict(ObservationHistory)
        # The keys are observation ids and, later, fact ids. They share one counter, so they never collide.
        history_by_id = {id: histories[components.find_root(id)] for id in rows}
        for id in sorted(rows):
            history_by_id[id].observations.append(rows[id])
        execute, observation_filter = self.eraser.execute, "WHERE kb = %(kb)s AND observation_id = ANY(%(ids)s)"
        for row in execute(f"SELECT * FROM decisions {observation_filter}", ids=set(rows)):
            history_by_id[row.observation_id].decisions.append(row)
        partial_index_condition = "(invalidated_at IS NULL OR invalidated_at IS NOT NULL)"
        for row in execute(f"SELECT * FROM evidence {observation_filter} AND {partial_index_condition}", ids=set(rows)):
            history_by_id.setdefault(row.fact_id, history_by_id[row.observation_id]).evidence.append(row)
        fact_ids = history_by_id.keys() - rows.keys()
        query = f"""
            SELECT {FACT_CONTENT_COLUMNS}, id, supersedes, opened_as, recorded_at, invalidated_at, closed_as FROM facts
            WHERE kb = %(kb)s AND id = ANY(%(ids)s) ORDER BY recorded_at, id"""
        for row in execute(query, ids=fact_ids):
            history_by_id[row.id].facts.append(row)
        for row in execute("SELECT * FROM conflicts WHERE kb = %(kb)s AND prior_id = ANY(%(ids)s)", ids=fact_ids):
            history_by_id[row.prior_id].conflicts.append(row)
        return list(histories.values())

    def _iterate_timeline_keys(self, triple: Triple) -> Iterator[Hashable]:
        subject, object = self.merged_entities.find_root(triple.subject), self.merged_entities.find_root(triple.object)
        for _, epoch_tx in self.epochs:
            if triple.predicate in epoch_tx.ontology.predicates:
                predicate = epoch_tx.ontology.get_canonical_predicate(triple.predicate)
                is_reversed = predicate.symmetric and isinstance(object, int) and object < subject
                endpoints = (object, subject) if is_reversed else (subject, object)
                yield timelines.get_timeline_key(Triple(endpoints[0], predicate.key, endpoints[1]), predicate)


def _load_ontology_epochs(tx: WriteTransaction) -> list[tuple[datetime, WriteTransaction]]:
    """Return each period in which no predicate's reconcile traits changed, as its end time and its final ontology."""
    epochs = [(LATEST, tx)]
    query = "SELECT DISTINCT invalidated_at FROM terms WHERE kb = %(kb)s AND invalidated_at IS NOT NULL ORDER BY 1 DESC"
    ontology_changed_at = get_clock_state(tx.conn, tx.kb).ontology_changed_at
    for (changed_at,) in tx.execute(query):
        earlier_ontology = ontology_versions.load_ontology_as_of(
            tx.conn, tx.auth.knowledge_base, changed_at - MICROSECOND, ontology_changed_at
        )
        if _has_changed_traits(earlier_ontology, epochs[-1][1].ontology):
            epochs.append((changed_at, replace(tx, ontology=earlier_ontology)))
    return epochs[::-1]


def _has_changed_traits(earlier: Ontology, later: Ontology) -> bool:
    return any(
        get_reconcile_traits(predicate) != get_reconcile_traits(later.predicates.get(key, predicate))
        for key, predicate in earlier.predicates.items()
    )
