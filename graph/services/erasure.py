"""Permanent erasure of a document, an entity or a knowledge base by an admin."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import LiteralString

from graph.auth import knowledge_bases
from graph.auth.permissions import AuthContext
from graph.db import clock
from graph.db.connection import Connection
from graph.documents import versions
from graph.erasure import derivations, documents, entities_and_terms, mentions, observations, redaction, review_state
from graph.erasure.eraser import Eraser
from graph.erasure.history import HistoryLoader
from graph.erasure.mentions import DocumentSummary
from graph.erasure.replay import replay_history
from graph.erasure.target import Mentions, find_mentions, load_target
from graph.errors import InvalidStateError
from graph.ledger import entities
from graph.query import entity_lookup
from graph.query.snapshot import get_transaction_snapshot, open_snapshot
from graph.review.transitions import requeue_orphaned_support
from graph.services.transactions import write_transaction

# Every table with a `kb` column except `bases`. `search_indexes` is first because jobs that add vectors block on it.
KNOWLEDGE_BASE_TABLES: tuple[LiteralString, ...] = (
    "connector_queue", "connector_items", "connectors",
    "search_indexes", "postings", "vectors", "passages", "job_items", "jobs", "document_changes", "dropped_sentences",
    "kept_evidence", "premises", "derivations", "rule_sizes", "rule_stops", "rules", "blocking_queue", "blocking_keys",
    "duplicate_candidates", "distinct_pairs",
    "webhook_deliveries", "webhooks", "invitees",
    "ignored_names", "failed_lookups", "feedback_exclusions", "policy_decisions", "approval_policies",
    "quotes", "proposals", "conflicts", "evidence", "facts", "decisions", "observations", "names", "entities", "terms",
    "document_tags", "contents", "documents", "tombstones", "writes", "clocks", "activity", "members", "links",
)  # fmt: skip
_ENDPOINTS_SQL: LiteralString = "unnest(ARRAY[subject, object])"
_MAX_REPORTED_NAMES = 50


@dataclass(frozen=True)
class ErasureResult:
    """What was erased or, in a preview, would be erased."""

    documents: list[DocumentSummary]
    entities: list[str]
    """The names of the first `_MAX_REPORTED_NAMES` erased entities."""
    counts: dict[str, int]
    mentions: list[DocumentSummary] = field(default_factory=list)
    """Other documents that mention the entity. They remain unless they are erased too."""
    other_mentions: list[str] = field(default_factory=list)
    """Descriptions of the entities, rules and typed values that may mention the entity, and remain."""
    fingerprint: str = ""
    """Equal for two erasures that have the same result."""


def erase_document(
    conn: Connection,
    auth: AuthContext,
    document_id: int,
    *,
    preview: bool = False,
    expected_fingerprint: str | None = None,
) -> ErasureResult:
    """Rewrite history as if `document_id` had never been added.

    A preview is the same operation, rolled back. With its fingerprint as `expected_fingerprint`, nothing is erased
    unless the result is the same.
    """
    with write_transaction(conn, auth, "document.erase", permission="administer", preview=preview) as tx:
        versions.get_latest_document(tx, document_id)
        tx.detail["document"] = document_id
        eraser = Eraser(tx)
        result = _erase_rows(eraser, {document_id}, set(), set(), set())
        return _finalize_erasure(eraser, result, expected_fingerprint)


def erase_entity(
    conn: Connection,
    auth: AuthContext,
    entity_id: int,
    document_ids: Collection[int] = (),
    *,
    preview: bool = False,
    expected_fingerprint: str | None = None,
) -> ErasureResult:
    """Erase an entity, those merged into it, its facts and proposals, the notes about it alone, and `document_ids`.

    Its names are redacted in the remaining values, quotes and proposals. The options are those of `erase_document`.
    """
    auth.require_permission("administer")
    snapshot = open_snapshot(conn, auth)
    target = load_target(snapshot, entity_lookup.get_entity(snapshot, entity_id).id)
    found = find_mentions(snapshot, target.forms)
    with write_transaction(conn, auth, "entity.erase", permission="administer", preview=preview) as tx:
        for document_id in document_ids:
            versions.get_latest_document(tx, document_id)
        tx.detail["entity"] = entities.get_canonical_entity(tx, entity_id).id
        eraser, snapshot = Eraser(tx), get_transaction_snapshot(tx)
        target = load_target(snapshot, tx.detail["entity"])
        found = find_mentions(snapshot, target.forms, found)
        observation_ids = eraser.select_distinct(
            "id", "observations", "subject = ANY(%(ids)s) OR object = ANY(%(ids)s)", ids=target.ids
        )
        proposal_ids = mentions.find_target_proposals(eraser, target, observation_ids)
        source_document_ids = eraser.select_distinct(
            "document_id", "observations", "id = ANY(%(ids)s)", ids=observation_ids
        )
        source_document_ids |= eraser.select_distinct(
            "document_id", "quotes", "proposal_id = ANY(%(ids)s)", ids=proposal_ids
        )
        related_document_ids = source_document_ids | found.unambiguous_ids["document"]
        proposal_ids |= mentions.find_proposals_by_name_form(eraser, target, found, related_document_ids)
        note_ids = mentions.find_exclusive_notes(eraser, source_document_ids, observation_ids, proposal_ids)

        result = _erase_rows(eraser, note_ids.union(document_ids), target.ids, observation_ids, proposal_ids, found)
        review_state.redact_policies(eraser, target.forms)
        redaction.redact_free_text(eraser, found, related_document_ids)
        result = replace(
            result,
            mentions=mentions.find_mentioning_documents(eraser, found),
            other_mentions=mentions.describe_other_mentions(eraser, found)[:_MAX_REPORTED_NAMES],
        )
        return _finalize_erasure(eraser, result, expected_fingerprint)


def erase_knowledge_base(conn: Connection, auth: AuthContext) -> None:
    """Delete a knowledge base with its history, memberships and audit log."""
    auth.require_permission("administer")
    with conn.transaction():
        clock.acquire_transaction_time(conn, auth.kb)
        conn.execute("DELETE FROM procrastinate_jobs WHERE args -> 'kb' = to_jsonb(%s::integer)", [auth.kb])
        for table in (*KNOWLEDGE_BASE_TABLES, "bases"):
            conn.execute("SELECT erase(%s, %s, NULL, NULL)", [auth.kb, table])


def _erase_rows(
    eraser: Eraser,
    document_ids: set[int],
    entity_ids: set[int],
    observation_ids: set[int],
    proposal_ids: set[int],
    found: Mentions | None = None,
) -> ErasureResult:
    """Run the erasure steps. Their order matters: each step reads rows that a later step deletes."""
    history_loader = HistoryLoader(eraser)
    document_summaries = mentions.list_latest_documents(eraser, document_ids)
    version_count = len(eraser.select_distinct("ctid", "contents", "document_id = ANY(%(ids)s)", ids=document_ids))
    document_observation_ids = eraser.select_distinct(
        "id", "observations", "document_id = ANY(%(ids)s)", ids=document_ids
    )
    document_observation_ids |= observations.strip_copied_values(eraser, document_observation_ids)
    observation_ids = observation_ids | document_observation_ids

    # Names and terms have no source column, but have the transaction time of the import or confirmation that created
    # them.
    import_condition = "id = ANY(%(ids)s) AND kind = 'import'"
    import_times = eraser.select_distinct("recorded_at", "documents", import_condition, ids=document_ids)
    file_sources = list(eraser.select_distinct("coalesce(source, '')", "documents", import_condition, ids=document_ids))
    transaction_times = import_times | eraser.select_distinct(
        "recorded_at", "observations", "id = ANY(%(ids)s)", ids=observation_ids
    )
    introduced_entity_ids = eraser.select_distinct(
        _ENDPOINTS_SQL, "observations", "id = ANY(%(ids)s)", ids=document_observation_ids
    )
    introduced_entity_ids |= eraser.select_distinct(
        "id", "entities", "recorded_at = ANY(%(at)s::timestamptz[])", at=list(import_times)
    )
    entity_ids = entity_ids | entities_and_terms.find_exclusive_entities(eraser, introduced_entity_ids, observation_ids)
    neighbor_ids = (
        eraser.select_distinct(_ENDPOINTS_SQL, "observations", "id = ANY(%(ids)s)", ids=observation_ids) - entity_ids
    )
    names = eraser.select_distinct("name", "entities", "id = ANY(%(ids)s) AND invalidated_at IS NULL", ids=entity_ids)

    affected_observation_ids = observations.erase_decisions(eraser, observation_ids, document_ids)
    affected_observation_ids |= entities_and_terms.erase_merges(eraser, entity_ids)
    redacted_ids = redaction.redact_values(eraser, found, observation_ids) if found else set()
    redacted_fact_ids = eraser.select_distinct("fact_id", "evidence", "observation_id = ANY(%(ids)s)", ids=redacted_ids)
    replay_history(eraser, history_loader, observation_ids | affected_observation_ids | redacted_ids, observation_ids)
    derivations.update_dependent_derivations(eraser, entity_ids)
    observations.erase_observations(eraser, observation_ids)
    entities_and_terms.erase_entities(eraser, entity_ids)
    documents.erase_documents(eraser, document_ids)
    documents.erase_proposals(eraser, proposal_ids, document_ids)
    entities_and_terms.erase_names(eraser, introduced_entity_ids - entity_ids, transaction_times, file_sources)
    entities_and_terms.erase_terms(eraser, transaction_times)
    entities.update_retired_flags(eraser.tx, neighbor_ids)
    requeue_orphaned_support(eraser.tx, check_all=True)
    derivations.recompute_derivations(eraser)

    counts = {
        "documents": len(document_ids),
        "entities": len(entity_ids),
        "facts": len(eraser.deleted_ids["fact"] - redacted_fact_ids),
        "facts rewritten": len(eraser.rewritten_ids["fact"]),
        "proposals": len(eraser.deleted_ids["proposal"]),
        "document versions": version_count,
    }
    return ErasureResult(document_summaries, sorted(names)[:_MAX_REPORTED_NAMES], counts)


def _finalize_erasure(eraser: Eraser, result: ErasureResult, expected_fingerprint: str | None) -> ErasureResult:
    documents.erase_reasons(eraser)
    fingerprint = eraser.compute_fingerprint(result.counts, result.documents, result.mentions, result.other_mentions)
    if expected_fingerprint not in (None, fingerprint):
        raise InvalidStateError(
            "The result would differ from the preview, because the knowledge base or the selected documents have "
            "changed. Nothing was erased. Open the preview again."
        )
    review_state.erase_review_state(eraser)
    eraser.write_tombstones()
    knowledge_bases.increment_redaction_count(eraser.tx.conn, eraser.tx.kb)
    return replace(result, fingerprint=fingerprint)
