import pytest

from graph.model.locale import Locale
from web.time_filters import normalize_time_filter


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("at", "March 2020", "2020-03"),
        ("at", "6/3/2024", "2024-03-06"),
        ("at", "Q1 2024", "2024-Q1"),
        ("since", "March 2020", "2020-02-29T23:00:00Z"),
        ("until", "March 2020", "2020-03-31T22:00:00Z"),
        ("as_of", "2020-03", "2020-03-31T21:59:59.999999Z"),
        ("as_of", "2020-03-01 09:30", "2020-03-01T08:30:00Z"),
        ("as_of", "2020-03-01T09:30:00.123456Z", "2020-03-01T09:30:00.123456Z"),
        ("since", "0001", "0001"),
    ],
)
def test_time_filter_uses_locale(name, text, expected):
    assert normalize_time_filter(text, name, Locale("Europe/Berlin", "dmy")) == expected


def test_pages_read_time_filters_as_forms_do(web_client, ledger):
    ledger.assert_fact("Ilse", "works_at", "Corvane", "2020-Q1", "2020-Q1")
    path = f"entities/{ledger.auth.knowledge_base.ids.encode('entity', ledger.get_entity('Ilse').id)}"
    assert "Corvane" in web_client.get_page_text(path, at="March 2020")
    assert "Corvane" not in web_client.get_page_text(path, at="April 2020")
    assert "Corvane" in web_client.get_page_text("changes", since="March 2020")
    assert "Corvane" not in web_client.get_page_text("changes", until="March 2020")
    assert [web_client.get(path, at=text).status_code for text in ("n/a", "6/3/2020", "20203")] == [400] * 3


def test_forms_and_timestamps_use_saved_locale(web_client, ledger):
    web_client.submit_form("settings/locale", time_zone="Asia/Tokyo", date_order="dmy", currency="SGD")
    web_client.submit_form("facts/new", subject="Ilse", predicate="salary", object="$500", valid_from="6/3/2024 8:00")
    [fact] = ledger.list_facts("Ilse")
    assert (str(fact.value), fact.valid_from) == ("500 SGD", "2024-03-05T23:00Z")
    local_time = fact.recorded_at.astimezone(Locale("Asia/Tokyo").zone)
    assert f"{local_time:%Y-%m-%d %H:%M} JST" in web_client.get_page_text("changes")
