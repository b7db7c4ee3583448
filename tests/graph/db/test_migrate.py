from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from importlib.resources import files
from threading import Barrier

import psycopg
import pytest

from graph.db import migrate as migrating
from graph.db.connection import connect
from graph.db.migrate import apply_migrations, load_migrations
from graph.errors import UnavailableError
from tests.support.servers import run_cli

# Add each release's migrations here. Never edit an entry: change the schema with a new migration.
RELEASED_MIGRATION_HASHES = {
    1: "5ceb09e4c69cb73784ead3067fe24a76688f968ce194464edfa709994f9080ce",
    2: "c5ae05f59936e4ff21cc235d324497f3e018b1288928fb6442b084e13786896e",
    3: "54beefd778829f1f1ea7f80467c811965abb7916d6caf644bc44d08e3154508a",
    4: "0109b7dede03d08cd42976a449047d99fb3ab4697c6926dd625c9b4e3509d752",
    5: "48cb092f8a04f1d2e5fe62a1fd2cc59a30ff0bc584111c1e8b60e9b45953160f",
    6: "c70ec4b400a60ad9592787653aae5ae77ae41bf801d56b5bd2712751a07f2009",
    7: "15249a1046f3a2962f9eb5fe808f9621682dd5b17b254d62e679272250ac0a5c",
    8: "b648d40408a9949664e9df5e1b266eee43c00385676b57f565afd0afa7d85722",
    9: "9a1423b992514851319996dbf2bc7e26172588e846d44544ae69267f6e66eca1",
    11: "8999f69434773261f9248191304a1981ba5a4f380c60475e5eb4d3df9772d6a0",
    12: "66f1bdd52f052eaffe5052924d85474db9bbcbfd3f33122cb4c643ef9908a3c0",
    13: "a9deebe525022ceeac7d6df363ba11f61493e2dcea97d555962b77414863ddc8",
    14: "65e747e5a846b9038825bfc932c1efd68538e22eda7d5baeb46a015d6c53ed60",
}
# The procrastinate schema that the migrations, taken together, create.
JOB_QUEUE_SCHEMA_HASH = "224a8d0fcaf5ff862aa7d9149169a1733687cf90a3b2494c630ae6d7a500e98b"


def test_released_migrations_are_unchanged():
    released = {number: sql for number, sql in load_migrations().items() if number <= max(RELEASED_MIGRATION_HASHES)}
    assert {number: sha256(sql.encode()).hexdigest() for number, sql in released.items()} == RELEASED_MIGRATION_HASHES


def test_installed_procrastinate_expects_the_migrated_schema():
    schema = (files("procrastinate") / "sql" / "schema.sql").read_bytes()
    assert sha256(schema).hexdigest() == JOB_QUEUE_SCHEMA_HASH, (
        "procrastinate's schema changed: copy its new sql/migrations into a migration, and update JOB_QUEUE_SCHEMA_HASH"
    )


def list_applied_migrations(conn):
    return [row.number for row in conn.execute("SELECT number FROM migrations ORDER BY 1")]


def test_concurrent_servers_apply_migrations_once(database_factory):
    test_dsn, barrier = database_factory(), Barrier(3)

    def start_server(_):
        with connect(test_dsn) as conn:
            barrier.wait()
            apply_migrations(conn)
            return list_applied_migrations(conn)

    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(start_server, range(3))) == [sorted(load_migrations())] * 3


def test_upgrade_is_atomic_and_older_version_rejects_database(database_factory, monkeypatch):
    current_migrations = load_migrations()
    with connect(test_dsn := database_factory()) as conn:
        apply_migrations(conn)
        future_migrations = {9998: "CREATE TABLE later ()", 9999: "SELECT no_such_function()"}
        monkeypatch.setattr(migrating, "load_migrations", lambda: current_migrations | future_migrations)
        with pytest.raises(psycopg.ProgrammingError):
            apply_migrations(conn)
        assert list_applied_migrations(conn) == sorted(current_migrations)
        future_migrations[9999] = "SELECT"
        apply_migrations(conn)
        monkeypatch.undo()
        with pytest.raises(UnavailableError, match=r"newer Hitherto \(it has migration 9999"):
            apply_migrations(conn)
    result = run_cli("kb", "list", database_url=test_dsn)
    assert (result.returncode, "Upgrade Hitherto" in result.stderr, result.stderr.count("\n")) == (1, True, 1)


def test_migration_error_names_unsupported_pgvector_version(conn, monkeypatch):
    monkeypatch.setattr(migrating, "MIN_PGVECTOR_VERSION", (99, 0))
    with pytest.raises(UnavailableError, match=r"has pgvector 0\.\d+.*needs 99\.0 or newer"):
        apply_migrations(conn)
