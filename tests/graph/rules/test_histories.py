"""Random histories over few ids, in which incremental derivation must equal derivation from scratch.

SOAK_OPERATIONS scales the test. Every operation is verified in full, so only a third of that number is run.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from graph.documents import versions
from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import decisions, entities, merges, observations, ontology
from graph.ledger.observations import Observation, Source
from graph.model.facts import Triple
from graph.model.literals import Value
from graph.model.ontology import Class, Predicate
from graph.model.time_values import parse_end_time, parse_optional_time
from graph.query import derived, proofs, rules
from graph.query.snapshot import get_transaction_snapshot
from graph.query.write_effects import get_write_effects
from graph.rules import editing, inference, materialization, working_memory
from tests.graph.rules import reference_model
from tests.graph.rules.reference_model import ALWAYS, IS_A, Row

STEPS_PER_HISTORY = 60
OPERATION_COUNT = int(os.environ.get("SOAK_OPERATIONS", 800)) // 3
CLASSES = ("thing", "thing", "part", "large", None)
SPANS = [(None, None)] * 4 + [("2001", None), ("2002", None), ("2001", "2002"), ("2003", "2003"), (None, "2002")]
INSTANTS = [datetime(year, 6, 1, tzinfo=UTC) for year in range(2000, 2005)]


class RandomRuleHistory:
    def __init__(self, ledger, rng):
        self.ledger, self.rng = ledger, rng
        self.documents, self.business_rules, self.recorded_results, self.proofs = {}, {}, {}, {}
        with ledger.write_transaction() as tx:
            classes = [Class("thing", "thing"), Class("part", "part", ("thing",)), Class("large", "large")]
            relations = [Predicate("p", "p", transitive=True), Predicate("q", "q"), Predicate("r", "r", parents=("p",))]
            ontology.save_terms(tx, [*classes, *relations, Predicate("size", "size", datatype="number")])
            new_entities = [entities.allocate_entity(tx, name, rng.choice(CLASSES)) for name in "ABCDE"]
            entities.create_entities(tx, new_entities)
        self.entity_ids = [entity.id for entity in new_entities]
        self.anchor_id = self.entity_ids[0]

    def run_random_operation(self):
        operations = {
            self.assert_fact: 8, self.add_file: 2, self.toggle_file_deletion: 2, self.end_fact: 2, self.retract_fact: 4,
            self.merge_entities: 1, self.unmerge_entity: 2, self.change_entity_class: 2, self.change_predicate: 4,
            self.change_class_parents: 1, self.save_rule: 4, self.remove_rule: 1, self.change_rule_limit: 1,
        }  # fmt: skip
        [operation] = self.rng.choices(list(operations), list(operations.values()))
        with suppress(InvalidStateError, InvalidInputError), self.ledger.write_transaction() as tx:
            operation(tx)
            if self.rng.random() < 0.1:
                get_write_effects(tx)

    def make_observation(self, source=None):
        choose = self.rng.choice
        key, (start, end) = choose(["p", "p", "q", "r", "size"]), choose(SPANS)
        triple = Triple(
            choose(self.entity_ids), key, Value(choose("0123"), "number") if key == "size" else choose(self.entity_ids)
        )
        confidence = choose([1.0, 1.0, 0.8, 0.5])
        return Observation(
            triple, {}, parse_optional_time(start), parse_end_time(end), None, confidence, source or Source()
        )

    def choose_row_id(self, tx, query):
        if rows := tx.execute(query):
            return self.rng.choice(rows).id
        raise InvalidStateError

    def choose_fact_id(self, tx):
        return self.choose_row_id(tx, "SELECT id FROM facts WHERE kb = %(kb)s AND invalidated_at IS NULL ORDER BY id")

    def assert_fact(self, tx):
        decisions.assert_fact(tx, self.make_observation())

    def add_file(self, tx):
        document = versions.add_document(tx, "import", f"{len(self.documents)}.csv", "")
        new_observations = [self.make_observation(Source(document.id, 1, line=line)) for line in range(4)]
        observations.record_observations(tx, new_observations)
        decisions.reconcile_and_retire(tx, [observation.triple for observation in new_observations])
        self.documents[document.id] = True

    def toggle_file_deletion(self, tx):
        if self.documents:
            id = self.rng.choice(list(self.documents))
            (versions.delete_document if self.documents[id] else versions.restore_document)(tx, id)
            self.documents[id] = not self.documents[id]

    def end_fact(self, tx):
        decisions.end_fact(tx, self.choose_fact_id(tx), parse_end_time(self.rng.choice(["2002", "2003", "unknown"])))

    def retract_fact(self, tx):
        decisions.retract_fact(tx, self.choose_fact_id(tx))

    def merge_entities(self, tx):
        merges.merge_entities(tx, *self.rng.sample(self.entity_ids, 2))

    def unmerge_entity(self, tx):
        merged_ids_sql = (
            "SELECT id FROM entities WHERE kb = %(kb)s AND canonical > 0 AND invalidated_at IS NULL ORDER BY id"
        )
        merges.unmerge_entity(tx, self.choose_row_id(tx, merged_ids_sql))

    def change_entity_class(self, tx):
        entity = entities.get_canonical_entity(tx, self.rng.choice(self.entity_ids))
        entities.edit_entity(tx, entity.id, name=entity.name, class_key=self.rng.choice(CLASSES), disambiguator=None)

    def change_predicate(self, tx):
        choose = self.rng.choice
        predicate = tx.ontology.predicates[choose("pqr")]
        changes = choose([
            {"transitive": not predicate.transitive}, {"symmetric": not predicate.symmetric},
            {"functional": not predicate.functional}, {"inverse_of": choose([None, *"pqr"])},
            {"parents": tuple(self.rng.sample("pqr", choose([0, 1, 2])))},
            {"temporal": choose(["state", "state", "event", "eternal"])},
        ])  # fmt: skip
        ontology.save_terms(tx, [replace(predicate, **changes)])

    def change_class_parents(self, tx):
        key, parent = self.rng.choice([("part", "thing"), ("large", "part"), ("part", "large")])
        term = tx.ontology.classes[key]
        ontology.save_terms(tx, [replace(term, parents=tuple(sorted(set(term.parents) ^ {parent})))])

    def save_rule(self, tx):
        name, (matches, definition) = self.rng.choice("VWXYZ"), self.rng.choice(reference_model.BUSINESS_RULES)
        text = json.dumps(definition).replace("landmark", tx.auth.knowledge_base.ids.encode("entity", self.anchor_id))
        old_id = self.business_rules[name][0] if name in self.business_rules else None
        if matches is reference_model._match_anchor_relation and entities.get_entity(tx, self.anchor_id).canonical:
            raise InvalidStateError  # the rule would reference the entity that the anchor is merged into
        self.business_rules[name] = editing.save_rule(tx, {"name": name, **json.loads(text)}, old_id), matches

    def remove_rule(self, tx):
        if self.business_rules:
            editing.remove_rule(tx, self.business_rules.pop(self.rng.choice(list(self.business_rules)))[0])

    def change_rule_limit(self, tx):
        snapshot = get_transaction_snapshot(tx)
        test_rules = [
            rule for rule in rules.list_rules(snapshot) if rule.kind == "business" or rule.declared_on in "pqr"
        ]
        if stopped_rules := rules.list_stopped_rules(snapshot):
            editing.resume_rule(tx, stopped_rules[0].id, 1_000)
        elif test_rules:
            editing.resume_rule(tx, self.rng.choice(test_rules).id, 4)

    def verify_derivations(self):
        snapshot = self.ledger.open_snapshot()
        asserted, derivations = self.load_asserted_rows(snapshot), self.load_derivations(snapshot)
        rules_by_name = {rule.name: rule for rule in rules.list_rules(snapshot)}
        [(anchor_id,)] = snapshot.fetch_rows(
            "SELECT coalesce(canonical, id) FROM entity_at(%(kb)s, %(id)s, %(as_of)s)", id=self.anchor_id
        )

        def get_active_matchers(textbook):
            all_matchers = reference_model.build_axiom_matchers(snapshot.ontology, textbook=textbook) | {
                n: m for n, (_, m) in self.business_rules.items()
            }
            return {name: matches for name, matches in all_matchers.items() if not rules_by_name[name].stop_reason}

        facts, rows = list(asserted.values()), [row for row, _ in derivations.values()]
        assert Counter(rows) == Counter(
            reference_model.compute_derivations(facts, get_active_matchers(False), snapshot.ontology, anchor_id)
        )
        if not any(rule.stop_reason for rule in rules_by_name.values()):
            instant = self.rng.choice(INSTANTS)
            expected = reference_model.compute_closure(
                facts, get_active_matchers(True), snapshot.ontology, anchor_id, instant
            )
            asserted_triples = reference_model.compute_closure(facts, {}, snapshot.ontology, anchor_id, instant)
            assert asserted_triples | {row[:3] for row in rows if reference_model.holds_at(row, instant)} == expected
        self.verify_proofs(asserted, derivations, get_active_matchers(False), snapshot, anchor_id)
        conclusion_counts = dict(
            snapshot.fetch_rows("SELECT rule_id, conclusions FROM rule_sizes WHERE kb = %(kb)s AND conclusions <> 0")
        )
        assert conclusion_counts == Counter(rules_by_name[row.rule].id for row in rows)
        assert all(conclusion_counts.get(rule.id, 0) <= rule.max_conclusions for rule in rules_by_name.values())
        if self.rng.random() < 0.1:
            self.recorded_results[snapshot.as_of] = self.read_query_results(snapshot)
        return len(rows)

    def verify_proofs(self, asserted, derivations, matchers, snapshot, anchor_id):
        rows_by_id = asserted | {id: row for id, (row, _) in derivations.items()}
        for row, (_, premise_ids) in derivations.values():
            premises = [rows_by_id[id] for id in premise_ids]
            matches = matchers[row.rule](reference_model.RowStore(premises, snapshot.ontology, anchor_id))
            assert (row[:3], premises) in list(matches)
            assert reference_model.intersect_ranges(premises) == row.holds
        proofs = {(row, proof): id for id, (row, proof) in derivations.items()}
        assert all(proofs[proof_key] == self.proofs[proof_key] for proof_key in proofs.keys() & self.proofs.keys())
        self.proofs = proofs

    def load_asserted_rows(self, snapshot):
        rows = snapshot.fetch_rows("SELECT * FROM facts WHERE kb = %(kb)s AND invalidated_at IS NULL")
        classes = snapshot.fetch_rows("SELECT * FROM entities WHERE kb = %(kb)s AND invalidated_at IS NULL")
        return {row.id: _to_model_row(row) for row in rows} | {
            e.id: Row(e.id, IS_A, e.class_key) for e in classes if e.class_key and not (e.canonical or e.retired)
        }

    def load_derivations(self, snapshot):
        rows = snapshot.fetch_rows(
            """
            SELECT d.*, r.name, ARRAY(SELECT coalesce(fact_id, derived_id, entity_id) FROM premises
                                      WHERE kb = d.kb AND derivation_id = d.id ORDER BY position) AS premises
            FROM derivations d JOIN rules r ON (r.kb, r.id, r.version) = (d.kb, d.rule_id, d.rule_version)
            WHERE d.kb = %(kb)s AND d.invalidated_at IS NULL
            """
        )
        return {
            d.id: (_to_model_row(d)._replace(depth=d.depth, rule=d.name), (d.rule_version, tuple(d.premises)))
            for d in rows
        }

    def read_query_results(self, snapshot):
        """Return the results that a reader gets, without `invalidated_at`, which later writes may set."""
        derived_facts = [
            row for id in self.entity_ids for row in derived.list_entity_derivations(snapshot, id).derived_facts
        ]
        trees = [
            load_tree(snapshot, start)
            for d in derived_facts[:3]
            for load_tree, start in ((proofs.get_proof_tree, d.id), (proofs.get_dependent_tree, d))
        ]
        return (
            [replace(row, invalidated_at=None) for row in derived_facts],
            [
                [(depth, node.item.id, str(node), node.is_truncated) for depth, node in tree.iter_nodes()]
                for tree in trees
            ],
            [replace(rule, invalidated_at=None) for rule in rules.list_rules(snapshot)],
        )


def _to_model_row(row):
    holds = None if row.holds.isempty else (row.holds.lower or ALWAYS[0], row.holds.upper or ALWAYS[1])
    return Row(row.subject, row.predicate, row.object or row.value, holds, row.confidence)


def test_incremental_derivation_matches_reference_model_and_history_is_immutable(ledger_factory, monkeypatch):
    derivation_counts = []

    # Hypothesis draws only the seed: its own draws favor first choices, which would produce few derivations.
    @settings(max_examples=max(1, OPERATION_COUNT // STEPS_PER_HISTORY), phases=[Phase.generate])
    @given(st.randoms(use_true_random=True))
    def run_history(rng):
        use_small_limits = rng.random() < 0.3
        for module, name, small_limit in (
            (inference, "BATCH_SIZE", 2),
            (materialization, "BATCH_SIZE", 2),
            (working_memory, "MAX_CACHE_ENTRIES", 0),
        ):
            monkeypatch.setattr(module, name, small_limit if use_small_limits else 5_000)
        history = RandomRuleHistory(ledger_factory(), rng)
        for _ in range(STEPS_PER_HISTORY):
            history.run_random_operation()
            derivation_counts.append(history.verify_derivations())
        for transaction_time, expected in history.recorded_results.items():
            assert history.read_query_results(history.ledger.open_snapshot(as_of=transaction_time)) == expected

    run_history()
    print(
        f"{len(derivation_counts):,} operations; {sum(derivation_counts):,} derivations compared, "
        f"at most {max(derivation_counts)} at once"
    )
    assert sum(derivation_counts) > len(derivation_counts)
