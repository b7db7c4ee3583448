import subprocess

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from graph.auth import knowledge_bases, tokens, users
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.errors import InvalidInputError, InvalidStateError, UnavailableError
from graph.model.time_values import format_rfc3339
from graph.query.sql import executor
from graph.services import erasure
from graph.services.knowledge_bases import create_knowledge_base
from server import backup
from tests.conftest import make_unique_name
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.rdf import export_bytes, populate_ledger
from tests.support.servers import run_cli, run_cli_json


@pytest.fixture(scope="module")
def source_ledger(database_factory):
    dsn = database_factory()
    with connect(dsn) as conn:
        apply_migrations(conn)
        ledger = populate_ledger(
            LedgerClient(
                conn,
                create_knowledge_base(conn, "main", users.create_user(conn, "owner@example.org", PASSWORD)),
            )
        )
        executor.execute_query(
            ledger.open_snapshot(), "SELECT 1"
        )  # so that the dump contains grants to a role of this database
        ledger.address, ledger.secret = dsn, ledger.issue_token()
        yield ledger


@pytest.fixture(scope="module")
def backup_file(source_ledger, tmp_path_factory):
    path = tmp_path_factory.mktemp("backups") / "hitherto.backup"
    with source_ledger.write_transaction(
        preview=True
    ) as tx:  # an uncommitted write neither blocks the backup nor appears in it
        tx.execute("UPDATE bases SET name = 'uncommitted'")
        assert run_cli_json("backup", path, database_url=source_ledger.address)["bases"] == 1
    return path


@pytest.fixture
def unprivileged_dsn(postgres_dsn, database_factory):
    """Return an empty database like a managed one: owned by an unprivileged role, with pgvector installed."""
    dsn, role = database_factory(), make_unique_name("role")
    with connect(dsn) as conn:
        conn.execute(f"CREATE ROLE {role} CREATEROLE LOGIN PASSWORD 'open sesame'")
        conn.execute(f"ALTER DATABASE {conninfo_to_dict(dsn)['dbname']} OWNER TO {role}")
        conn.execute("CREATE EXTENSION vector")
    return make_conninfo(dsn, user=role, password="open sesame")


def populate_database(dsn):
    with connect(dsn) as conn:
        apply_migrations(conn)
        create_knowledge_base(conn, "precious", users.create_user(conn, "other@example.org", PASSWORD))
    return dsn


def list_knowledge_base_names(dsn):
    with connect(dsn) as conn:
        return [knowledge_base.name for knowledge_base in knowledge_bases.list_knowledge_bases(conn)]


def test_backup_file_is_readable_only_by_owner(backup_file):
    assert (backup_file.stat().st_mode & 0o777, list(backup_file.parent.iterdir())) == (0o600, [backup_file])


def test_unprivileged_restore_preserves_history_and_accepts_writes(
    source_ledger, backup_file, unprivileged_dsn, monkeypatch, tmp_path
):
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda command, **options: commands.append(command) or popen(command, **options)
    )
    backup.restore_backup(unprivileged_dsn, backup_file)
    backup.create_backup(unprivileged_dsn, tmp_path / "again")
    assert len(commands) > 2
    assert "sesame" not in str(commands)
    with connect(unprivileged_dsn) as conn:
        restored = LedgerClient(conn, knowledge_bases.open_as_operator(conn, "main"))
        assert export_bytes(restored) == export_bytes(source_ledger)
        for (transaction_time,) in source_ledger.open_snapshot().fetch_rows(
            "SELECT stamp FROM writes WHERE kb = %(kb)s"
        )[5::8]:
            assert export_bytes(restored, as_of=format_rfc3339(transaction_time)) == export_bytes(
                source_ledger, as_of=format_rfc3339(transaction_time)
            )
        assert tokens.authenticate_token(conn, source_ledger.secret, str(restored.auth.knowledge_base.id), "test").token
        count_sql = "SELECT count(*) FROM facts"
        assert (
            executor.execute_query(restored.open_snapshot(), count_sql).rows
            == executor.execute_query(source_ledger.open_snapshot(), count_sql).rows
            != [[0]]
        )
        assert restored.assert_fact("Ada", "works_at", "Tallow") > source_ledger.last_transaction_time
        erasure.erase_entity(conn, restored.auth, restored.get_entity("Tallow").id)
        assert not conn.execute("SELECT has_function_privilege('public', 'erase'::regproc, 'EXECUTE')").fetchone()[0]


def test_restore_overwrites_used_database_only_with_replace(backup_file, database_factory):
    dsn = database_factory()
    with connect(dsn) as conn:
        apply_migrations(conn)
    backup.restore_backup(dsn, backup_file)
    assert list_knowledge_base_names(dsn) == ["main"]

    dsn = populate_database(database_factory())
    process = run_cli("restore", backup_file, database_url=dsn)
    assert (process.returncode, "--replace" in process.stderr, list_knowledge_base_names(dsn)) == (
        1,
        True,
        ["precious"],
    )
    assert run_cli_json("restore", backup_file, "--replace", database_url=dsn) == {"bases": 1}
    assert list_knowledge_base_names(dsn) == ["main"]


def test_restore_rejects_database_with_foreign_tables(backup_file, database_factory):
    dsn = database_factory()
    with connect(dsn) as conn:
        conn.execute("CREATE TABLE documents AS SELECT 'theirs' AS text")
    with pytest.raises(InvalidStateError, match="documents"):
        backup.restore_backup(dsn, backup_file)


def test_damaged_backup_changes_nothing_even_with_replace(backup_file, database_factory, tmp_path):
    dsn, damaged_file = populate_database(database_factory()), tmp_path / "damaged"
    for content in (b"", b"not a backup", backup_file.read_bytes()[:5_000], backup_file.read_bytes()[:-200]):
        damaged_file.write_bytes(content)
        with pytest.raises(
            (InvalidInputError, UnavailableError),
            match=r"not a complete Hitherto backup|nothing was changed: pg_restore",
        ):
            backup.restore_backup(dsn, damaged_file, replace=True)
    assert list_knowledge_base_names(dsn) == ["precious"]


def test_restore_rejects_backup_from_newer_version(backup_file, database_factory, monkeypatch):
    monkeypatch.setattr(backup, "load_migrations", lambda: {1: ""})
    with pytest.raises(InvalidStateError, match="newer Hitherto"):
        backup.restore_backup(database_factory(), backup_file)


def test_failed_backup_keeps_previous_file(source_ledger, unprivileged_dsn, tmp_path):
    path = tmp_path / "nightly"
    path.write_bytes(b"yesterday")
    unauthorized_dsn = make_conninfo(unprivileged_dsn, dbname=conninfo_to_dict(source_ledger.address)["dbname"])
    with pytest.raises(UnavailableError, match="permission denied"):
        backup.create_backup(unauthorized_dsn, path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"yesterday")
