"""The `hitherto` command. Commands import their dependencies lazily, so that `--help` is fast."""

import sys

import typer

from graph.errors import HithertoError
from server.cli import (
    accounts,
    connect,
    connectors,
    data_management,
    documents,
    erasure,
    extract,
    imports,
    ledger,
    lifecycle,
    recall,
    review,
    rules,
    search,
    sources,
    webhooks,
)
from server.cli.console import format_error

app = typer.Typer(
    help="A bitemporal knowledge graph: shared memory that agents propose and users confirm.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    lifecycle.commands,
    accounts.commands,
    documents.commands,
    connect.commands,
    recall.commands,
    search.commands,
    review.commands,
    ledger.commands,
    rules.commands,
    imports.commands,
    sources.commands,
    connectors.commands,
    extract.commands,
    data_management.commands,
    erasure.commands,
    webhooks.commands,
):
    app.add_typer(commands)


def main() -> None:
    if sys.platform == "win32":
        sys.exit("Hitherto does not run natively on Windows. Run it in WSL or a Linux container.")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except HithertoError as error:
        sys.exit(format_error(error))
