"""The baseline: a no-op tool on the same SDK and HTTP server."""

import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import CallToolResult, TextContent
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

from tests.benchmarks.harness import BenchmarkClient
from tests.support import servers


@contextmanager
def open_baseline_clients(count=1):
    port = servers.find_free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, "-m", __name__, str(port)]) as process:
        try:
            servers.wait_until_healthy(url, lambda: process.poll() is None)
            yield [BenchmarkClient(url, "/mcp/") for _ in range(count)]
        finally:
            process.terminate()


async def handle_noop_call(context, params):
    return CallToolResult(content=[TextContent(type="text", text="")], structured_content={})


if __name__ == "__main__":
    manager = StreamableHTTPSessionManager(
        Server("baseline", on_call_tool=handle_noop_call), stateless=True, json_response=True
    )

    @asynccontextmanager
    async def lifespan(app):
        async with manager.run():
            yield

    routes = [Route("/healthz", lambda request: Response()), Mount("/mcp", manager.handle_request)]
    uvicorn.run(Starlette(routes=routes, lifespan=lifespan), port=int(sys.argv[1]), log_level="warning")
