"""Logging and Prometheus metrics.

Both identify a request by its route, because a path can contain a one-time secret.
"""

import json
import logging
import os
import secrets
import time
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graph.errors import AuthenticationError, NotFoundError
from graph.jobs import queue
from graph.settings import get_settings

logger = logging.getLogger("hitherto.requests")
router = APIRouter()

_REQUEST_DURATION = Histogram(
    "hitherto_request_seconds",
    "Time from a request to the end of its reply.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
)
_POOL_GAUGE = Gauge(
    "hitherto_pool", "Database connections, and requests for one.", ["state"], multiprocess_mode="liveall"
)
_JOBS_GAUGE = Gauge("hitherto_jobs", "Background jobs of the deployment.", ["status"], multiprocess_mode="mostrecent")


class MetricsMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time, status = time.perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_and_record_status)
        finally:
            elapsed_seconds = time.perf_counter() - start_time
            method = scope["method"] if scope["method"] in ("GET", "POST") else "other"
            route = getattr(scope.get("route"), "path", None) or getattr(scope.get("endpoint"), "path", "other")
            if get_settings().metrics_token:
                _REQUEST_DURATION.labels(method, route, status).observe(elapsed_seconds)
            fields = {"method": method, "route": route, "status": status, "ms": round(elapsed_seconds * 1000, 1)}
            logger.log(logging.WARNING if status >= 500 else logging.DEBUG, "%(method)s %(route)s %(status)s", fields)


@router.get("/metrics")
def get_metrics(request: Request, authorization: Annotated[str, Header()] = "") -> Response:
    expected_token = get_settings().metrics_token
    if expected_token is None:
        raise NotFoundError("Metrics are disabled. Set HITHERTO_METRICS_TOKEN to enable them.")
    if not secrets.compare_digest(authorization.encode(), f"Bearer {expected_token}".encode()):
        raise AuthenticationError("Send HITHERTO_METRICS_TOKEN as a bearer token.")
    database = request.app.state.database
    stats = database.pool.get_stats()
    for state, name in (("open", "pool_size"), ("idle", "pool_available"), ("waiting", "requests_waiting")):
        _POOL_GAUGE.labels(state).set(stats[name])
    with database.connection() as conn:
        query = "SELECT status::text, count(*) FROM procrastinate_jobs WHERE task_name = %s GROUP BY 1"
        job_counts = dict(conn.execute(query, [queue.TASK_NAME]).fetchall())
    for status in ("todo", "doing", "failed"):
        _JOBS_GAUGE.labels(status).set(job_counts.get(status, 0))
    registry = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(record.args if isinstance(record.args, dict) else {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configure_logging() -> None:
    """Configure logging. Libraries stay at WARNING, because their debug messages contain headers and user text."""
    handler = logging.StreamHandler()
    text_formatter = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_JsonLinesFormatter() if get_settings().log_format == "json" else text_formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("hitherto").setLevel(get_settings().log_level.upper())
