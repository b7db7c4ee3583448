from tests.support.web_client import extract_text, get_entity_path


def test_page_renders_each_result_form_as_text(web_client, ledger):
    ledger.assert_fact("Ana <b>Ruiz</b>", "works_at", "Corvane")
    assert "Entities by class" in web_client.get_page_text("sparql")
    table = web_client.post("sparql", query="SELECT * { ?person relation:works_at [] ; rdfs:label ?name }")
    assert "Ana &lt;b&gt;Ruiz" in table.text
    assert get_entity_path(ledger, "Ana <b>Ruiz</b>") in table.text
    assert "<b>" not in web_client.post("sparql", query="CONSTRUCT WHERE { ?s rdfs:label ?o }").text
    assert ">true<" in web_client.post("sparql", query="ASK { ?s ?p ?o }").text
    assert "read-only" in extract_text(web_client.post("sparql", query="DROP ALL"))
