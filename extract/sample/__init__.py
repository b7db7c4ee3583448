"""The sample knowledge base: ten years of a fictional company group, written through the regular write paths."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

from extract.extractors import agent_facts
from extract.sample import data
from extract.services.documents import add_text
from extract.services.notes import add_note
from graph.auth import knowledge_bases, tokens
from graph.auth.permissions import AuthContext, TokenIdentity, User
from graph.db import clock
from graph.db.connection import Connection
from graph.ledger import merges, ontology
from graph.ledger.decisions import correct_fact
from graph.ledger.observations import Observation
from graph.model.facts import Triple
from graph.model.ontology import Class
from graph.model.time_values import parse_time_value
from graph.query import entity_lookup
from graph.query.entity_facts import get_entity_facts
from graph.query.snapshot import get_transaction_snapshot
from graph.review import decisions, enqueue
from graph.rules import editing
from graph.services.knowledge_bases import create_knowledge_base
from graph.services.transactions import write_transaction

SampleStep = Callable[[Connection, AuthContext], None]


def create_sample(conn: Connection, name: str, owner: User) -> AuthContext:
    steps_by_date: dict[str, SampleStep] = {
        sample_document.document_date: partial(_add_and_confirm_document, sample_document)
        for sample_document in data.DOCUMENTS
    }
    steps_by_date |= {"2022-09-02": _correct_fact, "2024-01-15": _merge_entities, "2024-06-03": _add_rule}
    with conn.transaction():
        auth = create_knowledge_base(conn, name, owner, created_at=parse_time_value(min(steps_by_date)).start)
        knowledge_bases.update_knowledge_base(conn, auth, name=name, own_name=data.GROUP)
        for day, step in sorted(steps_by_date.items()):
            _set_clock(conn, auth, day, hour=9)
            step(conn, auth)
        _add_notes(conn, auth, owner)
    return replace(auth, knowledge_base=replace(auth.knowledge_base, own_name=data.GROUP))


def _set_clock(conn: Connection, auth: AuthContext, day: str, hour: int) -> None:
    clock.backdate_clock(conn, auth.kb, parse_time_value(day).start + timedelta(hours=hour))


def _add_and_confirm_document(sample_document: data.SampleDocument, conn: Connection, auth: AuthContext) -> None:
    text = f"# {sample_document.title}\n\n" + "\n\n".join(sample_document.sentences)
    category = sample_document.path.partition("/")[0]
    store_result = add_text(
        conn, auth, sample_document.path, text, date=sample_document.document_date, category=category, extract=False
    )
    with write_transaction(conn, auth, "document.extract") as tx:
        proposal_results = []
        for sentence, facts in sample_document.sentences.items():
            extracted_facts = [
                replace(fact, by_agent=False) for fact in agent_facts.convert_agent_facts(facts, sentence, tx.ontology)
            ]
            proposal_results += enqueue.enqueue_proposals(
                tx, store_result.document, sentence, extracted_facts, text.index(sentence)
            )
    _set_clock(conn, auth, sample_document.document_date, hour=14)
    with write_transaction(conn, auth, "review.confirm") as tx:
        decisions.confirm_proposals(tx, [result.proposal.id for result in proposal_results])


def _correct_fact(conn: Connection, auth: AuthContext) -> None:
    with write_transaction(
        conn, auth, "fact.correct", reason="Her contract starts in March; the minutes are wrong."
    ) as tx:
        snapshot = get_transaction_snapshot(tx)
        [incorrect_fact] = get_entity_facts(snapshot, entity_lookup.resolve_entity(snapshot, "Noor Castellane")).facts
        triple = Triple(
            incorrect_fact.subject_id,
            incorrect_fact.predicate.key,
            entity_lookup.resolve_entity(snapshot, data.GROUP).id,
        )
        correct_fact(tx, incorrect_fact.id, Observation(triple, valid_from=parse_time_value("2022-03")))


def _merge_entities(conn: Connection, auth: AuthContext) -> None:
    with write_transaction(conn, auth, "entity.merge", reason="One company, with and without its legal suffix.") as tx:
        source, target = (
            entity_lookup.resolve_entity(get_transaction_snapshot(tx), name)
            for name in (f"{data.FREIGHT} Ltd", data.FREIGHT)
        )
        merges.merge_entities(tx, source.id, target.id)


def _add_rule(conn: Connection, auth: AuthContext) -> None:
    with write_transaction(conn, auth, "rule.save") as tx:
        ontology.save_terms(tx, [Class("large_employer", "Large employer", ("organization",))])
        editing.save_rule(tx, data.RULE)


def _add_notes(conn: Connection, auth: AuthContext, owner: User) -> None:
    """Add the notes through a token that is revoked immediately, and whose secret is discarded."""
    token_id, _ = tokens.issue_token(conn, owner, "Sample agent", scope="write", kb_ids=[auth.knowledge_base.id])
    tokens.revoke_token(conn, tokens.get_manageable_token(conn, str(token_id), owner))
    token_auth = replace(auth, token=TokenIdentity(token_id, "Sample agent", "write"))
    for day, text in data.NOTES.items():
        _set_clock(conn, auth, day, hour=11)
        add_note(conn, token_auth, text, occurred_at=day)
