"""Several reviewers at once, corrections that apply to many proposals, and what extraction learns."""

import html
import re

import pytest

from extract.services.notes import add_note
from graph.auth import knowledge_bases
from graph.review import failed_lookups
from graph.services import erasure
from tests.graph.review.test_decisions import list_pending
from tests.support.mcp_client import McpClient
from tests.support.web_client import create_proposals, extract_text, get_public_id


@pytest.fixture
def other_client(create_web_client, user_factory, ledger):
    editor = user_factory()
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, editor, "editor")
    return create_web_client(editor)


def load_versions(web_client, **query):
    return re.findall(r'name="version" value="([^"]+)"', web_client.get("review", **query).text)


def list_pending_subjects(ledger):
    return [proposal.statement.subject.name for proposal in list_pending(ledger)]


def test_undo_reverts_only_own_decisions(web_client, other_client, ledger):
    ada, bo, cy = create_proposals(ledger, *((name, "works_at", "Corvane") for name in ("Ada", "Bo", "Cy")))
    web_client.submit_form("review", id=ada, verdict="confirm")
    web_client.submit_form("review", id=cy, verdict="confirm")
    stale_versions = load_versions(web_client, status="confirmed")
    other_client.submit_form("review", id=bo, verdict="confirm")
    other_client.submit_form("review", id=cy, verdict="reopen")
    other_client.submit_form("review", id=cy, verdict="reject")
    assert "rejected this proposal" in web_client.post("review", id=cy, verdict="reopen", version=stale_versions).text
    assert "Ada works at Corvane” is undone" in web_client.submit_form("review", verdict="undo")
    assert web_client.post("review", verdict="undo").status_code == 409
    assert list_pending_subjects(ledger) == ["Ada"]


@pytest.mark.parametrize("decision", ["confirm", "both", "reject"])
def test_decision_on_a_version_that_was_since_edited_is_refused(web_client, other_client, ledger, decision):
    [id] = create_proposals(ledger, ("Ada", "works_at", "Corvane"))
    versions = load_versions(web_client)
    fields = {"subject": "Ada", "predicate": "works_at", "object": "Tallow"}
    other_client.submit_form(f"proposals/{id}/edit", **fields)
    assert "after you loaded it" in web_client.post("review", id=id, verdict=decision, version=versions).text
    assert web_client.post(f"proposals/{id}/edit", version=versions, **fields).status_code == 409
    web_client.submit_form("review", id=id, verdict=decision, version=load_versions(web_client))
    assert list_pending(ledger) == []


@pytest.mark.parametrize("first_index", [0, 1])
def test_second_resolution_of_a_conflict_is_refused(web_client, other_client, ledger, first_index):
    ledger.import_rows(("Ilse", "ceo_of", "Corvane", "2019"), ("Rui", "ceo_of", "Corvane", "2019"))
    page = web_client.get("review/conflicts").text
    urls = [html.unescape(url) for url in re.findall(r'hx-post="([^"]+\?conflict=[^"]+)"', page)]
    fields = dict(re.findall(r'name="(one|other)" value="([^"]+)"', page))
    other_client.submit_form(urls[first_index], **fields)
    expected = ledger.describe_facts("Corvane")
    for url in (urls[0], urls[2], urls[2].replace("/retract", "/end")):
        assert "already settled" in web_client.post(url, **fields).text
    assert ledger.describe_facts("Corvane") == expected


def test_second_decision_on_a_new_predicate_is_refused(web_client, other_client, ledger):
    web_client.submit_form("review", id=create_proposals(ledger, ("Ada", "toils_at", "Corvane")), verdict="confirm")
    other_client.submit_form("review/predicates", key="toils_at", mapped_to="works_at")
    assert "already been mapped to works_at" in web_client.post("review/predicates", key="toils_at").text
    assert ledger.describe_facts("Ada") == ["Ada works at Corvane"]


def test_learned_edit_is_labelled_has_modest_confidence_and_can_be_removed(web_client, ledger):
    def remember(name):
        [result] = add_note(ledger.conn, ledger.auth, f"{name} works at Tallow Labs.").proposal_results
        return result.proposal

    id = get_public_id(ledger, "proposal", remember("Tom Hale").id)
    fields = {"subject": "Tom Hale", "predicate": "founded", "object": "Tallow Labs"}
    web_client.submit_form(f"proposals/{id}/edit", verdict="confirm", **fields)
    proposal = remember("Maria Silva")
    assert (proposal.statement.predicate, proposal.confidence) == ("founded", 0.6)
    assert "Follows an earlier edit" in web_client.get_page_text("review")
    assert "read as founded instead of works at" in web_client.get_page_text("review/learned")
    assert "Nothing is learned" in web_client.submit_form("review/learned/patterns", id=id)
    proposal = remember("Peter Moss")
    assert (proposal.statement.predicate, proposal.follows_edit) == ("works_at", False)


