"""The recall use case."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph.documents import tags
from graph.errors import UnavailableError
from graph.model.question_time import QuestionTime
from graph.query.snapshot import Snapshot
from graph.search import embeddings, reranker, scoring
from graph.search.index_cache import SearchScope
from graph.search.scoring import ScoredPassages
from graph.services.recall import (
    briefing,
    fact_candidates,
    ordering,
    passage_candidates,
    provenance,
    reranking,
    second_hop,
    updates,
)
from graph.services.recall.items import RecalledFact, RecalledItem, RecalledPassage, RecallRequest, RecallResult
from graph.services.recall.provenance import FactRegistry
from graph.services.recall.question import Question, analyze_question
from graph.settings import get_settings

# The amount of work for each 1,000 tokens of budget.
PASSAGES_PER_KILOTOKEN = 12
EXCERPTS_PER_KILOTOKEN = 20
FACTS_PER_KILOTOKEN = 20
RERANKED_PASSAGE_CHARS_PER_KILOTOKEN = 1_700
RERANKED_FACT_CHARS_PER_KILOTOKEN = 300

MIN_RELEVANCE_RATIO = 0.25
MIN_FACT_RATIO = 0.7
MIN_FACT_TO_PASSAGE_RATIO = 0.5
MIN_TOPIC_SCORE = 0.15
TOPIC_PRIORITY_WEIGHT = 0.25
UPDATE_COUNT = 12

# A question has an answer if some item reaches one of these.
MIN_LOGIT = -9.0
MIN_COSINE = 0.35
MIN_FIRST_STAGE_RELEVANCE = 0.55


def recall_items(snapshot: Snapshot, request: RecallRequest) -> RecallResult:
    """Return what answers `request.text` at `request.time` or, without a text, a briefing."""
    if not request.text:
        return briefing.build_briefing(snapshot, request)
    return _Recall(snapshot, request).build_result()


@dataclass
class _Recall:
    snapshot: Snapshot
    request: RecallRequest

    def __post_init__(self) -> None:
        self.registry = FactRegistry(self.snapshot, self.request.now)
        self.scope = SearchScope(self.request.category, tags=self.request.tags)
        question = analyze_question(self.snapshot, self.request.text, self.request.entities)
        self.scored: ScoredPassages | None = scoring.score_passages(
            self.snapshot, question.text, question.keyword_query, self.scope
        )
        self.question: Question = question.with_term_weights(self.scored)
        self.notes = list(self.scored.notes) if self.scored else []

    def build_result(self) -> RecallResult:
        facts, excerpts = self._find_candidates()
        first_stage_best = max((item.relevance for item in (*facts, *excerpts)), default=0.0)
        self._rerank(facts, excerpts)
        passage_candidates.prefer_period(excerpts, self.request.time)
        if not self._has_relevant_result(first_stage_best, [*facts, *excerpts]):
            return RecallResult([], self.request.time, False, self.notes)
        facts, excerpts = _keep_relevant(facts, MIN_FACT_RATIO), _keep_relevant(excerpts, 0.0)
        if facts and excerpts and facts[0].relevance < MIN_FACT_TO_PASSAGE_RATIO * excerpts[0].relevance:
            facts = []
        excerpts = self._add_updates(excerpts)
        if unknown_names := self.question.list_unknown_names(self.scored.postings if self.scored else ()):
            self.notes.append(f"No entity or passage has the name {' or '.join(map(repr, unknown_names))}.")
        items = self._order_items(facts, excerpts)
        provenance.add_successors(self.snapshot, [item for item in items if isinstance(item, RecalledPassage)])
        return RecallResult(items, self.request.time, False, self.notes)

    def _has_relevant_result(self, first_stage_best: float, items: Sequence[RecalledItem]) -> bool:
        """Return whether the words, the embeddings or the cross-encoder relate any item to the question."""
        return (
            first_stage_best >= MIN_FIRST_STAGE_RELEVANCE
            or (self.scored is not None and float(self.scored.cosines.max()) >= MIN_COSINE)
            or any(item.logit is not None and item.logit >= MIN_LOGIT for item in items)
        )

    def _add_updates(self, excerpts: list[RecalledPassage]) -> list[RecalledPassage]:
        """Set topic scores, add the best later passages on the topic, and drop what is neither relevant nor on it."""
        snapshot, request, scored = self.snapshot, self.request, self.scored
        anchors = [excerpt for excerpt in ordering.select_best_matches(excerpts, request.time) if excerpt.time]
        if scored and anchors and request.time.focus in ("current", "period") and request.time.source != "range":
            topic_scores = updates.compute_topic_scores(snapshot, scored, anchors[: updates.MAX_ANCHORS], request)
            loaded_ids = {excerpt.passage.id for excerpt in excerpts}
            new_ids = [id for id in passage_candidates.list_top_ids(topic_scores, UPDATE_COUNT) if id not in loaded_ids]
            new_excerpts = passage_candidates.load_excerpts(snapshot, new_ids)
            passage_candidates.score_excerpts(new_excerpts, self.question, scored, request)
            provenance.link_excerpts(self.registry, new_excerpts, self.question.entity_ids)
            excerpts = passage_candidates.remove_repeats(_keep_relevant([*excerpts, *new_excerpts], 0.0), request)
            updates.assign_topic_scores(excerpts, topic_scores, self.question)
        return [
            excerpt
            for excerpt in excerpts
            if excerpt.relevance >= MIN_RELEVANCE_RATIO * excerpts[0].relevance
            or excerpt.topic_score >= MIN_TOPIC_SCORE
        ]

    def _order_items(self, facts: list[RecalledFact], excerpts: list[RecalledPassage]) -> list[RecalledItem]:
        """Set each item's `display_index`, and return the items in order of selection."""
        time = self.request.time
        lead = ordering.select_lead_items(facts, excerpts, time)
        hop_facts, hop_excerpts = second_hop.follow_entities(self.registry, self.question, self.request, lead)
        hop_items: list[RecalledItem] = [*self._filter_by_tags(hop_facts), *hop_excerpts]
        if hop_items:
            hop_items = ordering.sort_by_time(hop_items, time if time.source != "query" else QuestionTime())
            lead = _remove_duplicates([*lead[:1], *hop_items, *lead[1:]])
        remaining = _remove_duplicates([*lead, *facts, *excerpts])[len(lead) :]
        for index, item in enumerate([*lead, *ordering.sort_remaining_items(remaining, time)]):
            item.display_index = index
        return lead + sorted(remaining, key=_get_priority, reverse=True)

    def _scale(self, amount_per_kilotoken: int) -> int:
        return amount_per_kilotoken * max(self.request.token_budget, 2_000) // 1_000

    def _find_candidates(self) -> tuple[list[RecalledFact], list[RecalledPassage]]:
        snapshot, question, request, scored = self.snapshot, self.question, self.request, self.scored
        predicate_keys = fact_candidates.match_predicates(snapshot, question.relation_terms)
        fact_limit = self._scale(FACTS_PER_KILOTOKEN)
        if question.entity_ids:
            fact_ids = fact_candidates.list_entity_fact_ids(
                snapshot, question.entity_ids, predicate_keys, request, fact_limit
            )
        else:
            fact_ids = (
                fact_candidates.list_recent_fact_ids(snapshot, predicate_keys, request, fact_limit)
                if predicate_keys
                else []
            )
        self.registry.load_facts(fact_ids)

        excerpts: list[RecalledPassage] = []
        if scored and (scored.has_match or request.time.focus == "period"):
            passage_ids = passage_candidates.select_passage_ids(
                snapshot, scored, request, self._scale(PASSAGES_PER_KILOTOKEN)
            )
            excerpts = passage_candidates.load_excerpts(snapshot, passage_ids)
            passage_candidates.score_excerpts(excerpts, question, scored, request)
            if request.time.source == "range":
                excerpts = [excerpt for excerpt in excerpts if excerpt.is_in_period]
            excerpts = _keep_relevant(excerpts, 0.0)[: self._scale(EXCERPTS_PER_KILOTOKEN)]
            provenance.link_excerpts(self.registry, excerpts, question.entity_ids)
            excerpts = passage_candidates.remove_repeats(excerpts, request)

        facts = [item for item in self.registry.items.values() if fact_candidates.is_in_period(item, request)]
        facts = self._filter_by_tags(facts)
        fact_candidates.score_facts(facts, question, scored)
        facts = [item for item in _keep_relevant(facts, 0.0)[:fact_limit] if item.relevance > 0]
        provenance.add_sources(snapshot, facts)
        return facts, excerpts

    def _filter_by_tags[Item: RecalledItem](self, items: list[Item]) -> list[Item]:
        """Drop the facts that no tagged document supports. Passages and proposals come from tagged documents."""
        if not self.request.tags or not items:
            return items
        tagged_ids = set(tags.list_tagged_document_ids(self.snapshot, self.request.tags))
        return [
            item
            for item in items
            if not (isinstance(item, RecalledFact) and item.fact and tagged_ids.isdisjoint(item.fact.document_ids))
        ]

    def _rerank(self, facts: Sequence[RecalledFact], excerpts: Sequence[RecalledPassage]) -> None:
        if not get_settings().recall_rerank or not (facts or excerpts):
            return
        try:
            model = reranker.load_reranker(timeout=embeddings.MODEL_LOAD_TIMEOUT_SECONDS)
        except UnavailableError as error:
            self.notes.append(f"These results are not reranked. {error}")
            return
        reranking.rerank_items(model, self.question, facts, self._scale(RERANKED_FACT_CHARS_PER_KILOTOKEN))
        reranking.rerank_items(model, self.question, excerpts, self._scale(RERANKED_PASSAGE_CHARS_PER_KILOTOKEN))


def _keep_relevant[Item: RecalledItem](items: Sequence[Item], min_ratio: float) -> list[Item]:
    """Sort `items` by relevance, and keep those with at least `min_ratio` of the best."""
    ranked = sorted(items, key=lambda item: -item.relevance)
    return [item for item in ranked if item.relevance >= min_ratio * ranked[0].relevance]


def _get_priority(item: RecalledItem) -> float:
    return item.relevance + (TOPIC_PRIORITY_WEIGHT * item.topic_score if isinstance(item, RecalledPassage) else 0.0)


def _remove_duplicates(items: Sequence[RecalledItem]) -> list[RecalledItem]:
    unique: dict[object, RecalledItem] = {}
    for item in items:
        unique.setdefault(item.id if isinstance(item, RecalledFact) else item.text, item)
    return list(unique.values())
