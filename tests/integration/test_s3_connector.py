"""The `files` connector against MinIO from conda-forge, on a loopback port."""

import subprocess

import fsspec
import httpx2
import pytest

from graph.downloads import ensure_conda_environment
from graph.settings import get_settings
from tests.support.connector_client import ConnectorClient, serve_responses
from tests.support.servers import find_free_port, wait_until

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    prefix = ensure_conda_environment("minio", "MinIO", ["minio-server"], "do not run this test")
    monkeypatch.setattr(get_settings(), "credential_key", "k" * 32)
    address = f"127.0.0.1:{find_free_port()}"
    environment = {
        "HOME": str(tmp_path), "MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off", "MINIO_BROWSER": "off",
    }  # fmt: skip
    command = [prefix / "bin/minio", "server", "--quiet", "--address", address, tmp_path / "data"]

    def is_ready():
        assert process.poll() is None, "MinIO exited during startup"
        try:
            return httpx2.get(f"http://{address}/minio/health/cluster").status_code == 200
        except httpx2.TransportError:
            return False

    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(is_ready)
            yield f"http://{address}"
        finally:
            process.kill()


def test_bucket_is_read_incrementally_and_only_at_allowed_address(ledger, endpoint, monkeypatch):
    bucket = fsspec.filesystem(
        "s3", key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=endpoint, client_kwargs={"region_name": "us-east-1"}
    )
    bucket.mkdir("company")
    bucket.pipe({"company/docs/a.md": b"Alpha.", "company/docs/x y/b.md": b"Beta.", "company/docs2/c.md": b"Other."})

    def create_client(secret=SECRET_KEY, endpoint=endpoint):
        credential = f"{ACCESS_KEY}:{secret}"
        return ConnectorClient.create(ledger, "files", "s3://company/docs", credential=credential, endpoint=endpoint)

    client = create_client()
    assert "HITHERTO_ALLOWED_HOSTS" in client.run_connector()
    monkeypatch.setattr(get_settings(), "allowed_hosts", endpoint.removeprefix("http://"))
    assert (client.run_connector(), client.run_connector()) == ({"added": 2}, {"unchanged": 2})
    bucket.pipe("company/docs/a.md", b"Alpha two.")
    bucket.rm("company/docs/x y/b.md")
    assert client.run_connector() == {"updated": 1, "removed": 1}
    assert [text for _, _, text in client.list_versions()] == ["Alpha.", "Alpha two.", "Beta."]
    assert "signature" in create_client("wrong-secret").run_connector()

    requested_paths = []
    with (
        serve_responses(lambda path, headers: requested_paths.append(path) or (404, {}, "")) as unlisted_url,
        serve_responses(lambda path, headers: (307, {"Location": unlisted_url}, "")) as redirecting_url,
    ):
        monkeypatch.setattr(get_settings(), "allowed_hosts", redirecting_url.removeprefix("http://"))
        assert isinstance(create_client(endpoint=redirecting_url).run_connector(), str)
    assert requested_paths == []
