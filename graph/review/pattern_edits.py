"""The predicate and direction edits that the extractor has learned from reviewers, and their removal."""

from typing import NamedTuple

from graph.errors import NotFoundError
from graph.ledger.transaction import WriteTransaction
from graph.query.snapshot import Snapshot
from graph.review import queries
from graph.review.proposals import Proposal, parse_pattern


class PatternEdit(NamedTuple):
    proposal: Proposal
    """The confirmed edit that the extractor follows."""
    original_predicate: str
    phrase: str


def list_pattern_edits(snapshot: Snapshot) -> list[PatternEdit]:
    """List the latest edit of each pattern, unless it restored the extractor's own result."""
    proposal_ids = snapshot.fetch_rows(
        f"""
        SELECT DISTINCT ON (pattern) id FROM proposals p
        WHERE kb = %(kb)s AND pattern IS NOT NULL AND edited AND status = 'confirmed' AND invalidated_at IS NULL
          AND {queries.IS_FEEDBACK_SQL}
        ORDER BY pattern, recorded_at DESC
        """,
        int,
    )
    return [
        PatternEdit(proposal, *parse_pattern(proposal.pattern))
        for proposal in queries.get_proposals(snapshot, proposal_ids)
        if proposal.pattern and proposal.differs_from_pattern
    ]


def reset_pattern_feedback(tx: WriteTransaction, pattern: str | None) -> None:
    """Exclude all past decisions on `pattern` from feedback. Its confirmations concerned the edited predicate."""
    query = """
        INSERT INTO feedback_exclusions SELECT kb, id, %(transaction_time)s FROM proposals
        WHERE kb = %(kb)s AND pattern = %(pattern)s AND invalidated_at IS NULL AND status IN ('confirmed', 'rejected')
        RETURNING proposal_id"""
    if not tx.execute(query, pattern=pattern):
        raise NotFoundError("The extractor has learned nothing from that proposal.")
