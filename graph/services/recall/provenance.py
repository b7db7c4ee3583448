"""Links between text and the ledger: the facts that an excerpt states, their sources, and what superseded them."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.documents.queries import VISIBLE_TO_CALLER_SQL
from graph.model.ontology import Predicate
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot
from graph.review.proposals import Proposal
from graph.services.recall.items import RecalledFact, RecalledPassage

_VISIBLE_SQL: LiteralString = "visible_at(recorded_at, invalidated_at, %(as_of)s)"
_READABLE_DOCUMENT_SQL: LiteralString = f"""
    (SELECT d.id FROM document_at(%(kb)s, o.document_id, %(as_of)s) d WHERE {VISIBLE_TO_CALLER_SQL})"""


class FactRegistry:
    """Creates one `RecalledFact` for each fact or proposal, however it was found."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self.snapshot, self.now = snapshot, now
        self.items: dict[int, RecalledFact] = {}
        """By id. Facts and proposals share one id sequence."""

    def load_facts(self, fact_ids: Collection[int]) -> list[RecalledFact]:
        for fact in facts.get_facts(self.snapshot, sorted(set(fact_ids) - self.items.keys())):
            self.items[fact.id] = RecalledFact.from_fact(fact, self.now)
        return [self.items[fact_id] for fact_id in dict.fromkeys(fact_ids)]

    def add_proposal(self, proposal: Proposal, excerpt: RecalledPassage) -> RecalledFact:
        key = proposal.statement.predicate
        predicate = self.snapshot.ontology.predicates.get(key) or Predicate(key, key.replace("_", " "))
        return self.items.setdefault(proposal.id, RecalledFact.from_proposal(proposal, predicate, excerpt.document))


def link_excerpts(registry: FactRegistry, excerpts: Sequence[RecalledPassage], entity_ids: Collection[int]) -> None:
    """Set the `facts` of each excerpt, and mark it outdated if all of them have ended or were corrected.

    If some of an excerpt's facts involve `entity_ids`, only those decide.
    """
    rows = _fetch_quotes(registry.snapshot, [excerpt for excerpt in excerpts if excerpt.document.proposal_counts])
    registry.load_facts([row.fact_id for row in rows if row.fact_id])
    for excerpt in excerpts:
        is_corrected, correcting_document_id = False, None
        for row in rows:
            if row.document_id != excerpt.document.id or not excerpt.start <= row.middle < excerpt.end:
                continue
            if row.status == "pending":
                excerpt.facts.append(registry.add_proposal(Proposal.from_row(row), excerpt))
            elif row.fact_id and not (row.valid_to and registry.items[row.fact_id].status == "ended"):
                excerpt.facts.append(registry.items[row.fact_id])
            elif row.is_retracted:
                is_corrected, correcting_document_id = True, row.correcting_document_id
            elif row.fact_id:  # it reports the end itself, which remains true
                excerpt.ended_facts.append(registry.items[row.fact_id])
        stated = [*excerpt.facts, *excerpt.ended_facts]
        deciding = [item for item in stated if item.fact and _involves(item.fact, entity_ids)] or stated
        if excerpt.document.replaced_by:
            excerpt.outdated, excerpt.superseded_by = True, excerpt.document.replaced_by
        elif deciding:
            excerpt.outdated = all(item.status == "ended" and item in excerpt.facts for item in deciding)
        elif is_corrected:
            excerpt.outdated, excerpt.superseded_by = True, correcting_document_id


def add_successors(snapshot: Snapshot, excerpts: Sequence[RecalledPassage]) -> None:
    """Set `superseded_by` on outdated excerpts: the document that ended one of its facts, or started the next."""
    excerpts = [excerpt for excerpt in excerpts if excerpt.outdated and not excerpt.superseded_by]
    ended_facts = {
        item.id: item.fact for excerpt in excerpts for item in excerpt.facts if item.fact and item.status == "ended"
    }
    if not ended_facts:
        return
    rows = snapshot.fetch_rows(
        f"""
        SELECT n.id, (
            SELECT {_READABLE_DOCUMENT_SQL} FROM (
                SELECT n.id AS fact_id, false AS is_successor UNION ALL
                (SELECT id, true FROM edges(%(kb)s, n.entity, %(as_of)s)
                 WHERE predicate = n.predicate AND outgoing = n.outgoing AND lower(holds) >= n.holds_to AND id <> n.id
                 ORDER BY lower(holds) LIMIT 1)) f, LATERAL (
                SELECT observation_id FROM evidence WHERE kb = %(kb)s AND fact_id = f.fact_id AND {_VISIBLE_SQL}
                {OPTIMIZATION_FENCE}) e, LATERAL (
                SELECT * FROM observations WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
            WHERE o.document_id IS NOT NULL AND (f.is_successor OR o.valid_to IS NOT NULL)
            ORDER BY f.is_successor, time_prefix(o.dated, false), o.id LIMIT 1) AS document_id
        FROM unnest(%(ids)s::bigint[], %(entities)s::bigint[], %(outgoing)s::boolean[], %(predicates)s::text[],
                    %(ends)s::timestamptz[]) n (id, entity, outgoing, predicate, holds_to)
        """,
        ids=list(ended_facts),
        entities=[_get_timeline_entity(fact) for fact in ended_facts.values()],
        outgoing=[fact.predicate.functional for fact in ended_facts.values()],
        predicates=[fact.predicate.key for fact in ended_facts.values()],
        ends=[fact.holds_to for fact in ended_facts.values()],
    )
    successor_ids = dict(rows)
    for excerpt in excerpts:
        document_ids = (successor_ids.get(item.id) for item in sorted(excerpt.facts, key=lambda item: -item.relevance))
        excerpt.superseded_by = next((id for id in document_ids if id and id != excerpt.document.id), None)


