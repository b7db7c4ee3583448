from dataclasses import replace

import pytest

from extract.extractors.agent_facts import AgentFact
from extract.services.notes import add_note
from graph.auth import knowledge_bases, tokens
from graph.errors import ForbiddenError, InvalidInputError
from graph.query import evidence
from graph.review import policies, queries
from graph.review.policies import PolicyCounts, PolicyCriteria
from graph.services import erasure, facts, quarantine, review, review_feedback, review_policies
from graph.settings import get_settings
from tests.graph.review.test_decisions import list_pending, propose_facts
from tests.support.connector_client import ConnectorClient, commit_files
from tests.support.web_client import create_document_proposals, create_proposals

ANY_PROPOSAL = PolicyCriteria(allows_tokens=True, min_confidence=0)


@pytest.fixture(autouse=True)
def sample_only_at_full_rate(monkeypatch):
    monkeypatch.setattr(review_policies._RANDOM, "random", lambda: 0.99)


def create_policy(ledger, criteria=ANY_PROPOSAL, sample_rate=0.1, auth=None):
    return review_policies.create_policy(ledger.conn, auth or ledger.auth, "Trusted", criteria, sample_rate)


def apply_policies(ledger):
    """Apply all policies, and return the subjects of the proposals that remain pending."""
    while review_policies.apply_next_batch(ledger.conn):
        pass
    return [proposal.statement.subject.name for proposal in list_pending(ledger)]


def test_policy_confirms_only_later_matching_proposals_and_is_named_in_evidence(ledger):
    token_auth = ledger.create_token_auth("Trusted agent")
    create_proposals(ledger, ("Earlier", "works_at", "Corvane"), auth=token_auth)
    create_policy(ledger, PolicyCriteria(token_id=token_auth.token_id, predicates=("works at",), min_confidence=0.8))
    create_proposals(ledger, ("Ada", "works_at", "Corvane"), ("Founder", "founded", "Corvane"), auth=token_auth)
    create_proposals(ledger, ("Unsure", "works_at", "Corvane"), auth=token_auth, confidence=0.7)
    create_proposals(ledger, ("Untrusted", "works_at", "Corvane"))
    assert apply_policies(ledger) == ["Earlier", "Founder", "Unsure", "Untrusted"]
    [source] = evidence.list_fact_evidence(ledger.open_snapshot(), *ledger.list_facts("Ada"))
    assert (source.user_email, source.reason) == (ledger.auth.user.email, "Approval policy: Trusted")


def test_path_policy_excludes_other_paths_and_agents_by_default(ledger):
    create_policy(ledger, PolicyCriteria("handbook/"))
    create_document_proposals(ledger, [("Ada", "works_at", "Corvane")], "handbook/staff.md")
    create_document_proposals(ledger, [("Bo", "works_at", "Corvane")], "drafts/staff.md")
    create_document_proposals(ledger, [("Cy", "works_at", "Corvane")], "handbook/new.md", ledger.create_token_auth())
    assert apply_policies(ledger) == ["Bo", "Cy"]


def test_policy_never_ends_corrects_or_conflicts_with_a_fact(ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    policy_id = create_policy(ledger)
    create_proposals(ledger, ("Rui", "ceo_of", "Corvane", "2019"), ("Bo", "ceo_of", "Corvane", "2024"))
    propose_facts(ledger, AgentFact("Ilse", "ceo_of", "end", object="Corvane"))
    propose_facts(ledger, AgentFact("Cy", "ceo_of", "correct", object="Corvane"))
    create_proposals(ledger, ("Corvane", "renamed_to", "Tallow"))
    assert apply_policies(ledger) == ["Rui", "Bo", "Ilse", "Cy", "Corvane"]
    assert ledger.describe_facts("Corvane") == ["Ilse CEO of Corvane (since 2019)"]
    assert policies.count_policy_decisions(ledger.open_snapshot()) == {policy_id: PolicyCounts(deferred=3)}


def test_sampled_proposal_stays_pending_despite_a_second_policy(ledger):
    policy_id = create_policy(ledger, sample_rate=1)
    create_policy(ledger)
    create_proposals(ledger, ("Ada", "works_at", "Corvane"))
    assert apply_policies(ledger) == ["Ada"]
    assert policies.count_policy_decisions(ledger.open_snapshot()) == {policy_id: PolicyCounts(sampled=1)}


def test_undo_reopens_policy_confirmations_but_not_a_users(ledger):
    policy_id = create_policy(ledger)
    ids = create_proposals(ledger, *((name, "works_at", "Corvane") for name in ("Ada", "Bo", "Cy")))
    assert apply_policies(ledger) == []
    reviewed_ids = [ledger.auth.knowledge_base.ids.decode("proposal", ids[0])]
    review.reopen_proposals(ledger.conn, ledger.auth, reviewed_ids)
    assert apply_policies(ledger) == ["Ada"]
    review.confirm_proposals(ledger.conn, ledger.auth, reviewed_ids)
    review_policies.undo_policy(ledger.conn, ledger.auth, policy_id)
    create_proposals(ledger, ("Di", "works_at", "Corvane"))
    assert apply_policies(ledger) == ["Bo", "Cy", "Di"]
    assert ledger.describe_facts("Corvane") == ["Ada works at Corvane"]


def test_policy_requires_an_admin_and_stops_when_its_author_is_demoted(ledger, user_factory):
    author = user_factory()
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, author, "admin")
    create_policy(ledger, auth=replace(ledger.auth, user=author))
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, author, "editor")
    create_proposals(ledger, ("Ada", "works_at", "Corvane"))
    assert apply_policies(ledger) == ["Ada"]
    for auth in (replace(ledger.auth, user=author, role="editor"), ledger.create_token_auth()):
        with pytest.raises(ForbiddenError):
            create_policy(ledger, auth=auth)
    with pytest.raises(InvalidInputError, match="sample rate"):
        create_policy(ledger, sample_rate=0)


