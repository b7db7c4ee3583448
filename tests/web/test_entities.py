import re

from graph.model.time_values import format_rfc3339
from tests.support.web_client import get_entity_path, get_public_id


def get_fact_path(ledger, name):
    return f"facts/{get_public_id(ledger, 'fact', ledger.list_facts(name)[0].id)}"


def test_fact_is_added_ended_corrected_retracted_and_restored_by_undo(web_client, ledger):
    fields = {"subject": "Ilse", "predicate": "works at", "object": "Corvane"}
    web_client.submit_form("facts/new", **fields, valid_from="2019", reason="She told me")
    assert "She told me" in web_client.get_page_text(get_fact_path(ledger, "Ilse"))
    web_client.submit_form(f"{get_fact_path(ledger, 'Ilse')}/end", valid_to="June 2023")
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane (2019 to 2023-06)"]
    web_client.submit_form(f"{get_fact_path(ledger, 'Ilse')}/correct", **fields, valid_from="2018", valid_to="2023-06")
    assert "2019 to 2023-06 → 2018 to 2023-06" in web_client.get_page_text("changes")
    web_client.submit_form(f"{get_fact_path(ledger, 'Ilse')}/retract")
    assert ledger.describe_facts("Ilse") == []
    web_client.submit_form("undo", stamp=format_rfc3339(ledger.last_transaction_time))
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane (2018 to 2023-06)"]


