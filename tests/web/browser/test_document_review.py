import random

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from graph.review import queries
from tests.support.web_client import create_document_proposals, create_proposals
from tests.web.browser.test_accessibility import find_violations
from tests.web.browser.test_reviewing import locate_cards

COUNT_INPUTS_SCRIPT = """
    window.inputCount = 0;
    for (const type of ["keydown", "mousedown"]) addEventListener(type, () => inputCount++, true);"""


def list_statements(ledger, status):
    proposals = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter(status), limit=200)
    return {(p.statement.subject.name, p.statement.predicate, p.statement.object_text) for p in proposals}


def test_hundred_proposals_are_decided_in_under_forty_inputs(page, open_page, ledger):
    """Use a few frequent entities, 25 facts with entities of their own, and 15 wrong proposals."""
    companies = [f"Firm {index}" for index, count in enumerate((22, 14, 11, 8, 7, 5, 4, 4)) for _ in range(count)]
    companies += [f"Shop {index:02}" for index in range(25)]
    statements = [(f"Clerk {index:02}", "works_at", company) for index, company in enumerate(companies)]
    random.Random(1).shuffle(statements)
    wrong_statements = set(statements[::7])
    document_id = create_document_proposals(ledger, statements)
    page.add_init_script(COUNT_INPUTS_SCRIPT)
    open_page(f"documents/{document_id}/review")
    expect(locate_cards(page, "pending")).to_have_count(100)
    for group in page.locator(".group").all():
        expect(group.locator(".card.current")).to_be_visible()
        expect(group.locator(".cards")).to_be_in_viewport(ratio=0.99)
        for row_number, text in enumerate(group.locator(".statement").all_inner_texts(), 1):
            if any(subject in text for subject, _, _ in wrong_statements):
                page.keyboard.press(str(row_number))
        page.keyboard.press("c")
        expect(group.locator("[data-status=pending]")).to_have_count(0)
    expect(page.get_by_text("Nothing is pending here")).to_be_visible()
    input_count = page.evaluate("inputCount")
    assert len(wrong_statements) < input_count < 40
    assert list_statements(ledger, "rejected") == wrong_statements
    assert list_statements(ledger, "confirmed") == set(statements) - wrong_statements


def test_group_is_undone_renamed_and_extended_from_selected_text(page, open_page, ledger):
    statements = [(name, "works_at", "Corvan") for name in ("Ada", "Bo", "Cy")]
    page.add_init_script(Axe().axe_script)
    open_page(f"documents/{create_document_proposals(ledger, statements)}/review")
    expect(page.locator("mark.mention")).to_have_text(["Ada", "Corvan"])
    page.keyboard.press("2")
    expect(page.get_by_role("button", name="Confirm 2, reject 1")).to_be_visible()
    violations = find_violations(page)
    with page.expect_response(lambda response: "undo" in (response.request.post_data or "")):
        page.keyboard.type("cu")
    expect(page.locator(".card[data-status=pending]:not(.sending)")).to_have_count(3)

    page.locator(".group-actions").get_by_role("button", name="Fix name").click()
    page.get_by_label("New name").fill("Corvane")
    violations += find_violations(page)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Corvane", exact=True)).to_be_visible()
    page.get_by_role("button", name="Confirm 2, reject 1").click()
    expect(locate_cards(page, "confirmed")).to_have_count(2)

    page.locator("mark", has_text="Bo").select_text()
    page.keyboard.type("nfounded")
    expect(page.get_by_label("The sentence that says it")).to_have_value("Bo works at Corvan.")
    page.get_by_label("Object or value").fill("Corvane")
    page.get_by_role("button", name="Add and confirm").click()
    expect(page.locator("#added")).to_contain_text("founded")
    assert ledger.describe_facts("Corvane") == ["Ada works at Corvane", "Bo founded Corvane", "Cy works at Corvane"]
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 740})
    assert violations + find_violations(page) == []


def test_keys_typed_before_editor_loads_go_into_it_and_correction_is_suggested(page, open_page, ledger):
    create_proposals(ledger, ("Ilse", "works_at", "Corvane"), ("Ilse", "founded", "Tallow"))
    open_page("review")
    paused_routes = []
    page.route("**/edit", lambda route: paused_routes.append(route), times=1)
    with page.expect_request("**/edit"):
        page.keyboard.type("eRoc Curr")
    paused_routes[0].continue_()
    expect(page.get_by_role("combobox", name="Subject", exact=True)).to_have_value("Roc Curr")
    assert len(list_statements(ledger, "pending")) == 2
    page.keyboard.press("Enter")
    expect(page.locator(".suggestion")).to_contain_text("1 other pending proposal has Ilse")
    page.keyboard.press("y")
    expect(locate_cards(page, "pending")).to_contain_text("Roc Curr")
    expect(page.locator(".suggestion")).to_have_count(0)


def test_card_edited_by_another_reviewer_is_shown_before_it_can_be_confirmed(
    page, open_page, ledger, web_client, console_errors
):
    id, _ = create_proposals(ledger, ("Ilse", "works_at", "Corvane", "2020"), ("Ilse", "works_at", "Corvane"))
    open_page("review")
    expect(page.locator(".card")).to_contain_text(["Also said in 1 other sentence"])
    web_client.submit_form(f"proposals/{id}/edit", subject="Ilse", predicate="works_at", object="Tallow")
    page.keyboard.press("c")
    expect(page.get_by_text("after you loaded it")).to_be_visible()
    expect(locate_cards(page, "pending")).to_contain_text(["Tallow", "Corvane"])
    assert all("409" in line for line in console_errors)
    console_errors.clear()


def test_policy_shows_precision_before_it_is_saved(page, open_page, ledger, web_client):
    ids = create_proposals(ledger, *((name, "works_at", "Corvane") for name in ("Ada", "Bo", "Cy", "Di")))
    web_client.submit_form("review", id=ids[:3], rejected=ids[3], verdict="confirm")
    open_page("review/policies")
    expect(page.get_by_text("precision is unknown")).to_be_visible()
    page.get_by_label("Name of the policy").fill("Scout's staff notes")
    page.get_by_label("Submitted by").select_option(index=2)
    expect(page.locator("#precision")).to_contain_text("75%")
    page.get_by_role("button", name="Save and turn on").click()
    expect(page.get_by_role("article")).to_contain_text("through Scout")
    page.get_by_role("button", name="Turn off").click()
    expect(page.get_by_role("heading", name="Scout's staff notes Off")).to_be_visible()
