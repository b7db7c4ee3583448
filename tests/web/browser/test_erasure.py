from playwright.sync_api import expect

from tests.support.rdf import add_file, make_agent_fact
from tests.support.web_client import get_entity_path


def test_preview_follows_selected_documents_and_erasure_matches_it(page, open_page, ledger):
    ledger.assert_fact("Ada Lind", "works_at", "Corvane")
    ledger.assert_fact("Bo Holm", "works_at", "Corvane")
    add_file(
        ledger, "minutes.md", "Ada Lind said that Bo Holm uses Tallow.", make_agent_fact("Bo Holm", "uses", "Tallow")
    )
    add_file(ledger, "leave.md", "Ms Lind is on leave.")
    open_page(f"{get_entity_path(ledger, 'Ada Lind')}/erase")
    preview = page.locator("#erasure-preview")
    page.get_by_role("checkbox", name="leave.md").check()
    page.get_by_role("checkbox", name="minutes.md").check()
    expect(preview).to_contain_text("Documents: leave.md, minutes.md")
    expect(preview).to_contain_text("Entities: Ada Lind, Tallow")
    page.get_by_role("checkbox", name="leave.md").uncheck()
    expect(preview).to_contain_text("Documents: minutes.md")
    page.screenshot(path="/tmp/er_shot.png")
    page.get_by_label("to confirm").fill("erase")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_text("still mentioned in 1 document")).to_be_visible()
    assert ledger.describe_facts("Bo Holm") == ["Bo Holm works at Corvane"]


def test_old_version_marks_dropped_sentences(page, open_page, ledger):
    document_id = add_file(ledger, "plan.md", "Ada joined. Bo <b>left</b> in May. Cy stays.")
    add_file(ledger, "plan.md", "Ada joined. Cy stays.")
    open_page(f"documents/{ledger.auth.knowledge_base.ids.encode('document', document_id)}?version=1&start=0&length=3")
    expect(page.locator(".text del")).to_have_text("Bo <b>left</b> in May.")
    expect(page.locator("#quote")).to_have_text("Ada")
    page.screenshot(path="/tmp/er_shot2.png")
