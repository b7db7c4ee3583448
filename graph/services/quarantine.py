"""Quarantining and releasing a misbehaving token."""

from dataclasses import dataclass, replace
from typing import LiteralString

from graph.auth import knowledge_bases
from graph.auth.permissions import AuthContext, KnowledgeBase, User
from graph.auth.tokens import Token
from graph.db.connection import Connection
from graph.documents import versions
from graph.documents.chunking import Section
from graph.documents.versions import Document, DocumentVersion
from graph.errors import ForbiddenError, InvalidStateError
from graph.ledger.transaction import WriteTransaction
from graph.query.snapshot import get_transaction_snapshot
from graph.review import decisions, policies, stale_evidence
from graph.review.transitions import sync_with_documents
from graph.search import indexing
from graph.services.transactions import write_transaction

_AFFECTED_DOCUMENTS_SQL: LiteralString = """
    SELECT b.kb, b.id, b.name, b.created_at, d.ids FROM (
        SELECT kb, array_agg(DISTINCT id) AS ids FROM (
            SELECT kb, id FROM documents WHERE token_id = %(token_id)s UNION ALL
            SELECT kb, document_id FROM quotes WHERE token_id = %(token_id)s UNION ALL
            SELECT kb, document_id FROM document_changes WHERE token_id = %(token_id)s AND invalidated_at IS NULL) d
        GROUP BY kb
    ) d JOIN bases b USING (kb) ORDER BY kb"""
# A copy is recognized by the action of the write that stored it, and is never the source of another copy.
_VERSIONS_TO_COPY_SQL: LiteralString = """
    SELECT visible.*, latest.version AS current_version
    FROM unnest(%(ids)s::bigint[]) n, document_at(%(kb)s, n, 'infinity') latest, LATERAL (
        SELECT d.*, c.text, c.original, c.warnings, c.sha256 FROM documents d
        JOIN contents c ON c.kb = d.kb AND c.document_id = d.id AND c.version = d.version
        WHERE d.kb = %(kb)s AND d.id = n AND NOT quarantined(d.token_id)
        AND (SELECT action FROM writes WHERE kb = %(kb)s AND stamp = c.recorded_at)
            NOT IN ('token.quarantine', 'token.release')
        ORDER BY d.recorded_at DESC LIMIT 1) visible
    WHERE latest.invalidated_at IS NULL AND latest.version > 1
    AND (visible.token_id, visible.dated, visible.category, visible.sha256) IS DISTINCT FROM (
        latest.token_id, latest.dated, latest.category,
        (SELECT sha256 FROM contents WHERE kb = %(kb)s AND document_id = n AND version = latest.version))"""
_PASSAGE_SECTIONS_SQL: LiteralString = """
    SELECT start, heading, page FROM passages
    WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s ORDER BY start"""


@dataclass(frozen=True)
class QuarantineResult:
    """Counts of what the token has written, across all knowledge bases."""

    document_count: int
    """The number of current documents hidden or shown again."""
    proposal_count: int
    """The number of proposals withdrawn or restored."""


def quarantine_token(conn: Connection, token: Token, user: User | None) -> QuarantineResult:
    """Reject the token's calls, hide its documents from agents, and withdraw the proposals that only it supports.

    `token` must come from `tokens.get_manageable_token`, which authorizes `user` (None for an operator). Confirmed
    facts remain.
    """
    return _set_quarantined(conn, token, user, quarantined=True)


def release_token(conn: Connection, token: Token, user: User | None) -> QuarantineResult:
    """Undo a quarantine. The token is valid again, unless it has been revoked or has expired."""
    return _set_quarantined(conn, token, user, quarantined=False)


def _set_quarantined(conn: Connection, token: Token, user: User | None, *, quarantined: bool) -> QuarantineResult:
    user_id, is_privileged = user.id if user else None, user is None or user.admin
    with conn.transaction():
        query = "SELECT quarantined_at, quarantined_by FROM tokens WHERE id = %s FOR NO KEY UPDATE"
        [(quarantined_at, quarantined_by)] = conn.execute(query, [token.id]).fetchall()
        # An admin can take over the owner's quarantine, so that the owner can no longer lift it.
        is_takeover = quarantined and is_privileged and quarantined_by == token.owner_id != user_id
        if bool(quarantined_at) == quarantined and not is_takeover:
            raise InvalidStateError(f"The token {token.name!r} is {'already' if quarantined else 'not'} quarantined.")
        if not (quarantined or is_privileged or quarantined_by == user_id):
            raise ForbiddenError(
                f"An admin or operator quarantined the token {token.name!r}, so only they can lift the quarantine."
            )
        conn.execute(
            """
            UPDATE tokens SET quarantined_at = CASE WHEN %s THEN coalesce(quarantined_at, now()) END,
                              quarantined_by = %s WHERE id = %s
            """,
            [quarantined, user_id if quarantined else None, token.id],
        )
        document_count = proposal_count = 0
        for *kb_columns, document_ids in conn.execute(_AFFECTED_DOCUMENTS_SQL, {"token_id": token.id}).fetchall():
            auth = AuthContext(KnowledgeBase(*kb_columns), "admin", user)
            if user and not is_privileged:
                _require_editor(conn, user, auth.knowledge_base)
            with write_transaction(conn, auth, "token.quarantine" if quarantined else "token.release") as tx:
                tx.detail["token"] = str(token.id)
                _revert_hidden_versions(tx, document_ids)
                proposal_count += sync_with_documents(tx, document_ids)
                # No user has seen what an approval policy confirmed. After a release, it is left to a user.
                if proposal_ids := policies.list_quarantined_confirmation_ids(get_transaction_snapshot(tx), token.id):
                    proposal_count += len(decisions.reopen_proposals(tx, proposal_ids))
                knowledge_bases.increment_redaction_count(conn, auth.kb)
                query = """
                    SELECT count(*) FROM documents
                    WHERE kb = %(kb)s AND token_id = %(token_id)s AND invalidated_at IS NULL"""
                document_count += tx.execute(query, int, token_id=token.id)[0]
    return QuarantineResult(document_count, proposal_count)


def _require_editor(conn: Connection, owner: User, knowledge_base: KnowledgeBase) -> None:
    if not any(
        auth.has_permission("decide") for auth in knowledge_bases.list_memberships(conn, owner, knowledge_base.id)
    ):
        raise ForbiddenError(
            "This token wrote to a knowledge base in which you are no longer an editor, so only an admin can set or "
            "lift its quarantine. You can still revoke it."
        )


def _revert_hidden_versions(tx: WriteTransaction, document_ids: list[int]) -> None:
    """Make each document's last version that is not quarantined the current one, by storing a copy of it.

    An agent's update would otherwise take the versions that others added out of all agents' reads.
    """
    for row in tx.execute(_VERSIONS_TO_COPY_SQL, ids=document_ids):
        sections: list[Section] = []
        for section in tx.execute(_PASSAGE_SECTIONS_SQL, Section, id=row.id, version=row.version):
            if not sections or section[1:] != sections[-1][1:]:
                sections.append(section if sections else section._replace(start=0))
        model_name = indexing.get_embedding_model_name(tx.conn, tx.kb)
        analyzed = indexing.analyze_document(model_name, row.text, sections, path=row.path, embed=False)
        document = replace(Document.from_row(row), version=row.current_version + 1)
        versions.insert_versions(tx, [DocumentVersion(document, row.text, row.original, row.warnings or ())])
        indexing.index_versions(tx, [(document, analyzed)])
        stale_evidence.update_dropped_sentences(tx, document.id, row.text)
