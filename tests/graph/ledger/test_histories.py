"""Random sequences of all operations over a few ids, applied to Postgres and to the reference model."""

import os
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from extract.imports.sync import end_missing_facts
from graph.documents import versions
from graph.errors import HithertoError
from graph.ledger import decisions, entities, merges, observations, ontology
from graph.ledger.observations import Observation, Source
from graph.ledger.reconcile import reconcile_document
from graph.model.facts import Triple
from graph.model.literals import Value
from graph.model.ontology import Predicate
from graph.model.time_values import MICROSECOND, UNKNOWN, parse_end_time, parse_optional_time, parse_time_value
from graph.query import changes, entity_lookup, facts
from graph.query.entity_facts import get_entity_facts
from graph.services.consistency import find_violations
from tests.graph.ledger.reference_model import (
    END_EVIDENCE_YEAR,
    NEW_EVIDENCE_YEAR,
    OLD_EVIDENCE_YEAR,
    YEARS,
    ModelObservation,
    ReferenceModel,
    compute_by_year,
    compute_with_implementation,
    get_year_start,
    to_model_fact,
)

STEP_COUNT = 40
# `SOAK_OPERATIONS` is divided between the two parametrized cases.
HISTORY_COUNT = int(os.environ.get("SOAK_OPERATIONS", 800)) // STEP_COUNT // 2

PREDICATES = (
    Predicate("likes", "likes"),
    Predicate("seat", "seat", functional=True),
    Predicate("head", "head", inverse_functional=True),
    Predicate("mood", "mood", datatype="text", functional=True),
    Predicate("met", "met", temporal="event"),
)
MONTHS = [f"{year}-{month}" for year in YEARS for month in ("03", "09")]
TIME_CHOICES = [None] * 8 + [*map(str, YEARS), *MONTHS, "2002-03-15", "2003-09-01T12:00Z"]


