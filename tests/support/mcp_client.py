"""A test client that calls the MCP endpoint as the contract's curl examples do."""

import hashlib
import json
from dataclasses import dataclass

import httpx2


@dataclass
class McpClient:
    http: httpx2.Client
    endpoint: str
    token: str

    @classmethod
    def from_ledger(cls, http, url, ledger, query="", **token_options):
        return cls(
            http, f"{url}/api/v1/kbs/{ledger.auth.knowledge_base.id}/mcp{query}", ledger.issue_token(**token_options)
        )

    def send_request(self, method, params=None, headers=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        return self.http.post(self.endpoint, json=message, headers=headers)

    def list_tools(self):
        return {tool["name"]: tool for tool in self.send_request("tools/list").json()["result"]["tools"]}

    def get_result(self, tool, /, **arguments):
        response = self.send_request("tools/call", {"name": tool, "arguments": arguments})
        assert response.status_code == 200, response.text
        return response.json()["result"]

    def call_tool(self, tool, /, **arguments):
        """Call `tool`, assert success, and return the structured content."""
        result = self.get_result(tool, **arguments)
        assert not result["isError"], result["content"]
        return result["structuredContent"]

    def get_text(self, tool, /, **arguments):
        result = self.get_result(tool, **arguments)
        assert not result["isError"], result["content"]
        return result["content"][0]["text"]

    def get_error(self, tool, /, **arguments):
        result = self.get_result(tool, **arguments)
        assert result["isError"], result["content"]
        assert "structuredContent" not in result
        return result["content"][0]["text"]

    def iter_results(self, tool, /, **arguments):
        """Yield the result of each page, following cursors to the end."""
        while True:
            result = self.get_result(tool, **arguments)
            assert not result["isError"], result["content"]
            yield result
            arguments["cursor"] = result["structuredContent"]["next_cursor"]
            if arguments["cursor"] is None:
                return

    def get_pages(self, tool, /, **arguments):
        return join_fragments(self.iter_results(tool, **arguments))


def join_fragments(results):
    """Return each page's structured content, with JSON fragments reassembled."""
    pages, text = [], ""
    for page in (result["structuredContent"] for result in results):
        if page.get("format") != "json_fragment":
            pages.append(page)
            continue
        assert page["offset"] == len(text)
        text += page["text"]
        if page["complete"]:
            assert (len(text), hashlib.sha256(text.encode()).hexdigest()) == (page["total_chars"], page["sha256"])
            pages.append(json.loads(text))
            text = ""
    assert not text
    return pages
