"""A naive reference implementation of inference from scratch. It shares no code with `graph.rules`."""

from collections import defaultdict
from datetime import UTC, datetime
from itertools import product
from typing import NamedTuple

ALWAYS = (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))
IS_A = "rdf:type"


class Row(NamedTuple):
    subject: int
    predicate: str
    object: int | str
    holds: tuple | None = ALWAYS
    """None when undated."""
    confidence: float = 1.0
    depth: int = 0
    rule: str | None = None


class RowStore:
    def __init__(self, rows, ontology, anchor_id):
        self.ontology, self.anchor_id, self.rows = ontology, anchor_id, defaultdict(list)
        for row in rows:
            self.add_row(row)

    def add_row(self, row):
        self.rows[row.predicate, None].append(row)
        self.rows[row.predicate, row.subject].append(row)

    def get_rows(self, predicate, subject=None):
        return self.rows[predicate, subject]

    def get_class_rows(self, key, subject=None):
        return [row for row in self.get_rows(IS_A, subject) if key in self.ontology.get_superclasses(row.object)]


# Business rules: each pairs a function that yields the rule's matches with its Hitherto definition.
def _match_large_class(store):
    for class_row in store.get_class_rows("thing"):
        yield from (
            ((class_row.subject, IS_A, "large"), [class_row, size_row])
            for size_row in store.get_rows("size", class_row.subject)
            if int(size_row.object) >= 2
        )


def _match_incremented_size(store):
    for class_row in store.get_class_rows("thing"):
        for link in store.get_rows("p", class_row.subject):
            for size_row in store.get_rows("size", link.object):
                if int(size_row.object) < 3:
                    yield (class_row.subject, "size", str(int(size_row.object) + 1)), [class_row, link, size_row]


def _match_reverse_relation(store):
    for class_row, link in product(store.get_class_rows("large"), store.get_rows("q")):
        if link.object == class_row.subject:
            yield from (
                ((class_row.subject, "p", link.subject), [class_row, link, far])
                for far in store.get_class_rows("part", link.subject)
            )


def _match_anchor_relation(store):
    for class_row in store.get_class_rows("thing"):
        for link, second_link in product(
            store.get_rows("r", class_row.subject), store.get_rows("p", class_row.subject)
        ):
            if link.object == store.anchor_id:
                yield (second_link.object, "q", class_row.subject), [class_row, link, second_link]


def _match_constant_size(store):
    return (((class_row.subject, "size", "1"), [class_row]) for class_row in store.get_class_rows("part"))


BUSINESS_RULES = [
    (_match_large_class, {
        "class": "thing", "conditions": [{"attribute": "size", "op": ">=", "value": 2}],
        "conclusion": {"class": "large"}}),
    (_match_incremented_size, {
        "class": "thing", "links": [{"predicate": "p", "conditions": [{"attribute": "size", "op": "<", "value": 3}]}],
        "conclusion": {"attribute": "size", "formula": "p.size + 1"}}),
    (_match_reverse_relation, {
        "class": "large", "links": [{"predicate": "q", "incoming": True, "class": "part"}],
        "conclusion": {"relation": "p"}}),
    (_match_anchor_relation, {
        "class": "thing", "links": [{"predicate": "r", "entity": "landmark"}, {"predicate": "p"}],
        "conclusion": {"relation": "q", "link": "p", "incoming": True}}),
    (_match_constant_size, {"class": "part", "conclusion": {"attribute": "size", "value": 1}}),
]  # fmt: skip


