"""Per-token rate limit and write quota. The counters are in the database, so they apply across servers."""

from typing import LiteralString

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import RateLimitError
from graph.settings import get_settings

# Counts one call for each token in the `limited_token` CTE. A one-minute window starts with the first call after the
# previous window expired.
COUNT_CALL_SQL: LiteralString = """
    INSERT INTO call_counts AS c SELECT id, now() + interval '1 minute', 1 FROM limited_token
    ON CONFLICT (token_id) DO UPDATE SET
        calls = CASE WHEN c.resets_at > now() THEN c.calls + 1 ELSE 1 END,
        resets_at = CASE WHEN c.resets_at > now() THEN least(c.resets_at, excluded.resets_at)
                         ELSE excluded.resets_at END
    RETURNING calls, ceil(date_part('epoch', resets_at - now()))::integer AS retry_after"""


def get_rate_limit_error(call_count: int | None, retry_after: int) -> RateLimitError | None:
    """Return an error if `call_count` (from `COUNT_CALL_SQL`; None for an uncounted call) exceeds the rate limit."""
    limit = get_settings().rate_limit
    if call_count and call_count > limit:
        return RateLimitError(
            f"This token exceeded the rate limit of {limit:,} calls a minute. Try again in {retry_after} seconds.",
            retry_after,
        )
    return None


def check_write_quota(conn: Connection, auth: AuthContext) -> None:
    """Raise `RateLimitError` if the token has used its daily write quota, across all knowledge bases.

    Users have no quota.
    """
    quota = get_settings().daily_writes
    if not (auth.token and quota):
        return
    query = """
        SELECT ceil(date_part('epoch', stamp + interval '1 day' - now()))::integer AS retry_after FROM writes
        WHERE token_id = %s AND stamp > now() - interval '1 day' ORDER BY stamp DESC OFFSET %s LIMIT 1"""
    if row := conn.execute(query, [auth.token_id, quota - 1]).fetchone():
        retry_after = row.retry_after
        raise RateLimitError(
            f"This token reached its quota of {quota:,} writes in 24 hours, so nothing was recorded. It can still "
            f"read, and can write again in {retry_after // 60 + 1} minutes. The operator sets HITHERTO_DAILY_WRITES.",
            retry_after,
        )
