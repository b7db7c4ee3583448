"""Incremental inference: propagate changed premises through the rules to a fixpoint.

A derivation of a triple is kept unless asserted facts cover its range, or another derivation dominates it in both range
and confidence. Ties go to the shallower proof. A conclusion therefore always ranks after its premises, so no cycle can
support itself and the result does not depend on evaluation order.

Withdrawal uses delete and rederive: everything that depends on a removed premise is withdrawn, and each affected triple
is then derived again. A derivation that is rederived with the same proof keeps its row.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, Protocol

from graph.model.facts import Triple
from graph.model.literals import Value
from graph.model.ontology import IS_A
from graph.rules.statements import (
    DEFAULT_CONCLUSIONS_PER_FACT,
    DEFAULT_MAX_CONCLUSIONS,
    RuleLimitError,
    RuleVersion,
    Statement,
    build_derivation,
    is_range_covered,
    is_subrange,
)
from graph.rules.working_memory import DERIVATIONS_SQL, WorkingMemory

BATCH_SIZE = 5_000
MAX_MATCHES_PER_RULE = 2_000_000
"""The matches that one rule may evaluate in one transaction, or 20 times its conclusion limit if that is greater."""

_IS_CURRENT = attrgetter("is_current")

type RuleMatch = tuple[Triple | None, Sequence[Statement]]
"""A concluded triple and its premises. The triple is None if the formula's result is undefined."""


class CompiledRule(Protocol):
    @property
    def version(self) -> RuleVersion: ...

    @property
    def body_predicates(self) -> frozenset[str]:
        """Return the predicate keys of the rule's premises."""

    @property
    def head_predicate(self) -> str: ...

    def match_forward(self, memory: WorkingMemory, statements: list[Statement]) -> Iterator[RuleMatch]:
        """Yield a superset of the matches that use one of `statements` as a premise."""

    def match_backward(self, memory: WorkingMemory, triples: list[Triple]) -> Iterator[RuleMatch]:
        """Yield a superset of the matches that conclude one of `triples`."""