@pytest.mark.parametrize(("text", "expected"), [("€45M", "45000000 EUR"), ("45M", "45000000 USD")])
@pytest.mark.parametrize("predicate", ["revenue", "owes"])
def test_unit_follows_edited_value(web_client, ledger, predicate, text, expected):
    [id] = create_proposals(ledger, ("Corvane", "revenue", "40000000 USD"))
    web_client.submit_form(
        f"proposals/{id}/edit", subject="Corvane", predicate=predicate, object=text, unit="USD", literal=1
    )
    assert str(list_pending(ledger)[0].statement.object.value) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("Jordan River", "place"), ("Jordan Rivers", "place"), ("Ada", "person")]
)
def test_class_follows_edited_name(web_client, ledger, name, expected):
    [id] = create_proposals(ledger, ("Jordan River", "located_in", "Asia"))
    fields = {"subject": "Jordan River", "predicate": "located_in", "object": "Asia"}
    web_client.submit_form(f"proposals/{id}/edit", subject_class="place", **fields)
    web_client.submit_form(
        f"proposals/{id}/edit", subject=name, predicate="ceo_of", object="Corvane", verdict="confirm"
    )
    assert ledger.get_entity(name).class_key == expected


def test_name_correction_is_suggested_and_keeps_confidence_but_swap_is_not_suggested(web_client, ledger):
    ids = create_proposals(ledger, *((name, "works_at", "Corvan") for name in ("Ada", "Bo", "Cy")))
    path = f"proposals/{ids[0]}/edit"
    assert "Apply to all" not in web_client.submit_form(path, subject="Corvan", predicate="works_at", object="Ada")
    suggestion = web_client.submit_form(path, subject="Corvane", predicate="works_at", object="Ada")
    assert "2 other pending proposals have Corvan. Change it to Corvane" in suggestion
    web_client.submit_form("review/names", name="corvan", replacement="Corvane", class_key="organization")
    corrected = [
        (p.statement.object.name, p.statement.object.class_key, p.confidence) for p in list_pending(ledger)[1:]
    ]
    assert corrected == [("Corvane", "organization", 0.9)] * 2


def test_ignored_name_rejects_its_proposals_until_undone_and_is_erased_with_its_source(web_client, ledger):
    create_proposals(ledger, ("The Board", "works_at", "Corvane"), ("Ada", "works_at", "The Board"))
    web_client.submit_form("review/names", name="The Board", verdict="ignore")
    assert (list_pending(ledger), create_proposals(ledger, ("the board", "founded", "Tallow"))) == ([], [])
    web_client.submit_form("review", verdict="undo")
    create_proposals(ledger, ("The Board", "founded", "Tallow"))
    proposals = list_pending(ledger)
    assert len(proposals) == 3
    web_client.submit_form("review/names", name="The Board", verdict="ignore")
    assert "The Board" in web_client.get_page_text("review/learned")
    for proposal in proposals:
        erasure.erase_document(ledger.conn, ledger.auth, proposal.quotes[0].document_id)
    assert "The Board" not in web_client.get_page_text("review/learned")


def test_agent_lookups_order_queue_and_review_url_shows_its_document_change(web_client, ledger, anonymous_client):
    path = f"/api/v1/kbs/{ledger.auth.knowledge_base.id}/mcp?tools=documents"
    mcp_client = McpClient(anonymous_client, path, ledger.issue_token())
    create_proposals(ledger, ("Ada", "works_at", "Corvane"), ("Bo", "works_at", "Tallow"))
    mcp_client.call_tool("find_entities", name="Tallow")
    mcp_client.get_error("entity_facts", entity_id="Zed")
    assert sorted(failed_lookups.list_failed_lookups(ledger.open_snapshot())) == ["tallow", "zed"]
    assert re.search("An agent looked for this name Bo.*Ada", web_client.get_page_text("review"))
    for name in ("first.md", "second.md"):
        mcp_client.call_tool("add_document", filepath=name, content=f"Text of {name}.")
        review_url = mcp_client.call_tool("remove_document", filepath=name)["review_url"]
    text = extract_text(web_client.http.get(review_url))
    assert ("second.md" in text, "first.md" in text) == (True, False)