def test_erasing_an_entity_redacts_it_in_policies(ledger):
    ledger.assert_fact("Ilse Marsh", "works_at", "Corvane")
    review_policies.create_policy(ledger.conn, ledger.auth, "From Ilse Marsh", PolicyCriteria("Ilse Marsh/"), 0.1)
    erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Ilse Marsh").id)
    assert "Marsh" not in repr(policies.list_policies(ledger.open_snapshot()))


def test_precision_counts_edits_as_errors_and_excludes_policy_confirmations(ledger):
    create_proposals(ledger, *((name, "works_at", "Corvane") for name in ("Ada", "Bo", "Cy", "Di")))
    ada, bo, cy, di = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    review.confirm_proposals(ledger.conn, ledger.auth, [ada.id, bo.id])
    review.reject_proposals(ledger.conn, ledger.auth, [cy.id])
    review.edit_proposal(ledger.conn, ledger.auth, di.id, replace(di.statement, predicate="founded"), confirm=True)
    create_policy(ledger)
    create_proposals(ledger, ("Ed", "works_at", "Corvane"))
    assert apply_policies(ledger) == []
    result = review_policies.measure_policy(ledger.conn, ledger.auth, replace(ANY_PROPOSAL, predicates=("works_at",)))
    assert (result.correct_count, result.decision_count, round(result.lower_bound, 2)) == (2, 4, 0.15)


def test_policy_does_not_restore_a_retracted_fact(ledger):
    create_policy(ledger)
    create_proposals(ledger, ("Ada", "works_at", "Corvane"))
    assert apply_policies(ledger) == []
    facts.retract_fact(ledger.conn, ledger.auth, ledger.list_facts("Ada")[0].id)
    create_proposals(ledger, ("Ada", "works_at", "Corvane", "2020"), ("Bo", "works_at", "Corvane"))
    assert apply_policies(ledger) == ["Ada"]


def test_policy_does_not_override_a_rejection_or_an_ignored_name(ledger):
    [ada_id, _] = create_proposals(ledger, ("Ada", "works_at", "Corvane"), ("Staff", "works_at", "Corvane"))
    review.reject_proposals(ledger.conn, ledger.auth, [ledger.auth.knowledge_base.ids.decode("proposal", ada_id)])
    review_feedback.ignore_name(ledger.conn, ledger.auth, "Staff")
    create_policy(ledger)
    create_proposals(ledger, ("Ada", "works_at", "Corvane", "2020"))
    fact = AgentFact("Staff", "works_at", object="Tallow")
    add_note(ledger.conn, ledger.create_token_auth(), "Staff works at Tallow.", facts=[fact])
    assert apply_policies(ledger) == ["Ada", "Staff"]


def test_quarantine_withdraws_the_facts_that_no_user_reviewed(ledger):
    create_policy(ledger)
    token_auth = ledger.create_token_auth("Faulty")
    ids = create_proposals(ledger, *((name, "works_at", "Corvane") for name in ("Ada", "Bo", "Cy")), auth=token_auth)
    review.confirm_proposals(ledger.conn, ledger.auth, [ledger.auth.knowledge_base.ids.decode("proposal", ids[0])])
    create_proposals(ledger, ("Cy", "works_at", "Corvane"))
    assert apply_policies(ledger) == []
    token = tokens.get_manageable_token(ledger.conn, str(token_auth.token_id), None)
    assert quarantine.quarantine_token(ledger.conn, token, None).proposal_count == 1
    assert sorted(fact.subject_name for fact in ledger.list_facts("Corvane")) == ["Ada", "Cy"]
    quarantine.release_token(ledger.conn, token, None)
    assert apply_policies(ledger) == ["Bo"]


@pytest.mark.parametrize(("path_prefix", "expected"), [("", ["@acme/core"]), ("shop/", [])])
def test_policy_for_users_matches_a_connector_only_by_path(ledger, monkeypatch, tmp_path, path_prefix, expected):
    monkeypatch.setattr(get_settings(), "home", tmp_path / "home")
    monkeypatch.setattr(get_settings(), "allowed_directories", str(tmp_path))
    create_policy(ledger, PolicyCriteria(path_prefix))
    (tmp_path / "shop").mkdir()
    commit_files(tmp_path / "shop", "2024-01-01", {"CODEOWNERS": "/api/ @acme/core\n"})
    ConnectorClient.create(ledger, "git", tmp_path / "shop").run_connector()
    assert apply_policies(ledger) == expected
