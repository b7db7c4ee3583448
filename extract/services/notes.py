"""`remember`: store a note, and queue its extracted facts for review."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from extract.extractors import agent_facts
from extract.extractors.agent_facts import AgentFact
from extract.extractors.protocol import TextWithDate
from extract.services.extraction import build_extraction_context, select_extractor
from extract.services.redaction import redact_secrets
from graph.auth.permissions import AuthContext
from graph.auth.rate_limits import check_write_quota
from graph.db.connection import Connection
from graph.documents import queries, versions
from graph.documents.tags import add_tags, validate_tags
from graph.documents.versions import Document
from graph.errors import ForbiddenError, InvalidInputError
from graph.ledger.transaction import WriteTransaction
from graph.model.time_values import TimeValue, make_time_value, parse_time_value
from graph.query.snapshot import get_transaction_snapshot, open_snapshot
from graph.review.enqueue import EnqueueResult, enqueue_proposals
from graph.search import analyzer, indexing
from graph.services.transactions import write_transaction
from graph.text import sanitize_text

MAX_NOTE_LENGTH = 4_000
_MAX_LATER_NOTES = 200

_EMBEDDING_EXECUTOR = ThreadPoolExecutor(2, "note")
"""Embeds a note concurrently with extraction. The embedding model releases the GIL."""


@dataclass(frozen=True)
class NoteResult:
    note: Document
    proposal_results: list[EnqueueResult]
    is_english: bool
    """False if the text is not English, in which case only agent-supplied facts were proposed."""
    warning: str | None = None
    """Why the local model was used instead of the LLM extractor."""
    secret_types: Sequence[str] = ()
    """The type of each secret that was redacted."""
    is_repeat: bool = False
    """Whether `note` was already stored."""


def add_note(
    conn: Connection,
    auth: AuthContext,
    text: str,
    *,
    occurred_at: str | None = None,
    replaces: str | None = None,
    facts: Sequence[AgentFact] = (),
    tags: Sequence[str] = (),
) -> NoteResult:
    """Store `text`, with its secrets redacted, and queue its proposals atomically.

    If the caller already stored the same text for the same day, that note gets the new `facts` and `tags`.
    If extraction fails, nothing is written and the call can be retried.
    """
    auth.require_permission("propose")
    check_write_quota(conn, auth)
    text = sanitize_text(text).strip()
    if not text:
        raise InvalidInputError("text is empty. Give the sentence to remember.")
    if len(text) > MAX_NOTE_LENGTH:
        raise InvalidInputError(
            f"text has {len(text):,} characters, and the limit for a note is {MAX_NOTE_LENGTH:,}. "
            "Add longer text as a document: "
            "`add_document` (with ?tools=documents on the endpoint), the Documents page, or `hitherto add`."
        )
    redaction = redact_secrets(text)
    text, tags = redaction.text, validate_tags(tags)
    document_date = parse_time_value(occurred_at, "occurred_at") if occurred_at else make_time_value(datetime.now(UTC))
    snapshot = open_snapshot(conn, auth)
    supplied_facts = agent_facts.convert_agent_facts(facts, text, snapshot.ontology, auth.knowledge_base.own_entity)
    _reject_secrets(redaction.secrets, facts, tags)  # after conversion, which limits the length of each value
    embedding_future = _EMBEDDING_EXECUTOR.submit(
        indexing.analyze_document, indexing.get_embedding_model_name(conn, auth.kb), text
    )
    [extraction_result] = select_extractor(snapshot).extract_facts(
        [TextWithDate(text, document_date)], build_extraction_context(snapshot)
    )
    passages = embedding_future.result()

    with write_transaction(conn, auth, "remember", permission="propose") as tx:
        replaced_note_id = _resolve_replaced_note(tx, replaces) if replaces else None
        existing_note = note = _find_same_note(tx, text, document_date, replaced_note_id)
        if note is None:
            path = f"notes/{tx.transaction_time:%Y-%m-%d %H.%M.%S.%f}"
            note = versions.add_document(
                tx, "note", path, text, document_date=document_date, category="notes", replaces=replaced_note_id
            )
            indexing.index_versions(tx, [(note, passages)])
        add_tags(tx, note.id, tags)
        proposal_results = enqueue_proposals(
            tx, note, text, agent_facts.merge_agent_facts(supplied_facts, extraction_result.facts)
        )
    return NoteResult(
        note,
        proposal_results,
        extraction_result.is_english,
        extraction_result.warning,
        redaction.secret_types,
        existing_note is not None,
    )


def _reject_secrets(secrets: Sequence[str], facts: Sequence[AgentFact], tags: Sequence[str]) -> None:
    """Raise if a fact or a tag contains one of the text's `secrets`, or another secret."""
    fact_values = [
        value for fact in facts for value in (fact.subject, fact.object, fact.value, *fact.qualifiers.values()) if value
    ]
    for name, values in (("facts", fact_values), ("tags", tags)):
        for value in values:
            if redact_secrets(value.strip()).secrets or any(secret.lower() in value.lower() for secret in secrets):
                raise InvalidInputError(
                    f"{name} contains a key, token or password. Nothing was recorded. Call remember without it."
                )


