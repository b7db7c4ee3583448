"""The provenance of proposals, and the facts that they produced."""

from typing import NamedTuple
from uuid import UUID

from graph.errors import InvalidInputError, NotFoundError
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot


class Proposer(NamedTuple):
    token_id: UUID
    name: str
    owner: str


def list_proposers(snapshot: Snapshot) -> list[Proposer]:
    """Return the tokens that have made a proposal, using one index probe per token."""
    return snapshot.fetch_rows(
        """
        WITH RECURSIVE proposers (id) AS (
            (SELECT token_id FROM quotes WHERE kb = %(kb)s AND token_id IS NOT NULL ORDER BY token_id LIMIT 1)
            UNION ALL
            SELECT (SELECT token_id FROM quotes WHERE kb = %(kb)s AND token_id > proposers.id ORDER BY token_id LIMIT 1)
            FROM proposers WHERE id IS NOT NULL)
        SELECT t.id, t.name, (SELECT name FROM people WHERE id = t.person_id) AS owner
        FROM proposers JOIN tokens t USING (id) ORDER BY lower(t.name), t.created_at
        """,
        Proposer,
    )


def resolve_proposer(snapshot: Snapshot, id_or_name: str) -> Proposer:
    """Return the only token with this id or name that has made a proposal."""
    matches = [
        proposer
        for proposer in list_proposers(snapshot)
        if id_or_name.casefold() in (str(proposer.token_id), proposer.name.casefold())
    ]
    if not matches:
        raise NotFoundError(f"No token called {id_or_name[:60]!r} has made a proposal in this knowledge base.")
    if len(matches) > 1:
        choices = ", ".join(f"{proposer.token_id} ({proposer.owner})" for proposer in matches)
        raise InvalidInputError(f"{len(matches)} tokens are called {id_or_name[:60]!r}. Pass an id: {choices}.")
    return matches[0]


def list_recent_sources(snapshot: Snapshot, limit: int = 30) -> dict[int, str]:
    """Return the paths of recent files that produced proposals, by document id."""
    query = """
        SELECT id, path FROM (SELECT * FROM documents WHERE kb = %(kb)s ORDER BY id DESC LIMIT 1000) d
        WHERE kind <> 'note' AND visible_at(recorded_at, invalidated_at, %(as_of)s)
          AND (SELECT true FROM quotes WHERE kb = %(kb)s AND document_id = d.id LIMIT 1)
        LIMIT %(limit)s"""
    return dict(snapshot.fetch_rows(query, limit=limit))


def list_example_facts(snapshot: Snapshot, predicates: list[str], limit: int = 3) -> dict[str, list[Fact]]:
    """Return up to `limit` facts from confirmed proposals for each of `predicates`."""
    query = """
        SELECT e.fact_id FROM (
            SELECT id, row_number() OVER (PARTITION BY predicate ORDER BY id DESC) AS ordinal FROM proposals
            WHERE kb = %(kb)s AND status = 'confirmed' AND inferred AND invalidated_at IS NULL
            AND predicate = ANY(%(predicates)s)
        ) p, LATERAL (
            SELECT id FROM observations WHERE kb = %(kb)s AND proposal_id = p.id AND invalidated_at IS NULL LIMIT 1
        ) o, LATERAL (
            SELECT fact_id FROM evidence WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at IS NULL LIMIT 1
        ) e WHERE ordinal <= %(limit)s"""
    fact_ids = snapshot.fetch_rows(query, int, predicates=predicates, limit=limit) if predicates else []
    example_facts = facts.get_facts(snapshot, sorted(set(fact_ids)))
    return {key: [fact for fact in example_facts if fact.predicate.key == key] for key in predicates}


def get_note_excerpts(snapshot: Snapshot, note_ids: list[int]) -> dict[int, str]:
    """Return the beginning of each note, which is more informative than its path."""
    query = """
        SELECT n, left(text, 110) || CASE WHEN length(text) > 110 THEN '…' ELSE '' END FROM unnest(%(ids)s::bigint[]) n,
        LATERAL (SELECT text FROM contents WHERE kb = %(kb)s AND document_id = n ORDER BY version DESC LIMIT 1) c"""
    return dict(snapshot.fetch_rows(query, ids=note_ids)) if note_ids else {}
