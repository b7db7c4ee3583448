"""Repairing, once after an upgrade, what storage format 1 computed incorrectly.

A repair is an ordinary write at a new transaction time, so earlier snapshots do not change.
"""

from dataclasses import replace
from typing import LiteralString

from psycopg import Rollback

from graph.auth import knowledge_bases
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger import blocking_index, entities, observations
from graph.ledger.attribution import attribute_triple, select_asserting_observations
from graph.ledger.observations import row_to_observation
from graph.ledger.reconcile import reconcile_triples
from graph.ledger.timelines import row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple
from graph.model.name_similarity import LEGAL_FORM_WORDS
from graph.query import rules
from graph.query.entity_lookup import IS_NON_ASCII_SQL
from graph.query.snapshot import get_transaction_snapshot
from graph.rules import editing
from graph.services.transactions import write_transaction

REPAIR_ACTION = "upgrade.repair"
_REPAIR_REASON = "Recomputed after an upgrade"
_FORMAT_1_STOP_REASON = "It would pass its limit of 100,000 conclusions."

# The corrections and manual endings since the first merge, in order.
_DECISION_OBSERVATIONS_SQL: LiteralString = f"""
    SELECT o.*, o.invalidated_at IS NULL AND (
        SELECT true FROM decisions_in_force WHERE kb = %(kb)s AND observation_id = o.id AND kind <> 'keep' LIMIT 1
    ) IS NULL AS is_effective
    FROM observations o,
    LATERAL (SELECT action FROM writes WHERE kb = %(kb)s AND stamp = o.recorded_at {OPTIMIZATION_FENCE}) w
    WHERE o.kb = %(kb)s AND o.line IS NULL
      AND o.recorded_at > (SELECT min(recorded_at) FROM entities WHERE kb = %(kb)s AND canonical IS NOT NULL)
      AND (w.action = 'fact.end' OR o.replaces IS NOT NULL AND w.action <> 'entity.split')
    ORDER BY o.id"""
_RETRACTED_OBSERVATIONS_SQL: LiteralString = f"""
    SELECT o.* FROM decisions d,
    LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND id = d.observation_id {OPTIMIZATION_FENCE}) o
    WHERE d.kb = %(kb)s AND d.recorded_at = %(recorded_at)s AND d.kind = 'retract'
      AND d.proposal_id IS NOT DISTINCT FROM %(proposal_id)s::bigint
    ORDER BY o.id"""


def repair_knowledge_bases(conn: Connection) -> None:
    """Repair each knowledge base that needs it. Safe to interrupt, and when several servers start concurrently."""
    for knowledge_base in knowledge_bases.list_knowledge_bases(conn):
        with conn.transaction():
            query = "UPDATE clocks SET needs_repair = false WHERE kb = %s AND needs_repair"
            if conn.execute(query, [knowledge_base.kb]).rowcount:
                _enqueue_names(conn, knowledge_base.kb)
                _repair_ledger(conn, AuthContext(knowledge_base, "admin", None, unattended=True))


def _repair_ledger(conn: Connection, auth: AuthContext) -> None:
    with conn.transaction() as savepoint, write_transaction(conn, auth, REPAIR_ACTION, reason=_REPAIR_REASON) as tx:
        moved_triples = _reattribute_corrections(tx)
        changes = reconcile_triples(tx, moved_triples + _list_unknown_end_triples(tx), single_batch=True)
        entities.update_retired_flags(
            tx, [id for triple in moved_triples for id in (triple.subject, triple.object) if isinstance(id, int)]
        )
        resumed_rule_count = _resume_rules(tx)
        if not tx.changed_tables:
            raise Rollback(savepoint)
        tx.execute("UPDATE clocks SET repaired_at = %(transaction_time)s WHERE kb = %(kb)s")
        tx.detail |= {"facts": changes.total(), "rules": resumed_rule_count}


def _list_unknown_end_triples(tx: WriteTransaction) -> list[Triple]:
    """Return the triples in which an unknown end may have absorbed a later interval."""
    query = """
        SELECT DISTINCT subject, predicate, object, value, datatype, unit FROM observations
        WHERE kb = %(kb)s AND valid_to = 'unknown'"""
    return [row_to_triple(row) for row in tx.execute(query) if row.predicate in tx.ontology.predicates]


def _reattribute_corrections(tx: WriteTransaction) -> list[Triple]:
    """Move each correction made during a merge, and its ending, to the entities that the corrected sources named."""
    triples_by_id: dict[int, list[Triple]] = {}
    triples_by_start: dict[tuple[Triple, str | None], list[Triple]] = {}
    affected_triples: list[Triple] = []
    for row in tx.execute(_DECISION_OBSERVATIONS_SQL):
        observation = row_to_observation(row)
        start_key = observation.triple, row.valid_from
        if row.replaces:
            rows = tx.execute(_RETRACTED_OBSERVATIONS_SQL, recorded_at=row.recorded_at, proposal_id=row.proposal_id)
            sources = select_asserting_observations(
                replace(row_to_observation(source), triple=triple)
                for source in rows
                for triple in triples_by_id.get(source.id, [row_to_triple(source)])
            )
            triples = attribute_triple(tx, observation.triple, [source.triple for source in sources], row.recorded_at)
            triples_by_start[start_key] = triples
        else:
            triples = triples_by_start.get(start_key, [observation.triple])
        triples_by_id[row.id] = triples
        if row.is_effective and triples != [observation.triple]:
            observations.record_decisions(tx, "replace", [row.id])
            observations.record_observations(tx, [replace(observation, triple=t, replaces=row.id) for t in triples])
            affected_triples += [observation.triple, *triples]
    return affected_triples


def _resume_rules(tx: WriteTransaction) -> int:
    """Resume the rules that the fixed default limit stopped, and return their number."""
    rule_ids = [
        rule.id
        for rule in rules.list_stopped_rules(get_transaction_snapshot(tx))
        if rule.stop_reason == _FORMAT_1_STOP_REASON
    ]
    for rule_id in rule_ids:
        editing.resume_rule(tx, rule_id)
    return len(rule_ids)


def _enqueue_names(conn: Connection, kb: int) -> None:
    """Queue the names whose blocking keys may have changed: those with a legal form or a non-ASCII letter."""
    query = f"""
        SELECT DISTINCT entity_id FROM names WHERE kb = %(kb)s AND id_source IS NULL
        AND ({IS_NON_ASCII_SQL} OR regexp_split_to_array(translate(folded, '.', ''), '[^a-z]+') && %(forms)s::text[])"""
    blocking_index.enqueue_entities(conn, kb, conn.fetch_all(query, {"kb": kb, "forms": list(LEGAL_FORM_WORDS)}, int))
