"""Commands for webhooks."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from server.cli.console import JsonOption, KbArgument, open_as_operator, print_result

commands = typer.Typer()
webhook_commands = typer.Typer(help="Webhooks. A running server or worker delivers them.", no_args_is_help=True)
commands.add_typer(webhook_commands, name="webhook")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The id of the webhook.")]
_EVENT_HELP = "proposals.pending, conflict.opened, facts.changed or job.failed. Repeatable. Default: all."


@webhook_commands.command("add")
def add_webhook(
    kb: KbArgument,
    url: str,
    events: Annotated[list[str] | None, typer.Option("--event", help=_EVENT_HELP)] = None,
    body_format: Annotated[
        Literal["standard", "slack"], typer.Option("--format", help="slack sends only the `text` field.")
    ] = "standard",
    as_json: JsonOption = False,
) -> None:
    """Add a webhook and print its signing secret, which cannot be shown again."""
    from graph.jobs.outbox import EVENT_TYPES
    from graph.services import webhooks

    with open_as_operator(kb) as (conn, auth):
        webhook = webhooks.add_webhook(conn, auth, url, events or EVENT_TYPES, body_format)
    print_result(as_json, asdict(webhook), [f"Added the webhook {webhook.id}.", f"Signing secret: {webhook.secret}"])


@webhook_commands.command("list")
def list_webhooks(kb: KbArgument, as_json: JsonOption = False) -> None:
    """List the webhooks, without their secrets."""
    from graph.services import webhooks

    with open_as_operator(kb) as (conn, auth):
        rows = webhooks.list_webhooks(conn, auth)
    lines = [f"{row.id}  {row.url}  {','.join(row.events)}  {'enabled' if row.enabled else 'disabled'}" for row in rows]
    print_result(as_json, list(map(asdict, rows)), lines or "There are no webhooks.")


@webhook_commands.command("remove")
def remove_webhook(kb: KbArgument, webhook_id: IdArgument, as_json: JsonOption = False) -> None:
    """Remove a webhook, its log and its undelivered events."""
    from graph.services import webhooks

    with open_as_operator(kb) as (conn, auth):
        webhook = webhooks.remove_webhook(conn, auth, webhook_id)
    print_result(as_json, {"id": webhook.id}, f"Removed the webhook {webhook.id}.")


@webhook_commands.command("test")
def enqueue_test_event(kb: KbArgument, webhook_id: IdArgument, as_json: JsonOption = False) -> None:
    """Queue a webhook.test event."""
    from graph.services import webhooks

    with open_as_operator(kb) as (conn, auth):
        delivery_id = webhooks.enqueue_test_event(conn, auth, webhook_id)
    print_result(as_json, {"id": delivery_id}, f"Queued {delivery_id}. `hitherto webhook log` shows the result.")


@webhook_commands.command("retry")
def retry_deliveries(kb: KbArgument, webhook_id: IdArgument, as_json: JsonOption = False) -> None:
    """Enable a webhook, and retry its failed deliveries now."""
    from graph.services import webhooks

    with open_as_operator(kb) as (conn, auth):
        if not webhooks.get_webhook(conn, auth, webhook_id).enabled:
            webhooks.set_webhook_enabled(conn, auth, webhook_id, True)
        count = webhooks.retry_deliveries(conn, auth, webhook_id)
    print_result(as_json, {"queued": count}, f"Deliveries queued again: {count:,}.")


@webhook_commands.command("log")
def list_deliveries(
    kb: KbArgument,
    webhook_id: IdArgument,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The maximum number of deliveries.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List a webhook's deliveries, newest first."""
    from graph.services import webhooks

    with open_as_operator(kb) as (conn, auth):
        rows = webhooks.list_deliveries(conn, auth, webhook_id, limit=limit)
    lines = [f"{row.created_at:%Y-%m-%dT%H:%M:%SZ}  {row.event}  {row.status}  {row.result_text}" for row in rows]
    print_result(as_json, list(map(asdict, rows)), lines or "There are no deliveries.")
