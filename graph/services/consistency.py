"""Consistency checks of a knowledge base, for `hitherto check`."""

from typing import LiteralString

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.ledger import observations
from graph.ledger.reconcile import reconcile_triples
from graph.services.transactions import write_transaction

# Each query selects the rows that violate one invariant.
_VIOLATION_QUERIES: dict[str, LiteralString] = {
    "entities do not have exactly one current version": """
        SELECT FROM entities WHERE kb = %(kb)s GROUP BY id
        HAVING count(*) FILTER (WHERE invalidated_at IS NULL) <> 1""",
    "merged entities have a canonical entity that is itself merged": """
        SELECT FROM entities e, entity_at(%(kb)s, e.canonical, 'infinity') target
        WHERE e.kb = %(kb)s AND e.invalidated_at IS NULL AND e.canonical IS NOT NULL
          AND target.canonical IS NOT NULL""",
    "facts have no evidence, or are invalidated and still have current evidence": """
        SELECT FROM facts f WHERE kb = %(kb)s AND (invalidated_at IS NULL) <> ((
            SELECT bool_or(invalidated_at IS NULL) FROM evidence WHERE kb = %(kb)s AND fact_id = f.id) IS TRUE)""",
    "facts supersede one that was not invalidated at the same transaction time": """
        SELECT FROM facts f WHERE kb = %(kb)s AND supersedes IS NOT NULL AND recorded_at IS DISTINCT FROM (
            SELECT invalidated_at FROM facts WHERE kb = %(kb)s AND id = f.supersedes)""",
    "transaction times belong to no write": """
        SELECT FROM (SELECT DISTINCT recorded_at FROM facts WHERE kb = %(kb)s) f
        WHERE (SELECT true FROM writes WHERE kb = %(kb)s AND stamp = f.recorded_at) IS NULL""",
    "writes have a transaction time later than the clock": """
        SELECT FROM writes WHERE kb = %(kb)s AND stamp >= %(transaction_time)s""",
    "observations come from a proposal that is not confirmed": """
        SELECT FROM observations o WHERE kb = %(kb)s AND proposal_id IS NOT NULL AND invalidated_at IS NULL AND (
            SELECT status FROM proposals WHERE kb = %(kb)s AND id = o.proposal_id AND invalidated_at IS NULL
        ) <> 'confirmed'""",
    "current derivations have an invalidated premise": """
        SELECT FROM derivations d JOIN premises p ON p.kb = d.kb AND p.derivation_id = d.id
        WHERE d.kb = %(kb)s AND d.invalidated_at IS NULL AND coalesce(
            (SELECT invalidated_at FROM facts WHERE kb = %(kb)s AND id = p.fact_id),
            (SELECT invalidated_at FROM derivations WHERE kb = %(kb)s AND id = p.derived_id)) IS NOT NULL""",
}


def find_violations(conn: Connection, auth: AuthContext) -> list[str]:
    """Return a description of each violated invariant. It changes nothing, but blocks other writers while it runs."""
    with write_transaction(conn, auth, "check", permission="administer", preview=True) as tx:
        counts = {
            description: tx.execute(f"SELECT count(*) AS row_count FROM ({query}) n")[0].row_count
            for description, query in _VIOLATION_QUERIES.items()
        }
        change_counts = reconcile_triples(tx, observations.stream_predicate_triples(tx, list(tx.ontology.predicates)))
        counts["facts differ from those computed from the observations and decisions"] = change_counts.total()
    return [f"{count:,} {description}" for description, count in counts.items() if count]
