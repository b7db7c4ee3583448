"""Enqueueing extracted facts as proposals, with deduplication."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.documents.versions import Document
from graph.errors import InvalidInputError
from graph.ledger import entities
from graph.ledger.entities import Entity
from graph.ledger.observations import Observation
from graph.ledger.transaction import WriteTransaction
from graph.model.extraction import EntityMention, ExtractedFact, LiteralMention, validate_action
from graph.model.facts import Triple
from graph.model.literals import Value
from graph.model.ontology import validate_observation
from graph.model.time_values import TimeValue, parse_optional_time
from graph.review import matching, names
from graph.review.proposals import Proposal, Statement, store_proposals
from graph.text import fold_text, validate_entity_name

type EnqueueOutcome = Literal["queued", "already_pending", "already_known", "rejected_before"]

MAX_REWRITTEN_CONFIDENCE = 0.6
"""The limit for a proposal that follows a reviewer's edit: one edit may not generalize to the whole pattern."""

_OUTCOME_BY_STATUS: dict[str, EnqueueOutcome] = {
    "pending": "already_pending",
    "support": "already_known",
    "rejected": "rejected_before",
}


class EnqueueResult(NamedTuple):
    proposal: Proposal
    outcome: EnqueueOutcome


def enqueue_proposals(
    tx: WriteTransaction, document: Document, text: str, extracted_facts: Sequence[ExtractedFact], start: int = 0
) -> list[EnqueueResult]:
    """Enqueue the facts extracted from `text`, which begins at offset `start` in `document`."""
    extracted_facts = [extracted_fact for extracted_fact in extracted_facts if _is_confirmable(tx, extracted_fact)]
    extracted_facts = _drop_ignored_names(tx, extracted_facts)
    if not extracted_facts:
        return []
    statements = [Statement.from_extracted_fact(extracted_fact) for extracted_fact in extracted_facts]
    fingerprints = [statement.compute_fingerprint() for statement in statements]
    existing_proposals = _find_existing_proposals(tx, fingerprints)
    confirmed_proposals = _find_confirmed_proposals(tx, document, fingerprints)
    entity_names = [reference.name for statement in statements for reference in statement.entity_references]
    entities_by_name = entities.find_entities_by_names(tx.conn, tx.kb, map(fold_text, entity_names))

    results: dict[int, EnqueueResult] = {}
    new_proposals, quotes = [], {}
    for extracted_fact, statement, fingerprint in zip(extracted_facts, statements, fingerprints, strict=True):
        sentence = text[slice(*extracted_fact.sentence)]
        if confirmed_proposal := confirmed_proposals.get((fingerprint, sentence)):
            results.setdefault(confirmed_proposal.id, EnqueueResult(confirmed_proposal, "already_known"))
            continue
        known_statement = link_if_known(tx, statement, entities_by_name, parse_optional_time(document.document_date))
        proposal = existing_proposals.get(fingerprint)
        if proposal and (known_statement or proposal.status != "support"):
            outcome = _OUTCOME_BY_STATUS[proposal.status]
        else:
            unquoted = extracted_fact.by_agent and any(
                isinstance(endpoint, EntityMention) and endpoint.span is None
                for endpoint in (extracted_fact.subject, extracted_fact.object)
            )
            proposal = Proposal(
                tx.allocate_id(), "support" if known_statement else "pending", known_statement or statement,
                extracted_fact.confidence, fingerprint, extracted_fact.pattern, extracted_fact.swapped,
                by_agent=extracted_fact.by_agent, unquoted=unquoted,
                extractor="agent" if extracted_fact.by_agent else extracted_fact.extractor,
            )  # fmt: skip
            if proposal.follows_edit:
                proposal = replace(proposal, confidence=min(proposal.confidence, MAX_REWRITTEN_CONFIDENCE))
            existing_proposals[fingerprint] = proposal
            new_proposals.append(proposal)
            outcome = "already_known" if known_statement else "queued"
        results.setdefault(proposal.id, EnqueueResult(proposal, outcome))
        if outcome != "rejected_before":
            quotes[proposal.id, start + extracted_fact.sentence[0]] = extracted_fact
    store_proposals(tx, new_proposals)
    _add_quotes(tx, document, text, quotes)
    return list(results.values())


def _is_confirmable(tx: WriteTransaction, extracted_fact: ExtractedFact) -> bool:
    """Return whether `extracted_fact` is valid.

    An invalid fact raises if an agent supplied it, and is dropped otherwise.
    """
    try:
        for endpoint in (extracted_fact.subject, extracted_fact.object):
            if isinstance(endpoint, EntityMention):
                validate_entity_name(endpoint.name)
        if predicate := tx.ontology.predicates.get(extracted_fact.predicate):
            object = (
                extracted_fact.object.value
                if isinstance(extracted_fact.object, LiteralMention)
                else extracted_fact.object
            )
            predicate = tx.ontology.get_canonical_predicate(predicate.key)
            validate_observation(predicate, object, extracted_fact.valid_from, extracted_fact.valid_to)
            validate_action(extracted_fact.action, predicate)
    except InvalidInputError:
        if extracted_fact.by_agent:
            raise
        return False
    return True


