"""The graph's side panel when a request fails, and the graph on a phone."""

import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize("path", ["entities/*", "picture*"])
def test_failed_request_shows_error_and_retry(page, open_page, ledger, console_errors, path):
    ledger.assert_fact("Ana", "works_at", "Acme")
    page.route(f"**/graph/{path}", lambda route: route.fulfill(status=503, body="Unavailable"), times=1)
    open_page("graph")
    expect(page.locator("#panel")).to_contain_text("could not be loaded. The server responded with HTTP status 503.")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#panel")).to_contain_text("works at")
    assert "503" in console_errors.pop()


def test_captions_on_phone_are_legible_and_inside_canvas(page, open_page, ledger):
    ledger.import_rows(*((f"Alexandra Lindqvist {number}", "works_at", "Acme") for number in range(18)))
    page.set_viewport_size({"width": 390, "height": 800})
    open_page(f"graph?e={ledger.auth.knowledge_base.ids.encode('entity', ledger.get_entity('Acme').id)}")
    expect(page.locator("#panel")).to_contain_text("works at")
    font_size, is_inside = page.locator("#canvas").evaluate(
        """({ _cyreg: { cy } }) => {
          const { x1, x2, y1, y2 } = cy.nodes().renderedBoundingBox();
          return [13 * cy.zoom(), x1 >= 0 && y1 >= 0 && x2 <= cy.width() && y2 <= cy.height()];
        }"""
    )
    assert font_size >= 11 and is_inside
