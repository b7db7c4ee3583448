import re

from playwright.sync_api import expect

from extract.services.job_handlers import run_all_jobs
from tests.support.web_client import get_entity_path, get_public_id

NODE_LABELS_SCRIPT = (
    "document.getElementById('canvas')._cyreg.cy.nodes().not('.absent').map((node) => node.data('label')).sort()"
)


def get_node_labels(page):
    expect(page.locator("#canvas")).to_have_attribute("aria-busy", "false")
    return page.evaluate(NODE_LABELS_SCRIPT)


def test_time_sliders_filter_graph_and_persist_in_url(page, open_page, ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    ledger.assert_fact("Rui", "ceo_of", "Corvane", "2024")
    open_page("graph")
    assert get_node_labels(page) == ["Corvane", "Ilse", "Rui"]
    page.get_by_role("slider", name="True on").press("ArrowLeft")
    assert get_node_labels(page) == ["Corvane", "Rui"]
    for _ in range(2):
        page.get_by_role("slider", name="As recorded on").press("ArrowLeft")
    assert get_node_labels(page) == ["Corvane", "Ilse"]  # at that transaction time, the fact had no end
    page.reload()
    assert get_node_labels(page) == ["Corvane", "Ilse"]
    page.get_by_role("slider", name="As recorded on").press("End")
    page.get_by_role("slider", name="True on").press("Home")
    assert (get_node_labels(page), re.findall(r"as_of|at=2019", page.url)) == (["Corvane", "Ilse"], ["at=2019"])


def test_graph_expands_nodes_and_finds_paths(page, open_page, ledger):
    ledger.import_rows(("Ilse", "works_at", "Corvane"), ("Corvane", "owns", "Tallow"), ("Ilse", "lives_in", "Ghent"))
    open_page(f"graph?e={get_public_id(ledger, 'entity', ledger.get_entity('Tallow').id)}")
    assert get_node_labels(page) == ["Corvane", "Tallow"]
    page.get_by_role("complementary").get_by_role("link", name="Corvane").click()
    page.get_by_role("button", name="Expand").click()
    assert get_node_labels(page) == ["Corvane", "Ilse", "Tallow"]
    page.get_by_label("Find paths to an entity").fill("ghe")
    page.get_by_role("option", name="Ghent").click()
    assert get_node_labels(page) == ["Corvane", "Ghent", "Ilse"]


def test_merge_is_previewed_applied_and_undone(page, open_page, ledger):
    ledger.import_rows(("Ilse", "ceo_of", "Corvane", "2019"), ("Rui", "ceo_of", "CV Group", "2019"))
    open_page(get_entity_path(ledger, "CV Group"))
    page.get_by_role("button", name="More").click()
    page.get_by_role("button", name="Merge into another").click()
    page.get_by_label("The entity that it really is").fill("corv")
    page.get_by_role("option", name="Corvane").click()
    page.get_by_role("button", name="Preview the merge").click()
    expect(page.get_by_role("dialog")).to_contain_text("Conflicts")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Corvane")
    assert len(ledger.describe_facts("Corvane")) == 2
    page.get_by_role("button", name="Unmerge").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("CV Group")
    assert ledger.describe_facts("Corvane") == ["Ilse CEO of Corvane (since 2019)"]


def test_dropped_files_show_progress_and_failures_and_are_downloadable(page, open_page, ledger):
    open_page("documents")
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["The turbine hums."], "plant.txt"));
        dataTransfer.items.add(new File(["Not a PDF at all."], "broken.pdf"));
        document.querySelector(".dropzone").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
    run_all_jobs(ledger.conn, ledger.auth.kb)
    expect(page.locator(".danger-zone")).to_contain_text("broken.pdf")
    page.get_by_role("link", name="plant.txt").click()
    page.get_by_role("button", name="More").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("plant.txt", "The turbine hums.")


def test_fact_file_is_previewed_then_imported(page, open_page, ledger):
    open_page("import")
    rows = b"subject,predicate,object\nIlse,works_at,Corvane\n"
    page.get_by_label("Fact file").set_input_files({"name": "staff.csv", "mimeType": "text/csv", "buffer": rows})
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("button", name="Evidence").click()
    expect(page.get_by_role("dialog")).to_contain_text("staff.csv, row 2")
