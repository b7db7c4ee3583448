"""`hitherto serve`: prepare the database, then run the HTTP server."""

import gc
import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from graph.errors import InvalidStateError, UnavailableError
from graph.settings import get_settings
from server.database import open_database, open_migrated_connection
from web.authentication import create_first_account_url
from web.security import get_public_origin

SHUTDOWN_TIMEOUT_SECONDS = 20
"""Time allowed for in-flight requests to finish during shutdown."""

logger = logging.getLogger("hitherto")


def run_server(host: str | None, port: int | None, workers: int) -> None:
    # Worker processes reload the settings, so the options are passed through the environment.
    os.environ |= {f"HITHERTO_{name}": str(value) for name, value in (("HOST", host), ("PORT", port)) if value}
    get_settings.cache_clear()
    host, port = get_settings().host, get_settings().port
    _check_port_available(host, port)
    with open_migrated_connection() as conn:
        link = create_first_account_url(conn)
    threading.Thread(target=_print_url_when_ready, args=(host, port, link), daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="hitherto-metrics-") as metrics_directory:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        uvicorn.run(
            "server.serve:create_worker_app", factory=True, host=host, port=port, workers=workers, ws="none",
            log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            timeout_keep_alive=75, timeout_worker_healthcheck=30,
        )  # fmt: skip


def create_worker_app() -> ASGIApp:
    """Build the application of one server process, with a job worker and background model loading."""
    gc.set_threshold(50_000)  # imports allocate millions of objects and free few, so collections are wasted
    from server import monitoring, worker
    from server.app import create_app

    monitoring.configure_logging()
    database = open_database()

    @contextmanager
    def run_background_tasks() -> Iterator[None]:
        with closing(database), worker.run_worker_in_background(database):
            load_timer = threading.Timer(0.3, _load_models)
            load_timer.daemon = True
            load_timer.start()
            yield

    return create_app(database, run_background_tasks)


def _load_models() -> None:
    from extract.extractors import local
    from graph.search import embeddings, reranker

    for load in (local.warm_up_pipeline, embeddings.preload_model, reranker.preload_model):
        try:
            load()
        except UnavailableError as error:
            logger.warning("%s", error)
    gc.freeze()  # the models live as long as the process, so collections can skip them


def _check_port_available(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InvalidStateError(
            f"Cannot serve on {host}:{port}: {error.strerror}. "
            "If Hitherto is not already running there, choose another --host or --port."
        ) from None


def _print_url_when_ready(host: str, port: int, link: str | None) -> None:
    while True:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            break
        time.sleep(0.05)
    print(f"Hitherto is serving at {get_public_origin()}", flush=True)
    if link:
        print(f"Make the first account at this one-time link:\n\n    {link}\n", flush=True)
