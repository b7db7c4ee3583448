"""The official MCP inspector completes the OAuth flow through Chromium. It requires npm."""

import json
import os
import pty
import subprocess

from graph.auth import sessions, tokens
from tests.support.servers import find_free_port
from tests.web.browser.conftest import browser as browser

INSPECTOR_PACKAGE = "@modelcontextprotocol/inspector@2.19.0"
URL_PROMPT = "Please navigate to: "


def test_inspector_authorizes_and_lists_tools(browser, server_url, conn, auth, tmp_path):
    subprocess.run(
        ["npm", "install", "--prefix", tmp_path, "--no-audit", "--no-fund", "--ignore-scripts", INSPECTOR_PACKAGE],
        check=True,
    )  # fmt: skip
    command = [
        tmp_path / "node_modules/.bin/mcp-inspector", "--cli", f"{server_url}/api/v1/kbs/{auth.knowledge_base.id}/mcp",
        "--method", "tools/list", "--connect-timeout", "120000",
        "--callback-url", f"http://127.0.0.1:{find_free_port()}/oauth/callback",
    ]  # fmt: skip
    environment = os.environ | {
        "HOME": str(tmp_path),
        "MCP_AUTO_OPEN_ENABLED": "false",
        "MCP_INSPECTOR_SECRET_STORE": "memory",
    }
    primary_fd, terminal_fd = pty.openpty()  # the inspector starts the flow only on a terminal
    with (
        os.fdopen(primary_fd, "rb"),
        os.fdopen(terminal_fd, "rb") as terminal,
        browser.new_context() as context,
        subprocess.Popen(
            command, env=environment, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as inspector,
    ):
        try:
            stderr = ""
            while URL_PROMPT not in stderr:
                line = inspector.stderr.readline()
                assert line, stderr
                stderr += line
            context.add_cookies(
                [{"name": "hitherto", "value": sessions.create_session(conn, auth.user), "url": server_url}]
            )
            page = context.new_page()
            page.goto(stderr.partition(URL_PROMPT)[2].strip())
            page.get_by_label("Scope").select_option("write")
            page.get_by_role("button", name="Allow").click()
            stdout, stderr = inspector.communicate(timeout=120)
        finally:
            inspector.kill()
    assert inspector.returncode == 0, stderr
    assert "remember" in {tool["name"] for tool in json.loads(stdout)["tools"]}
    assert tokens.list_tokens(conn, auth.user)[0].name.endswith("(OAuth)")
