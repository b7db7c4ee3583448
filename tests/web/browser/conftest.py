"""Chromium fixtures. A test fails if its page logs an error, including any Content-Security-Policy violation."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from graph.auth import sessions

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright's event loop would interfere with other tests."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser


@pytest.fixture
def console_errors():
    return []


@pytest.fixture
def blank_page(browser, console_errors):
    with browser.new_context(viewport={"width": 1280, "height": 860}) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        yield page
    assert console_errors == []


@pytest.fixture
def page(blank_page, server_url, conn, owner):
    blank_page.context.add_cookies(
        [{"name": "hitherto", "value": sessions.create_session(conn, owner), "url": server_url}]
    )
    return blank_page


@pytest.fixture
def open_page(page, server_url, auth):
    return lambda path: page.goto(f"{server_url}/kb/{auth.knowledge_base.id}/{path}")
