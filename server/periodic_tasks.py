"""Maintenance that the job worker runs on a schedule. To add a task, add an entry to `PERIODIC_TASKS`."""

from collections.abc import Callable
from typing import NamedTuple

from extract.services import connectors
from graph.db.connection import Connection
from graph.jobs import outbox
from graph.ledger import blocking_index
from graph.services import retention, review_policies
from server import scheduled_backups, webhooks

EVERY_10_SECONDS = "* * * * * */10"


class PeriodicTask(NamedTuple):
    name: str
    cron: str
    """The schedule. An optional sixth column is seconds. Each tick runs on only one worker of the deployment."""
    run_batch: Callable[[Connection], bool]
    """Runs one bounded batch, and returns whether work may remain.

    The scheduled batch runs ahead of all jobs, so it must be short. Further batches run while no job is queued.
    """


PERIODIC_TASKS = [
    PeriodicTask("enqueue_connector_runs", EVERY_10_SECONDS, connectors.enqueue_due_runs),
    PeriodicTask("delete_connector_caches", "*/10 * * * *", connectors.delete_orphaned_caches),
    # Saves the first duplicate search after an import from indexing the imported names.
    PeriodicTask("update_blocking_index", EVERY_10_SECONDS, blocking_index.index_next_batch),
    PeriodicTask("deliver_webhooks", EVERY_10_SECONDS, webhooks.deliver_next_batch),
    PeriodicTask("prune_webhook_deliveries", "17 * * * *", outbox.prune_delivery_log),
    PeriodicTask("apply_approval_policies", EVERY_10_SECONDS, review_policies.apply_next_batch),
    PeriodicTask("delete_expired_rows", "7 * * * *", retention.delete_next_batch),
    PeriodicTask("create_scheduled_backup", "*/10 * * * *", scheduled_backups.start_backup_thread),
]
