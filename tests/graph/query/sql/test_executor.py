"""Tests of the restricted database role in isolation: these queries bypass the validator."""

import re
import uuid

import pytest
from psycopg.conninfo import make_conninfo

from graph.auth import users
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.errors import InvalidInputError, UnavailableError
from graph.query.sql import executor
from graph.query.sql.validator import validate_sql
from graph.query.sql.views import VIEWS
from graph.services.knowledge_bases import create_knowledge_base
from tests.support.ledger_client import PASSWORD, LedgerClient


@pytest.fixture
def snapshot(ledger, ledger_factory):
    ledger_factory().import_rows(("Hidden Firm", "ceo_of", "Hidden Person"), ("Hidden Firm", "headcount", 77777))
    ledger.import_rows(("Corvane", "owns", "Tallow", "2020"), ("Corvane", "headcount", 5, "2021-03"))
    return ledger.open_snapshot()


def test_views_expose_only_current_knowledge_base(snapshot):
    for name in VIEWS:
        assert "Hidden" not in str(executor.execute_query(snapshot, f"SELECT * FROM {name}").rows)
    assert executor.execute_query(snapshot, "SELECT count(*) FROM evidence").rows == [[2]]


def test_where_clause_is_never_evaluated_on_other_knowledge_base_rows(snapshot):
    assert executor.execute_query(
        snapshot, "SELECT count(*) FROM facts WHERE 1 / (value::integer - 77777) = 0"
    ).rows == [[1]]


def test_role_can_only_select_views_and_cannot_call_security_definer_functions(snapshot, conn):
    role, _ = executor.derive_role_credentials(conn)
    executor.execute_query(snapshot, "SELECT 1")
    accessible_tables_sql = """
        SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname NOT IN ('pg_catalog', 'information_schema', 'pg_toast') AND relkind IN ('r', 'v', 'm', 'p')
          AND has_table_privilege(%s, c.oid, %s)"""
    assert {row.relname for row in conn.execute(accessible_tables_sql, [role, "SELECT"])} == {*VIEWS, "session"}
    assert conn.execute(accessible_tables_sql, [role, "INSERT, UPDATE, DELETE, TRUNCATE"]).fetchall() == []
    security_definer_sql = "SELECT proname FROM pg_proc WHERE prosecdef AND has_function_privilege(%s, oid, 'EXECUTE')"
    assert conn.execute(security_definer_sql, [role]).fetchall() == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM public.facts",
        "SELECT * FROM public.sql_sessions",
        "SELECT * FROM public.entity_at(1, 1, now())",
        "SELECT secret FROM public.deployment",
        "SELECT rolpassword FROM pg_authid",
        "UPDATE public.sql_sessions SET base = base + 1 RETURNING *",
        "WITH gone AS (DELETE FROM entities RETURNING *) SELECT * FROM gone",
        "SELECT 1; SELECT 2",
        "COMMIT; CREATE TEMP TABLE t ()",
        "SELECT set_config('role', (SELECT pg_get_userbyid(datdba) FROM pg_database LIMIT 1), false)",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "SELECT pg_read_file('PG_VERSION')",
    ],
)
def test_execute_query_rejects_unauthorized_statement(snapshot, sql):
    with pytest.raises(InvalidInputError):
        executor.execute_query(snapshot, sql)


def test_id_joins_avoid_nested_loops_without_statistics(ledger):
    ledger.import_rows(*((f"Firm {n}", "owns", f"Firm {n + 1}") for n in range(20)))
    sql = "SELECT 1 FROM facts a JOIN facts b ON b.subject_id = a.object_id JOIN evidence ON fact_id = b.id"
    plan = str(executor.execute_query(ledger.open_snapshot(), f"EXPLAIN {sql}").rows)
    assert "Join" in plan
    assert "Nested Loop" not in plan


def test_query_text_is_hidden_from_pg_stat_activity(snapshot):
    [[reported_query]] = executor.execute_query(
        snapshot, "SELECT query FROM pg_stat_activity WHERE pid = pg_backend_pid()"
    ).rows
    assert "pg_stat_activity" not in reported_query


def test_query_cannot_disable_timeout_and_session_row_is_deleted(snapshot, conn, monkeypatch):
    monkeypatch.setattr(executor, "STATEMENT_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(InvalidInputError, match="took more than"):
        executor.execute_query(snapshot, "SELECT set_config('statement_timeout', '0', false), pg_sleep(5)")
    assert conn.execute("SELECT * FROM sql_sessions").fetchall() == []


def test_result_is_limited_in_rows_and_bytes(snapshot):
    many_rows_result = executor.execute_query(snapshot, "SELECT generate_series(1, 1000000000)")
    assert (len(many_rows_result.rows), many_rows_result.is_complete) == (executor.MAX_RESULT_ROWS, False)
    large_rows_result = executor.execute_query(snapshot, "SELECT repeat('x', 400000) FROM generate_series(1, 10)")
    assert (len(large_rows_result.rows), large_rows_result.is_complete) == (2, False)
    with pytest.raises(InvalidInputError, match="first row alone"):
        executor.execute_query(snapshot, "SELECT repeat('x', 2000000)")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT left(valid_from, 4) AS year, count(*) FROM facts GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5",
        "SELECT extract(year FROM holds_from)::int, date_trunc('month', holds_from) FROM facts",
        "SELECT to_char(holds_from, 'YYYY-MM'), date_part('month', holds_from) FROM facts",
        "SELECT string_agg(DISTINCT subject, ', ' ORDER BY subject), array_agg(unit ORDER BY id) FROM facts",
        "SELECT round(avg(number), 2), percentile_cont(0.5) WITHIN GROUP (ORDER BY number), 7 / 2, 7 % 2 FROM facts",
        "SELECT DISTINCT ON (subject) subject, lag(object) OVER (ORDER BY id) FROM facts ORDER BY subject, id",
        "SELECT name FROM entities e WHERE NOT EXISTS (SELECT FROM facts WHERE object_id = e.id) AND name !~ 'z'",
        "SELECT split_part(valid_from, '-', 2), substring(subject FROM 2 FOR 3), concat(subject, NULL) FROM facts",
        "SELECT age(DATE '2024-01-01', holds_from::date), holds_from + INTERVAL '1 year' < '2022-01-01' FROM facts",
        r"SELECT 'it''s \', E'a\'b\\', $$c'd$$, subject ~* '^c\w+', number IS NOT NULL FROM facts ORDER BY number DESC",
    ],
)
def test_validate_sql_preserves_query_semantics(snapshot, sql):
    assert executor.execute_query(snapshot, validate_sql(sql)).rows == executor.execute_query(snapshot, sql).rows != []


