"""Guards against a new table that erasure forgets."""

from graph.services import erasure
from tests.support.rdf import add_file, make_agent_fact, populate_ledger

# Add a table here only if no row of it can contain, or be derived from, an erased document or entity.
EXEMPT_TABLES = {
    "members": "accounts and roles",
    "connectors": "settings written by admins, and the counts of a run",
    "links": "invitations",
    "invitees": "invited addresses",
    "webhooks": "destinations",
    "webhook_deliveries": "ids and counts, like the audit log",
    "rules": "written by users; the preview lists a rule that names the entity",
    "rule_stops": "a rule's id and limit",
}
KB_TABLES_SQL = """
    SELECT c.oid, relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE attname = 'kb' AND relkind IN ('r', 'p') AND relpersistence <> 't'"""


def test_knowledge_base_deletion_lists_every_table_with_kb_column(conn):
    assert {row.relname for row in conn.execute(KB_TABLES_SQL)} == {*erasure.KNOWLEDGE_BASE_TABLES, "bases"}


def test_erasure_writes_to_every_table_with_kb_column_unless_exempt(ledger):
    fact = make_agent_fact("Zebulon Quixote", "blackmails", "Vexmoor")
    document_id = add_file(populate_ledger(ledger), "secret.md", "Zebulon Quixote blackmails Vexmoor.", fact)
    entity_id = ledger.get_entity("Priya Natarajan").id
    # A statement that modifies a table takes this lock even if it matches no row.
    query = f"""
        SELECT relname FROM ({KB_TABLES_SQL}) t WHERE oid NOT IN (
            SELECT relation FROM pg_locks
            WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND relation IS NOT NULL)"""
    with ledger.conn.transaction():
        erasure.erase_document(ledger.conn, ledger.auth, document_id)
        erasure.erase_entity(ledger.conn, ledger.auth, entity_id)
        untouched_tables = {row.relname for row in ledger.conn.execute(query)}
    assert untouched_tables <= EXEMPT_TABLES.keys(), "Erase from these tables in graph/erasure, or exempt them."
