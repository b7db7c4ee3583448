import re
from concurrent.futures import ThreadPoolExecutor

from graph.auth import knowledge_bases
from tests.support.web_client import create_proposals, get_public_id


def get_card_ids(web_client, **filters):
    return re.findall(r'class="card" id="(.*?)"', web_client.get("review", **filters).text)


def test_card_shows_user_and_agent_and_highlights_sentence(web_client, ledger):
    create_proposals(ledger, ("Ilse", "works_at", "Corvane"))
    page = web_client.get("review").text
    assert '<mark class="subject">Ilse</mark> works at <mark class="object">Corvane</mark>.' in page
    assert "owner@example.org through Scout" in web_client.get_page_text("review")


def test_preview_lists_ended_created_and_derived_items_and_writes_nothing(web_client, ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    [id] = create_proposals(ledger, ("Rui", "ceo_of", "Corvane", "2024"))
    before, preview = ledger.last_transaction_time, web_client.get_page_text("review/forecasts", id=id)
    assert re.search(r"Ends ?Ilse CEO of Corvane since 2019 → 2019 to 2024", preview)
    assert re.search(r"Creates ?Rui \(person\)", preview)
    assert re.search(r"Derives ?Rui works at Corvane", preview)
    assert "both hold" in preview
    assert ledger.last_transaction_time == before


def test_both_hold_neither_ends_nor_conflicts_with_existing_fact(web_client, ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    for id in create_proposals(ledger, ("Rui", "ceo_of", "Corvane", "2024"), ("Noor", "ceo_of", "Corvane", "2024")):
        web_client.submit_form("review", id=id, verdict="both")
    assert [(fact.valid_to, fact.conflicting_fact_ids) for fact in ledger.list_facts("Corvane")] == [(None, ())] * 3


def test_concurrent_confirmations_apply_once(create_web_client, ledger):
    [id] = create_proposals(ledger, ("Ilse", "works_at", "Corvane"))
    with ThreadPoolExecutor() as executor:
        replies = executor.map(
            lambda client: client.post("review", id=id, verdict="confirm"), [create_web_client(), create_web_client()]
        )
    assert sorted(reply.status_code for reply in replies) == [200, 409]
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane"]


def test_viewer_sees_cards_but_cannot_decide(create_web_client, user_factory, ledger):
    [id], user = create_proposals(ledger, ("Ilse", "works_at", "Corvane")), user_factory()
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, user, "viewer")
    viewer = create_web_client(user)
    assert get_card_ids(viewer) == [id] and 'value="confirm"' not in viewer.get("review").text
    assert viewer.post("review", id=id, verdict="confirm").status_code == 403


def test_filters_narrow_review_queue(web_client, ledger):
    other_auth = ledger.create_token_auth("Other")
    [high_confidence_id] = create_proposals(ledger, ("Ilse", "works_at", "Corvane"))
    [low_confidence_id] = create_proposals(ledger, ("Rui", "lives_in", "Porto"), auth=other_auth, confidence=0.4)
    source = re.findall(r"documents/([\w-]{36})", web_client.get("review").text)[0]
    assert (
        get_card_ids(web_client, confidence="high") == get_card_ids(web_client, document=source) == [high_confidence_id]
    )
    assert (
        get_card_ids(web_client, agent=other_auth.token_id)
        == get_card_ids(web_client, predicate="lives_in")
        == [low_confidence_id]
    )
    web_client.submit_form("review", id=[high_confidence_id, low_confidence_id], verdict="reject")
    assert (get_card_ids(web_client), get_card_ids(web_client, status="rejected")) == (
        [],
        [high_confidence_id, low_confidence_id],
    )


def test_picking_suggested_entity_links_fact(web_client, ledger):
    ledger.assert_fact("Corvane Systems", "headquartered_in", "Ghent")
    [id] = create_proposals(ledger, ("Ilse", "works_at", "Corvane Systems Ltd"))
    entity = get_public_id(ledger, "entity", ledger.get_entity("Corvane Systems").id)
    assert entity in web_client.get("review/forecasts", id=id).text
    web_client.submit_form(f"proposals/{id}/pick", role="object", entity=entity)
    web_client.submit_form("review", id=id, verdict="confirm")
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane Systems"]


def test_edit_parses_lenient_dates_and_amounts(web_client, ledger):
    [id] = create_proposals(ledger, ("Corvane", "owns", "Tallow"))
    fields = {"subject": "Corvane", "predicate": "acquired", "object": "Tallow", "valid_from": "March 2024"}
    web_client.submit_form(f"proposals/{id}/edit", **fields, detail="amount", detail_value="$40M", verdict="confirm")
    assert ledger.describe_facts("Tallow") == ["Corvane acquired Tallow (amount: 40000000 USD; in 2024-03)"]


def test_missed_fact_quotes_sentence_even_if_previously_rejected(web_client, ledger):
    id, rejected_id = create_proposals(ledger, ("Ilse", "works_at", "Corvane"), ("Ilse", "leads", "Corvane"))
    web_client.submit_form("review", id=rejected_id, verdict="reject")
    for predicate in ("founded", "leads"):
        web_client.submit_form(f"proposals/{id}/missed", subject="Ilse", predicate=predicate, object="Corvane")
    assert ledger.describe_facts("Ilse") == ["Ilse founded Corvane", "Ilse leads Corvane"]
    for fact in ledger.list_facts("Ilse"):
        assert "Ilse works at Corvane." in web_client.get_page_text(f"facts/{get_public_id(ledger, 'fact', fact.id)}")


def test_inferred_predicate_can_be_mapped(web_client, ledger):
    web_client.submit_form("review", id=create_proposals(ledger, ("Ilse", "toils_for", "Corvane")), verdict="confirm")
    assert "Ilse toils for Corvane" in web_client.get_page_text("review/predicates")
    assert "No new wording" in web_client.submit_form("review/predicates", key="toils_for", mapped_to="works_at")
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane"]


def test_distinct_pair_is_not_suggested_again(web_client, ledger):
    ledger.assert_fact("Quillon Systems", "headquartered_in", "Ghent")
    ledger.assert_fact("Quillon Systems Inc.", "headquartered_in", "Ghent")
    assert "Quillon Systems Inc." in web_client.get_page_text("review/duplicates")
    first_id, second_id = (
        get_public_id(ledger, "entity", ledger.get_entity(f"Quillon Systems{suffix}").id) for suffix in ("", " Inc.")
    )
    assert "No likely duplicates" in web_client.submit_form("review/duplicates", one=first_id, other=second_id)


def test_preview_of_renamed_to_describes_the_rename(web_client, ledger):
    [proposal_id] = create_proposals(ledger, ("billing", "renamed_to", "invoicer"))
    assert "the old name becomes an alias" in web_client.get_page_text("review/forecasts", id=proposal_id)