def add_sources(snapshot: Snapshot, items: Sequence[RecalledFact]) -> dict[int, int]:
    """Set the latest source of each fact in `items`. Return, by fact id, the passage that it quotes there."""
    items_by_id = {item.id: item for item in items if item.fact}
    if not items_by_id:
        return {}
    rows = snapshot.fetch_rows(
        f"""
        SELECT n AS fact_id, {_READABLE_DOCUMENT_SQL} AS document_id, o.dated, (
            SELECT id FROM passages WHERE kb = %(kb)s AND document_id = o.document_id AND version = o.version
            AND start <= o.quote_start ORDER BY start DESC LIMIT 1) AS passage_id
        FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT o.* FROM (
                SELECT observation_id FROM evidence WHERE kb = %(kb)s AND fact_id = n AND {_VISIBLE_SQL}
                ORDER BY observation_id DESC LIMIT 20) e, LATERAL (
                SELECT * FROM observations WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
            ORDER BY o.valid_to IS NULL DESC, time_prefix(o.dated, false) DESC NULLS LAST, o.id DESC LIMIT 1) o
        """,
        ids=list(items_by_id),
    )
    for row in rows:
        items_by_id[row.fact_id].document_id = row.document_id
        items_by_id[row.fact_id].date = row.dated
    return {row.fact_id: row.passage_id for row in rows if row.passage_id}


def _fetch_quotes(snapshot: Snapshot, excerpts: Sequence[RecalledPassage]) -> list[Any]:
    """Return the proposals that quote the passages of `excerpts`, each with the fact that it supports."""
    passages = {excerpt.passage.id: excerpt.passage for excerpt in excerpts}.values()
    if not passages:
        return []
    return snapshot.fetch_rows(
        f"""
        SELECT p.*, q.document_id, q.middle, r.correcting_document_id, r.is_retracted, CASE p.status
            WHEN 'confirmed' THEN (
                SELECT e.fact_id FROM observations o, LATERAL (
                    SELECT fact_id, recorded_at FROM evidence
                    WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at IS NULL UNION ALL
                    SELECT fact_id, recorded_at FROM evidence
                    WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at > %(as_of)s {OPTIMIZATION_FENCE}) e
                WHERE o.kb = %(kb)s AND o.proposal_id = p.id AND e.recorded_at <= %(as_of)s
                ORDER BY o.document_id = q.document_id DESC, e.fact_id LIMIT 1)
            WHEN 'support' THEN (
                SELECT id FROM (
                    SELECT * FROM facts WHERE kb = %(kb)s AND subject = p.subject_id AND object = p.object_id UNION ALL
                    SELECT * FROM facts WHERE kb = %(kb)s AND subject = p.subject_id AND object IS NULL
                    AND value = p.value {OPTIMIZATION_FENCE}) f
                WHERE predicate = p.predicate AND {_VISIBLE_SQL} ORDER BY upper(holds) DESC LIMIT 1) END AS fact_id
        FROM unnest(%(documents)s::bigint[], %(versions)s::integer[], %(starts)s::integer[], %(ends)s::integer[])
            n (document_id, version, start, stop)
        CROSS JOIN LATERAL (
            SELECT *, start + length(sentence) / 2 AS middle FROM quotes
            WHERE kb = %(kb)s AND document_id = n.document_id AND version = n.version AND start >= n.start
            AND start < n.stop AND recorded_at <= %(as_of)s AND NOT (%(is_agent)s AND quarantined(token_id))
            {OPTIMIZATION_FENCE}) q
        CROSS JOIN LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND id = q.proposal_id AND recorded_at <= %(as_of)s
            ORDER BY recorded_at DESC LIMIT 1) p
        LEFT JOIN LATERAL (
            SELECT true AS is_retracted, {_READABLE_DOCUMENT_SQL} AS correcting_document_id
            FROM observations retracted, LATERAL (
                SELECT document_id FROM decisions WHERE kb = %(kb)s AND observation_id = retracted.id
                AND kind = 'retract' AND {_VISIBLE_SQL} {OPTIMIZATION_FENCE}) o
            WHERE retracted.kb = %(kb)s AND retracted.proposal_id = p.id LIMIT 1) r ON true
        WHERE p.status IN ('pending', 'support', 'confirmed') ORDER BY p.id
        """,
        documents=[passage.document_id for passage in passages],
        versions=[passage.version for passage in passages],
        starts=[passage.start for passage in passages],
        ends=[passage.end for passage in passages],
    )


def _involves(fact: Fact, entity_ids: Collection[int]) -> bool:
    return fact.subject_id in entity_ids or fact.object_id in entity_ids


def _get_timeline_entity(fact: Fact) -> int | None:
    """Return the entity that has one value of the predicate of `fact` at a time, if the predicate is single-valued."""
    if fact.predicate.functional:
        return fact.subject_id
    return fact.object_id if fact.predicate.inverse_functional else None
