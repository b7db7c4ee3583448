"""The rules that an ontology implies: transitive, symmetric, inverse and sub-property."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from graph.ledger.timelines import TriplePattern
from graph.model.facts import Triple
from graph.model.ontology import Ontology
from graph.model.rule_definitions import AxiomKind
from graph.rules.inference import RuleMatch
from graph.rules.statements import RuleVersion, Statement
from graph.rules.working_memory import WorkingMemory

_NAME_TEMPLATES = {
    "transitive": "{} is transitive",
    "symmetric": "{} is symmetric",
    "inverse": "{} is the inverse of {}",
    "sub_property": "{} implies {}",
}


class Axiom(NamedTuple):
    kind: AxiomKind
    declared_on: str
    concludes: str

    @property
    def name(self) -> str:
        return _NAME_TEMPLATES[self.kind].format(self.declared_on, self.concludes)


def get_declared_axioms(ontology: Ontology) -> dict[Axiom, dict[str, Any]]:
    """Map each axiom of `ontology` to its stored definition. An inverse declaration yields one axiom per direction."""
    axioms: list[Axiom] = []
    for key, predicate in ontology.predicates.items():
        if predicate.mapped_to:
            continue
        if predicate.transitive:
            axioms.append(Axiom("transitive", key, key))
        if predicate.symmetric:
            axioms.append(Axiom("symmetric", key, key))
        inverse = ontology.get_canonical_predicate(predicate.inverse_of) if predicate.inverse_of else None
        if inverse and not inverse.datatype:
            axioms += [Axiom("inverse", key, inverse.key), Axiom("inverse", inverse.key, key)]
        parents = [ontology.get_canonical_predicate(parent) for parent in predicate.parents]
        axioms += [
            Axiom("sub_property", key, parent_predicate.key)
            for parent_predicate in parents
            if parent_predicate.key != key and parent_predicate.datatype == predicate.datatype
        ]
    return {
        axiom: {
            "declared_on": axiom.declared_on,
            "concludes": axiom.concludes,
            "concludes_transitive": ontology.predicates[axiom.concludes].transitive,
        }
        for axiom in axioms
    }


@dataclass(frozen=True)
class RewriteRule:
    """Rewrites a triple with another predicate, with subject and object swapped, or both."""

    version: RuleVersion
    source_predicate: str
    head_predicate: str
    is_reversed: bool
    ignored_rule_ids: frozenset[int]
    """Rules whose conclusions are not rewritten: the opposite rewrite, and a transitive rule whose closure the target
    predicate computes itself. Rewriting every edge of a closure would make that computation cubic.
    """

    @property
    def body_predicates(self) -> frozenset[str]:
        return frozenset([self.source_predicate])

    def match_forward(self, memory: WorkingMemory, statements: list[Statement]) -> Iterator[RuleMatch]:
        for premise in statements:
            if premise.rule_id in self.ignored_rule_ids:
                continue
            if triple := self._rewrite_triple(premise.triple, self.head_predicate):
                yield triple, (premise,)

    def match_backward(self, memory: WorkingMemory, triples: list[Triple]) -> Iterator[RuleMatch]:
        sources = list(filter(None, (self._rewrite_triple(triple, self.source_predicate) for triple in triples)))
        memory.load_statements(sources)
        return self.match_forward(memory, [premise for source in sources for premise in memory.get_statements(source)])

    def _rewrite_triple(self, triple: Triple, predicate: str) -> Triple | None:
        subject, _, object = triple
        if not self.is_reversed:
            return Triple(subject, predicate, object)
        return Triple(object, predicate, subject) if isinstance(object, int) else None


@dataclass(frozen=True)
class TransitiveRule:
    """Joins a direct edge (one that this rule did not derive) to the rest of a path. It never derives a self-loop."""

    version: RuleVersion
    head_predicate: str

    @property
    def body_predicates(self) -> frozenset[str]:
        return frozenset([self.head_predicate])

    def match_forward(self, memory: WorkingMemory, statements: list[Statement]) -> Iterator[RuleMatch]:
        edges = [statement for statement in statements if isinstance(statement.triple.object, int)]
        direct_edges = self._filter_direct_edges(edges)
        memory.load_statements([*map(self._get_incoming_lookup, edges), *map(self._get_outgoing_lookup, direct_edges)])
        for direct_edge in direct_edges:
            yield from self._join_edges([direct_edge], memory.get_statements(self._get_outgoing_lookup(direct_edge)))
        joined_edges = set(direct_edges)
        incoming_edges = {
            lookup: [
                direct_edge
                for direct_edge in memory.get_incoming_statements(lookup, excluded_rule_id=self.version.id)
                if direct_edge not in joined_edges
            ]
            for lookup in set(map(self._get_incoming_lookup, edges))
        }
        for suffix in edges:
            yield from self._join_edges(incoming_edges[self._get_incoming_lookup(suffix)], [suffix])

    def match_backward(self, memory: WorkingMemory, triples: list[Triple]) -> Iterator[RuleMatch]:
        key = self.head_predicate
        memory.load_statements((triple.subject, key, None) for triple in triples)
        outgoing_edges = {
            start: self._filter_direct_edges(memory.get_statements((start, key, None)))
            for start in {t.subject for t in triples}
        }
        memory.load_statements(
            (self._get_outgoing_lookup(direct_edge)[0], key, end)
            for start, _, end in triples
            for direct_edge in outgoing_edges[start]
        )
        for start, _, end in triples:
            for direct_edge in outgoing_edges[start]:
                yield from self._join_edges(
                    [direct_edge], memory.get_statements((self._get_outgoing_lookup(direct_edge)[0], key, end))
                )

    def _filter_direct_edges(self, edges: list[Statement]) -> list[Statement]:
        return [edge for edge in edges if edge.rule_id != self.version.id and isinstance(edge.triple.object, int)]

    def _get_incoming_lookup(self, edge: Statement) -> TriplePattern:
        return None, self.head_predicate, edge.triple.subject

    def _get_outgoing_lookup(self, direct_edge: Statement) -> TriplePattern:
        assert isinstance(direct_edge.triple.object, int)
        return direct_edge.triple.object, self.head_predicate, None

    def _join_edges(self, direct_edges: list[Statement], suffixes: list[Statement]) -> Iterator[RuleMatch]:
        for direct_edge in direct_edges:
            for suffix in suffixes:
                if isinstance(end := suffix.triple.object, int) and end != direct_edge.triple.subject:
                    yield Triple(direct_edge.triple.subject, self.head_predicate, end), (direct_edge, suffix)


def build_axiom_rules(versions: dict[Axiom, RuleVersion], ontology: Ontology) -> Iterator[RewriteRule | TransitiveRule]:
    for (kind, source, target), version in versions.items():
        if kind == "transitive":
            yield TransitiveRule(version, target)
            continue
        ignored_axioms = [Axiom(kind, target, source)]
        if ontology.predicates[target].transitive:
            ignored_axioms.append(Axiom("transitive", source, source))
        ignored_rule_ids = frozenset(versions[axiom].id for axiom in ignored_axioms if axiom in versions)
        yield RewriteRule(version, source, target, kind != "sub_property", ignored_rule_ids)
