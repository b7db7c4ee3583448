"""Undoing overtaken changes, read-only snapshots, and moved facts in an entity's history."""

from dataclasses import replace

import pytest

from graph.ledger import decisions, merges, ontology
from graph.model.time_values import format_rfc3339
from tests.support.web_client import get_entity_path, get_public_id


def correct_fact(ledger, name, *statement):
    [fact] = ledger.list_facts(name)
    with ledger.write_transaction("fact.correct") as tx:
        decisions.correct_fact(tx, fact.id, ledger.make_observation(tx, *statement))
    return format_rfc3339(tx.transaction_time)


def test_undo_of_corrected_change_is_refused_until_later_change_is_undone(web_client, ledger):
    asserted_at = format_rfc3339(ledger.assert_fact("Ana", "works_at", "Acme"))
    first_at = correct_fact(ledger, "Ana", "Ana", "works_at", "Borealis")
    second_at = correct_fact(ledger, "Ana", "Ana", "works_at", "Corvane")
    for overtaken_at in (asserted_at, first_at):
        response = web_client.post("undo", stamp=overtaken_at)
        assert response.status_code == 409 and "owner@example.org has since corrected the fact" in response.text
    assert format_rfc3339(ledger.last_transaction_time) == second_at
    for transaction_time in (second_at, first_at):
        web_client.submit_form("undo", stamp=transaction_time)
    assert [fact.object_name for fact in ledger.list_facts("Ana")] == ["Acme"]


def test_undo_without_effect_is_refused(web_client, ledger):
    first_at, repeated_at = (format_rfc3339(ledger.assert_fact("Ana", "works_at", "Acme", "2020")) for _ in range(2))
    response = web_client.post("undo", stamp=first_at)
    assert response.status_code == 409 and "would change nothing" in response.text
    web_client.submit_form("undo", stamp=repeated_at)
    web_client.submit_form("undo", stamp=first_at)


@pytest.mark.parametrize("page", ["entity", "history", "fact", "changes"])
def test_page_at_earlier_transaction_time_is_read_only(web_client, ledger, page):
    as_of = format_rfc3339(ledger.assert_fact("Ana", "works_at", "Acme"))
    entity_path, fact_id = get_entity_path(ledger, "Ana"), get_public_id(ledger, "fact", ledger.list_facts("Ana")[0].id)
    path = {"entity": entity_path, "history": f"{entity_path}/history", "fact": f"facts/{fact_id}"}.get(page, page)
    edit_markers = ("hx-post", '/correct"', '/retract"', '/edit"', "facts/new")
    assert any(marker in web_client.get(path).text for marker in edit_markers)
    past_response = web_client.get(path, as_of=as_of)
    assert past_response.status_code == 200
    assert [marker for marker in edit_markers if marker in past_response.text] == []


def test_history_of_both_entities_shows_split(web_client, ledger):
    ledger.assert_fact("Ana", "works_at", "Acme")
    source_path, entity, [fact] = get_entity_path(ledger, "Ana"), ledger.get_entity("Ana"), ledger.list_facts("Ana")
    with ledger.write_transaction("entity.split") as tx:
        new_entity = merges.split_entity(tx, entity.id, [fact.id])
    source_text = web_client.get_page_text(f"{source_path}/history")
    target_text = web_client.get_page_text(f"entities/{get_public_id(ledger, 'entity', new_entity.id)}/history")
    assert all(
        "Namesake split off" in text and "Moved Ana works at Acme" in text for text in (source_text, target_text)
    )
    assert "was split off from a namesake" in target_text


def test_history_shows_fact_that_correction_moved_to_other_entity(web_client, ledger):
    ledger.assert_fact("Ana", "works_at", "Acme")
    ledger.assert_fact("Bo", "works_at", "Acme")
    correct_fact(ledger, "Ana", "Ana", "works_at", "Borealis")
    assert "Now: Ana works at Borealis" in web_client.get_page_text(f"{get_entity_path(ledger, 'Acme')}/history")


def test_class_picker_adds_key_to_shared_label(web_client, ledger):
    with ledger.write_transaction("ontology.save") as tx:
        ontology.save_terms(tx, [replace(tx.ontology.classes["person"], key="foaf_person")])
    html = web_client.get("facts/new").text
    assert all(f">{label}</option>" in html for label in ("Person (person)", "Person (foaf_person)", "Organization"))
