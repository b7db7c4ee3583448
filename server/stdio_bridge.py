"""`hitherto stdio`: a proxy for MCP clients that only support stdio. Messages are relayed unchanged."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import SplitResult, urlsplit

import httpx2

from graph.errors import InvalidInputError, UnavailableError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_PROTOCOL_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_SERVER_START_TIMEOUT_SECONDS = 600
"""Long, because the first start downloads Postgres."""


class StdioBridge:
    def __init__(self, url: str, token: str, *, auto_start: bool) -> None:
        self.url, self.auto_start = url, auto_start
        self.parsed_url = _validate_options(url, token, auto_start)
        is_loopback = self.parsed_url.hostname in _LOOPBACK_HOSTS
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.client = httpx2.Client(headers=headers, timeout=httpx2.Timeout(300, connect=10), trust_env=not is_loopback)
        self.stdout_lock, self.start_lock = threading.Lock(), threading.Lock()

    def relay_messages(self) -> None:
        """Relay messages concurrently until standard input ends."""
        with self.client, ThreadPoolExecutor(16) as executor:
            for line in sys.stdin.buffer:
                if line.strip():
                    executor.submit(self._relay_message, line)

    def call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        """Call one tool, close the connection, and return the text of the result."""
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        try:
            with self.client:
                reply = _parse_message(self._post_message(json.dumps(request).encode(), {}))
        except (OSError, httpx2.HTTPError) as error:
            raise UnavailableError(f"The request to {self.url} failed: {error}") from error
        match reply:
            case {"result": {"isError": False, "content": [{"text": str(text)}]}}:
                return text
            case {"result": {"content": [{"text": message}]}} | {"error": {"message": message}}:
                raise UnavailableError(f"{name} failed: {message}")
        raise UnavailableError(f"The reply from {self.url} is not a tool result.")

    def _relay_message(self, line: bytes) -> None:
        message = _parse_message(line)
        try:
            reply = self._post_message(line, _build_routing_headers(message))
        except (UnavailableError, OSError, httpx2.HTTPError) as error:
            error_message = f"The request to {self.url} failed: {error}"
            print(error_message, file=sys.stderr)
            error_response = {
                "jsonrpc": "2.0",
                "id": message.get("id"),
                "error": {"code": -32000, "message": error_message},
            }
            reply = json.dumps(error_response).encode()
        if reply and ("id" in message or not message):
            with self.stdout_lock:
                sys.stdout.buffer.write(reply + b"\n")
                sys.stdout.buffer.flush()

    def _post_message(self, line: bytes, headers: dict[str, str]) -> bytes:
        try:
            response = self.client.post(self.url, content=line, headers=headers)
        except httpx2.ConnectError:  # nothing was sent, so a retry is safe
            if not self.auto_start:
                raise
            self._start_server()
            response = self.client.post(self.url, content=line, headers=headers)
        if response.status_code != 202 and "jsonrpc" not in _parse_message(response.content):
            raise UnavailableError(f"HTTP {response.status_code}. The URL should end in /api/v1/kbs/<id>/mcp.")
        return response.content

    def _start_server(self) -> None:
        """Start a detached server. It outlives this bridge, because other clients may be using it."""
        from filelock import FileLock

        from graph.settings import get_settings

        home = get_settings().home.expanduser()
        home.mkdir(parents=True, exist_ok=True)
        with self.start_lock, FileLock(home / "serve.lock"):
            if self._is_server_healthy():
                return
            log_path = home / "serve.log"
            log_path.touch(mode=0o600)  # the log may contain the first-account link
            bind_options = ["--host", str(self.parsed_url.hostname), "--port", str(self.parsed_url.port or 80)]
            with log_path.open("ab") as output:
                server = subprocess.Popen(
                    [sys.executable, "-P", "-c", "from server.cli import main; main()", "serve", *bind_options],
                    stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True,
                )  # fmt: skip
            print(f"Started a server as process {server.pid}. Its log is {log_path}.", file=sys.stderr, flush=True)
            deadline = time.monotonic() + _SERVER_START_TIMEOUT_SECONDS
            while not self._is_server_healthy():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise UnavailableError(f"the server did not start. See {log_path}.")
                time.sleep(0.1)

    def _is_server_healthy(self) -> bool:
        try:
            return self.client.get(f"http://{self.parsed_url.netloc}/healthz").is_success
        except httpx2.TransportError:
            return False


def _validate_options(url: str, token: str, auto_start: bool) -> SplitResult:
    try:
        parsed_url = urlsplit(url)
        is_valid = parsed_url.scheme in ("http", "https") and httpx2.URL(url).host and parsed_url.port != 0
    except ValueError, httpx2.InvalidURL:
        is_valid = False
    if not is_valid:
        raise InvalidInputError(
            f"The URL is {url[:100]!r}. Expected a URL such as http://127.0.0.1:1516/api/v1/kbs/<id>/mcp."
        )
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInputError("Set HITHERTO_TOKEN to a token, which starts with utp_pat_.")
    if auto_start and not (parsed_url.scheme == "http" and parsed_url.hostname in _LOOPBACK_HOSTS):
        raise InvalidInputError(
            "--start can only start a server on this machine: the URL must begin with http://127.0.0.1."
        )
    return parsed_url


def _parse_message(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except ValueError, RecursionError:
        return {}
    return message if isinstance(message, dict) else {}


def _build_routing_headers(message: dict[str, Any]) -> dict[str, str]:
    """Return the HTTP headers that repeat parts of `message`, as protocol versions from 2026-07-28 require."""
    match message:
        case {"method": str(method), "params": {"_meta": dict(meta)} as params} if _PROTOCOL_VERSION_KEY in meta:
            headers = {
                "MCP-Protocol-Version": meta[_PROTOCOL_VERSION_KEY],
                "Mcp-Method": method,
                "Mcp-Name": params.get("name"),
            }
            return {
                key: value
                for key, value in headers.items()
                if isinstance(value, str) and value.isascii() and value.isprintable()
            }
    return {}
