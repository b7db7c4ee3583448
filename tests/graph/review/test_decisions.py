from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from extract.extractors.agent_facts import AgentFact
from extract.services.notes import add_note
from graph.db.connection import connect
from graph.documents import versions
from graph.errors import ForbiddenError, InvalidInputError, InvalidStateError, NotFoundError
from graph.query import changes, entity_lookup
from graph.query.write_effects import get_write_effects
from graph.review import decisions, mentions, queries
from graph.services.transactions import write_transaction

PRIYA_CFO_FACT = AgentFact("Priya", "cfo_of", object="Northwind", valid_from="2024-03")


def propose_facts(ledger, *facts, **options):
    """Propose only `facts`, using a note whose text yields no extracted facts."""
    return add_note(ledger.conn, ledger.create_token_auth(), "Noted.", facts=facts, **options).proposal_results


def apply_decision(ledger, decision, *enqueued, **options):
    with ledger.write_transaction() as tx:
        return decision(tx, [result.proposal.id for result in enqueued], **options)


def list_pending(ledger):
    return queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())


def test_proposal_is_not_in_graph_until_user_confirms(ledger):
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)
    assert entity_lookup.search_entities(ledger.open_snapshot(), "Priya") == []
    assert mentions.count_unreviewed_mentions(ledger.open_snapshot(), "priya") == (1, 1)
    with pytest.raises(ForbiddenError), write_transaction(ledger.conn, ledger.create_token_auth(), "review.confirm"):
        pass
    apply_decision(ledger, decisions.confirm_proposals, enqueued)
    assert ledger.describe_facts("Priya") == ["Priya CFO of Northwind (since 2024-03)"]
    [event] = changes.list_changes(changes.open_change_window(ledger.conn, ledger.auth, "2000"))
    assert (event.kind, event.quote) == ("asserted", "Noted.")


def test_concurrent_confirmations_take_effect_once(ledger, dsn):
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)

    def try_confirm(_):
        with connect(dsn) as conn:
            try:
                return len(apply_decision(replace(ledger, conn=conn), decisions.confirm_proposals, enqueued))
            except InvalidStateError:
                return 0

    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(try_confirm, range(4))) == 1


def test_preview_reports_ended_fact_and_rolls_back(ledger):
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2015")
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)
    initial_time = ledger.last_transaction_time
    with ledger.write_transaction(preview=True) as tx:
        decisions.confirm_proposals(tx, [enqueued.proposal.id])
        preview = get_write_effects(tx)
    assert [str(new_fact) for _, new_fact in preview.revised] == ["Tom CFO of Northwind (2015 to 2024-03)"]
    assert [entity.name for entity in preview.created_entities] == ["Priya"]
    assert ledger.last_transaction_time == initial_time


def test_both_hold_keeps_earlier_fact_open(ledger):
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2015")
    apply_decision(
        ledger,
        decisions.confirm_proposals,
        *propose_facts(ledger, PRIYA_CFO_FACT),
        both_hold=[ledger.list_facts("Tom")[0].id],
    )
    assert [(fact.valid_to, fact.conflicting_fact_ids) for fact in ledger.list_facts("Northwind")] == [(None, ())] * 2


def test_duplicate_proposals_are_not_queued_again(ledger):
    [first] = propose_facts(ledger, PRIYA_CFO_FACT)
    assert [result.outcome for result in propose_facts(ledger, PRIYA_CFO_FACT)] == ["already_pending"]
    assert len(list_pending(ledger)[0].quotes) == 2
    apply_decision(ledger, decisions.reject_proposals, first)
    assert [result.outcome for result in propose_facts(ledger, PRIYA_CFO_FACT)] == ["rejected_before"]
    apply_decision(ledger, decisions.reopen_proposals, first)
    apply_decision(ledger, decisions.confirm_proposals, first)
    assert [result.outcome for result in propose_facts(ledger, replace(PRIYA_CFO_FACT, valid_from="2024"))] == [
        "already_known"
    ]
    assert list_pending(ledger) == []


