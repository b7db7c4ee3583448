"""`make test-package`: run the end-to-end scenario from a wheel and from a git URL, each in a clean environment."""

import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.support.scenarios import Tenant
from tests.support.servers import run_cli, serve_in_subprocess

ROOT = Path(__file__).parents[2]


def install_and_run_scenario(requirement, directory):
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    install_command = [directory / "venv/bin/pip", "install", "-q", "-c", ROOT / "constraints.txt", requirement]
    subprocess.run(install_command, check=True, cwd=directory)
    settings = {"program": directory / "venv/bin/hitherto", "home": directory / "home"}
    try:
        with serve_in_subprocess(directory / "log", **settings) as (_, url), httpx2.Client(timeout=120) as http:
            assert "/welcome/" in (directory / "log").read_text()
            tenant = Tenant.provision(**settings)
            tenant.run_scenario(url)
            assert (
                "world time"
                in tenant.create_mcp_client(http, url).get_text("search_docs", query="the two times").lower()
            )
            tenant.sign_in(http, url)
            page = http.get(f"{url}/docs/time").text
            stylesheet = page.partition('rel="stylesheet" href="')[2].partition('"')[0]
            assert "Record time" in page
            assert "text/css" in http.get(url + stylesheet).headers["content-type"]
    finally:
        run_cli("stop", **settings)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", name, ROOT], check=True)
        for method, requirement in (("wheel", next(Path(name).glob("*.whl"))), ("git", f"git+file://{ROOT}")):
            directory = Path(name, method)
            directory.mkdir()
            install_and_run_scenario(requirement, directory)
            print(f"The main job passes when installed from {requirement}")
