"""Other operating systems, by simulation, and a cache copied to another path."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from graph.downloads import ensure_postgres_binaries, ensure_spacy_model
from graph.errors import UnavailableError
from graph.search import embeddings
from graph.settings import get_settings
from server import embedded_postgres
from tests.support.servers import find_free_port, run_cli_json

WINDOWS_SCRIPT = """
import os, sys, typer  # Imported first, since under win32 it would load Windows-only modules.
sys.platform = "win32"
del os.geteuid
sys.modules.update(pwd=None, resource=None, fcntl=None)
from server.cli import main
main()
"""


def test_windows_gets_a_one_line_error():
    result = subprocess.run([sys.executable, "-c", WINDOWS_SCRIPT, "serve"], capture_output=True, text=True)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "WSL or a Linux container" in line


def test_root_on_macos_is_rejected_without_calling_useradd(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded_postgres, "RUNS_AS_ROOT", True)
    monkeypatch.setattr(embedded_postgres, "SYSTEM_ACCOUNT", "no-such-account")
    monkeypatch.setattr(embedded_postgres, "subprocess", None)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UnavailableError, match="ordinary user"):
        embedded_postgres.EmbeddedPostgres(tmp_path).ensure_running()


def test_copied_cache_works_offline_at_another_path(monkeypatch):
    ensure_postgres_binaries(), ensure_spacy_model(), embeddings.preload_model()
    proxy_url = f"http://127.0.0.1:{find_free_port()}"
    for name in ("http_proxy", "https_proxy", "all_proxy"):  # Nothing listens there, so any download fails.
        monkeypatch.setenv(name, proxy_url)
        monkeypatch.setenv(name.upper(), proxy_url)
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)  # Under root, Postgres runs as another account.
        cache = directory / "another cache"
        cache.mkdir()
        for pattern in ("conda", "postgres-18", "en_core_web_md-*", "Xenova--*"):  # Other tests may add other entries.
            subprocess.run(["cp", "-a", *get_settings().cache.glob(pattern), cache], check=True)
        document = directory / "news.md"
        document.write_text("Rui Almada became CEO of Okapi Sensors in May 2025.")
        options = {"home": directory / "home", "cache": cache}
        try:
            run_cli_json("user", "add", "a@example.org", "--password-stdin", stdin="long password", **options)
            run_cli_json("kb", "create", "Team", "--owner", "a@example.org", **options)
            run_cli_json("add", "Team", document, **options)
            assert [item["predicate"] for item in run_cli_json("review", "list", "Team", **options)] == ["ceo_of"]
            assert run_cli_json("reindex", "Team", **options)["unembedded"] == 0
        finally:
            run_cli_json("stop", **options)
        # The original cache still exists here, so check that the copy does not depend on it.
        binary = (cache / "postgres-18" / "bin" / "postgres").read_bytes()
        assert bytes(cache / "postgres-18" / "share" / "zoneinfo") in binary