def test_support_is_requeued_when_fact_loses_last_source(ledger):
    document_id = ledger.import_rows(("Priya", "cfo_of", "Northwind", "2024-03"))
    [support] = propose_facts(ledger, PRIYA_CFO_FACT)
    with ledger.write_transaction() as tx:
        versions.delete_document(tx, document_id)
    assert [proposal.id for proposal in list_pending(ledger)] == [support.proposal.id]
    apply_decision(ledger, decisions.confirm_proposals, support)
    assert ledger.describe_facts("Priya") == ["Priya CFO of Northwind (since 2024-03)"]


def test_reopen_removes_confirmed_fact_and_its_entities(ledger):
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)
    apply_decision(ledger, decisions.confirm_proposals, enqueued)
    confirmed_at = ledger.last_transaction_time
    apply_decision(ledger, decisions.reopen_proposals, enqueued)
    with pytest.raises(NotFoundError):
        ledger.get_entity("Priya")
    assert len(ledger.describe_facts("Priya", as_of=confirmed_at)) == len(list_pending(ledger)) == 1


def test_ending_closes_subproperty_fact(ledger):
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2015")
    apply_decision(
        ledger,
        decisions.confirm_proposals,
        *propose_facts(ledger, AgentFact("Tom", "works_at", "end", "Northwind", valid_to="2023")),
    )
    assert ledger.describe_facts("Tom") == ["Tom CFO of Northwind (2015 to 2023)"]


def test_correction_supersedes_matching_fact(ledger):
    ledger.assert_fact("Priya", "cfo_of", "Northwind", "2024-05")
    [incorrect_fact] = ledger.list_facts("Priya")
    apply_decision(
        ledger, decisions.confirm_proposals, *propose_facts(ledger, replace(PRIYA_CFO_FACT, action="correct"))
    )
    assert [(fact.valid_from, fact.supersedes) for fact in ledger.list_facts("Priya")] == [
        ("2024-03", incorrect_fact.id)
    ]


def test_choosing_entity_adds_alias(ledger):
    ledger.assert_fact("Northwind Labs", "headquartered_in", "Ghent")
    [enqueued] = propose_facts(ledger, PRIYA_CFO_FACT)
    statement, labs = enqueued.proposal.statement, ledger.get_entity("Northwind Labs")
    with ledger.write_transaction() as tx:
        decisions.edit_proposal(
            tx, enqueued.proposal.id, replace(statement, object=replace(statement.object, entity_id=labs.id))
        )
    apply_decision(ledger, decisions.confirm_proposals, enqueued)
    assert ledger.get_entity("Northwind") == labs


def test_unknown_relation_creates_unaccepted_predicate(ledger):
    apply_decision(
        ledger, decisions.confirm_proposals, *propose_facts(ledger, AgentFact("Ann", "mentors", object="Tom"))
    )
    assert [(f.predicate.key, f.predicate.accepted) for f in ledger.list_facts("Ann")] == [("mentors", False)]


def test_deleting_note_withdraws_proposals_until_restored(ledger):
    note = add_note(ledger.conn, ledger.create_token_auth(), "Noted.", facts=[PRIYA_CFO_FACT]).note
    for operation, expected_count in ((versions.delete_document, 0), (versions.restore_document, 1)):
        with ledger.write_transaction() as tx:
            operation(tx, note.id)
        assert len(list_pending(ledger)) == expected_count


def test_invalid_agent_fact_is_named_in_error_and_nothing_is_stored(ledger):
    initial_time = ledger.last_transaction_time
    with pytest.raises(InvalidInputError, match=r"facts\[1\]: valid_from is 'soon'"):
        propose_facts(ledger, PRIYA_CFO_FACT, replace(PRIYA_CFO_FACT, valid_from="soon"))
    assert ledger.last_transaction_time == initial_time
