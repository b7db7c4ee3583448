"""Deletion of audit log entries and finished jobs that are older than the retention settings."""

from graph.db.connection import Connection
from graph.settings import get_settings

BATCH_ENTRIES = 2_000
BATCH_JOBS = 50

# Ids follow time, so only the oldest entries are read. A token's last entry is its "last used" time, and is kept.
_DELETE_AUDIT_ENTRIES_SQL = """
    DELETE FROM activity WHERE (kb, id) IN (
        SELECT oldest.kb, oldest.id FROM bases b, LATERAL (
            SELECT kb, id, at FROM activity a WHERE a.kb = b.kb
            AND (a.token_id IS NULL OR a.at < (SELECT max(at) FROM activity WHERE token_id = a.token_id))
            ORDER BY id LIMIT %(limit)s) oldest
        WHERE oldest.at < now() - make_interval(days => %(days)s) LIMIT %(limit)s)"""

# A document's latest extraction job is its extraction status. Without it, the document would be extracted again.
# Likewise, a connector's latest run is its status.
_DELETE_JOBS_SQL = """
    DELETE FROM jobs WHERE (kb, id) IN (
        SELECT kb, id FROM jobs j WHERE finished_at < now() - make_interval(days => %(days)s)
        AND NOT EXISTS (SELECT FROM connectors c WHERE c.kb = j.kb AND c.job_id = j.id)
        AND NOT (kind = 'extract' AND EXISTS (
            SELECT FROM job_items i WHERE i.kb = j.kb AND i.job_id = j.id AND i.document_id IS NOT NULL AND NOT EXISTS (
                SELECT FROM job_items later JOIN jobs later_job ON later_job.kb = i.kb AND later_job.id = later.job_id
                WHERE later.kb = i.kb AND later.document_id = i.document_id AND later.job_id > i.job_id
                AND later_job.kind = 'extract')))
        LIMIT %(limit)s)"""


def delete_next_batch(conn: Connection) -> bool:
    """Delete one batch of expired rows, and return whether more may remain."""
    settings, has_more = get_settings(), False
    for query, days, limit in (
        (_DELETE_AUDIT_ENTRIES_SQL, settings.activity_retention_days, BATCH_ENTRIES),
        (_DELETE_JOBS_SQL, settings.job_retention_days, BATCH_JOBS),
    ):
        if days:
            has_more |= conn.execute(query.encode(), {"days": days, "limit": limit}, prepare=False).rowcount == limit
    return has_more
