from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from graph.settings import get_settings
from tests.support.oidc_provider import IGNORE_PROVIDER_WARNINGS, run_oidc_provider


@IGNORE_PROVIDER_WARNINGS
def test_single_sign_on_returns_to_requested_page(blank_page, console_errors, server_url, owner, monkeypatch):
    page = blank_page
    page.route("https://**", lambda route: route.fulfill(body=""))  # the provider's page links a stylesheet on a CDN
    with run_oidc_provider(server_url) as (provider, settings):
        for name, value in settings.items():
            monkeypatch.setattr(get_settings(), name, value)
        provider.put("/users/ines", json={"email": "ines@sso.example", "email_verified": True, "name": "Ines Duarte"})
        page.goto(f"{server_url}/account")
        assert Axe().run(page).violations_count == 0 and console_errors == []
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.locator("#subject-input").fill("ines")
        page.get_by_role("button", name="Authorize").click()
        expect(page.locator("input[name=name]")).to_have_value("Ines Duarte")
    assert page.url == f"{server_url}/account"
    console_errors.clear()  # the provider has no favicon
