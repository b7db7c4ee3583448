"""The per-knowledge-base switch for the LLM extractor."""

from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidStateError
from graph.settings import get_settings


def is_llm_enabled(conn: Connection, auth: AuthContext) -> bool:
    [(is_enabled,)] = conn.execute("SELECT llm_enabled FROM bases WHERE kb = %s", [auth.kb])
    return bool(is_enabled)


def set_llm_enabled(conn: Connection, auth: AuthContext, is_enabled: bool) -> None:
    """Allow or stop sending this knowledge base's notes and documents to the configured LLM endpoint."""
    auth.require_permission("administer")
    if is_enabled and not get_settings().is_llm_configured:
        raise InvalidStateError("No LLM endpoint is configured. Set HITHERTO_LLM_URL and HITHERTO_LLM_MODEL first.")
    with conn.transaction():
        conn.execute("UPDATE bases SET llm_enabled = %s WHERE kb = %s", [is_enabled, auth.kb])
        audit_log.record_action(conn, auth, "base.configure", detail={"extractor": "llm" if is_enabled else "local"})