class RandomHistory:
    def __init__(self, ledger, rng, rich):
        self.ledger, self.rng, self.rich = ledger, rng, rich
        self.model = ReferenceModel(
            {p.key: p for p in PREDICATES}, compute_with_implementation if rich else compute_by_year
        )
        self.predicate_keys = rng.sample(list(self.model.predicates), 2)
        with ledger.write_transaction() as tx:
            ontology.save_terms(tx, PREDICATES)
            new_entities = [entities.allocate_entity(tx, name) for name in "abcd"]
            entities.create_entities(tx, new_entities)
        self.entity_ids = [entity.id for entity in new_entities]
        self.document_ids, self.undoable_times, self.facts_by_time = [], [], {}
        self.model_facts, self.stored_facts = [], []
        self.synced_rows = {}
        self.last_transaction_time = tx.transaction_time

    def generate_observation(self):
        rng = self.rng
        predicate = self.model.predicates[rng.choice(self.predicate_keys)]
        object = Value(rng.choice("xyz")) if predicate.datatype else rng.choice(self.entity_ids)
        triple = Triple(rng.choice(self.entity_ids), predicate.key, object)
        if self.rich:
            start, end, evidence_date = (parse_optional_time(rng.choice(TIME_CHOICES)) for _ in range(3))
            if start and end and end.end <= start.start:
                start, end = end, start
            qualifiers = rng.choice([{}, {}, {"role": Value("x")}, {"role": Value("y")}])
            return Observation(triple, qualifiers, start, rng.choice([end, end, None, UNKNOWN]), evidence_date)
        first, last = (str(year) for year in sorted(rng.choices(YEARS, k=2)))
        times = rng.choice([(first, None), (first, None), (first, last), (None, last), (first, UNKNOWN)])
        start, end = (first, None) if predicate.temporal == "event" else times
        evidence_year = END_EVIDENCE_YEAR if end == UNKNOWN else rng.choice([OLD_EVIDENCE_YEAR, NEW_EVIDENCE_YEAR])
        evidence_date = parse_time_value(str(evidence_year)) if start else None
        return Observation(triple, {}, parse_optional_time(start), parse_end_time(end), evidence_date)

    def generate_observation_like(self, row):
        """Return an observation with the triple of the stored fact `row`, and random times."""
        while (observation := self.generate_observation()).triple.predicate != row.predicate.key:
            pass
        return replace(observation, triple=Triple(row.subject_id, row.predicate.key, row.value or row.object_id))

    def choose_fact(self):
        """Return a random stored fact and its supporting records in the model."""
        row = self.rng.choice(self.stored_facts)
        matches = [supporting_records for fact, supporting_records in self.model_facts if fact == to_model_fact(row)]
        if len(matches) > 1:
            raise IndexError("two facts say the same, so the model cannot tell which is meant")
        return row, matches[0]

    def retract_in_model(self, tx, supporting_records):
        other_records = [
            record for _, records in self.model_facts if records is not supporting_records for record in records
        ]
        exclusive_records = [
            record for record in supporting_records if record not in other_records
        ] or supporting_records
        self.model.decisions += [(tx.transaction_time, "retract", record, None) for record in exclusive_records]

    # Each operation changes the ledger first, so a rejected one leaves the model unchanged. Its name gives its audit
    # action.

    def fact_assert(self, tx):
        decisions.assert_fact(tx, observation := self.generate_observation())
        self.model.records.append(ModelObservation(observation, tx.transaction_time))

    def fact_repeat(self, tx):
        decisions.assert_fact(tx, observation := self.generate_observation_like(self.rng.choice(self.stored_facts)))
        self.model.records.append(ModelObservation(observation, tx.transaction_time))

    def file_sync(self, tx):
        """Sync a source. The model adopts the recorded endings, and checks that no omitted row stays open."""
        if not self.rich:
            raise IndexError("the year model has no evidence dates within YEARS")
        date = parse_time_value(f"{2006 + len(self.synced_rows)}-02-01")
        document = versions.add_document(tx, "import", "staff.csv", "", document_date=date, source="hr")
        previous_id = max(self.synced_rows.keys() - self.model.withdrawn, default=None)
        kept_rows = [row for row in self.synced_rows.get(previous_id, ()) if self.rng.random() < 0.6]
        rows = [
            replace(o, evidence_date=date, source=Source(document.id, 1, line=2))
            for o in (*kept_rows, self.generate_observation(), self.generate_observation())
        ]
        observations.record_observations(tx, rows)
        if previous_id:
            end_missing_facts(tx, document, date, previous_id, set())
        reconcile_document(tx, document.id)

        stored_rows = tx.execute("SELECT * FROM observations WHERE kb = %(kb)s ORDER BY id")
        self.model.records += [
            ModelObservation(observations.row_to_observation(row), document.id)
            for row in stored_rows[len(self.model.records) :]
        ]
        records_by_id = dict(zip((row.id for row in stored_rows), self.model.records, strict=True))
        for row in tx.execute("SELECT * FROM decisions WHERE kb = %(kb)s AND document_id = %(id)s", id=document.id):
            self.model.decisions.append((document.id, row.kind, records_by_id[row.observation_id], None))
        listed_triples = {self.model.resolve_triple(row.triple) for row in rows}
        for fact, records in self.model.compute_facts():
            if fact.triple not in listed_triples and all(record.origin in self.synced_rows for record in records):
                assert fact.valid_to, fact
        self.synced_rows[document.id] = rows
        self.document_ids.append(document.id)

    def file_import(self, tx):
        document_id = versions.add_document(tx, "import", "facts.csv", "").id
        repeated_observations = [
            record.observation for record in self.rng.sample(self.model.records, min(1, len(self.model.records)))
        ]
        rows = [
            replace(o, source=Source(document_id, 1, line=2))
            for o in (*repeated_observations, self.generate_observation(), self.generate_observation())
        ]
        observations.record_observations(tx, rows)
        decisions.reconcile_and_retire(tx, [row.triple for row in rows])
        self.model.records += [ModelObservation(row, document_id) for row in rows]
        self.document_ids.append(document_id)

    def file_delete_or_restore(self, tx):
        document_id = self.rng.choice(self.document_ids)
        (versions.restore_document if document_id in self.model.withdrawn else versions.delete_document)(
            tx, document_id
        )
        self.model.withdrawn ^= {document_id}

    def fact_retract(self, tx):
        row, supporting_records = self.choose_fact()
        decisions.retract_fact(tx, row.id)
        self.retract_in_model(tx, supporting_records)

    def fact_correct(self, tx):
        row, supporting_records = self.choose_fact()
        observation = self.rng.choice([self.generate_observation(), self.generate_observation_like(row)])
        decisions.correct_fact(tx, row.id, observation)
        self.retract_in_model(tx, supporting_records)
        self.model.records += [
            ModelObservation(replace(observation, triple=triple), tx.transaction_time)
            for triple in self.model.attribute_correction(observation.triple, supporting_records)
        ]

    def fact_end(self, tx):
        row, supporting_records = self.choose_fact()
        end, evidence_date = parse_time_value(str(self.rng.choice(YEARS))), parse_time_value("2004-06-01")
        if self.rng.random() < 0.3:
            end, evidence_date = UNKNOWN, evidence_date if self.rich else parse_time_value(str(END_EVIDENCE_YEAR))
        decisions.end_fact(tx, row.id, end, evidence_date)
        fact_start, groups = parse_optional_time(row.valid_from), defaultdict(list)
        for record in self.model.select_asserting_records(supporting_records):
            groups[frozenset(record.observation.triple)].append(record.observation)
        for group in groups.values():
            starts = [o.valid_from for o in group if o.valid_from]
            start = min(starts) if starts and fact_start and not min(starts).overlaps(fact_start) else fact_start
            if end == UNKNOWN or not start or start.start < end.end:
                ending = Observation(group[0].triple, row.qualifiers, start, end, evidence_date)
                self.model.records.append(ModelObservation(ending, tx.transaction_time))

    def conflict_keep(self, tx):
        (first, first_support), (second, second_support) = self.choose_fact(), self.choose_fact()
        decisions.keep_both_facts(tx, first.id, second.id)
        pair = (
            min(supporting_records, key=self.model.records.index)
            for supporting_records in (first_support, second_support)
        )
        self.model.decisions.append((tx.transaction_time, "keep", *pair))

    def entity_merge(self, tx):
        source, target = self.rng.sample(self.entity_ids, 2)
        merges.merge_entities(tx, source, target)
        self.model.merged_into[self.model.get_canonical_id(source)] = self.model.get_canonical_id(target)

    def entity_unmerge(self, tx):
        merges.unmerge_entity(tx, source := self.rng.choice(list(self.model.merged_into)))
        del self.model.merged_into[source]

    def entity_split(self, tx):
        row, supporting_records = self.choose_fact()
        new_entity_id = merges.split_entity(tx, row.subject_id, [row.id]).id
        for record in sorted(supporting_records, key=self.model.records.index):
            subject, key, object = record.observation.triple
            endpoints = [
                new_entity_id if self.model.get_canonical_id(endpoint) == row.subject_id else endpoint
                for endpoint in (subject, object)
            ]
            copy = replace(record.observation, triple=Triple(endpoints[0], key, endpoints[1]))
            self.model.records.append(ModelObservation(copy, tx.transaction_time))
            self.model.decisions.append((tx.transaction_time, "replace", record, None))

    def undo_transaction(self, tx):
        decisions.undo_transaction(tx, transaction_time := self.rng.choice(self.undoable_times))
        self.model.withdrawn.add(transaction_time)

    def toggle_trait(self, tx):
        predicate = self.model.predicates[self.rng.choice(self.predicate_keys)]
        trait = self.rng.choice(["functional", "inverse_functional", "symmetric"])
        predicate = replace(predicate, **{trait: not getattr(predicate, trait)})
        ontology.save_terms(tx, [predicate])
        self.model.predicates[predicate.key] = predicate

    OPERATIONS = (
        *[fact_assert] * 5, file_import, file_import, file_delete_or_restore, file_delete_or_restore, fact_retract,
        fact_correct, fact_end, conflict_keep, entity_merge, entity_unmerge, entity_split, undo_transaction,
        undo_transaction, toggle_trait, fact_repeat, fact_repeat, file_sync, file_sync, fact_correct, entity_merge,
    )  # fmt: skip

    def run_step(self):
        """Apply one applicable operation, and compare all current facts and conflicts with the model."""
        while True:
            operation = self.rng.choice(self.OPERATIONS)
            action = operation.__name__.replace("_", ".")
            try:
                with self.ledger.write_transaction(action) as tx:
                    operation(self, tx)
                break
            except HithertoError, IndexError:  # rejected, or no candidate to choose
                continue
        if action in decisions.UNDOABLE_ACTIONS:
            self.undoable_times.append(tx.transaction_time)
        assert self.get_facts_as_of(tx.transaction_time - MICROSECOND) == self.facts_by_time.get(
            self.last_transaction_time, []
        )
        self.stored_facts = self.facts_by_time[tx.transaction_time] = self.get_facts_as_of(tx.transaction_time)
        self.last_transaction_time, self.model_facts = tx.transaction_time, self.model.compute_facts()

        assert Counter(map(to_model_fact, self.stored_facts)) == Counter(fact for fact, _ in self.model_facts), action
        by_id = {row.id: to_model_fact(row) for row in self.stored_facts}
        conflicts = {
            frozenset((by_id[row.id], by_id[conflicting_id]))
            for row in self.stored_facts
            for conflicting_id in row.conflicting_fact_ids
        }
        expected = self.model.find_conflicts([fact for fact, _ in self.model_facts])
        assert conflicts == expected or (len(self.stored_facts) > 8 and conflicts < expected), action

    def get_facts_as_of(self, as_of):
        """Return all facts visible at `as_of`, without `invalidated_at`, the only field that may change later."""
        snapshot = self.ledger.open_snapshot(as_of=as_of)
        query = (
            "SELECT id FROM facts WHERE kb = %(kb)s AND visible_at(recorded_at, invalidated_at, %(as_of)s) ORDER BY id"
        )
        return [
            replace(f, invalidated_at=None)
            for f in facts.get_facts(snapshot, [row.id for row in snapshot.fetch_rows(query)])
        ]

    def assert_snapshots_unchanged(self):
        for transaction_time, rows in self.facts_by_time.items():
            assert self.get_facts_as_of(transaction_time) == rows
        for transaction_time in (self.last_transaction_time, self.rng.choice(list(self.facts_by_time))):
            entity = self.rng.choice(self.entity_ids)
            for instant in (
                get_year_start(year) - offset for year in YEARS for offset in (MICROSECOND, MICROSECOND * 0)
            ):
                snapshot = self.ledger.open_snapshot(as_of=transaction_time, at=instant.isoformat())
                canonical_entity = entity_lookup.get_entity(snapshot, entity)
                assert {fact.id for fact in get_entity_facts(snapshot, canonical_entity, limit=999).facts} == {
                    row.id
                    for row in self.facts_by_time[transaction_time]
                    if canonical_entity.id in (row.subject_id, row.object_id)
                    and to_model_fact(row).holds[0] <= instant < to_model_fact(row).holds[1]
                }

    def assert_changes_match_facts(self):
        current_ids = set()
        window = changes.open_change_window(self.ledger.conn, self.ledger.auth, "2000")
        for event in reversed(changes.list_changes(window, limit=99_999)):
            if event.at == event.fact.recorded_at:
                current_ids = (current_ids | {event.fact.id}) - {event.fact.supersedes}
            else:
                current_ids.remove(event.fact.id)
        assert current_ids == {row.id for row in self.stored_facts}

    def assert_order_independent(self):
        self.rng.shuffle(self.model.records)
        assert Counter(fact for fact, _ in self.model.compute_facts()) == Counter(map(to_model_fact, self.stored_facts))


@pytest.mark.parametrize(
    "rich", [False, True], ids=["year precision, independent model", "any precision, full recomputation"]
)
@settings(max_examples=HISTORY_COUNT, phases=[Phase.generate])
@given(rng=st.randoms(use_true_random=True))
def test_ledger_matches_reference_model_and_snapshots_are_immutable(ledger_factory, rich, rng):
    history = RandomHistory(ledger_factory(), rng, rich)
    for _ in range(STEP_COUNT):
        history.run_step()
    assert find_violations(history.ledger.conn, history.ledger.auth) == []
    history.assert_snapshots_unchanged()
    history.assert_changes_match_facts()
    history.assert_order_independent()
