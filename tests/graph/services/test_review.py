from dataclasses import replace

import pytest

from extract.extractors.agent_facts import AgentFact
from graph.errors import InvalidInputError, InvalidStateError
from graph.review.proposals import NEW_ENTITY_ID
from graph.services import review
from tests.graph.review.test_decisions import PRIYA_CFO_FACT, list_pending, propose_facts


def test_confirm_keeping_both_leaves_earlier_fact_open(ledger):
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2015")
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)
    review.confirm_keeping_both(ledger.conn, ledger.auth, enqueued.proposal.id)
    assert [(fact.valid_to, fact.conflicting_fact_ids) for fact in ledger.list_facts("Northwind")] == [(None, ())] * 2


def test_failed_confirmation_reverts_edit(ledger):
    ledger.assert_fact("Tom", "lives_in", "Ghent")
    [same_name] = propose_facts(ledger, AgentFact("Tom", "lives_in", object="Porto"))
    review.select_proposal_entity(ledger.conn, ledger.auth, same_name.proposal.id, "subject", NEW_ENTITY_ID)
    review.confirm_proposals(ledger.conn, ledger.auth, [same_name.proposal.id])
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)
    statement = enqueued.proposal.statement
    ambiguous_statement = replace(statement, subject=replace(statement.subject, name="Tom"))
    with pytest.raises(InvalidStateError, match="2 entities"):
        review.edit_proposal(ledger.conn, ledger.auth, enqueued.proposal.id, ambiguous_statement, confirm=True)
    assert [proposal.statement.subject.name for proposal in list_pending(ledger)] == ["Priya"]


def test_select_proposal_entity_rejects_literal_object(ledger):
    [enqueued] = propose_facts(ledger, AgentFact("Tom", "salary", value="5"))
    with pytest.raises(InvalidInputError, match="is a value"):
        review.select_proposal_entity(ledger.conn, ledger.auth, enqueued.proposal.id, "object", NEW_ENTITY_ID)