def build_axiom_matchers(ontology, *, textbook):
    """Return the axiom matchers by rule name.

    With `textbook`, any two edges are joined and every row is rewritten. Hitherto's proofs use fewer forms.
    """
    matchers = {}

    def add_rewrite_rule(name, source, target, reverse):
        ignored_rule = f"{source} is transitive" if ontology.predicates[target].transitive and not textbook else ""
        matchers[name] = lambda store: (
            ((row.object, target, row.subject) if reverse else (row.subject, target, row.object), [row])
            for row in store.get_rows(source)
            if row.rule != ignored_rule
        )

    def add_transitive_rule(name, key):
        matchers[name] = lambda store: (
            ((first.subject, key, second.object), [first, second])
            for first in store.get_rows(key)
            for second in store.get_rows(key, first.object)
            if first.subject != second.object and (textbook or first.rule != name)
        )

    for key in "pqr":
        predicate = ontology.predicates[key]
        if predicate.mapped_to:
            continue
        if predicate.transitive:
            add_transitive_rule(f"{key} is transitive", key)
        if predicate.symmetric:
            add_rewrite_rule(f"{key} is symmetric", key, key, True)
        if predicate.inverse_of:
            inverse_key = ontology.get_canonical_predicate(predicate.inverse_of).key
            add_rewrite_rule(f"{key} is the inverse of {inverse_key}", key, inverse_key, True)
            add_rewrite_rule(f"{inverse_key} is the inverse of {key}", inverse_key, key, True)
        for parent in {ontology.get_canonical_predicate(parent).key for parent in predicate.parents} - {key}:
            add_rewrite_rule(f"{key} implies {parent}", key, parent, False)
    return matchers


def compute_derivations(asserted, rules, ontology, anchor_id):
    """Repeatedly add the best conclusion that is not redundant given the rows added so far."""
    store, derivations, seen, pending = RowStore(asserted, ontology, anchor_id), [], set(), []
    while True:
        conclusions = {
            _build_conclusion(name, *match) for name, matches in rules.items() for match in matches(store)
        } - {None}
        pending = sorted([*pending, *(conclusions - seen)], key=lambda row: (_get_rank(row), row.rule))
        seen |= conclusions
        previous_count = len(derivations)
        # Conclusions of equal rank cannot depend on each other.
        while pending and (len(derivations) == previous_count or _get_rank(pending[0]) == _get_rank(derivations[-1])):
            row = pending.pop(0)
            if not _is_redundant(row, store):
                derivations.append(row)
                store.add_row(row)
        if len(derivations) == previous_count:
            return derivations


def compute_closure(asserted, rules, ontology, anchor_id, instant):
    """Return the triples that are true at `instant`, ignoring ranges, ranks and proofs."""
    true_triples = {row[:3] for row in asserted if holds_at(row, instant)}
    true_triples |= {(s, p, key) for s, p, o in true_triples if p == IS_A for key in ontology.get_superclasses(o)}
    while True:
        store = RowStore([Row(*triple) for triple in true_triples], ontology, anchor_id)
        new_triples = {triple for matches in rules.values() for triple, _ in matches(store)} - true_triples
        if not new_triples:
            return true_triples
        true_triples |= new_triples


def holds_at(row, instant):
    return row.holds is not None and row.holds[0] <= instant < row.holds[1]


def intersect_ranges(premises):
    """Return the intersection of the premises' ranges: None if one is undated, and False if it is empty."""
    ranges = [ALWAYS, *(row.holds for row in premises if row.holds)]
    since, until = max(since for since, _ in ranges), min(until for _, until in ranges)
    return since < until and ((since, until) if len(ranges) > len(premises) else None)


def _build_conclusion(name, triple, premises):
    holds = intersect_ranges(premises)
    if holds is False:
        return None
    return Row(*triple, holds, min(row.confidence for row in premises), 1 + max(row.depth for row in premises), name)


def _get_rank(row):
    length = (row.holds[1] - row.holds[0]).total_seconds() if row.holds else 0
    return -length, -row.confidence, row.depth


def _is_redundant(row, store):
    if row.predicate == IS_A and any(not existing.rule for existing in store.get_class_rows(row.object, row.subject)):
        return True
    same_triple_rows = [
        existing for existing in store.get_rows(row.predicate, row.subject) if existing.object == row.object
    ]
    facts, derivations = (
        [existing for existing in same_triple_rows if not existing.rule],
        [existing for existing in same_triple_rows if existing.rule],
    )
    derivations = [existing for existing in derivations if existing.confidence >= row.confidence]
    if row.holds is None:
        return bool(facts or derivations)
    boundaries = [row.holds[0], *(fact.holds[1] for fact in facts if fact.holds and holds_at(row, fact.holds[1]))]
    return all(any(holds_at(fact, boundary) for fact in facts) for boundary in boundaries) or any(
        existing.holds and existing.holds[0] <= row.holds[0] and row.holds[1] <= existing.holds[1]
        for existing in derivations
    )
