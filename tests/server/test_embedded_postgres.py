"""Tests of the embedded Postgres with real processes."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from graph.db.connection import connect
from server.embedded_postgres import EmbeddedPostgres


@pytest.mark.parametrize("directory", ["home", "a home, with a path " + "far too long for a socket " * 4])
def test_embedded_postgres_starts_once_opens_no_port_and_recovers_from_crash(tmp_path, directory):
    tmp_path.chmod(0o700)
    embedded = EmbeddedPostgres(tmp_path / directory)
    try:
        with ThreadPoolExecutor(3) as executor:
            [dsn] = set(executor.map(lambda _: EmbeddedPostgres(tmp_path / directory).ensure_running(), range(3)))
        with connect(dsn) as conn:
            assert conn.execute("SHOW listen_addresses").fetchone() == ("",)
            conn.execute("CREATE TABLE kept AS SELECT 1 AS one")
        os.kill(int((embedded.data_directory / "postmaster.pid").read_text().split()[0]), signal.SIGKILL)
        with connect(embedded.ensure_running()) as conn:
            assert conn.execute("TABLE kept").fetchall() == [(1,)]
    finally:
        assert embedded.stop()
    assert [path.stat().st_mode & 0o777 for path in (tmp_path, embedded.data_directory, embedded.socket_directory)] == [
        0o700
    ] * 3
    assert not embedded.stop()
