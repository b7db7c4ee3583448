"""Test support for running Hitherto on a real port or as a subprocess."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import uvicorn

HITHERTO_EXECUTABLE = str(Path(sys.executable).with_name("hitherto"))


@contextmanager
def serve_in_thread(app):
    """Serve `app` on a thread, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until_healthy(url, thread.is_alive)
            yield url
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition, timeout=120, interval=0.05):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__qualname__} was still false after {timeout} seconds"
        time.sleep(interval)


def wait_until_healthy(url, is_alive):
    def is_healthy():
        assert is_alive(), f"The server at {url} exited during startup"
        try:
            return httpx2.get(f"{url}/healthz", timeout=1).status_code == 200
        except httpx2.TransportError:
            return False

    wait_until(is_healthy, interval=0.02)


def build_environment(**settings):
    """Return this process's environment with only the given HITHERTO_* settings and the shared download cache."""
    inherited = {
        key: setting
        for key, setting in os.environ.items()
        if not key.startswith("HITHERTO_") or key == "HITHERTO_CACHE"
    }
    return inherited | {f"HITHERTO_{name.upper()}": str(value) for name, value in settings.items()}


def run_cli(*arguments, stdin="", program=HITHERTO_EXECUTABLE, **settings):
    """Run the command, as in `run_cli("kb", "list", database_url=dsn)`."""
    command = [program, *map(str, arguments)]
    return subprocess.run(command, input=stdin, env=build_environment(**settings), capture_output=True, text=True)


def run_cli_json(*arguments, **settings):
    process = run_cli(*arguments, "--json", **settings)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve_in_subprocess(log_path, *arguments, port=None, program=HITHERTO_EXECUTABLE, **settings):
    """Run `hitherto serve` with its output in `log_path`, and yield the process and its URL."""
    port = port or find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program, "serve", "--port", str(port), *arguments]
    with (
        Path(log_path).open("ab") as output,
        subprocess.Popen(
            command, env=build_environment(**settings), cwd=Path(log_path).parent, stdout=output, stderr=output
        ) as process,
    ):
        try:
            wait_until_healthy(url, lambda: process.poll() is None)
            yield process, url
        finally:
            process.terminate()
