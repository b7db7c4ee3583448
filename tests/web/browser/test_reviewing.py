from playwright.sync_api import expect

from tests.support.web_client import create_proposals


def locate_cards(page, status):
    return page.locator(f".card[data-status={status}]")


def test_thirty_cards_are_decided_by_keyboard_without_page_load(page, open_page, ledger):
    create_proposals(ledger, *((f"Clerk {n:02}", "works_at", "Corvane") for n in range(30)))
    open_page("review")
    page.evaluate("window.stayed = true")
    for key in "ccrs" * 5:
        page.keyboard.press(key)
    expect(page.locator(".card")).to_have_count(30)
    for key in "c" * 10:
        page.keyboard.press(key)
    expect(locate_cards(page, "confirmed")).to_have_count(20)
    expect(page.locator("#pending-count")).to_have_text("5")
    assert ledger.describe_facts("Corvane") == [
        f"Clerk {n:02} works at Corvane" for n in range(30) if n % 4 < 2 or n >= 20
    ]
    assert (locate_cards(page, "rejected").count(), page.evaluate("window.stayed")) == (5, True)


def test_rejected_edit_keeps_input_and_confirmed_edit_can_be_undone(page, open_page, ledger, console_errors):
    ledger.assert_fact("Tallow Works", "headquartered_in", "Ghent")
    create_proposals(ledger, ("Ilse", "works_at", "Corvane"))
    open_page("review")
    page.keyboard.press("e")
    page.get_by_label("Object or value").fill("tall")
    page.get_by_role("option", name="Tallow Works").click()
    page.get_by_label("From", exact=True).fill("whenever")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("whenever")
    expect(page.get_by_label("Object or value")).to_have_value("Tallow Works")
    assert all("400" in line for line in console_errors)
    console_errors.clear()

    page.get_by_label("From", exact=True).fill("March 2024")
    page.keyboard.press("Enter")
    expect(locate_cards(page, "confirmed")).to_contain_text("Tallow Works")
    assert ledger.describe_facts("Ilse") == ["Ilse works at Tallow Works (since 2024-03)"]
    page.keyboard.press("u")
    expect(locate_cards(page, "pending")).to_have_count(1)
    assert ledger.describe_facts("Tallow Works") == ["Tallow Works headquartered in Ghent"]


def test_undo_typed_immediately_reverts_latest_decision(page, open_page, ledger):
    create_proposals(ledger, ("Ilse", "works_at", "Corvane"), ("Rui", "works_at", "Corvane"))
    open_page("review")
    with page.expect_response(lambda response: "undo" in (response.request.post_data or "")):
        page.keyboard.type("ccu")
    expect(page.locator(".card.current[data-status=pending]")).to_contain_text("Rui")
    assert ledger.describe_facts("Corvane") == ["Ilse works at Corvane"]


def test_card_previews_ended_fact_and_both_hold_has_shortcut(page, open_page, ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    create_proposals(ledger, ("Rui", "ceo_of", "Corvane", "2024"))
    open_page("review")
    expect(page.locator(".preview")).to_contain_text("2019 to 2024")
    page.keyboard.press("b")
    expect(page.get_by_text("That was the last one")).to_be_visible()
    assert ledger.describe_facts("Corvane") == ["Ilse CEO of Corvane (since 2019)", "Rui CEO of Corvane (since 2024)"]


def test_missed_fact_is_added_and_selection_is_rejected_in_bulk(page, open_page, ledger):
    create_proposals(ledger, ("Ilse", "works_at", "Corvane"), ("Rui", "works_at", "Corvane"))
    open_page("review")
    page.keyboard.press("n")
    page.locator(".editor").get_by_label("Predicate").fill("founded")
    page.get_by_label("Object or value").fill("Corvane")
    page.get_by_role("button", name="Add and confirm").click()
    expect(locate_cards(page, "confirmed")).to_contain_text("founded")
    page.keyboard.press("a")
    page.get_by_role("button", name="Reject selected").click()
    expect(locate_cards(page, "rejected")).to_have_count(2)
    assert ledger.describe_facts("Corvane") == ["Ilse founded Corvane"]


def test_card_decided_by_another_reviewer_shows_error(page, open_page, ledger, web_client, console_errors):
    [id] = create_proposals(ledger, ("Ilse", "works_at", "Corvane"))
    open_page("review")
    web_client.submit_form("review", id=id, verdict="reject")
    page.keyboard.press("c")
    expect(locate_cards(page, "rejected").get_by_role("alert")).to_contain_text("already rejected")
    assert all("409" in line for line in console_errors)
    console_errors.clear()


def test_conflict_resolution_can_be_undone(page, open_page, ledger):
    ledger.import_rows(("Ilse", "ceo_of", "Corvane", "2019"), ("Rui", "ceo_of", "Corvane", "2019"))
    open_page("review/conflicts")
    page.locator(".pair > *", has_text="Rui").get_by_role("button", name="This is wrong").click()
    expect(page.get_by_text("No conflicts")).to_be_visible()
    assert ledger.describe_facts("Corvane") == ["Ilse CEO of Corvane (since 2019)"]
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Both hold").click()
    expect(page.get_by_text("No conflicts")).to_be_visible()
    assert [fact.conflicting_fact_ids for fact in ledger.list_facts("Corvane")] == [(), ()]
