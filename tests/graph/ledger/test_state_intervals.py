"""Property tests of interval computation, in memory so that they cover many more timelines than Postgres could."""

import random
from collections import Counter

from graph.model.facts import ResolvedObservation, Triple
from graph.model.literals import Value
from graph.model.ontology import Predicate
from graph.model.time_values import UNKNOWN, TimeValue, parse_optional_time
from tests.graph.ledger.reference_model import compute_with_implementation

TIME_CHOICES = [None] * 5 + ["2001", "2001-01", "2001-06", "2002", "2002-06", "2002-06-01", "2003", "2003-01-01T00:00Z"]


def generate_timelines(count):
    rng = random.Random(0)
    for _ in range(count):
        statements = []
        for _ in range(rng.randint(2, 7)):
            start, end, evidence_date = (parse_optional_time(rng.choice(TIME_CHOICES)) for _ in range(3))
            end = rng.choice([None, None, UNKNOWN, end if end and not (start and end.end <= start.start) else None])
            qualifiers = rng.choice([{}, {}, {}, {"role": Value("x")}, {"role": Value("y")}])
            statements.append((rng.choice("abc"), qualifiers, start, end, evidence_date))
        yield statements, Predicate("p", "p", rng.choice(["state"] * 4 + ["event", "eternal"]), functional=True), rng


def compute_facts(statements, predicate, numbering="abc"):
    observations = [
        ResolvedObservation(id, Triple(9, "p", numbering.index(name)), *rest)
        for id, (name, *rest) in enumerate(statements)
    ]
    return [
        (fact._replace(triple=numbering[fact.triple.object]), supporting_observations)
        for fact, supporting_observations in compute_with_implementation(observations, predicate, set())
    ]


def test_facts_are_independent_of_observation_order_and_entity_ids():
    for statements, predicate, rng in generate_timelines(3_000):
        shuffled_facts = compute_facts(rng.sample(statements, len(statements)), predicate, "cba")
        assert Counter(fact for fact, _ in compute_facts(statements, predicate)) == Counter(
            fact for fact, _ in shuffled_facts
        ), statements


def test_duplicate_observations_do_not_change_facts():
    for statements, predicate, _ in generate_timelines(3_000):
        original_facts, duplicated_facts = (
            Counter(fact for fact, _ in compute_facts(statements * repeat_count, predicate)) for repeat_count in (1, 2)
        )
        assert original_facts == duplicated_facts, statements


def test_every_observation_is_evidence_and_no_fact_ends_before_its_start():
    for statements, predicate, _ in generate_timelines(3_000):
        computed_facts = compute_facts(statements, predicate)
        assert {
            observation.id for _, supporting_observations in computed_facts for observation in supporting_observations
        } == set(range(len(statements))), statements
        for fact, supporting_observations in computed_facts:
            if fact.valid_from and fact.valid_to not in (None, UNKNOWN):
                assert parse_optional_time(fact.valid_from).start < parse_optional_time(fact.valid_to).end, statements
            if predicate.temporal == "state" and (
                stated_ends := [c.valid_to for c in supporting_observations if isinstance(c.valid_to, TimeValue)]
            ):
                assert fact.valid_to in map(str, stated_ends), statements
