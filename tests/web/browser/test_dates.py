from playwright.sync_api import expect

from extract.services.notes import add_note
from graph.auth import sessions


def test_new_knowledge_base_takes_locale_from_browser(browser, server_url, conn, owner):
    with browser.new_context(locale="en-AU", timezone_id="Australia/Perth") as context:
        context.add_cookies([{"name": "hitherto", "value": sessions.create_session(conn, owner), "url": server_url}])
        page = context.new_page()
        page.goto(f"{server_url}/bases")
        page.get_by_placeholder("Team memory").fill("Perth office")
        page.get_by_placeholder("Team memory").press("Enter")
        page.wait_for_url("**/review")
        page.goto(page.url.replace("/review", "/settings"))
        for name, value in {"time_zone": "Australia/Perth", "date_order": "dmy", "currency": "AUD"}.items():
            expect(page.locator(f"select[name={name}]")).to_have_value(value)


def test_bulk_confirmation_leaves_ambiguous_date_for_reviewer(page, open_page, ledger, conn, auth):
    add_note(conn, auth, "Ada Lind joined Corvane on 6/3/2024. Bo Lind joined Corvane in 2020.")
    open_page("review")
    page.keyboard.press("a")
    page.keyboard.press("c")
    expect(page.locator(".card[data-status=confirmed]")).to_have_count(1)
    expect(page.locator("#toast")).to_contain_text("1 with an ambiguous date not confirmed")
    page.get_by_role("button", name="6 March 2024").click()
    page.locator(".card[data-status=pending] [value=confirm]").click()
    expect(page.locator(".card[data-status=confirmed]")).to_have_count(2)
    assert ledger.describe_facts("Ada Lind") == ["Ada Lind works at Corvane (since 2024-03-06)"]
