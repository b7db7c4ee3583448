import re
import uuid

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from extract.sample import create_sample, data
from graph.auth import sessions, users
from graph.db.connection import connect
from tests.support.ledger_client import LedgerClient
from tests.support.web_client import get_entity_path, get_public_id

# Preloading would add styles, which the Content-Security-Policy blocks.
SERIOUS_VIOLATIONS_SCRIPT = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 160)}`)"""
PAGES = """
    review/conflicts review/duplicates review/predicates review/policies review/learned graph changes documents
    search?q=revenue ontology
    ontology/term?key=ceo_of rules rules/edit import export activity members settings {entity} {entity}/derived
    {entity}/history {entity}/split {fact} {fact}/correct {document} /bases /account /account/tokens /people /docs
    /docs/review sparql"""
# Together with Review, these pages use every color.
DARK_MODE_PAGES = {"graph", "changes", "settings"}


@pytest.fixture(scope="module")
def sample_ledger(dsn):
    """Yield a sample knowledge base whose owner has no others, regardless of other tests."""
    with connect(dsn) as conn:
        owner = users.create_user(conn, f"{uuid.uuid4().hex}@example.org", "a long password", admin=True)
        yield LedgerClient(conn, create_sample(conn, f"Sample {uuid.uuid4().hex[:6]}", owner))


def find_violations(page, with_axe=True):
    axe_violations = page.evaluate(SERIOUS_VIOLATIONS_SCRIPT) if with_axe else []
    has_overflow = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return [f"{page.url}: {violation}" for violation in axe_violations + ["scrolls sideways"] * has_overflow]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_pages_have_no_serious_violation_or_horizontal_overflow(blank_page, server_url, sample_ledger, scheme, width):
    page, base_url = blank_page, f"{server_url}/kb/{sample_ledger.auth.knowledge_base.id}/"
    page.add_init_script(Axe().axe_script)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 860})
    page.goto(f"{server_url}/sign-in")
    violations = find_violations(page)
    page.context.add_cookies(
        [
            {
                "name": "hitherto",
                "value": sessions.create_session(sample_ledger.conn, sample_ledger.auth.user),
                "url": server_url,
            }
        ]
    )

    page.goto(f"{base_url}review")
    expect(page.locator(".preview").first).to_contain_text(re.compile(r"\w"))
    page.get_by_role("button", name="Edit").last.click()
    expect(page.get_by_role("button", name="Save only")).to_be_visible()
    violations += find_violations(page)

    fact = next(fact for fact in sample_ledger.list_facts(data.GROUP) if fact.conflicting_fact_ids)
    paths = PAGES.format(
        entity=get_entity_path(sample_ledger, data.GROUP),
        fact=f"facts/{get_public_id(sample_ledger, 'fact', fact.id)}",
        document=f"documents/{get_public_id(sample_ledger, 'document', fact.document_ids[0])}",
    )
    for path in paths.split():
        assert page.goto(server_url + path if path.startswith("/") else base_url + path).ok, path
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        violations += find_violations(page, with_axe=scheme == "light" or path in DARK_MODE_PAGES)
    assert not violations, "\n".join(violations)
