"""The briefing for the start of a task: conflicts, deadlines, decisions, changes and the latest notes."""

from dataclasses import replace
from datetime import datetime
from itertools import zip_longest

import numpy as np

from graph.documents import tags
from graph.model.question_time import QuestionTime
from graph.model.time_values import EARLIEST, LATEST, MICROSECOND, parse_time_value
from graph.query import conflicts, evidence
from graph.query.snapshot import Snapshot
from graph.search import analyzer, ranking, scoring
from graph.search.index_cache import SearchScope
from graph.services.recall import fact_candidates, passage_candidates, provenance
from graph.services.recall.items import (
    SECTION_TITLES,
    RecalledFact,
    RecalledItem,
    RecalledPassage,
    RecallRequest,
    RecallResult,
)
from graph.services.recall.provenance import FactRegistry
from graph.services.recall.question import analyze_question

_DECISION_KEYS = ["chose", "rejected", "supersedes"]
_DEADLINE_KEYS = ["deadline", "release_date"]
_MAX_SECTION_ITEMS = 30
_MAX_TAGGED_DOCUMENTS = 50


def build_briefing(snapshot: Snapshot, request: RecallRequest) -> RecallResult:
    """List the latest items of each section. Selection alternates between sections, so that each is represented."""
    registry = FactRegistry(snapshot, request.now)
    excerpts = _list_latest_excerpts(registry, request)
    facts = [item for item in registry.load_facts(_list_fact_ids(snapshot, request)) if _is_in_scope(item, request)]
    provenance.add_sources(snapshot, facts)
    provenance.add_successors(snapshot, excerpts)

    sections: dict[str, list[RecalledItem]] = {name: [] for name in SECTION_TITLES}
    for item in sorted(facts, key=lambda item: (_get_change_time(item), item.id), reverse=True):
        if name := _classify_fact(item, request):
            sections[name].append(item)
    sections["deadlines"].sort(key=lambda item: item.object if isinstance(item, RecalledFact) else "")
    sections["notes"] += excerpts
    display_index = 0
    for name, section_items in sections.items():
        del section_items[_MAX_SECTION_ITEMS:]
        for section_item in section_items:
            section_item.section, section_item.display_index = name, display_index
            display_index += 1
    # A note says more than a fact of the same size, so each round takes two.
    notes = sections.pop("notes")
    rounds = zip_longest(notes[::2], *sections.values(), notes[1::2])
    return RecallResult([item for items in rounds for item in items if item], request.time, True, [])


def _list_fact_ids(snapshot: Snapshot, request: RecallRequest) -> list[int]:
    limit = _MAX_SECTION_ITEMS
    request = replace(request, time=QuestionTime()) if request.time.source != "at" else request
    entity_ids = [entity.id for entity in request.entities]
    if request.tags:
        document_ids = sorted(tags.list_tagged_document_ids(snapshot, request.tags))[-_MAX_TAGGED_DOCUMENTS:]
        return evidence.list_fact_ids_from_sources(snapshot, "document", document_ids, limit=10 * limit)
    if entity_ids:
        keys = _DECISION_KEYS + _DEADLINE_KEYS
        return fact_candidates.list_entity_fact_ids(snapshot, entity_ids, keys, request, 4 * limit)
    open_conflicts = conflicts.list_conflicts(snapshot, limit=limit // 2)
    return [
        *(fact.id for conflict in open_conflicts for fact in (conflict.prior, conflict.incoming)),
        *fact_candidates.list_recent_fact_ids(snapshot, _DEADLINE_KEYS, request, 2 * limit),
        *fact_candidates.list_recent_fact_ids(snapshot, _DECISION_KEYS, request, limit),
        *fact_candidates.list_recent_fact_ids(snapshot, None, request, 2 * limit),
    ]


def _is_in_scope(item: RecalledFact, request: RecallRequest) -> bool:
    endpoint_ids = (item.fact.subject_id, item.fact.object_id) if item.fact else ()
    return not request.entities or any(entity.id in endpoint_ids for entity in request.entities)


def _classify_fact(item: RecalledFact, request: RecallRequest) -> str | None:
    time, fact = request.time, item.fact
    if item.status == "disputed":
        return "conflicts" if fact_candidates.is_in_period(item, request) else None
    if item.predicate.key in _DEADLINE_KEYS and fact and fact.value and fact.value.datatype == "date":
        due = parse_time_value(fact.value.text)
        is_due = time.overlaps(due.start, due.end) if time.focus == "period" else due.end > request.now
        if is_due and item.status != "ended":
            return "deadlines"
    if time.focus == "period" and not (time.start or EARLIEST) <= _get_change_time(item) < (time.end or LATEST):
        return None
    return "decisions" if item.predicate.key in _DECISION_KEYS else "changes"


def _get_change_time(item: RecalledFact) -> datetime:
    """Return when the fact ended or, if it has not, when it began or was first stated."""
    fact = item.fact
    if fact and item.status == "ended" and fact.holds_to:
        return fact.holds_to - MICROSECOND
    return (fact and fact.holds_from) or (item.time.start if item.time else EARLIEST)


def _list_latest_excerpts(registry: FactRegistry, request: RecallRequest) -> list[RecalledPassage]:
    """List the excerpts of the latest documents, of those that name `request.entities` if it has any."""
    snapshot, time = registry.snapshot, request.time
    question = analyze_question(snapshot, "", request.entities)
    name_terms = [
        terms
        for mention in question.mentions
        for name in (mention.text, *mention.aliases)
        if (terms := analyzer.get_content_terms(name))
    ]
    index_state = scoring.load_index_state(snapshot, [term for terms in name_terms for term in terms])
    if index_state is None:
        return []
    scope = SearchScope(request.category, since=time.start, until=time.end, tags=request.tags)
    corpus, _, _ = scoring.load_corpus_and_cosines(snapshot, index_state, scope, None)
    size = len(corpus.visible_mask)
    if request.entities:
        mask = np.zeros(size, np.bool_)
        for terms in name_terms:
            mask |= np.all([ranking.get_term_mask(index_state.postings, term, size) for term in terms], axis=0)
    else:  # the opening of each document
        mask = corpus.first_passage_ids == np.arange(size)
    candidate_ids = np.flatnonzero(mask & corpus.visible_mask)
    dates = scoring.load_passage_dates(snapshot, index_state, corpus)[candidate_ids]
    passage_ids = candidate_ids[np.argsort(dates, kind="stable")[::-1][:_MAX_SECTION_ITEMS]].tolist()
    excerpts = [
        excerpt
        for excerpt in passage_candidates.load_excerpts(snapshot, passage_ids)
        if (
            any(terms <= analyzer.get_content_terms(excerpt.text) for terms in name_terms)
            if request.entities
            else excerpt.document.kind == "note" or excerpt.start == excerpt.passage.start
        )
    ]
    provenance.link_excerpts(registry, excerpts, question.entity_ids)
    excerpts = passage_candidates.remove_repeats(excerpts, request)
    return excerpts if time.focus == "period" else [excerpt for excerpt in excerpts if not excerpt.outdated]
