"""Analysis of a question: the entities that it names, and how well a text covers its terms."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.entities import Entity
from graph.query import entity_lookup
from graph.query.entity_lookup import ENTITY_COLUMNS_SQL, build_canonical_entity_sql
from graph.query.snapshot import Snapshot
from graph.search import analyzer
from graph.search.postings import POSTING_DTYPE
from graph.search.scoring import ScoredPassages
from graph.text import fold_text

MAX_ENTITIES = 6
_MAX_NAME_WORDS = 6
_MAX_SCANNED_WORDS = 80
_MAX_ALIASES = 8
_MAX_PARTIAL_MATCHES = 3
"""A word that occurs in the names of more entities than this identifies none of them."""
_ALIAS_TERM_WEIGHT = 0.7
_NAME_LIKE_WORD = re.compile(r"(?<=[a-z,] )[A-Z][\w-]{2,60}|\b\w{1,30}[-_][\w-]{1,30}")
_WORD_EDGE = re.compile(r"^\W+|(?:['’]s)?[^\w+#]*$")


@dataclass(frozen=True)
class Mention:
    text: str
    """The words of the question that name `entity`."""
    entity: Entity
    aliases: Sequence[str] = ()
    """The entity's other names, past and present."""


@dataclass(frozen=True)
class Question:
    text: str
    mentions: Sequence[Mention]
    term_weights: dict[str, float] = field(default_factory=dict)
    """The inverse document frequency of each term of `text`, normalized to sum to 1."""

    @cached_property
    def entity_ids(self) -> set[int]:
        return {mention.entity.id for mention in self.mentions}

    @cached_property
    def keyword_query(self) -> analyzer.ParsedQuery:
        """Return the terms of `text` and, with a lower weight, those of its entities' other names."""
        aliases = " ".join(alias for mention in self.mentions for alias in mention.aliases)
        query = analyzer.parse_query(self.text)
        alias_weights = {
            term: weight * _ALIAS_TERM_WEIGHT for term, weight in analyzer.parse_query(aliases).weights.items()
        }
        # The identifier boost would rank a passage that uses an alias below all that use the question's name.
        return replace(query, weights=alias_weights | query.weights, identifiers=[], phrases=[], required_terms=[])

    @cached_property
    def relation_terms(self) -> set[str]:
        """Return the terms that are not part of an entity's name."""
        return self.term_weights.keys() - analyzer.count_terms(" ".join(m.text for m in self.mentions)).keys()

    @cached_property
    def _alias_patterns(self) -> list[tuple[re.Pattern[str], str]]:
        return [
            (re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, aliases))})(?!\w)", re.IGNORECASE), mention.text)
            for mention in self.mentions
            if (aliases := [alias for alias in mention.aliases if not _is_nested_name(alias, mention.text)])
        ]

    def replace_aliases(self, text: str) -> str:
        """Return `text` with each entity called what the question calls it."""
        for pattern, name in self._alias_patterns:
            text = pattern.sub(name.replace("\\", r"\\"), text)
        return text

    def is_entity_named(self, terms: Collection[str]) -> bool:
        """Return whether `terms` include those of the name of one of the question's entities."""
        return any(all(term in terms for term in analyzer.get_content_terms(mention.text)) for mention in self.mentions)

    def list_unknown_names(self, indexed_terms: Collection[str]) -> list[str]:
        """List the capitalized words and identifiers that name no entity and are not in `indexed_terms`."""
        unknown_terms = self.relation_terms.difference(indexed_terms)
        words = (_WORD_EDGE.sub("", match[0]) for match in _NAME_LIKE_WORD.finditer(self.text))
        return [
            word
            for word in dict.fromkeys(words)
            if not unknown_terms.isdisjoint(term for term in analyzer.get_content_terms(word) if term.isalnum())
        ][:MAX_ENTITIES]

    def compute_coverage(self, terms: Collection[str]) -> float:
        """Return the weighted fraction of the question's terms that are in `terms`."""
        return sum(weight for term, weight in self.term_weights.items() if term in terms)

    def with_term_weights(self, scored: ScoredPassages | None) -> Question:
        passage_count = len(scored.corpus.visible_mask) if scored else 1
        weights = {}
        for term, weight in analyzer.parse_query(self.text).weights.items():
            frequency = len(scored.postings.get(term, b"")) // POSTING_DTYPE.itemsize if scored else 0
            weights[term] = weight * math.log(1 + (passage_count + 1) / (frequency + 1))
        total = sum(weights.values())
        return replace(self, term_weights={term: weight / total for term, weight in weights.items()})


