"""`propose_facts`: queue the facts that an agent extracted from a stored document."""

from collections.abc import Sequence
from dataclasses import replace

from extract.extractors.agent_facts import AgentFact, convert_agent_facts
from graph.auth.permissions import AuthContext
from graph.auth.rate_limits import check_write_quota
from graph.db.connection import Connection
from graph.documents import queries, versions
from graph.errors import InvalidInputError, InvalidStateError
from graph.query.snapshot import open_snapshot
from graph.review.enqueue import EnqueueResult, enqueue_proposals
from graph.services.transactions import write_transaction


def propose_facts(
    conn: Connection, auth: AuthContext, document_id: int, facts: Sequence[AgentFact]
) -> list[EnqueueResult]:
    """Queue `facts`, each of which quotes the current version of `document_id`. If one is invalid, none is queued."""
    auth.require_permission("propose")
    check_write_quota(conn, auth)
    if not facts:
        raise InvalidInputError("facts is empty. Give at least one fact with its quote.")
    snapshot = open_snapshot(conn, auth)
    entry = queries.get_document(snapshot, document_id)
    if entry.kind == "import":
        raise InvalidInputError("document_id names an imported fact file, which has no text to quote.")
    text, _ = queries.read_document_text(snapshot, entry)
    quoted_facts = [replace(fact, quote=fact.quote or "") for fact in facts]
    extracted_facts = convert_agent_facts(quoted_facts, text, snapshot.ontology, auth.knowledge_base.own_entity)
    with write_transaction(conn, auth, "propose_facts", permission="propose") as tx:
        document, is_deleted = versions.get_latest_document(tx, document_id)
        if is_deleted or document.version != entry.version:
            raise InvalidStateError("The document changed during the call. Read it again. Nothing was recorded.")
        # The quotes are attributed to the caller, not the uploader, so that a quarantine withdraws the proposals.
        document = replace(document, user_id=auth.user_id, token_id=auth.token_id)
        return enqueue_proposals(tx, document, text, extracted_facts)