def _find_same_note(tx: WriteTransaction, text: str, date: TimeValue, replaced_id: int | None) -> Document | None:
    """Return the caller's current note with this text and day, unless a later note may have reversed it."""
    rows = tx.execute(
        """
        SELECT d.* FROM contents c, document_at(%(kb)s, c.document_id, 'infinity') d
        WHERE c.kb = %(kb)s AND c.sha256 = %(digest)s AND d.kind = 'note' AND d.invalidated_at IS NULL
            AND left(d.dated, 10) = left(%(date)s, 10)
            AND (d.person_id, d.token_id, d.replaces) IS NOT DISTINCT FROM
                (%(user)s::uuid, %(token)s::uuid, %(replaced)s::bigint)
            AND (SELECT true FROM documents WHERE kb = %(kb)s AND replaces = d.id LIMIT 1) IS NULL
        ORDER BY d.id DESC LIMIT 1
        """,
        digest=versions.compute_content_digest(text, None), date=date.text, user=tx.auth.user_id,
        token=tx.auth.token_id, replaced=replaced_id,
    )  # fmt: skip
    if not rows:
        return None
    later_texts = tx.execute(
        """
        SELECT (SELECT text FROM contents WHERE kb = %(kb)s AND document_id = d.id AND version = d.version)
        FROM documents d WHERE kb = %(kb)s AND recorded_at > %(recorded_at)s AND kind = 'note' AND dated >= %(date)s
        ORDER BY recorded_at DESC LIMIT %(limit)s
        """,
        str, recorded_at=rows[0].recorded_at, date=rows[0].dated, limit=_MAX_LATER_NOTES,
    )  # fmt: skip
    terms = analyzer.get_content_terms(text)
    is_reversed = any(2 * len(terms & analyzer.get_content_terms(later)) >= len(terms) for later in later_texts)
    return None if is_reversed and not (date.is_date and rows[0].dated == date.text) else Document.from_row(rows[0])


def _resolve_replaced_note(tx: WriteTransaction, public_id: str) -> int:
    document = queries.get_document(
        get_transaction_snapshot(tx), tx.auth.knowledge_base.ids.decode("document", public_id)
    )
    if document.kind != "note":
        raise InvalidInputError(
            f"replaces must be the document_id of an earlier note, but this document's kind is {document.kind}."
        )
    if tx.auth.token and document.user_email != (tx.auth.user and tx.auth.user.email):
        raise ForbiddenError(
            f"replaces is a note recorded by {document.user_email or 'an operator'}, and a token can replace only its "
            "owner's notes. Nothing was recorded. Call remember without replaces."
        )
    return document.id