def test_missing_createrole_privilege_is_reported_and_sufficient_once_granted(postgres_dsn):
    name = f"managed_{uuid.uuid4().hex[:8]}"
    with connect(postgres_dsn) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'managed'")
        admin.execute(f"CREATE DATABASE {name} OWNER {name}")
    with (
        connect(make_conninfo(postgres_dsn, dbname=name)) as admin,
        connect(make_conninfo(postgres_dsn, dbname=name, user=name, password="managed")) as conn,
    ):
        admin.execute("CREATE EXTENSION vector")
        apply_migrations(conn)
        ledger = LedgerClient(
            conn,
            create_knowledge_base(conn, "Managed", users.create_user(conn, "a@example.org", PASSWORD)),
        )
        ledger.assert_fact("Corvane", "owns", "Tallow")
        with pytest.raises(UnavailableError, match=f'ALTER ROLE "{name}" CREATEROLE'):
            executor.execute_query(ledger.open_snapshot(), "SELECT 1")
        admin.execute(f"ALTER ROLE {name} CREATEROLE")
        assert executor.execute_query(ledger.open_snapshot(), "SELECT object FROM facts").rows == [["Tallow"]]


NUMBERS_SQL = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)"
LONG_TEXT = f"'{'x' * 500}'"
DOUBLING_EXPRESSIONS = [
    "x || x", "concat(x, x)", "concat_ws(x, 'a', 'b', 'c')", "replace(x, 'y', x || 'y')", "ARRAY[x, x]::text",
    "(x, x)::text", "t::text", "array_to_string(ARRAY[1, 2, 3], x)",
]  # fmt: skip


@pytest.mark.parametrize(
    "sql",
    [
        *(
            f"WITH RECURSIVE t (x) AS (SELECT 'y y' UNION ALL SELECT {expression} FROM t) SELECT count(*) FROM t"
            for expression in DOUBLING_EXPRESSIONS
        ),
        "WITH RECURSIVE t (x) AS (SELECT ARRAY[1] UNION ALL SELECT x || x FROM t) SELECT count(*) FROM t",
        f"SELECT length(replace(replace({LONG_TEXT}, 'x', {LONG_TEXT}), 'x', {LONG_TEXT}))",
        f"{NUMBERS_SQL} SELECT length(string_agg({LONG_TEXT}, ',')) FROM n a, n b",
        f"{NUMBERS_SQL} SELECT cardinality(array_agg({LONG_TEXT}::text)) FROM n a, n b",
        f"{NUMBERS_SQL} SELECT cardinality(array_agg(ARRAY[{LONG_TEXT}])) FROM n a, n b",
        f"{NUMBERS_SQL} SELECT jsonb_agg({LONG_TEXT}::text) IS NULL FROM n a, n b",
    ],
    ids=lambda sql: sql[-70:],
)
def test_computed_value_is_limited_in_size(ledger, sql):
    with pytest.raises(InvalidInputError, match="a computed value exceeds the limit of"):
        executor.execute_query(ledger.open_snapshot(), validate_sql(sql))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT subject || '!', concat(subject, 1), number::text, ARRAY[subject] FROM facts",
        "SELECT (subject, 1), lower(id)::text, string_agg(predicate, '/') OVER (ORDER BY id) FROM facts",
        "SELECT subject || predicate, count(*) FROM facts GROUP BY subject || predicate ORDER BY subject || predicate",
        "SELECT string_agg(object, NULL), string_agg(unit, ','), array_agg(object ORDER BY id) FROM facts",
        "SELECT jsonb_agg(number ORDER BY id), jsonb_agg(id) FILTER (WHERE false), array_agg(ARRAY[id]) FROM facts",
        "SELECT jsonb_agg((subject, number) ORDER BY id), count(DISTINCT (subject, object)) FROM facts",
        "SELECT replace(subject, 'o', 'oo'), replace(subject, '', 'x') FROM facts",
        "SELECT array_to_string(ARRAY[subject, object], '-'), array_to_string(ARRAY[object], '-', '?') FROM facts",
        "SELECT subject FROM facts subject WHERE (subject, predicate) IN (('Corvane', 'owns')) ORDER BY subject",
        "SELECT f FROM (SELECT subject FROM facts) f WHERE subject = ANY(ARRAY[subject, 'x'] || ARRAY[]::text[])",
        "SELECT count(*)::text, (max(subject) || 'x')::text, to_char(max(number), '999') FROM facts",
    ],
)
def test_size_checks_preserve_results_and_column_names(snapshot, sql):
    built_in_sql = re.sub(r"\b(string_agg|array_agg|jsonb_agg|replace|array_to_string)\(", r"pg_catalog.\1(", sql)
    assert executor.execute_query(snapshot, validate_sql(sql)) == executor.execute_query(snapshot, built_in_sql)