def analyze_question(snapshot: Snapshot, text: str, entities: Sequence[Entity] = ()) -> Question:
    """Link the names in `text`. The name of each of `entities` that it does not mention is appended to it."""
    mentions = find_mentions(snapshot, text)
    for entity in entities:
        if all(mention.entity.id != entity.id for mention in mentions):
            mentions.insert(0, Mention(entity.name, entity))
            text = f"{text} {entity.name}".strip()
    limit = max(MAX_ENTITIES, len(entities))
    return Question(text, [replace(mention, aliases=_list_aliases(snapshot, mention)) for mention in mentions[:limit]])


def find_mentions(snapshot: Snapshot, text: str) -> list[Mention]:
    """Find entities by complete name, alias or former name, longest first, and then by one distinctive word."""
    words = [word for token in text.split()[:_MAX_SCANNED_WORDS] if (word := _WORD_EDGE.sub("", token))]
    spans_by_name: dict[str, range] = {}
    for start in range(len(words)):
        for end in range(start + 1, min(start + _MAX_NAME_WORDS, len(words)) + 1):
            phrase = " ".join(words[start:end])
            if phrase.isupper() or analyzer.count_content_words(analyzer.count_terms(phrase)):
                spans_by_name.setdefault(fold_text(phrase), range(start, end))
    rows = snapshot.fetch_rows(
        f"""
        SELECT DISTINCT phrase, {ENTITY_COLUMNS_SQL} FROM unnest(%(phrases)s::text[]) phrase, LATERAL (
            SELECT entity_id FROM names WHERE kb = %(kb)s AND folded = phrase COLLATE "C"
            AND visible_at(recorded_at, invalidated_at, %(as_of)s) LIMIT 3 {OPTIMIZATION_FENCE}) n,
            {build_canonical_entity_sql("n.entity_id")}
        WHERE NOT e.retired
        """,
        phrases=list(spans_by_name),
    )
    matches = [(spans_by_name[phrase], Entity(*columns)) for phrase, *columns in rows]
    matches = [
        (span, entity)
        for span, entity in matches
        if not any(len(other) > len(span) and span.start in other and span[-1] in other for other, _ in matches)
    ]
    matched_indexes = {index for span, _ in matches for index in span}
    # In a question without capitals, any word may be a name.
    partial_names = [
        name
        for name, span in spans_by_name.items()
        if len(span) == 1 and span.start not in matched_indexes and (words[span.start][0].isupper() or text.islower())
    ]
    matches += [(spans_by_name[word], entity) for word, entity in _find_partial_matches(snapshot, partial_names)]
    matches.sort(key=lambda match: (match[0].start, match[1].id))
    mentions = {entity.id: Mention(" ".join(words[span.start : span.stop]), entity) for span, entity in matches}
    return list(mentions.values())


def _find_partial_matches(snapshot: Snapshot, words: list[str]) -> list[tuple[str, Entity]]:
    if not words:
        return []
    rows = snapshot.fetch_rows(
        f"""
        SELECT DISTINCT word, {ENTITY_COLUMNS_SQL} FROM unnest(%(words)s::text[]) word, LATERAL (
            SELECT entity_id FROM names WHERE kb = %(kb)s AND string_to_array(folded, ' ') @> ARRAY[word]
            AND visible_at(recorded_at, invalidated_at, %(as_of)s) LIMIT 10) n,
            {build_canonical_entity_sql("n.entity_id")}
        WHERE NOT e.retired
        """,
        words=words[: 2 * MAX_ENTITIES],
    )
    matched_words = [row.word for row in rows]
    return [(word, Entity(*columns)) for word, *columns in rows if matched_words.count(word) <= _MAX_PARTIAL_MATCHES]


def _list_aliases(snapshot: Snapshot, mention: Mention) -> list[str]:
    names = [
        name.name for name in entity_lookup.list_entity_names(snapshot, mention.entity.id) if name.id_source is None
    ]
    aliases = [name for name in dict.fromkeys(names) if fold_text(name) != fold_text(mention.text)]
    return sorted(aliases[-_MAX_ALIASES:], key=len, reverse=True)


def _is_nested_name(first: str, second: str) -> bool:
    first, second = fold_text(first), fold_text(second)
    return first in second or second in first