def _drop_ignored_names(tx: WriteTransaction, extracted_facts: list[ExtractedFact]) -> list[ExtractedFact]:
    """Drop the facts that use an ignored name, unless an agent or a reviewer stated them explicitly."""
    if not extracted_facts or tx.action == "review.add":
        return extracted_facts
    name_sets = [
        {fold_text(endpoint.name) for endpoint in (fact.subject, fact.object) if isinstance(endpoint, EntityMention)}
        for fact in extracted_facts
    ]
    ignored_names = names.find_ignored_names(tx, set().union(*name_sets))
    return [
        fact
        for fact, name_set in zip(extracted_facts, name_sets, strict=True)
        if fact.by_agent or name_set.isdisjoint(ignored_names)
    ]


def _find_existing_proposals(tx: WriteTransaction, fingerprints: list[bytes]) -> dict[bytes, Proposal]:
    rows = tx.execute(
        """
        SELECT p.* FROM unnest(%(fingerprints)s::bytea[]) n, LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND fingerprint = n AND invalidated_at IS NULL
            AND status <> 'withdrawn' ORDER BY recorded_at DESC LIMIT 1) p
        WHERE p.status <> 'confirmed'
        """,
        fingerprints=fingerprints,
    )
    return {row.fingerprint: Proposal.from_row(row) for row in rows}


def _find_confirmed_proposals(
    tx: WriteTransaction, document: Document, fingerprints: list[bytes]
) -> dict[tuple[bytes, str], Proposal]:
    """Return the proposals that were confirmed from `document`, by fingerprint and sentence.

    They are not queued again even if the fact has been edited or retracted, unless a version dropped the sentence.
    """
    rows = tx.execute(
        f"""
        SELECT p.*, q.sentence FROM unnest(%(fingerprints)s::bytea[]) n, LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND fingerprint = n AND invalidated_at IS NULL
            {OPTIMIZATION_FENCE}) p, LATERAL (
            SELECT * FROM quotes WHERE kb = %(kb)s AND proposal_id = p.id AND document_id = %(document_id)s
            {OPTIMIZATION_FENCE}) q
        WHERE p.status = 'confirmed' AND NOT EXISTS (
            SELECT FROM dropped_sentences
            WHERE kb = %(kb)s AND document_id = q.document_id AND version = q.version AND start = q.start)
        """,
        fingerprints=fingerprints,
        document_id=document.id,
    )
    return {(row.fingerprint, row.sentence): Proposal.from_row(row) for row in rows}


def link_if_known(
    tx: WriteTransaction,
    statement: Statement,
    entities_by_name: dict[str, list[Entity]],
    evidence_date: TimeValue | None,
) -> Statement | None:
    """Return `statement` with its entities linked if an existing fact covers it, and otherwise None.

    A fact that covers one interpretation of an ambiguous date determines the date order.
    """
    if interpretations := statement.date_interpretations.values():
        return next(
            filter(None, (link_if_known(tx, each, entities_by_name, evidence_date) for each in interpretations)), None
        )
    subjects = entities_by_name.get(fold_text(statement.subject.name), [])
    if statement.predicate not in tx.ontology.predicates or len(subjects) != 1:
        return None
    linked_statement = replace(statement, subject=replace(statement.subject, entity_id=subjects[0].id))
    object: int | Value
    if isinstance(statement.object, LiteralMention):
        object = statement.object.value
    else:
        objects = entities_by_name.get(fold_text(statement.object.name), [])
        if len(objects) != 1:
            return None
        object = objects[0].id
        linked_statement = replace(linked_statement, object=replace(statement.object, entity_id=object))
    triple = Triple(subjects[0].id, tx.ontology.get_canonical_predicate(statement.predicate).key, object)
    observation = Observation(triple, statement.qualifiers, statement.valid_from, statement.valid_to, evidence_date)
    return linked_statement if matching.is_already_known(tx, statement.action, observation) else None


def _add_quotes(
    tx: WriteTransaction, document: Document, text: str, quotes: dict[tuple[int, int], ExtractedFact]
) -> None:
    rows = []
    for (proposal_id, start), extracted_fact in quotes.items():
        sentence_start, sentence_end = extracted_fact.sentence
        role_spans = [
            ("subject", extracted_fact.subject.span),
            ("object", extracted_fact.object.span),
            *(("time", span) for span in extracted_fact.time_spans),
        ]
        spans = [
            (role, span[0] - sentence_start, span[1] - sentence_start)
            for role, span in role_spans
            if span and sentence_start <= span[0] and span[1] <= sentence_end
        ]
        rows.append(
            {"proposal_id": proposal_id, "start": start, "sentence": text[sentence_start:sentence_end], "spans": spans}
        )
    tx.execute(
        """
        INSERT INTO quotes
        SELECT %(kb)s, proposal_id, %(document_id)s, %(version)s, start, sentence, spans, %(document_date)s,
               %(user_id)s, %(token_id)s, %(transaction_time)s
        FROM jsonb_to_recordset(%(rows)s) n (proposal_id bigint, start integer, sentence text, spans jsonb)
        ON CONFLICT DO NOTHING
        """,
        rows=json.dumps(rows), document_id=document.id, version=document.version,
        document_date=document.document_date, user_id=document.user_id, token_id=document.token_id,
    )  # fmt: skip
