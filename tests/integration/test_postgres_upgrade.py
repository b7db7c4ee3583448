"""Upgrade of a real embedded cluster from the previous major version, which this test downloads."""

import pytest

from export.service import ExportOptions, open_export
from extract.sample import create_sample
from graph.auth.users import create_user
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.downloads import POSTGRES_MAJOR_VERSION
from graph.errors import InvalidStateError
from server import embedded_postgres
from server.postgres_upgrade import upgrade_embedded_postgres
from tests.support.ledger_client import PASSWORD


def read_state(cluster, auth):
    with connect(cluster.ensure_running()) as conn, open_export(conn, auth, ExportOptions("ntriples")) as export:
        return conn.info.server_version // 10_000, sorted(b"".join(export.chunks).splitlines())


def test_upgrade_keeps_data_and_old_cluster(tmp_path, monkeypatch):
    cluster, old_version = embedded_postgres.EmbeddedPostgres(tmp_path / "home"), POSTGRES_MAJOR_VERSION - 1
    try:
        with monkeypatch.context() as patch:
            patch.setattr(embedded_postgres, "POSTGRES_MAJOR_VERSION", old_version)
            cluster.ensure_running()
        cluster.stop()
        with connect(cluster.ensure_running()) as conn:
            apply_migrations(conn)
            auth = create_sample(conn, "sample", create_user(conn, "owner@example.org", PASSWORD))
            with pytest.raises(InvalidStateError, match="Other processes are connected"):
                upgrade_embedded_postgres(cluster.home)
        version, triples = read_state(cluster, auth)
        assert version == old_version
        archive_directory = upgrade_embedded_postgres(cluster.home)
        assert read_state(cluster, auth) == (POSTGRES_MAJOR_VERSION, triples)
        assert (archive_directory / "PG_VERSION").read_text().strip() == str(old_version)
        assert not (cluster.home / "upgrade").exists()
        assert upgrade_embedded_postgres(cluster.home) is None
    finally:
        cluster.stop()
