"""Every document is served by an HTTPS server on loopback that the test itself runs."""

import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from graph.settings import get_settings
from tests.support.oauth_client import REDIRECT_URI
from tests.support.web_client import extract_text


class DocumentHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_response(self.server.status)
        self.send_header("Location", self.server.client_id)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.document).encode())


def write_certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    start, end = (datetime.now(UTC) + timedelta(days=days) for days in (-1, 1))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private_key)


@pytest.fixture
def document_server(client, tmp_path, monkeypatch):
    write_certificate(certificate_path := tmp_path / "certificate.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path)
    with HTTPServer(("127.0.0.1", 0), DocumentHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        client.client_id = server.client_id = f"https://127.0.0.1:{server.server_port}/client.json"
        server.document = {"client_id": server.client_id, "client_name": "Heron", "redirect_uris": [REDIRECT_URI]}
        server.request_count, server.status = 0, 200
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def allow_loopback(monkeypatch):
    monkeypatch.setattr(get_settings(), "allowed_hosts", "127.0.0.1")


def test_document_client_completes_flow_and_only_consent_fetches(client, document_server, allow_loopback):
    text = extract_text(client.get_consent_page())
    assert "Heron asks" in text and f"published by 127.0.0.1:{document_server.server_port}" in text
    reply = client.refresh_tokens(client.get_tokens()["refresh_token"])
    assert client.send_ping(reply["access_token"]).status_code == 200
    client.http.cookies.clear()
    assert client.get_consent_page().headers["location"].startswith("/sign-in")
    assert document_server.request_count == 2


def test_document_on_private_address_is_not_fetched(client, document_server):
    assert "not on the public internet" in extract_text(client.get_consent_page())
    assert document_server.request_count == 0


@pytest.mark.parametrize(
    ("status", "overrides", "expected"),
    [
        (302, {}, "redirects"),
        (200, {"client_id": "https://other.example/client.json"}, "differs"),
        (200, {"redirect_uris": None}, "not a JSON object"),
        (200, {"redirect_uris": ["https://other.example/"]}, "not registered"),
        (200, {"token_endpoint_auth_method": "client_secret_post"}, "must be none"),
        (200, {"padding": "a" * 20_000}, "larger than"),
    ],
)
def test_invalid_document_is_rejected(client, document_server, allow_loopback, status, overrides, expected):
    document_server.status = status
    document_server.document |= overrides
    response = client.get_consent_page()
    assert (response.status_code, document_server.request_count) == (400, 1)
    assert expected in extract_text(response)