class InferenceEngine:
    def __init__(self, memory: WorkingMemory, rules: Iterable[CompiledRule], conclusion_counts: Counter[int]) -> None:
        self.memory = memory
        self.rules = {rule.version.id: rule for rule in rules}
        self.rule_names = {id: rule.version.name for id, rule in self.rules.items()}
        self.conclusion_counts = conclusion_counts
        self.scaled_default_limit = 0
        self.match_counts: Counter[int] = Counter()
        self.stop_reasons: dict[RuleVersion, str] = {}
        self.undefined_subject_ids: dict[int, set[int]] = defaultdict(set)
        """By rule id, the entities for which a formula had no result."""
        self.pending_premises: dict[str, list[Statement]] = defaultdict(list)
        self.pending_goals: dict[str, dict[Triple, None]] = defaultdict(dict)

    def withdraw_derivations(self, derivations: list[Statement]) -> None:
        """Withdraw `derivations` and everything that depends on them."""
        self._withdraw_dependents([derivation for derivation in derivations if self._withdraw_if_current(derivation)])

    def add_asserted_facts(self, facts: list[Statement]) -> None:
        """Queue `facts` as premises, and withdraw the derivations that they make redundant."""
        head_predicates = {rule.head_predicate for rule in self.rules.values()}
        triples = {fact.triple for fact in facts if fact.triple.predicate in head_predicates}
        self.memory.load_statements(triples)
        rows = [row for triple in triples for row in self.memory.get_statements(triple) if row.rule_id]
        self.withdraw_derivations([row for row in rows if self._is_asserted(row)])
        self.enqueue_premises(facts)

    def enqueue_premises(self, premises: Iterable[Statement]) -> None:
        for premise in premises:
            self.pending_premises[premise.triple.predicate].append(premise)

    def enqueue_goal(self, triple: Triple) -> None:
        """Queue `triple` for rederivation, because something that suppressed its derivation was removed."""
        self.pending_goals[triple.predicate][triple] = None

    def run_to_fixpoint(self) -> None:
        while self.pending_premises or self.pending_goals:
            premises, self.pending_premises = self.pending_premises, defaultdict(list)
            goals, self.pending_goals = self.pending_goals, defaultdict(dict)
            for rule in list(self.rules.values()):
                try:
                    for triples in _iter_batches(goals.get(rule.head_predicate, ())):
                        self._process_matches(rule.version, rule.match_backward(self.memory, triples))
                    for batch in _iter_batches(
                        statement
                        for key in rule.body_predicates
                        for statement in premises.get(key, ())
                        if statement.is_current
                    ):
                        self._process_matches(rule.version, rule.match_forward(self.memory, batch))
                except RuleLimitError as error:
                    self._stop_rule(rule.version, str(error))
        self.memory.trim_cache()

    def _process_matches(self, rule: RuleVersion, matches: Iterator[RuleMatch]) -> None:
        max_matches = max(MAX_MATCHES_PER_RULE, 20 * rule.max_conclusions)
        for batch in _iter_batches(matches):
            derivations = [build_derivation(rule, triple, premises) for triple, premises in batch if triple]
            candidates = list(filter(None, derivations))
            for premises in (premises for triple, premises in batch if triple is None):
                self.undefined_subject_ids[rule.id].add(premises[0].triple.subject)
            self.memory.load_statements(candidate.triple for candidate in candidates)
            self._withdraw_dependents(
                [displaced for candidate in candidates for displaced in self._add_if_not_dominated(candidate)]
            )
            self.match_counts[rule.id] += len(batch)
            self._check_conclusion_limit(rule)
            if self.match_counts[rule.id] > max_matches:
                raise RuleLimitError(f"Its premises match in more than {max_matches:,} ways.")

    def _check_conclusion_limit(self, rule: RuleVersion) -> None:
        limit, conclusion_count = rule.max_conclusions, self.conclusion_counts[rule.id]
        if limit == DEFAULT_MAX_CONCLUSIONS and conclusion_count > max(limit, self.scaled_default_limit):
            # The count stops at twice the number of facts needed, so its cost does not depend on the other facts.
            fact_count = self.memory.count_facts(2 * conclusion_count // DEFAULT_CONCLUSIONS_PER_FACT)
            self.scaled_default_limit = DEFAULT_CONCLUSIONS_PER_FACT * fact_count
        if limit == DEFAULT_MAX_CONCLUSIONS:
            limit = max(limit, self.scaled_default_limit)
        if conclusion_count > limit:
            raise RuleLimitError(f"It would exceed its limit of {limit:,} conclusions.")

    def _add_if_not_dominated(self, candidate: Statement) -> list[Statement]:
        """Add `candidate` unless it is dominated or asserted, and return the derivations that it displaces."""
        if not all(map(_IS_CURRENT, candidate.premises)):
            return []
        competitors = self.memory.get_statements(candidate.triple)
        if competitors or candidate.triple.predicate == IS_A.key:
            competitors = [row for row in competitors if row.rule_id]
            is_dominated = any(self._is_dominant(competitor, candidate) for competitor in competitors)
            if is_dominated or self._is_asserted(candidate):
                return []
        derivation = self.memory.add_derivation(candidate)
        self.conclusion_counts[derivation.rule_id] += 1
        self.pending_premises[derivation.triple.predicate].append(derivation)
        return [
            competitor
            for competitor in competitors
            if self._is_dominant(derivation, competitor) and self._withdraw_if_current(competitor)
        ]

    def _is_asserted(self, derivation: Statement) -> bool:
        subject, predicate, object = derivation.triple
        if predicate == IS_A.key and isinstance(object, Value):
            asserted_classes = [
                str(row.triple.object)
                for row in self.memory.get_statements((subject, predicate, None))
                if not row.rule_id
            ]
            return any(object.text in self.memory.tx.ontology.get_superclasses(key) for key in asserted_classes)
        return is_range_covered(
            derivation.holds, [row.holds for row in self.memory.get_statements(derivation.triple) if not row.rule_id]
        )

    def _is_dominant(self, first: Statement, second: Statement) -> bool:
        if first.confidence < second.confidence or not is_subrange(second.holds, first.holds):
            return False
        return (
            first.confidence > second.confidence
            or first.holds != second.holds
            or self._get_tie_break_key(first) <= self._get_tie_break_key(second)
        )

    def _get_tie_break_key(self, row: Statement) -> tuple[Any, ...]:
        """Return the sort key among equivalent derivations. If all else is equal, the stored one wins."""
        return (
            row.depth,
            self.rule_names[row.rule_id],
            row.valid_from or "",
            row.valid_to or "",
            self.memory.is_new(row),
        )

    def _withdraw_if_current(self, derivation: Statement) -> bool:
        if not derivation.is_current:
            return False
        self.memory.withdraw_derivation(derivation)
        self.conclusion_counts[derivation.rule_id] -= 1
        self.enqueue_goal(derivation.triple)
        return True

    def _withdraw_dependents(self, withdrawn_premises: list[Statement]) -> None:
        while withdrawn_premises:
            withdrawn_premises = [
                dependent
                for dependent in self.memory.get_dependents(withdrawn_premises)
                if self._withdraw_if_current(dependent)
            ]

    def _stop_rule(self, rule: RuleVersion, reason: str) -> None:
        """Stop `rule` and withdraw all its conclusions, since a partial result would look complete."""
        self.stop_reasons[rule] = reason
        del self.rules[rule.id]
        unsaved_derivations = [row for row in self.memory.added.by_id.values() if row.rule_id == rule.id]
        self.withdraw_derivations(
            unsaved_derivations
            + self.memory.fetch_statements(f"{DERIVATIONS_SQL} AND rule_id = %(rule)s", rule=rule.id)
        )


def _iter_batches[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    items = iter(items)
    while batch := list(islice(items, BATCH_SIZE)):
        yield batch
