"""Peer systems, each installed from its registry into an environment outside the project."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.harness import BENCH_HOME

PEERS_DIRECTORY = BENCH_HOME / "peers"
NO_TELEMETRY_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "GRAPHITI_TELEMETRY_ENABLED": "false",
}
ENGINE_REQUIREMENTS = [
    "ladybug==0.22.0",
    "falkordblite==0.11.0",
    "pyoxigraph==0.5.13",
    "graphiti-core==0.31.2",
    "httpx",
]
MEMORY_SERVER_PACKAGE = "@modelcontextprotocol/server-memory@2026.8.31"


def run_engine(script, *arguments):
    """Run a script of `engines/`. FalkorDB needs Python 3.12, which BENCH_PYTHON names if it is not on PATH."""
    directory = PEERS_DIRECTORY / "engines"
    if not (directory / "installed").exists():
        subprocess.run([os.environ.get("BENCH_PYTHON", "python3.12"), "-m", "venv", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "-q", *ENGINE_REQUIREMENTS], check=True)
        (directory / "installed").touch()
    command = [directory / "bin/python", Path(__file__).with_name("engines") / script, *arguments]
    subprocess.run(command, env=os.environ | NO_TELEMETRY_ENVIRONMENT, check=True)


def install_memory_server():
    program = PEERS_DIRECTORY / "memory/node_modules/.bin/mcp-server-memory"
    if not program.exists():
        subprocess.run(["npm", "install", "--prefix", PEERS_DIRECTORY / "memory", MEMORY_SERVER_PACKAGE], check=True)
    return program


@contextmanager
def start_stdio_server(command, environment):
    """Start an MCP server, and yield a function that calls its tools."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, env=os.environ | NO_TELEMETRY_ENVIRONMENT | environment, text=True, **pipes
    ) as server:

        def send_request(method, params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]

        client = {"name": "bench", "version": "1"}
        send_request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin, flush=True)
        yield lambda tool, arguments: send_request("tools/call", {"name": tool, "arguments": arguments})
