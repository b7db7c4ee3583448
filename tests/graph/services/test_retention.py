from graph.auth import audit_log
from graph.services import retention
from graph.settings import get_settings


def delete_expired_rows(conn):
    while retention.delete_next_batch(conn):
        pass


def test_retention_deletes_old_entries_except_last_token_use(conn, ledger, monkeypatch):
    token_auth = ledger.create_token_auth()
    for auth, action in ((token_auth, "first"), (ledger.auth, "old"), (token_auth, "last_use")):
        audit_log.record_action(conn, auth, action)
    conn.execute("UPDATE activity SET at = at - interval '40001 days' WHERE kb = %s", [ledger.auth.kb])
    audit_log.record_action(conn, ledger.auth, "recent")
    entries = audit_log.list_recent_entries(conn, ledger.auth)
    delete_expired_rows(conn)
    assert audit_log.list_recent_entries(conn, ledger.auth) == entries
    monkeypatch.setattr(get_settings(), "activity_retention_days", 40_000)
    monkeypatch.setattr(retention, "BATCH_ENTRIES", 1)
    delete_expired_rows(conn)
    assert [entry.action for entry in audit_log.list_recent_entries(conn, ledger.auth)] == ["recent", "last_use"]


def test_retention_keeps_unfinished_recent_and_status_jobs(conn, auth, monkeypatch):
    def insert_job(kind, age_days):
        [(job_id,)] = conn.execute(
            "INSERT INTO jobs (kb, kind, total, options, finished_at) "
            "VALUES (%s, %s, 1, '{}', now() - make_interval(days => %s)) RETURNING id",
            [auth.kb, kind, age_days],
        )
        conn.execute("INSERT INTO job_items (kb, job_id, seq, document_id) VALUES (%s, %s, 0, 1)", [auth.kb, job_id])
        return job_id

    insert_job("extract", 31)
    expected = [insert_job("extract", 31), insert_job("reindex", 29), insert_job("reindex", None)]
    insert_job("reindex", 31)
    expected.append(insert_job("connector", 31))
    conn.execute(
        "INSERT INTO connectors (kb, id, kind, location, name, options, extract, job_id) "
        "VALUES (%s, gen_random_uuid(), 'files', 'reports', 'reports', '{}', false, %s)",
        [auth.kb, expected[-1]],
    )
    monkeypatch.setattr(get_settings(), "job_retention_days", 30)
    delete_expired_rows(conn)
    assert [
        job_id for (job_id,) in conn.execute("SELECT id FROM jobs WHERE kb = %s ORDER BY id", [auth.kb])
    ] == expected
    conn.execute("DELETE FROM jobs WHERE kb = %s", [auth.kb])
