"""Ordering pending proposals by the value of reviewing them."""

import json
from dataclasses import dataclass
from enum import IntEnum
from typing import LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.model.ontology import Ontology
from graph.query.snapshot import Snapshot
from graph.review import queries
from graph.review.failed_lookups import list_failed_lookups
from graph.review.proposals import Proposal
from graph.review.repeats import ReviewItem, fold_repeats

MAX_RANKED_PROPOSALS = 2_000


class Priority(IntEnum):
    UNMATCHED_CORRECTION = -1
    """A correction with no current fact to correct. Its target may still be pending, so it is listed last."""
    NORMAL = 0
    REQUESTED = 1
    """An agent looked up the subject or object, and did not find it."""
    CHANGES_FACT = 2
    """It ends, corrects or contradicts a current fact."""


@dataclass(frozen=True)
class RankedProposals:
    items: list[ReviewItem]
    """Without quotes. The items of one sentence are adjacent, at the rank of the first."""
    priorities: dict[int, Priority]


def _build_entity_ids_sql(role: LiteralString) -> LiteralString:
    return f"""ARRAY(
        SELECT coalesce(e.canonical, e.id) FROM (
            SELECT p.{role}_id WHERE p.{role}_id > 0 UNION ALL
            SELECT entity_id FROM names WHERE kb = %(kb)s AND folded = p.{role}_folded AND p.{role}_id IS NULL
            AND id_source IS NULL AND visible_at(recorded_at, invalidated_at, %(as_of)s) {OPTIMIZATION_FENCE}
        ) n (id), entity_at(%(kb)s, n.id, %(as_of)s) e)"""


_FACTS_SQL: LiteralString = """
    value, valid_from, valid_to FROM facts WHERE kb = %(kb)s AND predicate = fact_key
    AND visible_at(recorded_at, invalidated_at, %(as_of)s)"""
# ISO times compare as text. This approximates reconciling; the preview on a card is exact.
_OVERLAPS_SQL: LiteralString = """
    CASE WHEN t.is_event THEN f.valid_from IS NOT DISTINCT FROM p.valid_from ELSE
        (f.valid_to IS NULL OR p.valid_from < nullif(f.valid_to, 'unknown'))
        AND (p.valid_to IS NULL OR coalesce(f.valid_from, '') < nullif(p.valid_to, 'unknown'))
        AND (p.valid_to IS NOT NULL OR (p.valid_from < f.valid_from) IS NOT TRUE) END"""
_CHANGES_FACT_SQL: LiteralString = f"""
    SELECT true FROM (
        SELECT {_build_entity_ids_sql("subject")}, {_build_entity_ids_sql("object")} {OPTIMIZATION_FENCE}
    ) linked (subjects, objects),
    unnest(CASE p.action WHEN 'end' THEN t.ended_keys ELSE ARRAY[t.canonical_key] END) fact_key, LATERAL (
        SELECT f.* FROM unnest(subjects) n, LATERAL (
            SELECT subject, object, {_FACTS_SQL} AND subject = n UNION ALL
            SELECT object, subject, {_FACTS_SQL} AND object = n AND t.is_symmetric {OPTIMIZATION_FENCE}) f
        UNION ALL
        SELECT f.* FROM unnest(objects) n, LATERAL (
            SELECT subject, object, {_FACTS_SQL} AND object = n AND t.is_inverse_functional {OPTIMIZATION_FENCE}) f
    ) f, LATERAL (
        SELECT f.subject = ANY(subjects), coalesce(f.value = p.value, f.object = ANY(objects), false)
    ) same (subject, object)
    WHERE CASE p.action
        WHEN 'correct' THEN true
        WHEN 'end' THEN same.subject AND same.object AND f.valid_to IS NULL
        ELSE (t.is_functional AND NOT same.object OR NOT same.subject) AND {_OVERLAPS_SQL} END
    LIMIT 1"""


def rank_proposals(
    snapshot: Snapshot, filters: queries.ProposalFilter, limit: int | None = MAX_RANKED_PROPOSALS
) -> RankedProposals:
    """Return the `limit` first matching proposals by priority, then by descending confidence, then oldest first."""
    source, condition, parameters = queries.build_filter_sql(snapshot, filters)
    rows = snapshot.fetch_rows(
        f"""
        SELECT p.*, q.* FROM (
            SELECT p.*, CASE
                WHEN (p.action <> 'add' OR t.is_functional OR t.is_inverse_functional) AND ({_CHANGES_FACT_SQL}) THEN 2
                WHEN p.action = 'correct' THEN -1
                WHEN requested.names ?| ARRAY[p.subject_folded, p.object_folded,
                    split_part(p.subject_folded, ' ', 1), split_part(p.object_folded, ' ', 1)] THEN 1
                ELSE 0 END AS priority
            FROM (SELECT p.* FROM {source} WHERE {condition} {OPTIMIZATION_FENCE}) p
            CROSS JOIN (SELECT %(requested)s::jsonb {OPTIMIZATION_FENCE}) requested (names)
            LEFT JOIN jsonb_to_recordset(%(traits)s) t (
                key text, canonical_key text, ended_keys text[], is_functional boolean, is_inverse_functional boolean,
                is_symmetric boolean, is_event boolean) ON t.key = p.predicate
            ORDER BY priority DESC, p.confidence DESC, p.id LIMIT %(limit)s
        ) p, LATERAL (
            SELECT document_id, version, start FROM quotes WHERE kb = %(kb)s AND proposal_id = p.id
            ORDER BY document_id, version, start LIMIT 1) q
        ORDER BY priority DESC, p.confidence DESC, p.id
        """,
        requested=json.dumps(dict.fromkeys(list_failed_lookups(snapshot))),
        traits=_serialize_predicate_traits(snapshot.ontology), limit=limit, **parameters,
    )  # fmt: skip
    sentence_keys = {row.id: (row.document_id, row.version, row.start) for row in rows}
    items_by_sentence: dict[tuple[int, int, int], list[ReviewItem]] = {}
    for item in fold_repeats(map(Proposal.from_row, rows)):
        items_by_sentence.setdefault(sentence_keys[item.proposal.id], []).append(item)
    items = [item for items in items_by_sentence.values() for item in sorted(items, key=lambda item: item.proposal.id)]
    return RankedProposals(items, {row.id: Priority(row.priority) for row in rows})


def _serialize_predicate_traits(ontology: Ontology) -> str:
    traits = []
    for key in ontology.predicates:
        predicate = ontology.get_canonical_predicate(key)
        traits.append(
            {
                "key": key,
                "canonical_key": predicate.key,
                "ended_keys": list(ontology.get_subproperties(predicate.key)),
                "is_functional": predicate.functional,
                "is_inverse_functional": predicate.inverse_functional,
                "is_symmetric": predicate.symmetric,
                "is_event": predicate.temporal == "event",
            }
        )
    return json.dumps(traits)
