"""Opening a write transaction, with the hooks through which rules and review follow each change to the ledger."""

from collections.abc import Iterator
from contextlib import contextmanager

from graph.auth import audit_log
from graph.auth.permissions import AuthContext, Permission
from graph.db import clock
from graph.db.connection import Connection
from graph.ledger import ontology_versions
from graph.ledger.transaction import WriteTransaction
from graph.review.transitions import requeue_orphaned_support, sync_with_documents
from graph.services.webhook_events import enqueue_write_events
from graph.text import validate_optional_line


class _ServiceHooks:
    def apply_rules(self, tx: WriteTransaction) -> None:
        from graph.rules.materialization import update_derivations  # slow to import, and many commands never need it

        update_derivations(tx)

    def on_facts_invalidated(self, tx: WriteTransaction) -> None:
        requeue_orphaned_support(tx)

    def on_documents_changed(self, tx: WriteTransaction, document_ids: list[int]) -> None:
        sync_with_documents(tx, document_ids)

    def before_commit(self, tx: WriteTransaction) -> None:
        enqueue_write_events(tx)


@contextmanager
def write_transaction(
    conn: Connection,
    auth: AuthContext,
    action: str,
    *,
    permission: Permission = "decide",
    reason: str | None = None,
    preview: bool = False,
) -> Iterator[WriteTransaction]:
    """Check `permission`, lock the clock and yield a transaction. It blocks other writers, so parse and validate first.

    With `preview`, the transaction runs completely and is then rolled back.
    """
    auth.require_permission(permission)
    reason = validate_optional_line(reason, "The reason", limit=1_000)
    with conn.transaction(force_rollback=preview):
        if preview:
            clock.set_lock_timeout(conn)
        clock_state = clock.acquire_transaction_time(conn, auth.kb)
        ontology = ontology_versions.load_ontology(conn, auth.knowledge_base, clock_state.ontology_changed_at)
        tx = WriteTransaction(
            conn, auth, _ServiceHooks(), clock_state.transaction_time, ontology, clock_state.last_id, action, reason
        )
        yield tx
        tx.finalize()
        if not preview:
            tx.hooks.before_commit(tx)
        if auth.token is None:  # token calls are logged by their entry point
            audit_log.record_action(conn, auth, action, detail=tx.detail)
