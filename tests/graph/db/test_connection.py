from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from graph.db import connection
from graph.db.connection import Database, connect

LOOKUP_SQL = "SELECT FROM grown WHERE kb = %s AND lookup_key = %s"
INDEX_ENTRIES_READ_SQL = "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_stat_user_indexes"


def test_slow_checkout_replans_after_table_growth(database_factory, monkeypatch):
    test_dsn = database_factory()

    def count_index_entries_read(pool):
        with pool.connection() as conn, conn.transaction():
            initial_count = conn.execute(INDEX_ENTRIES_READ_SQL).fetchone().sum
            conn.execute(LOOKUP_SQL, [1, 7])
            return conn.execute(INDEX_ENTRIES_READ_SQL).fetchone().sum - initial_count

    with connect(test_dsn) as conn, closing(Database(lambda: test_dsn, 1)) as pool:
        conn.execute("CREATE TABLE grown (kb integer, lookup_key integer) WITH (autovacuum_enabled = off)")
        conn.execute("CREATE INDEX ON grown (kb, lookup_key)")
        conn.execute("CREATE INDEX ON grown (kb)")
        conn.execute("VACUUM grown")
        monkeypatch.setattr(connection, "SLOW_CHECKOUT_SECONDS", 60)
        count_index_entries_read(pool)
        conn.execute("INSERT INTO grown SELECT 1, generate_series(1, 50000)")
        monkeypatch.setattr(connection, "SLOW_CHECKOUT_SECONDS", 0)
        assert [count_index_entries_read(pool), count_index_entries_read(pool)] == [50_000, 1]


def test_fetch_all_allows_concurrent_use_of_one_statement(conn, monkeypatch):
    query, original_fetchall = "SELECT %(n)s AS n", psycopg.RawCursor.fetchall
    conn.fetch_all(query, {"n": 0})

    def fetch_after_concurrent_query(cursor):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as executor:
            assert executor.submit(conn.fetch_all, query, {"n": 2}).result() == [(2,)]
        return original_fetchall(cursor)

    monkeypatch.setattr(psycopg.RawCursor, "fetchall", fetch_after_concurrent_query)
    assert conn.fetch_all(query, {"n": 1}) == [(1,)]


def test_fetch_all_matches_execute_for_changing_parameter_types(conn):
    query = "SELECT %(a)s AS a, %(b)s::text[] AS b, '100%%' AS c, %(a)s AS again"
    for a, b in ((1, []), (2**40, ["x"]), ("text", None), (None, ["y", None])):
        values = {"a": a, "b": b, "unused": object()}
        assert conn.fetch_all(query, values) == conn.execute(query, values).fetchall()
        with conn.transaction(force_rollback=True):  # a rollback clears psycopg's prepared statements
            assert conn.fetch_all("SET LOCAL work_mem = '1MB'", {}) == []
