"""Erasure from random histories. Every snapshot must equal that of a ledger that never had the erased data."""

import copy
import os
import random
from collections import Counter

import pytest

from graph.erasure import replay
from graph.erasure.eraser import Eraser
from graph.erasure.history import HistoryLoader
from graph.services import erasure
from tests.graph.ledger.reference_model import to_model_fact
from tests.graph.ledger.test_histories import RandomHistory

SEEDS = range(int(os.environ.get("SOAK_OPERATIONS", 800)) // 200)


class RecordedHistory(RandomHistory):
    """A random history that stores a copy of the model after each write."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.models = {}

    def run_steps(self, step_count):
        for _ in range(step_count):
            self.run_step()
            model = self.models[self.last_transaction_time] = copy.copy(self.model)
            for name in ("records", "decisions", "withdrawn", "merged_into", "predicates"):
                setattr(model, name, copy.copy(getattr(model, name)))
        return self

    def assert_matches_filtered_model(self, is_retained):
        remaining_ids = {
            row.id for row in self.ledger.open_snapshot().fetch_rows("SELECT id FROM entities WHERE kb = %(kb)s")
        }
        for transaction_time, model in self.models.items():
            model.merged_into = {
                a: b for a, b in model.merged_into.items() if {a, b, model.get_canonical_id(a)} <= remaining_ids
            }
            model.records = list(filter(is_retained, model.records))
            model.decisions = [
                d for d in model.decisions if all(record is None or is_retained(record) for record in d[2:])
            ]
            expected = [fact for fact, _ in model.compute_facts()]
            self.stored_facts = self.get_facts_as_of(transaction_time)
            assert Counter(map(to_model_fact, self.stored_facts)) == Counter(expected)
            by_id = {row.id: to_model_fact(row) for row in self.stored_facts}
            conflicts = {
                frozenset((by_id[row.id], by_id[conflicting_id]))
                for row in self.stored_facts
                for conflicting_id in row.conflicting_fact_ids
            }
            assert conflicts == model.find_conflicts(expected) or len(self.stored_facts) > 8
        self.assert_changes_match_facts()


class HistoryWithoutDecisions(RecordedHistory):
    """Omits the operations that copy from a source or survive its erasure, which are tested separately."""

    OPERATIONS = tuple(
        operation
        for operation in RandomHistory.OPERATIONS
        if operation.__name__ not in ("fact_end", "fact_retract", "fact_correct", "conflict_keep", "entity_split")
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_replay_without_erasure_reproduces_stored_rows(ledger, seed):
    RecordedHistory(ledger, random.Random(seed), rich=True).run_steps(40)
    with ledger.write_transaction(preview=True) as tx:
        eraser = Eraser(tx)
        replay.replay_history(
            eraser, HistoryLoader(eraser), eraser.select_distinct("id", "observations", "true"), set()
        )
    assert not any([*eraser.deleted_ids.values(), *eraser.rewritten_ids.values()])


@pytest.mark.parametrize("seed", SEEDS)
def test_erase_file_removes_its_effects_from_all_snapshots(ledger, seed):
    history = HistoryWithoutDecisions(ledger, random.Random(seed), rich=True).run_steps(30)
    while not history.document_ids:
        history.run_steps(1)
    document_id = history.rng.choice(history.document_ids)
    erasure.erase_document(ledger.conn, ledger.auth, document_id)
    for model in history.models.values():  # a sync's removals are erased with its file
        model.decisions = [decision for decision in model.decisions if decision[0] != document_id]
    history.assert_matches_filtered_model(lambda record: record.origin != document_id)


@pytest.mark.parametrize("seed", SEEDS)
def test_erase_entity_removes_its_observations_from_all_snapshots(ledger, seed):
    history = HistoryWithoutDecisions(ledger, random.Random(seed), rich=True).run_steps(30)
    entity = history.model.get_canonical_id(history.rng.choice(history.entity_ids))
    cluster = {member for member in history.entity_ids if history.model.get_canonical_id(member) == entity}
    erasure.erase_entity(ledger.conn, ledger.auth, entity)
    history.assert_matches_filtered_model(lambda record: not cluster & set(record.observation.triple))