def test_correction_form_omits_end_inferred_from_successor(web_client, ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    ledger.assert_fact("Rui", "ceo_of", "Corvane", "2024")
    assert 'name="valid_to" value=""' in web_client.get(f"{get_fact_path(ledger, 'Ilse')}/correct").text


def test_entity_page_follows_at_and_as_of(web_client, ledger):
    as_of = ledger.assert_fact("Ilse", "lives_in", "Ghent", "2019")
    ledger.assert_fact("Ilse", "lives_in", "Porto", "2024")
    path = get_entity_path(ledger, "Ilse")
    for times in ({"at": "2020"}, {"as_of": format_rfc3339(as_of)}):
        page = web_client.get_page_text(path, **times)
        assert "Ghent" in page and "Porto" not in page


def test_plot_handles_zero_and_negative_values(web_client, ledger):
    for value, year in ((0, "0002"), (-5, "2020"), (12, "9999")):
        ledger.assert_fact("Corvane", "budget", value, year)
    assert "3 values of budget over time; the highest is 12" in web_client.get(get_entity_path(ledger, "Corvane")).text


def test_rename_keeps_alias_and_split_creates_same_name_entity(web_client, ledger):
    ledger.assert_fact("Ilse", "works_at", "Corvane")
    ledger.assert_fact("Ilse", "lives_in", "Ghent")
    path = get_entity_path(ledger, "Ilse")
    assert "Also Ilse" in web_client.submit_form(f"{path}/edit", name="Ilse Varga", **{"class": "person"})
    split_page = web_client.submit_form(
        f"{path}/split", fact=get_fact_path(ledger, "Ghent").split("/")[1], disambiguator="the violinist"
    )
    assert "the violinist" in split_page and "Ghent" in split_page and "Ghent" not in web_client.get_page_text(path)


def test_derived_fact_page_shows_proof(web_client, ledger):
    ledger.assert_fact("Ghent", "located_in", "Flanders")
    ledger.assert_fact("Flanders", "located_in", "Belgium")
    [proof] = re.findall(
        r'hx-get="(.*?/derived/.*?)"', web_client.get(f"{get_entity_path(ledger, 'Ghent')}/derived").text
    )
    assert re.search(
        "Ghent located in Belgium.*Ghent located in Flanders.*Flanders located in Belgium",
        web_client.get_page_text(proof),
    )


def test_hub_subgraph_includes_each_predicate_and_counts_hidden_edges(web_client, ledger):
    ledger.import_rows(
        *((f"Clerk {n}", "works_at", "Corvane") for n in range(60)), ("Rui", "founded", "Corvane", "2001")
    )
    subgraph = web_client.get(
        "graph/picture", e=get_public_id(ledger, "entity", ledger.get_entity("Corvane").id)
    ).json()
    hub, *neighbors = subgraph["nodes"]
    assert "Rui" in {node["label"] for node in neighbors} and len(neighbors) < 25
    assert len(subgraph["edges"]) + hub["hidden"] == 61


def test_changes_pagination_has_no_gaps(web_client, ledger):
    ledger.import_rows(*((f"Clerk {n}", "works_at", "Corvane") for n in range(70)))
    first_page = web_client.get("changes").text
    older_url = re.search(r'href="([^"]*)">Older', first_page)[1].replace("&amp;", "&")
    assert sorted(map(int, re.findall(r">Clerk (\d+)<", first_page + web_client.get(older_url).text))) == list(
        range(70)
    )


def test_predicate_preview_does_not_end_facts(web_client, ledger):
    web_client.submit_form("ontology/term", label="Drives", domain="Person", phrases="drives, is the driver of")
    ledger.assert_fact("Ilse", "drives", "Van", "2019")
    ledger.assert_fact("Ilse", "drives", "Tram", "2024")
    fields = {"key": "drives", "label": "drives", "functional": "1"}
    assert "2019 to 2024" in web_client.submit_form("ontology/term", **fields, preview="1")
    assert ledger.list_facts("Van")[0].valid_to is None
    web_client.submit_form("ontology/term", **fields)
    assert ledger.list_facts("Van")[0].valid_to == "2024"
    assert web_client.post("ontology/term", label="drives").status_code == 409


def test_rule_is_previewed_saved_reopened_and_removed(web_client, ledger):
    ledger.assert_fact("Corvane", "headcount", 300, "2020")
    ledger.assert_fact("Ilse", "works_at", "Corvane", "2021")
    web_client.submit_form("ontology/term", kind="class", label="Cog", parents="person")
    fields = {"name": "Cogs", "class": "person", "concludes": "class", "then.class": "cog"}
    link = {
        "predicate": "works_at",
        "entity": "Corvane",
        "attribute": "headcount",
        "op": ">",
        "value": "250",
        "unit": "",
    }
    fields |= {f"link0.{name}": value for name, value in link.items()}
    assert "Ilse is of the class Cog since 2021" in web_client.submit_form("rules/edit", **fields, preview="1")
    assert "Cogs" not in web_client.get_page_text("rules")
    path = web_client.post("rules/edit", **fields).headers["hx-redirect"]
    assert "1 conclusion" in web_client.get_page_text(path)
    form = web_client.get("rules/edit", rule=path.rpartition("/")[2]).text
    assert 'value="250"' in form and 'value="Corvane"' in form
    assert "Cogs" not in web_client.submit_form(f"{path}/remove")


def test_erase_and_delete_require_typed_confirmation(web_client, ledger, auth):
    ledger.assert_fact("Ilse", "works_at", "Corvane")
    path = get_entity_path(ledger, "Ilse")
    assert "Erase Ilse for good" in web_client.get_page_text(f"{path}/erase")
    assert (web_client.post(f"{path}/erase").status_code, web_client.post("delete", confirmation="no").status_code) == (
        400,
        400,
    )
    web_client.submit_form(f"{path}/erase", confirmation="erase")
    assert "Ilse" not in web_client.get_page_text("changes")
    web_client.submit_form("delete", confirmation=auth.knowledge_base.name)
    assert web_client.get("review").status_code == 404


def test_graph_page_says_when_paths_are_cut(web_client, ledger):
    ledger.import_rows(*((name, "member_of", f"Club {number}") for name in ("Ada", "Bo") for number in range(12)))
    start_id, end_id = (get_entity_path(ledger, name).rpartition("/")[2] for name in ("Ada", "Bo"))
    assert "There are more" in web_client.get("graph/picture", e=start_id, to=end_id).json()["note"]
