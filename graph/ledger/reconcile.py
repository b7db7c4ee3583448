"""Reconciliation, the only way in which facts change: recompute them and write only the rows that differ."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.db.prefetch import prefetch
from graph.ledger.conflicts import ComputedConflict, ConflictPolicy, find_conflicts
from graph.ledger.document_timelines import load_new_timelines, stream_document_triples
from graph.ledger.event_intervals import compute_event_intervals
from graph.ledger.state_intervals import compute_state_intervals
from graph.ledger.timelines import TimelineGroups, TimelineRows, group_by_timeline, load_timelines
from graph.ledger.transaction import WriteTransaction, format_id_array
from graph.model.facts import UNDATED, ComputedFact, Triple
from graph.model.literals import Value, deserialize_qualifiers
from graph.model.time_values import EARLIEST, LATEST, serialize_time

type ChangeKind = Literal["asserted", "corrected", "rejected", "merged"]

RECONCILE_BATCH_SIZE = 10_000
FACT_CONTENT_COLUMNS = (
    "subject, predicate, object, value, datatype, unit, qualifiers, valid_from, valid_to, holds, confidence"
)


class _TimelineDiff(NamedTuple):
    """The rows in which recomputed timelines differ from the stored ones."""

    changes: Counter[ChangeKind]
    invalidated_facts: dict[int, ChangeKind | None]
    facts: list[tuple[Any, ...]]
    invalidated_evidence: set[tuple[int, int]]
    evidence: list[tuple[int, int, int | None]]
    invalidated_conflicts: dict[int, str]
    conflicts: list[tuple[Any, ...]]


def reconcile_triples(
    tx: WriteTransaction, triples: Iterable[Triple], *, single_batch: bool = False, merging: bool = False
) -> Counter[ChangeKind]:
    """Recompute the facts of `triples` from the observations, decisions and ontology.

    Call it once per transaction, after recording everything else. It works in batches unless `single_batch` is set: a
    change that regroups observations must see each old fact together with all its replacements. `merging` implies
    `single_batch`, and reports the changed rows as "merged".
    """
    triples = iter(triples)
    first_batch = list(islice(triples, None if single_batch or merging else RECONCILE_BATCH_SIZE))
    if single_batch or merging or len(first_batch) < RECONCILE_BATCH_SIZE:
        diffs = [_compute_diff(tx, load_timelines(tx, first_batch), merging)] if first_batch else []
        return _apply_diffs(tx, diffs)
    return _reconcile_pipelined(tx, _load_batches(tx, chain(first_batch, triples)))


def reconcile_document(tx: WriteTransaction, document_id: int, first_new_id: int | None = None) -> Counter[ChangeKind]:
    """Reconcile all triples that `document_id` affects. Entities from `first_new_id` on were created for it by `tx`."""
    new_entity_batches = load_new_timelines(tx, document_id, first_new_id) if first_new_id else ()
    return _reconcile_pipelined(
        tx, chain(new_entity_batches, _load_batches(tx, stream_document_triples(tx, document_id, first_new_id)))
    )


def _load_batches(tx: WriteTransaction, triples: Iterator[Triple]) -> Iterator[TimelineRows]:
    processed_ids = bytearray(tx.last_id + 1)
    while batch := list(islice(triples, RECONCILE_BATCH_SIZE)):
        yield load_timelines(tx, batch, processed_ids)


def _reconcile_pipelined(tx: WriteTransaction, batches: Iterator[TimelineRows]) -> Counter[ChangeKind]:
    """Load, compute and write three batches concurrently, which is safe because no timeline spans two batches."""
    with (
        prefetch(batches) as loaded_batches,
        prefetch(_compute_diff(tx, timeline_rows, merging=False) for timeline_rows in loaded_batches) as diffs,
    ):
        return _apply_diffs(tx, diffs)


def _compute_diff(tx: WriteTransaction, timeline_rows: TimelineRows, merging: bool) -> _TimelineDiff:
    groups = group_by_timeline(tx, *timeline_rows)
    computed_facts, conflicts = compute_facts(tx, groups)
    stored_facts = _load_stored_facts(tx, list(groups.evidence))
    ids: dict[ComputedFact, int] = {}
    new_facts: dict[ComputedFact, tuple[Any, ...]] = {}
    for fact in computed_facts:
        row = fact_to_row(fact)
        matching_ids = stored_facts.get(row) if stored_facts else None  # hashing `row` is slow
        if matching_ids:
            ids[fact] = matching_ids.pop()
        else:
            ids[fact] = tx.allocate_id()
            new_facts[fact] = row
    obsolete_evidence = {
        fact_id: groups.evidence[fact_id] for fact_ids in stored_facts.values() for fact_id in fact_ids
    }
    supersedes, opened_as, closed_as = classify_changes(list(new_facts), obsolete_evidence, computed_facts, merging)
    facts = [
        (ids[fact], supersedes.get(fact), kind, *row)
        for (fact, row), kind in zip(new_facts.items(), opened_as, strict=True)
    ]
    return _TimelineDiff(
        Counter(opened_as) + Counter(kind for kind in closed_as.values() if kind),
        closed_as,
        facts,
        *_diff_evidence(ids, groups.evidence),
        *_diff_conflicts(tx, conflicts, ids, list(groups.evidence), closed_as),
    )


def _apply_diffs(tx: WriteTransaction, diffs: Iterable[_TimelineDiff]) -> Counter[ChangeKind]:
    changes: Counter[ChangeKind] = Counter()
    for diff in diffs:
        changes += diff.changes
        tx.invalidate_rows("facts", diff.invalidated_facts)
        tx.insert_rows("facts", f"id, supersedes, opened_as, {FACT_CONTENT_COLUMNS}", diff.facts)
        tx.invalidate_rows(
            "evidence",
            [observation_id for _, observation_id in diff.invalidated_evidence],
            key="observation_id",
            # `+ 0` keeps the planner off the index of `fact_id`.
            condition="invalidated_at IS NULL AND fact_id + 0 = (%(facts)s::bigint[])[n.ordinal]",
            facts=format_id_array(fact_id for fact_id, _ in diff.invalidated_evidence),
        )
        tx.insert_rows("evidence", "fact_id, observation_id, document_id", diff.evidence)
        tx.invalidate_rows("conflicts", diff.invalidated_conflicts)
        tx.insert_rows("conflicts", "id, prior_id, incoming_id, reason, status", diff.conflicts)
    tx.last_reconciled_id = tx.last_id
    if changes["rejected"] or changes["corrected"]:
        tx.hooks.on_facts_invalidated(tx)
    return changes


def compute_facts(tx: WriteTransaction, groups: TimelineGroups) -> tuple[list[ComputedFact], list[ComputedConflict]]:
    computed_facts: list[ComputedFact] = []
    conflicts: list[ComputedConflict] = []
    get_policy = cache(lambda key: ConflictPolicy(tx.ontology.predicates[key], groups.allowed_pairs))
    for observations in groups.timelines:
        policy = get_policy(observations[0].triple.predicate)
        predicate = policy.predicate
        if predicate.temporal == "state":
            facts = compute_state_intervals(observations, policy)
        else:
            facts = compute_event_intervals(observations, is_eternal=predicate.temporal == "eternal")
        computed_facts += facts
        if len(facts) > 1 and predicate.single_valued:
            conflicts += find_conflicts(facts, policy)
    return computed_facts, conflicts


def fact_to_row(fact: ComputedFact) -> tuple[Any, ...]:
    first, *remaining = fact.observations
    subject, predicate, object = first.triple
    if isinstance(object, Value):
        triple_columns: tuple[Any, ...] = (subject, predicate, None, *object)
    elif first.is_reversed and all(observation.is_reversed for observation in remaining):
        triple_columns = (object, predicate, subject, None, None, None)
    else:
        triple_columns = (subject, predicate, object, None, None, None)
    return (
        *triple_columns,
        json.dumps(fact.qualifiers, sort_keys=True) if fact.qualifiers else None,
        fact.valid_from and fact.valid_from.text,
        fact.valid_to and serialize_time(fact.valid_to),
        fact.holds,
        max(observation.confidence for observation in fact.observations) if remaining else first.confidence,
    )


def _load_stored_facts(tx: WriteTransaction, fact_ids: list[int]) -> dict[tuple[Any, ...], list[int]]:
    """Return the ids of the current facts among `fact_ids`, keyed by their content columns."""
    if not fact_ids:
        return {}
    ids_by_content = defaultdict(list)
    query = f"""
        SELECT f.* FROM unnest(%(ids)s::bigint[]) n,
        LATERAL (SELECT {FACT_CONTENT_COLUMNS}, id FROM facts WHERE kb = %(kb)s AND id = n {OPTIMIZATION_FENCE}) f"""
    for row in tx.execute(query, ids=format_id_array(fact_ids)):
        ids_by_content[get_stored_content(row)].append(row.id)
    return ids_by_content


def get_stored_content(row: Any) -> tuple[Any, ...]:
    """Convert a stored `row` that begins with `FACT_CONTENT_COLUMNS` to the format of `fact_to_row`."""
    holds = UNDATED if row.holds.isempty else (row.holds.lower or EARLIEST, row.holds.upper or LATEST)
    qualifiers = row.qualifiers and json.dumps(deserialize_qualifiers(row.qualifiers), sort_keys=True)
    return *row[:6], qualifiers, row.valid_from, row.valid_to, holds, row.confidence


def classify_changes(
    new_facts: list[ComputedFact],
    obsolete_evidence: dict[int, set[int]],
    current_facts: list[ComputedFact],
    merging: bool,
) -> tuple[dict[ComputedFact, int], list[ChangeKind], dict[int, ChangeKind | None]]:
    """Return each new fact's superseded fact and `opened_as`, and each obsolete fact's `closed_as`."""
    revision_kind: ChangeKind = "merged" if merging else "corrected"
    supersedes = _match_superseded_facts(new_facts, obsolete_evidence)
    opened_as: list[ChangeKind] = [revision_kind if merging or fact in supersedes else "asserted" for fact in new_facts]
    observation_ids = (
        {observation.id for fact in current_facts for observation in fact.observations} if obsolete_evidence else set()
    )
    closed_as: dict[int, ChangeKind | None] = dict.fromkeys(supersedes.values())
    for fact_id in obsolete_evidence.keys() - closed_as.keys():
        is_absorbed = not observation_ids.isdisjoint(obsolete_evidence[fact_id])
        closed_as[fact_id] = revision_kind if merging or is_absorbed else "rejected"
    return supersedes, opened_as, closed_as


def _match_superseded_facts(
    new_facts: list[ComputedFact], obsolete_evidence: dict[int, set[int]]
) -> dict[ComputedFact, int]:
    """Map each new fact to the obsolete fact with which it shares the most observations, including replaced ones."""
    if not obsolete_evidence:
        return {}
    facts_by_observation = defaultdict(list)
    for fact_id, observation_ids in obsolete_evidence.items():
        for observation_id in observation_ids:
            facts_by_observation[observation_id].append(fact_id)
    supersedes = {}
    for fact in new_facts:
        source_ids = (id for observation in fact.observations for id in (observation.id, observation.replaces) if id)
        shared_counts = Counter(fact_id for id in source_ids for fact_id in facts_by_observation.get(id, ()))
        if shared_counts:
            supersedes[fact] = max(shared_counts, key=lambda fact_id: (shared_counts[fact_id], -fact_id))
    return supersedes


def _diff_evidence(
    ids: dict[ComputedFact, int], stored_evidence: dict[int, set[int]]
) -> tuple[set[tuple[int, int]], list[tuple[int, int, int | None]]]:
    """Return the `(fact_id, observation_id)` pairs to invalidate, and the evidence rows to insert."""
    obsolete_pairs = {
        (fact_id, observation_id)
        for fact_id, observation_ids in stored_evidence.items()
        for observation_id in observation_ids
    }
    new_rows = []
    for fact, fact_id in ids.items():
        for observation in fact.observations:
            if observation.id in stored_evidence.get(fact_id, ()):
                obsolete_pairs.discard((fact_id, observation.id))
            else:
                new_rows.append((fact_id, observation.id, observation.document_id))
    return obsolete_pairs, new_rows


def _diff_conflicts(
    tx: WriteTransaction,
    conflicts: list[ComputedConflict],
    ids: dict[ComputedFact, int],
    old_ids: list[int],
    closed_as: dict[int, ChangeKind | None],
) -> tuple[dict[int, str], list[tuple[Any, ...]]]:
    """Return the `closed_as` value of each obsolete conflict, and the conflict rows to insert."""
    expected_conflicts = dict(iterate_conflict_states(conflicts, ids))
    obsolete_conflicts: dict[int, str] = {}
    query = f"""
        SELECT c.* FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT id, prior_id, incoming_id, reason, status FROM conflicts
            WHERE kb = %(kb)s AND prior_id = n AND invalidated_at IS NULL {OPTIMIZATION_FENCE}) c"""
    stored_conflicts = tx.execute(query, ids=format_id_array(old_ids)) if old_ids else []
    for row in stored_conflicts:
        pair = row.prior_id, row.incoming_id
        if expected_conflicts.get(pair) == (row.reason, row.status):
            del expected_conflicts[pair]
        else:
            obsolete_conflicts[row.id] = get_conflict_resolution(pair, expected_conflicts, closed_as)
    return obsolete_conflicts, [(tx.allocate_id(), *pair, *state) for pair, state in expected_conflicts.items()]


def iterate_conflict_states(
    conflicts: list[ComputedConflict], ids: dict[ComputedFact, int]
) -> Iterator[tuple[tuple[int, int], tuple[str, str]]]:
    for first, second, reason, kept_both in conflicts:
        prior, incoming = sorted((ids[first], ids[second]))
        yield (prior, incoming), (reason, "kept_both" if kept_both else "open")


def get_conflict_resolution(
    pair: tuple[int, int],
    expected_conflicts: dict[tuple[int, int], tuple[str, str]],
    closed_as: dict[int, ChangeKind | None],
) -> str:
    """Return the `closed_as` value for the obsolete conflict between the facts in `pair`."""
    if pair in expected_conflicts:
        return "reopened" if expected_conflicts[pair][1] == "open" else "kept_both"
    return "retracted" if "rejected" in map(closed_as.get, pair) else "revised"
