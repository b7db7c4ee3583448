from playwright.sync_api import expect


def test_example_query_shows_result_table(page, open_page, ledger):
    ledger.assert_fact("Ana Ruiz", "works_at", "Corvane", "2020")
    open_page("sparql")
    page.get_by_role("link", name="Entities by class").click()
    page.get_by_role("button", name="Run query").click()
    expect(page.get_by_role("region", name="Result")).to_contain_text("person")
