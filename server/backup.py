"""Backup of a whole deployment to one file with pg_dump, and restore with pg_restore and psql."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.sql import SQL, Identifier

from graph.auth import audit_log, knowledge_bases
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection, connect
from graph.db.migrate import apply_migrations, check_server_versions, load_migrations
from graph.downloads import ensure_postgres_binaries
from graph.errors import InvalidInputError, InvalidStateError, UnavailableError
from graph.services.repairs import repair_knowledge_bases
from server.atomic_write import open_atomic

# All objects outside the system schemas that no extension owns. Dropping a table also drops its indexes and types.
_LIST_OBJECTS_SQL = """
    SELECT o.type, o.identity, o.schema, o.name FROM (
        SELECT tableoid, oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'S') UNION ALL
        SELECT tableoid, oid FROM pg_proc WHERE oid >= 16384 UNION ALL
        SELECT tableoid, oid FROM pg_type WHERE typtype IN ('c', 'd', 'e', 'r') UNION ALL
        SELECT tableoid, oid FROM pg_namespace WHERE nspname <> 'public'
    ) n, pg_identify_object(n.tableoid, n.oid, 0) o
    WHERE n.oid >= 16384 AND coalesce(o.schema, o.name) !~ '^pg_' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = n.tableoid AND objid = n.oid AND deptype IN ('e', 'i'))
    AND NOT EXISTS (SELECT FROM pg_extension WHERE n.tableoid = 'pg_namespace'::regclass AND extnamespace = n.oid)
