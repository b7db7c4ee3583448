"""Matching a business rule: a class, conditions on attributes, and one hop of relations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graph.ledger.timelines import TriplePattern
from graph.model.facts import ALWAYS, UNDATED, TimeRange, Triple
from graph.model.literals import Value
from graph.model.ontology import IS_A
from graph.rules.comparisons import Comparison
from graph.rules.formulas import Formula
from graph.rules.inference import RuleMatch
from graph.rules.statements import RuleLimitError, RuleVersion, Statement
from graph.rules.working_memory import WorkingMemory

MAX_OPERAND_DEPTH = 100
"""The maximum proof depth of a formula operand. A recursive formula produces a new value on every iteration."""

type HopBinding = tuple[int, int] | None
"""The index of a hop, and the only entity id to try at its far end."""


class PartialMatch(NamedTuple):
    """Some premises of a match, and the intersection of their valid-time ranges."""

    holds: TimeRange
    premises: tuple[Statement, ...]


@dataclass(frozen=True)
class PremisePattern:
    """A pattern for one premise about an entity: its class, or the value of one attribute."""

    predicate: str
    classes: frozenset[str] | None = None
    comparisons: tuple[Comparison, ...] = ()

    def matches_statement(self, statement: Statement) -> bool:
        _, predicate, value = statement.triple
        if predicate != self.predicate or not isinstance(value, Value):
            return False
        return (self.classes is None or value.text in self.classes) and all(
            comparison.matches_value(value) for comparison in self.comparisons
        )


@dataclass(frozen=True)
class Hop:
    predicate: str
    incoming: bool
    entity_id: int | None
    patterns: tuple[PremisePattern, ...]

    def build_lookup(self, near: int | None, far: int | None) -> TriplePattern:
        return (far, self.predicate, near) if self.incoming else (near, self.predicate, far)

    def match_endpoints(self, link: Statement) -> list[tuple[int, int]]:
        """Return `[(near, far)]` if `link` matches this hop, otherwise an empty list."""
        subject, predicate, object = link.triple
        if predicate != self.predicate or not isinstance(object, int):
            return []
        near, far = (object, subject) if self.incoming else (subject, object)
        return [(near, far)] if self.entity_id in (None, far) else []


class FormulaHead(NamedTuple):
    formula: Formula
    operand_positions: dict[str, int]
    """Maps each operand name to its index in the premises."""
    unit: str | None


class RelationHead(NamedTuple):
    hop_index: int
    premise_index: int
    incoming: bool


@dataclass(frozen=True)
class BusinessRule:
    """A compiled business rule.

    The premise order is fixed: the subject's patterns, class first; then each hop, followed by its patterns.
    """

    version: RuleVersion
    patterns: tuple[PremisePattern, ...]
    hops: tuple[Hop, ...]
    head_predicate: str
    head_object: Value | FormulaHead | RelationHead
    implied_by: frozenset[str] = frozenset()
    """The classes whose entities already have the concluded class."""

    @property
    def body_predicates(self) -> frozenset[str]:
        hop_patterns = (pattern for hop in self.hops for pattern in hop.patterns)
        return frozenset(
            [*(hop.predicate for hop in self.hops), *(pattern.predicate for pattern in (*self.patterns, *hop_patterns))]
        )

    @property
    def body_classes(self) -> frozenset[str]:
        """Return the keys of the classes that the rule's patterns can match."""
        patterns = (*self.patterns, *(pattern for hop in self.hops for pattern in hop.patterns))
        return frozenset(key for pattern in patterns for key in pattern.classes or ())

    def match_forward(self, memory: WorkingMemory, statements: list[Statement]) -> Iterator[RuleMatch]:
        seeds: list[tuple[int, HopBinding]] = [
            (subject, None) for subject in _find_matching_subjects(self.patterns, statements)
        ]
        for hop_index, hop in enumerate(self.hops):
            lookups = [hop.build_lookup(None, far) for far in _find_matching_subjects(hop.patterns, statements)]
            memory.load_statements(lookups)
            links = [*statements, *(link for lookup in lookups for link in memory.get_statements(lookup))]
            seeds += [(near, (hop_index, far)) for link in links for near, far in hop.match_endpoints(link)]
        return self._match_seeds(memory, seeds)

    def match_backward(self, memory: WorkingMemory, triples: list[Triple]) -> Iterator[RuleMatch]:
        if not isinstance(self.head_object, RelationHead):
            matching_triples = [
                t for t in triples if isinstance(self.head_object, FormulaHead) or t.object == self.head_object
            ]
            return self._match_seeds(memory, [(triple.subject, None) for triple in matching_triples])
        hop_index, _, incoming = self.head_object
        pairs = [(o, s) if incoming else (s, o) for s, _, o in triples if isinstance(o, int)]
        return self._match_seeds(memory, [(near, (hop_index, far)) for near, far in pairs])

    def _match_seeds(self, memory: WorkingMemory, seeds: Iterable[tuple[int, HopBinding]]) -> Iterator[RuleMatch]:
        bindings: dict[int, set[HopBinding]] = defaultdict(set)
        for subject, binding in seeds:
            bindings[subject].add(binding)
        subject_candidates = _find_pattern_candidates(memory, self.patterns, bindings)
        plans = [
            (
                subject,
                [
                    (hop, hop.build_lookup(subject, _get_bound_entity(hop_index, hop, binding)))
                    for hop_index, hop in enumerate(self.hops)
                ],
            )
            for subject in subject_candidates
            for binding in ([None] if None in bindings[subject] else bindings[subject])
        ]
        distinct_steps = {step for _, steps in plans for step in steps}
        memory.load_statements(lookup for _, lookup in distinct_steps)
        links = {
            (hop, hop_lookup): [
                (s, far) for s in memory.get_statements(hop_lookup) for _, far in hop.match_endpoints(s)
            ]
            for hop, hop_lookup in distinct_steps
        }
        far_candidates = {
            hop: _find_pattern_candidates(
                memory,
                hop.patterns,
                {far for (link_hop, _), hop_links in links.items() if link_hop == hop for _, far in hop_links},
            )
            for hop in self.hops
        }
        hop_matches = {
            step: [
                partial_match
                for link, far in hop_links
                if far in far_candidates[step[0]]
                for partial_match in _join_partial_matches([_to_partial_matches([link]), *far_candidates[step[0]][far]])
            ]
            for step, hop_links in links.items()
        }
        for subject, steps in plans:
            for _, premises in _join_partial_matches(
                [*subject_candidates[subject], *(hop_matches[step] for step in steps)]
            ):
                yield self._build_conclusion(subject, premises), premises

    def _build_conclusion(self, subject: int, premises: Sequence[Statement]) -> Triple | None:
        head_object = self.head_object
        if isinstance(head_object, Value):
            return Triple(subject, self.head_predicate, head_object)
        if isinstance(head_object, RelationHead):
            [(_, far)] = self.hops[head_object.hop_index].match_endpoints(premises[head_object.premise_index])
            return (
                Triple(far, self.head_predicate, subject)
                if head_object.incoming
                else Triple(subject, self.head_predicate, far)
            )
        operands = {name: premises[position] for name, position in head_object.operand_positions.items()}
        if any(operand.depth > MAX_OPERAND_DEPTH for operand in operands.values()):
            raise RuleLimitError(f"Its formula exceeds the recursion depth limit of {MAX_OPERAND_DEPTH}.")
        values = {
            name: operand_statement.triple.object
            for name, operand_statement in operands.items()
            if isinstance(operand_statement.triple.object, Value)
        }
        value = head_object.formula.compute_value(values)
        return value and Triple(subject, self.head_predicate, value._replace(unit=head_object.unit or value.unit))


