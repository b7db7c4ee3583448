"""Storage of each knowledge base's locale."""

from dataclasses import asdict

from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.model.locale import DEFAULT_LOCALE, Locale


def load_locale(conn: Connection, kb: int) -> Locale:
    query = "SELECT time_zone, date_order, dollar_currency FROM bases WHERE kb = %(kb)s"
    return next(iter(conn.fetch_all(query, {"kb": kb}, Locale)), DEFAULT_LOCALE)  # no row after a concurrent deletion


def store_locale(conn: Connection, kb: int, locale: Locale) -> None:
    """Store `locale`. The caller checks permission and writes the audit log."""
    conn.execute(
        "UPDATE bases SET time_zone = %s, date_order = %s, dollar_currency = %s WHERE kb = %s",
        [locale.time_zone, locale.date_order, locale.dollar_currency, kb],
    )


def update_locale(conn: Connection, auth: AuthContext, locale: Locale) -> None:
    """Set the locale for later input. Stored facts and pending proposals do not change."""
    auth.require_permission("administer")
    with conn.transaction():
        store_locale(conn, auth.kb, locale)
        audit_log.record_action(conn, auth, "base.configure", detail=asdict(locale))
