"""Attributing a decision about a fact to the entities that its sources named, so that it follows them in an unmerge."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime

from graph.ledger.observations import Observation
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple
from graph.model.time_values import TimeValue


def attribute_triple(
    tx: WriteTransaction, triple: Triple, source_triples: Collection[Triple], as_of: datetime | None = None
) -> list[Triple]:
    """Return the distinct variants of `triple` that name, for each of `source_triples`, its members of a merge cluster.

    The clusters are those at `as_of`, which defaults to the transaction time.
    """
    query = """
        SELECT n, coalesce(e.canonical, e.id) AS canonical
        FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, %(as_of)s) e"""
    entity_ids = {id for t in (triple, *source_triples) for id in (t.subject, t.object) if isinstance(id, int)}
    canonical = dict(tx.execute(query, ids=list(entity_ids), as_of=as_of or tx.transaction_time))
    subject_cluster, object_cluster = canonical[triple.subject], canonical.get(triple.object)
    if subject_cluster == object_cluster:
        return [triple]
    variants = []
    for subject, _, object in source_triples:
        members = {canonical[id]: id for id in (object, subject) if isinstance(id, int)}
        variants.append(
            triple._replace(
                subject=members.get(subject_cluster, triple.subject), object=members.get(object_cluster, triple.object)
            )
        )
    return list(dict.fromkeys(variants)) or [triple]


def attribute_correction(
    tx: WriteTransaction, triple: Triple, retracted_observations: Iterable[Observation]
) -> list[Triple]:
    """Return the triples under which to record the correction `triple` of `retracted_observations`."""
    return attribute_triple(tx, triple, [o.triple for o in select_asserting_observations(retracted_observations)])


def attribute_ending(ending: Observation, supporting_observations: Iterable[Observation]) -> list[Observation]:
    """Return a copy of `ending` for each pair of entities that `supporting_observations` name, with its own start."""
    groups: dict[object, list[Observation]] = {}
    for observation in select_asserting_observations(supporting_observations):
        groups.setdefault(frozenset((observation.triple.subject, observation.triple.object)), []).append(observation)
    endings = []
    for group in groups.values():
        start = min((o.valid_from for o in group if o.valid_from), default=None)
        if not (start and ending.valid_from) or start.overlaps(ending.valid_from):
            start = ending.valid_from
        if not (start and isinstance(ending.valid_to, TimeValue) and ending.valid_to.end <= start.start):
            endings.append(replace(ending, triple=group[0].triple, valid_from=start))
    return endings


def select_asserting_observations(observations: Iterable[Observation]) -> list[Observation]:
    """Return the observations that state more than an end, or all of them if none does."""
    observations = list(observations)
    return [o for o in observations if o.valid_from or not o.valid_to] or observations