def build_class_pattern(keys: Iterable[str]) -> PremisePattern:
    return PremisePattern(IS_A.key, frozenset(keys))


def _get_bound_entity(hop_index: int, hop: Hop, binding: HopBinding) -> int | None:
    return binding[1] if binding and binding[0] == hop_index else hop.entity_id


def _find_matching_subjects(patterns: Sequence[PremisePattern], statements: list[Statement]) -> set[int]:
    return {
        statement.triple.subject
        for pattern in patterns
        for statement in statements
        if pattern.matches_statement(statement)
    }


def _find_pattern_candidates(
    memory: WorkingMemory, patterns: Sequence[PremisePattern], entity_ids: Iterable[int]
) -> dict[int, list[list[PartialMatch]]]:
    """Return the candidate premises for each pattern, for the entities that match all `patterns`."""
    entity_ids = list(entity_ids)
    memory.load_statements((entity_id, pattern.predicate, None) for entity_id in entity_ids for pattern in patterns)
    candidates = {
        entity_id: [
            _to_partial_matches(
                filter(pattern.matches_statement, memory.get_statements((entity_id, pattern.predicate, None)))
            )
            for pattern in patterns
        ]
        for entity_id in entity_ids
    }
    return {
        entity_id: entity_candidates for entity_id, entity_candidates in candidates.items() if all(entity_candidates)
    }


def _to_partial_matches(statements: Iterable[Statement]) -> list[PartialMatch]:
    return [
        PartialMatch(ALWAYS if statement.holds == UNDATED else statement.holds, (statement,))
        for statement in statements
    ]


def _join_partial_matches(candidate_lists: Sequence[list[PartialMatch]]) -> Iterator[PartialMatch]:
    """Yield every combination of one match from each list whose valid-time ranges intersect."""
    if len(candidate_lists) == 1:
        yield from candidate_lists[0]
    elif all(candidate_lists):
        for (since, until), premises in _join_partial_matches(candidate_lists[:-1]):
            for (start, end), last_premises in candidate_lists[-1]:
                if start < until and since < end:
                    yield PartialMatch((max(since, start), min(until, end)), premises + last_premises)
