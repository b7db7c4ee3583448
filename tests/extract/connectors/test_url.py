"""Every connection here is to a loopback server that the test itself runs."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from extract.connectors import url
from extract.services.documents import add_from_url
from graph.errors import InvalidInputError, RateLimitError, UnavailableError
from graph.settings import get_settings
from tests.support.document_client import build_pdf

PAGE = "<title>Птицы</title><nav>Menu</nav><script>evil()</script><p>Цапля wades.".encode("koi8-r")


class FixtureHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, rest = self.path[1:].partition("?")
        head = {
            "page": "200 OK\r\nContent-Type: text/html; charset=koi8-r",
            "paper.pdf": "200 OK\r\nContent-Type: application/octet-stream",
            "to": f"302 Found\r\nLocation: {rest}",
            "loop": "302 Found\r\nLocation: /loop",
            "declared": "200 OK\r\nContent-Length: 999999999",
            "short": "200 OK\r\nContent-Length: 900",
            "endless": "200 OK",
            "drip": "200 OK",
        }.get(name, "404 Not Found")
        with suppress(OSError):
            self.wfile.write(f"HTTP/1.0 {head}\r\n\r\n".encode() + (build_pdf("Plover") if "pdf" in name else PAGE))
            while name in ("endless", "drip"):
                self.wfile.write(b"x" * (1 if name == "drip" else 1 << 20))
                time.sleep(0.02 * (name == "drip"))


@contextmanager
def run_http_server(host):
    with ThreadingHTTPServer((host, 0), FixtureHandler) as server:
        server.url, server.connections = f"http://{host}:{server.server_port}", []
        server.verify_request = lambda request, client: not server.connections.append(client)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def site_url(monkeypatch):
    """Yield the URL of a server whose address is in HITHERTO_ALLOWED_HOSTS."""
    monkeypatch.setattr(get_settings(), "allowed_hosts", "127.0.0.1")
    with run_http_server("127.0.0.1") as server:
        yield server.url


def test_add_from_url_stores_web_document_under_final_url(site_url, document_client, conn, auth):
    store_result = add_from_url(conn, auth, f"{site_url}/to?/page#top")
    assert (store_result.document.kind, store_result.document.path) == ("web", f"{site_url}/page")
    assert document_client.read_text(f"{site_url}/page") == "# Птицы\n\nЦапля wades."
    assert add_from_url(conn, auth, f"{site_url}/page").status == "unchanged"


def test_add_from_url_detects_pdf_by_name_for_generic_media_type(site_url, document_client, conn, auth):
    add_from_url(conn, auth, f"{site_url}/paper.pdf")
    assert document_client.read_text(f"{site_url}/paper.pdf") == "Plover"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1"])
def test_fetch_rejects_private_address_without_connecting(host):
    with run_http_server("127.0.0.1") as server:
        with pytest.raises(InvalidInputError, match="not on the public internet"):
            url.fetch_page(f"http://{host}:{server.server_port}/page")
        assert server.connections == []


def test_fetch_rejects_redirect_to_private_address(site_url):
    with run_http_server("127.0.0.2") as private:
        with pytest.raises(InvalidInputError, match="not on the public internet"):
            url.fetch_page(f"{site_url}/to?{private.url}/page")
        assert private.connections == []


@pytest.mark.parametrize(
    ("path", "error", "message"),
    [
        ("loop", InvalidInputError, "redirects more than 5"),
        ("to?gopher://127.0.0.1/", InvalidInputError, "http or https"),
        ("missing", InvalidInputError, "status 404"),
        ("declared", InvalidInputError, "larger than 20 MB"),
        ("endless", InvalidInputError, "larger than 20 MB"),
        ("short", UnavailableError, "IncompleteRead"),
    ],
)
def test_fetch_reports_cause_of_invalid_response(site_url, path, error, message):
    with pytest.raises(error, match=message):
        url.fetch_page(f"{site_url}/{path}")


def test_fetch_times_out_on_slow_response(site_url):
    with pytest.raises(UnavailableError, match=r"more than 0\.2 seconds"):
        url.fetch_page(f"{site_url}/drip", timeout=0.2)


def test_fetch_rejects_url_with_credentials(site_url):
    with pytest.raises(InvalidInputError, match="no user name"):
        url.fetch_page(site_url.replace("//", "//user:secret@"))


def test_add_from_url_limits_concurrent_fetches(site_url, conn, auth, monkeypatch):
    monkeypatch.setattr(url, "_fetch_semaphore", threading.Semaphore(0))
    with pytest.raises(RateLimitError):
        add_from_url(conn, auth, f"{site_url}/page")
