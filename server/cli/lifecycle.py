"""Commands that start and stop the server, the worker, the stdio bridge and the embedded Postgres."""

import sys
from typing import Annotated

import typer

from server.cli.console import JsonOption, print_result

commands = typer.Typer()


@commands.command("serve")
def start_server(
    host: Annotated[str | None, typer.Option(help="The address to bind.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The port to bind.  [default: 1516]")] = None,
    workers: Annotated[int, typer.Option(min=1, help="The number of server processes.")] = 1,
) -> None:
    """Serve the pages and the MCP endpoints, and run background jobs."""
    from server.serve import run_server

    run_server(host, port, workers)


@commands.command("stdio")
def run_stdio_bridge(
    url: Annotated[str, typer.Argument(help="The MCP endpoint of a knowledge base.")],
    start: Annotated[bool, typer.Option("--start", help="Start the local server if it is down.")] = False,
) -> None:
    """Bridge an MCP client that only launches commands. The token comes from HITHERTO_TOKEN."""
    import os

    from server.stdio_bridge import StdioBridge

    StdioBridge(url, os.environ.pop("HITHERTO_TOKEN", "").strip(), auto_start=start).relay_messages()


@commands.command("stop")
def stop_postgres(as_json: JsonOption = False) -> None:
    """Stop the embedded Postgres. Any command starts it again."""
    from graph.settings import get_settings
    from server.embedded_postgres import EmbeddedPostgres

    was_running = EmbeddedPostgres(get_settings().home).stop()
    print_result(
        as_json, {"stopped": was_running}, "Postgres has stopped." if was_running else "Postgres was not running."
    )


@commands.command("download")
def download_dependencies(as_json: JsonOption = False) -> None:
    """Download Postgres and the models into HITHERTO_CACHE, for a container image or an offline machine."""
    from graph.downloads import ensure_postgres_binaries, ensure_spacy_model
    from graph.search import embeddings, reranker
    from graph.settings import get_settings

    for download in (ensure_postgres_binaries, ensure_spacy_model, embeddings.preload_model, reranker.load_reranker):
        download()
    cache = get_settings().cache
    print_result(as_json, {"path": cache}, f"Postgres and the models are in {cache}.")


@commands.command("upgrade-postgres")
def upgrade_postgres(as_json: JsonOption = False) -> None:
    """Move the embedded Postgres to this release's major version. Stop all servers and workers first."""
    from graph.errors import InvalidStateError
    from graph.settings import get_settings
    from server.postgres_upgrade import upgrade_embedded_postgres

    if get_settings().database_url:
        raise InvalidStateError("HITHERTO_DATABASE_URL is set, and this command upgrades only the embedded Postgres.")
    directory = upgrade_embedded_postgres(get_settings().home)
    message = f"Upgraded Postgres. Delete the old cluster, {directory}, once you have checked the new one."
    print_result(as_json, {"old_cluster": directory}, message if directory else "Postgres needs no upgrade.")


@commands.command("worker")
def run_job_worker() -> None:
    """Run background jobs without serving requests. `serve` also runs them."""
    import signal
    import threading
    from contextlib import closing

    from server.database import open_database
    from server.worker import run_worker

    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    with closing(open_database()) as database:
        print("Processing jobs. Press Ctrl-C to stop.", file=sys.stderr)
        run_worker(database, stop_event)