"""
# Transaction ids are not valid in another cluster.
_FINISH_RESTORE_SQL = "RESET search_path; UPDATE clocks SET created_in = '0', backdated_to = NULL; COMMIT;\n"
_POSTGRES_17_ONLY_STATEMENT = b"SET transaction_timeout = 0;\n"


def create_backup(dsn: str, path: Path) -> int:
    """Dump a consistent snapshot to `path` without blocking servers, and return the number of knowledge bases."""
    with connect(dsn) as conn:  # do not migrate: backups are taken before upgrades
        if not any(name == "bases" for _, name in _list_tables(conn)):
            raise InvalidStateError(
                "The database has no Hitherto tables to back up. Check HITHERTO_HOME or HITHERTO_DATABASE_URL."
            )
        with open_atomic(path) as file, tempfile.TemporaryFile() as stderr_file:
            options = ("--format=custom", "--compress=1", "--no-unlogged-table-data")
            # Through a pipe, so that pg_dump cannot write anything once this process has been killed.
            pg_dump = _start_client_program("pg_dump", dsn, *options, stdout=subprocess.PIPE, stderr=stderr_file)
            with pg_dump:
                assert pg_dump.stdout
                try:
                    shutil.copyfileobj(pg_dump.stdout, file)
                except BaseException:
                    pg_dump.terminate()
                    raise
            if pg_dump.returncode:
                raise UnavailableError(f"The backup failed, and {path} was not written: {_read_stderr(stderr_file)}")
        return _record_audit_entries(conn, "backup")


def restore_backup(dsn: str, path: Path, *, replace: bool = False) -> int:
    """Restore the backup at `path` atomically, and return the number of knowledge bases restored."""
    schema = _read_backup_schema(path)
    with connect(dsn) as conn:
        check_server_versions(conn)
        populated_table = None if replace else _find_populated_table(conn, schema)
        if populated_table:
            raise InvalidStateError(
                f"This database already has data (in {populated_table}), and nothing was changed. Restore into a new "
                "HITHERTO_HOME or an empty database, or pass --replace to discard everything in this one."
            )
        drops = "".join(
            f"DROP {row.type} IF EXISTS {row.identity} CASCADE;\n"
            for row in conn.execute(_LIST_OBJECTS_SQL, prepare=False)
        )
    # Grants refer to roles of the old cluster and are omitted, but privileges revoked from PUBLIC must stay revoked.
    revokes = "".join(re.findall(r"^REVOKE (?!.* pg_catalog\.).* FROM PUBLIC;\n", schema, re.MULTILINE))
    _run_restore(dsn, path, f"SET client_min_messages = error; BEGIN;\n{drops}", revokes + _FINISH_RESTORE_SQL)
    with connect(dsn) as conn:
        apply_migrations(conn)
        conn.execute("ANALYZE")
        repair_knowledge_bases(conn)
        return _record_audit_entries(conn, "restore")


def _read_backup_schema(path: Path) -> str:
    """Validate that this version can restore the backup at `path`, and return its schema SQL."""
    if not path.is_file():
        raise InvalidInputError(f"The backup file {path} does not exist.")
    migrations_sql = _extract_sql(path, "--data-only", "--table=migrations")
    migration_numbers = {int(number) for number in re.findall(r"^\d+$", migrations_sql, re.MULTILINE)}
    if not migration_numbers:
        raise InvalidInputError(f"{path} is a Postgres dump, but not of a Hitherto database.")
    if unknown := migration_numbers - load_migrations().keys():
        raise InvalidStateError(
            f"{path} was created by a newer Hitherto (it has migration {max(unknown)}). Upgrade Hitherto; "
            "nothing was changed."
        )
    return _extract_sql(path, "--schema-only")


def _extract_sql(path: Path, *arguments: str) -> str:
    with tempfile.TemporaryFile() as stderr_file, _start_pg_restore(path, stderr_file, *arguments) as pg_restore:
        script = pg_restore.communicate()[0]
        if pg_restore.returncode:
            raise InvalidInputError(f"{path} is not a complete Hitherto backup: {_read_stderr(stderr_file)}")
    return script.decode()


def _run_restore(dsn: str, path: Path, prologue: str, epilogue: str) -> None:
    """Pipe the dump through psql, so that dropping and loading are one transaction.

    The transaction commits only if pg_restore read the complete file.
    """
    with tempfile.TemporaryFile() as stderr_file:
        options = ("--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse")
        psql = _start_client_program(
            "psql", dsn, *options, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=stderr_file
        )
        with suppress(BrokenPipeError), psql, _start_pg_restore(path, stderr_file, "--no-privileges") as pg_restore:
            assert psql.stdin and pg_restore.stdout
            psql.stdin.write(
                prologue.encode() + pg_restore.stdout.read(4096).replace(_POSTGRES_17_ONLY_STATEMENT, b"", 1)
            )
            shutil.copyfileobj(pg_restore.stdout, psql.stdin)
            if pg_restore.wait() == 0:
                psql.stdin.write(epilogue.encode())
        if psql.wait() or pg_restore.returncode:
            raise UnavailableError(f"The restore failed, and nothing was changed: {_read_stderr(stderr_file)}")


def _find_populated_table(conn: Connection, schema: str) -> str | None:
    """Return the name of a table that contains user data. A started but unused deployment has none."""
    tables = _list_tables(conn)
    is_hitherto_database = {"migrations", "clocks"} <= {name for _, name in tables}
    for schema_name, table in tables:
        is_user_data = (
            not is_hitherto_database or table in ("people", "bases") or f"TABLE {schema_name}.{table} (" not in schema
        )
        if is_user_data and conn.execute(SQL("SELECT FROM {} LIMIT 1").format(Identifier(schema_name, table))).rowcount:
            return table
    return None


def _list_tables(conn: Connection) -> list[tuple[str, str]]:
    return sorted(
        (row.schema, row.name) for row in conn.execute(_LIST_OBJECTS_SQL, prepare=False) if row.type == "table"
    )


def _record_audit_entries(conn: Connection, action: str) -> int:
    all_knowledge_bases = knowledge_bases.list_knowledge_bases(conn)
    for knowledge_base in all_knowledge_bases:
        audit_log.record_action(conn, AuthContext(knowledge_base, "admin", None), action)
    return len(all_knowledge_bases)


def _start_pg_restore(path: Path, stderr_file: IO[bytes], *arguments: str) -> subprocess.Popen[bytes]:
    options = ("--file=-", "--no-owner", "--no-comments", "--no-tablespaces", *arguments)
    command = [str(ensure_postgres_binaries() / "pg_restore"), *options, str(path.absolute())]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr_file)


def _start_client_program(program: str, dsn: str, *arguments: str, **streams: Any) -> subprocess.Popen[bytes]:
    """Start a Postgres client, passing the password in the environment because other users can read a command line."""
    dsn_parameters = {key: str(value) for key, value in conninfo_to_dict(dsn).items()}
    secrets = {key: dsn_parameters.pop(key) for key in ("password", "sslpassword") if key in dsn_parameters}
    environment = os.environ | ({"PGPASSWORD": secrets["password"]} if "password" in secrets else {})
    command = [
        str(ensure_postgres_binaries() / program),
        "--no-password",
        f"--dbname={make_conninfo(**dsn_parameters)}",
        *arguments,
    ]
    return subprocess.Popen(command, env=environment, **streams)


def _read_stderr(stderr_file: IO[bytes]) -> str:
    stderr_file.seek(0)
    return " ".join(stderr_file.read(600).decode(errors="replace").split())
