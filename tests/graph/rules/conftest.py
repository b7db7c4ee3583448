from dataclasses import dataclass, replace

import pytest

from graph.ledger import decisions, ontology
from graph.model.ontology import Class, Predicate
from graph.query import derived, proofs, rules
from graph.rules import editing
from tests.support.ledger_client import LedgerClient


@dataclass
class RuleClient(LedgerClient):
    def list_derivations(self, name, **times):
        return derived.list_entity_derivations(
            self.open_snapshot(**times), self.get_entity(name, **times).id
        ).derived_facts

    def describe_derivations(self, name, **times):
        return sorted(map(str, self.list_derivations(name, **times)))

    def format_proof(self, derivation, **times):
        return [
            "  " * depth + str(node)
            for depth, node in proofs.get_proof_tree(self.open_snapshot(**times), derivation.id).iter_nodes()
        ]

    def save_rule(self, rule_id=None, max_conclusions=None, **definition):
        with self.write_transaction() as tx:
            return editing.save_rule(
                tx, {"name": "Rule", "class": "person", **definition}, rule_id, max_conclusions=max_conclusions
            )

    def declare_predicate(self, key, **attributes):
        with self.write_transaction() as tx:
            predicate = tx.ontology.predicates.get(key) or Predicate(key, key.replace("_", " "))
            ontology.save_terms(tx, [replace(predicate, **attributes)])

    def declare_class(self, key, *parents):
        with self.write_transaction() as tx:
            ontology.save_terms(tx, [Class(key, key.title(), parents)])

    def retract_fact(self, name, sentence):
        [fact] = [fact for fact in self.list_facts(name) if str(fact).startswith(sentence)]
        with self.write_transaction("fact.retract") as tx:
            decisions.retract_fact(tx, fact.id)

    def get_stop_reasons(self, **times):
        return {rule.name: rule.stop_reason for rule in rules.list_stopped_rules(self.open_snapshot(**times))}


@pytest.fixture
def rule_client(ledger):
    return RuleClient(ledger.conn, ledger.auth)
