"""The main browser tests, through nginx with TLS and HITHERTO_PUBLIC_URL."""

import getpass
import grp
import os
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from graph.auth import sessions
from graph.downloads import ensure_conda_environment
from graph.settings import get_settings
from tests.support.ledger_client import PASSWORD
from tests.support.servers import find_free_port, wait_until
from tests.web.browser.conftest import browser  # noqa: F401
from tests.web.browser.test_exploring import (  # noqa: F401 - collected here, with this module's fixtures
    test_graph_expands_nodes_and_finds_paths,
    test_merge_is_previewed_applied_and_undone,
    test_time_sliders_filter_graph_and_persist_in_url,
)
from tests.web.browser.test_reviewing import (  # noqa: F401
    test_card_previews_ended_fact_and_both_hold_has_shortcut,
    test_conflict_resolution_can_be_undone,
    test_thirty_cards_are_decided_by_keyboard_without_page_load,
)

OFFLINE_HINT = "run this test online"
NGINX_CONFIGURATION = """
    daemon off; master_process off; user {user} {group}; pid nginx.pid; events {{}}
    http {{
        access_log off;
        client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
        server {{
            listen 127.0.0.1:{port} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem;
            location / {{ proxy_pass {server_url}; proxy_set_header Host $http_host; proxy_buffering off; }}
        }}
    }}"""


@pytest.fixture(scope="module")
def public_url(server_url, tmp_path_factory):
    prefix = ensure_conda_environment("nginx", "nginx", ["nginx", "openssl"], OFFLINE_HINT)
    directory, port = tmp_path_factory.mktemp("nginx"), find_free_port()
    arguments = "req -x509 -newkey rsa:2048 -noenc -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run([prefix / "bin/openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)
    account = {"user": getpass.getuser(), "group": grp.getgrgid(os.getgid()).gr_name}
    (directory / "nginx.conf").write_text(NGINX_CONFIGURATION.format(port=port, server_url=server_url, **account))
    command = [prefix / "bin/nginx", "-p", directory, "-c", directory / "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process, pytest.MonkeyPatch.context() as monkeypatch:

        def is_listening():
            assert process.poll() is None, "nginx exited during startup"
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            monkeypatch.setattr(get_settings(), "public_url", f"https://127.0.0.1:{port}")
            yield get_settings().public_url
        finally:
            process.terminate()


@pytest.fixture
def blank_page(browser):  # noqa: F811
    script_errors = []
    with browser.new_context(viewport={"width": 1280, "height": 860}, ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: script_errors.append(str(error)))
        yield page
    assert script_errors == []


@pytest.fixture
def page(blank_page, public_url, conn, owner):
    cookie = {"name": "__Host-hitherto", "value": sessions.create_session(conn, owner), "url": public_url}
    blank_page.context.add_cookies([cookie | {"secure": True}])
    return blank_page


@pytest.fixture
def open_page(page, public_url, auth):
    return lambda path: page.goto(f"{public_url}/kb/{auth.knowledge_base.id}/{path}")


def test_sign_in_sets_secure_cookie_and_pages_show_public_url(blank_page, public_url, owner, auth):
    blank_page.goto(f"{public_url}/kb/{auth.knowledge_base.id}/settings")
    blank_page.get_by_label("Email").fill(owner.email)
    blank_page.get_by_label("Password").fill(PASSWORD)
    blank_page.get_by_role("button", name="Sign in", exact=True).click()
    expect(blank_page.locator("main")).to_contain_text(f"{public_url}/api/v1/kbs/{auth.knowledge_base.id}/mcp")
    assert {(cookie["secure"], cookie["httpOnly"]) for cookie in blank_page.context.cookies()} == {(True, True)}
