"""The health check route."""

from fastapi import APIRouter

from web.dependencies import PooledConnection

router = APIRouter()


@router.get("/healthz")
def check_health(conn: PooledConnection) -> dict[str, str]:
    """Check that the database responds and has disk space, by a query that spills to a temporary file."""
    with conn.transaction():
        conn.execute("SET LOCAL work_mem = '64kB'")
        conn.execute("SELECT count(*) FROM generate_series(1, 50000)")
    return {"status": "ok"}
