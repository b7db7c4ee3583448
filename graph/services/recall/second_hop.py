"""The second hop of a nested question, such as "Where does the owner of billing-api live?"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from graph.ledger.entities import Entity
from graph.model.question_time import QuestionTime
from graph.query import entity_lookup
from graph.search import analyzer, ranking, scoring
from graph.search.index_cache import SearchScope
from graph.search.scoring import ScoredPassages
from graph.services.recall import fact_candidates, ordering, passage_candidates, provenance
from graph.services.recall.items import RecalledFact, RecalledItem, RecalledPassage, RecallRequest
from graph.services.recall.provenance import FactRegistry
from graph.services.recall.question import Question, find_mentions

_MAX_BRIDGE_ENTITIES = 4
_MAX_FACTS = 4
_MAX_EXCERPTS = 4
_MAX_ITEMS_PER_ENTITY = 2
_FACT_CANDIDATE_COUNT = 12
_EXCERPT_RATIO = 0.6

# A description of an entity in place of its name: a relative clause, "the owner of X", or "X's owner".
_NESTED_DESCRIPTION = re.compile(
    r"\b(?:the|a|an) (?:[\w-]+ ){1,3}(?:who|that|which|whose|behind|responsible|\w+ing|\w+ed by) |\bwhoever\b"
    r"|\b(?:does|did|do|has|is|was|to|with|\w+s) the (?:[\w-]+ ){1,2}(?:of|for) \S+ \w"
    r"|\b(?!what|who|where|when|how|it|that)[\w-]+'s [\w-]+(?:'s)? \w",
    re.IGNORECASE,
)


def follow_entities(
    registry: FactRegistry, question: Question, request: RecallRequest, lead: Sequence[RecalledItem]
) -> tuple[list[RecalledFact], list[RecalledPassage]]:
    """Return what the question asks about the entities that the first-hop answers in `lead` name."""
    if not _NESTED_DESCRIPTION.search(question.text):
        return [], []
    bridges = _find_bridge_entities(registry, question, lead)
    if not bridges:
        return [], []
    if request.time.source == "query":  # the period of "the March outage" describes the first hop
        request = replace(request, time=QuestionTime())
    text = question.text
    for mention in question.mentions:
        text = text.replace(mention.text, "")
    hop_question = Question(text, [])
    name_terms = [term for entity in bridges for term in analyzer.get_content_terms(entity.name)]
    query = replace(hop_question.keyword_query, required_terms=name_terms)  # only to load their postings
    scored = scoring.score_passages(registry.snapshot, text, query, SearchScope(request.category, tags=request.tags))
    hop_question = hop_question.with_term_weights(scored)

    facts = list(_iter_facts(registry, question, hop_question, request, bridges))[:_MAX_FACTS]
    provenance.add_sources(registry.snapshot, facts)
    return facts, _list_excerpts(registry, scored, request, bridges) if scored else []


def _find_bridge_entities(registry: FactRegistry, question: Question, lead: Sequence[RecalledItem]) -> list[Entity]:
    entity_ids: dict[int, None] = {}
    for item in lead:
        if isinstance(item, RecalledPassage):
            found_ids: list[int | None] = [mention.entity.id for mention in find_mentions(registry.snapshot, item.text)]
        else:
            found_ids = [item.fact.subject_id, item.fact.object_id] if item.fact else []
        entity_ids |= dict.fromkeys(id for id in found_ids if id and id not in question.entity_ids)
        if len(entity_ids) >= _MAX_BRIDGE_ENTITIES:
            break
    entities = entity_lookup.get_entities(registry.snapshot, entity_ids)
    return [entities[id] for id in entity_ids][:_MAX_BRIDGE_ENTITIES]


def _iter_facts(
    registry: FactRegistry, question: Question, hop_question: Question, request: RecallRequest, bridges: list[Entity]
) -> Iterator[RecalledFact]:
    """Yield the facts of each bridge whose predicate the question names, except those of the first hop."""
    predicate_keys = fact_candidates.match_predicates(registry.snapshot, hop_question.relation_terms)
    for entity in bridges if predicate_keys else ():
        fact_ids = fact_candidates.list_entity_fact_ids(
            registry.snapshot, [entity.id], predicate_keys, request, _FACT_CANDIDATE_COUNT
        )
        facts = [
            replace(item)  # a copy, because its relevance is to another question
            for item in registry.load_facts(fact_ids)
            if item.fact and question.entity_ids.isdisjoint({item.fact.subject_id, item.fact.object_id})
            and item.predicate.key in predicate_keys and ordering.is_timely(item, request.time)
        ]  # fmt: skip
        fact_candidates.score_facts(facts, hop_question, None)
        yield from sorted(facts, key=lambda item: -item.relevance)[:_MAX_ITEMS_PER_ENTITY]


def _list_excerpts(
    registry: FactRegistry, scored: ScoredPassages, request: RecallRequest, bridges: list[Entity]
) -> list[RecalledPassage]:
    """List the best excerpts that contain the first word of a bridge's name, or its only word."""
    size = len(scored.scores)
    passage_ids: list[int] = []
    name_terms = [terms for entity in bridges if (terms := analyzer.get_content_terms(entity.name.split()[0]))]
    for terms in name_terms:
        mask = np.all([ranking.get_term_mask(scored.postings, term, size) for term in terms], axis=0)
        passage_ids += passage_candidates.list_top_ids(scored.scores * mask, _MAX_ITEMS_PER_ENTITY)
    passage_ids = sorted(set(passage_ids), key=lambda id: -scored.scores[id])
    passage_ids = [id for id in passage_ids if scored.scores[id] >= _EXCERPT_RATIO * scored.scores[passage_ids[0]]]
    excerpts = [
        excerpt
        for excerpt in passage_candidates.load_excerpts(registry.snapshot, passage_ids)
        if any(terms <= analyzer.get_content_terms(excerpt.text) for terms in name_terms)
    ]
    provenance.link_excerpts(registry, excerpts, [entity.id for entity in bridges])
    return [excerpt for excerpt in excerpts if ordering.is_timely(excerpt, request.time)][:_MAX_EXCERPTS]
