"""Times one confirmation, including its timeline and derivations, on a large and a small knowledge base.

Each confirmed proposal moves a team of 50 to another unit under a single-valued, transitive predicate. That ends one
fact, adds one, and replaces 50 derivations with 100. The time covers the whole transaction, including the commit.
"""

import uuid

from extract.extractors import agent_facts
from extract.extractors.agent_facts import AgentFact
from graph.documents import versions
from graph.ledger import ontology
from graph.model.ontology import Predicate
from graph.query import derived, rules
from graph.review import decisions
from graph.review.enqueue import enqueue_proposals
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    get_p95,
    open_copied_deployment,
    record_result,
    time_calls,
)

SMALL_FACT_COUNT = 10_000
TEAM_COUNT, WARM_UP_COUNT, MEMBERS_PER_TEAM = 120, 20, 50
PLACED_UNDER = Predicate("placed_under", "placed under", functional=True, transitive=True)


def create_proposal(ledger, agent_fact):
    """Store a note with `agent_fact`, and return its proposal's id."""
    text = f"{agent_fact.subject} {agent_fact.predicate} {agent_fact.object}"
    with ledger.write_transaction("remember") as tx:
        note = versions.add_document(tx, "note", f"notes/{uuid.uuid4()}", text)
        [enqueued] = enqueue_proposals(tx, note, text, agent_facts.convert_agent_facts([agent_fact], text, tx.ontology))
    return enqueued.proposal.id


def confirm_proposal(ledger, proposal_id):
    with ledger.write_transaction("review.confirm") as tx:
        decisions.confirm_proposals(tx, [proposal_id])


def measure_confirmations(ledger):
    run_id = uuid.uuid4().hex[:8]
    teams = [f"Team {run_id} {n}" for n in range(WARM_UP_COUNT + TEAM_COUNT)]
    with ledger.write_transaction() as tx:
        ontology.save_terms(tx, [PLACED_UNDER])
    rows = [(f"{team} member {n}", PLACED_UNDER.key, team, "2015") for team in teams for n in range(MEMBERS_PER_TEAM)]
    ledger.import_rows(
        *rows, *((team, PLACED_UNDER.key, f"{team} old unit", "2018") for team in teams), path=f"{run_id}.csv"
    )
    move_proposal_ids = [
        create_proposal(
            ledger, AgentFact(team_name, PLACED_UNDER.key, object=f"{team_name} new unit", valid_from="2024")
        )
        for team_name in teams
    ]
    plain_proposal_ids = [
        create_proposal(ledger, AgentFact(team_name, "uses", object=f"{team_name} tool", valid_from="2024"))
        for team_name in teams
    ]

    time_calls(lambda proposal_id: confirm_proposal(ledger, proposal_id), move_proposal_ids[:WARM_UP_COUNT])
    ledger.conn.execute("ANALYZE derivations, premises, proposals, quotes")  # as autovacuum would within a minute
    derivation_times, _ = time_calls(
        lambda proposal_id: confirm_proposal(ledger, proposal_id), move_proposal_ids[WARM_UP_COUNT:]
    )
    plain_times, _ = time_calls(lambda proposal_id: confirm_proposal(ledger, proposal_id), plain_proposal_ids)

    snapshot = ledger.open_snapshot()
    rule = rules.resolve_rule(snapshot, f"{PLACED_UNDER.key} is transitive")
    assert derived.list_rule_derivations(snapshot, rule.id, limit=1).total_count == 2 * MEMBERS_PER_TEAM * len(teams)
    return derivation_times, plain_times[WARM_UP_COUNT:]


def main():
    with open_copied_deployment(SMALL_FACT_COUNT) as deployment:
        small = measure_confirmations(deployment.ledger)
    with open_copied_deployment(LARGE_FACT_COUNT) as deployment:
        large = measure_confirmations(deployment.ledger)
    labels = ("Confirm: a timeline and 100 derivations", "Confirm: a new fact and entity, nothing derived")
    for label, large_times, small_times in zip(labels, large, small, strict=True):
        record_result(
            "Writes",
            f"{label}, {LARGE_FACT_COUNT:,} facts (p50 / p95)",
            format_latency(large_times),
            comparison=f"{format_latency(small_times)} at {SMALL_FACT_COUNT:,} facts",
            target="p95 20 ms, and twice that of the small knowledge base",
            is_target_met=get_p95(large_times) <= min(20, 2 * get_p95(small_times)),
        )


if __name__ == "__main__":
    main()
