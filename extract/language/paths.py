"""Enumerate the mention pairs that a trained predicate could relate, and build the pair model's features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, permutations

import numpy as np

from extract.language import english, lexicon, syntax, weights
from extract.language.shorthand import get_enclosing_place
from extract.language.state import Sentence, Word

ARGUMENT_KINDS = {
    "works_at": ("person", "organization"),
    "ceo_of": ("person", "organization"),
    "founded": ("person", "organization"),
    "studied_at": ("person", "organization"),
    "affiliated_with": ("person", "organization"),
    "spouse_of": ("person", "person"),
    "child_of": ("person", "person"),
    "lives_in": ("person", "place"),
    "born_in": ("person", "place"),
    "citizen_of": ("person", "place"),
    "birth_date": ("person", "time"),
    "death_date": ("person", "time"),
    "subsidiary_of": ("organization", "organization"),
    "headquartered_in": ("organization", "place"),
    "founding_date": ("organization", "time"),
}
_MIN_KIND_PROBABILITY = 0.2
_MAX_MENTIONS = 24
_MAX_PATH_LENGTH = 8
_OFF_PATH_DEPENDENCIES = ("conj", "compound", "amod", "dobj", "attr", "prt")


@dataclass(frozen=True)
class MentionPair:
    subject: Word
    target: Word
    predicates: list[str]
    subject_path: list[Word]
    common_ancestor: Word | None
    target_path: list[Word]
    """Like `subject_path`: the words from the mention up to `common_ancestor`, without other list members."""

    @property
    def inner_words(self) -> list[Word]:
        path = (*self.subject_path[1:], self.common_ancestor, *self.target_path[:0:-1])
        return [word for word in path if word and word is not self.subject and word is not self.target]


def get_mention_form(word: Word) -> str:
    return word.entity.form if word.entity else word.category


def get_mention_name(word: Word) -> str:
    return word.entity.name if word.entity else word.text


def _is_alias(word: Word) -> bool:
    """Return whether `word` is a bracketed spelling or abbreviation of the preceding name, and not a second entity."""
    host = next((ancestor for ancestor in word.iter_ancestors() if ancestor.segment != word.segment), None)
    is_bracketed = word.category == "name" and host is not None and host.category == "name" and host.precedes("(")
    return (
        is_bracketed
        and word.follows("(", ":", "also", "born", "née", "or", "as")
        and get_feature_token(word) == get_feature_token(host)
    )


def _is_possessive_modifier(word: Word) -> bool:
    """Return whether `word` only modifies the subject, as Tom in "Tom's wife, Ewa, is a surgeon"."""
    return (
        word.dep == "poss"
        and word.head is not None
        and word.head.dep == "nsubj"
        and syntax.get_referent(word.head).category == "name"
    )


def _is_mention(word: Word) -> bool:
    if word.category != "time" and get_mention_form(word) not in ("name", "people", "unresolved", "self"):
        return False
    return bool(word.text) and not (word.follows("since") or _is_possessive_modifier(word) or _is_alias(word))


def _get_possible_kinds(word: Word) -> tuple[str, ...]:
    """Return the kinds that the mention `word` may have."""
    if not word.entity or word.entity.form == "people":
        return ("people",) if word.entity else ("time",)
    return tuple(kind for kind, probability in word.entity.kinds.items() if probability > _MIN_KIND_PROBABILITY)


@cache
def _get_predicates_for_kinds(domains: tuple[str, ...], ranges: tuple[str, ...]) -> list[str]:
    if ranges == ("people",):
        return ["citizen_of"] if "person" in domains else []
    return [key for key, (domain, range_) in ARGUMENT_KINDS.items() if domain in domains and range_ in ranges]


def iter_mention_pairs(sentence: Sentence) -> Iterator[MentionPair]:
    enclosing_places = {get_enclosing_place(word) for word in sentence.words}
    mentions = [word for word in sentence.words if word not in enclosing_places and _is_mention(word)][:_MAX_MENTIONS]
    possible_kinds, ancestor_chains = (
        {word: _get_possible_kinds(word) for word in mentions},
        {word: [word, *word.iter_ancestors()] for word in mentions},
    )
    for subject, target in permutations(mentions, 2):
        keys = _get_predicates_for_kinds(possible_kinds[subject], possible_kinds[target])
        if not keys or get_mention_name(subject) == get_mention_name(target):
            continue
        subject_path, target_path = ancestor_chains[subject], ancestor_chains[target]
        if (
            subject_path[-1] is not target_path[-1] and subject_path[-1].is_verb and target_path[-1].is_verb
        ):  # two clauses
            continue
        common_ancestor = next((word for word in subject_path if word in target_path), None)
        subject_path, target_path = (
            _truncate_chain(subject_path, common_ancestor),
            _truncate_chain(target_path, common_ancestor),
        )
        if len(subject_path) + len(target_path) <= _MAX_PATH_LENGTH:
            yield MentionPair(subject, target, keys, subject_path, common_ancestor, target_path)


def _truncate_chain(chain: list[Word], common_ancestor: Word | None) -> list[Word]:
    chain = chain[: chain.index(common_ancestor)] if common_ancestor else chain
    list_members = [
        word
        for word, head in pairwise(chain)
        if word.category == head.category == "name" and word.dep in ("conj", "appos")
    ]
    return [word for word in chain if word not in list_members] if list_members else chain


def get_feature_token(word: Word | None) -> str:
    if not word:
        return "<edge>"
    if word.category == "name" and word.entity:
        return "<people>" if word.entity.form == "people" else f"<{word.entity.kind}>"
    return "<pronoun>" if word.tag == "PRP" else word.lemma or word.lower


class PairFeatureBuilder:
    """Builds the model's features for a sentence's pairs, computing the shared parts once."""

    def __init__(self, sentence: Sentence) -> None:
        self.words = sentence.words
        self.tokens = [get_feature_token(word) for word in sentence.words]
        self.first_name_index = next((word.i for word in self.words if word.category == "name"), len(self.words))
        self.get_mention_features = cache(_build_mention_features)

    def __call__(self, pair: MentionPair) -> tuple[list[str], weights.Vector]:
        subject, target, inner, tokens = pair.subject, pair.target, pair.inner_words, self.tokens
        content = [word for word in inner if word.category in ("word", "title") and word.tag not in ("IN", "TO")]
        path_length = min(len(inner), 7) if pair.common_ancestor else 8
        features = [
            "bias",
            *self.get_mention_features("s", subject),
            *self.get_mention_features("o", target),
            *self._build_sequence_features(pair),
        ]
        features += self._build_path_features(pair, inner, path_length)
        for word in content:
            features += [
                f"beside path {tokens[w.i]}"
                for w in word.get_children(*_OFF_PATH_DEPENDENCIES)
                if w.category in ("word", "title")
            ]
            if path_length < 4:
                features.append(f"on short path {tokens[word.i]}")
            if word.category == "title":
                features += [f"in title {part}" for part in word.lower.split()]
            if word.lemma in lexicon.get_words("jobs"):
                features.append(f"job on path {path_length}")
        vectors = [english.get_word_vector(word.lemma) for word in content if path_length < 6] or [
            english.get_word_vector("")
        ]
        return list(dict.fromkeys(features)), sum(vectors[1:], vectors[0]) / np.float32(len(vectors))

    def _build_path_features(self, pair: MentionPair, inner: list[Word], path_length: int) -> list[str]:
        subject, subject_path, target_path, tokens = pair.subject, pair.subject_path, pair.target_path, self.tokens
        common_ancestor, steps = get_feature_token(pair.common_ancestor), [tokens[word.i] for word in inner]
        deps = (
            f"{' '.join([w.dep for w in subject_path])} | {' '.join([w.dep for w in target_path])}"
            if pair.common_ancestor
            else "apart"
        )
        nearest_tokens = [tokens[word.i] for word in target_path[1:4]] + [common_ancestor] * (len(target_path) < 4)
        return [
            f"path {deps} {' '.join(steps)}",
            f"words {'<' if subject.i < pair.target.i else '>'} {' '.join(steps)}",
            f"deps {deps}",
            f"reach {path_length}",
            f"names on path {min([word.category for word in inner].count('name'), 2)}",
            f"top {common_ancestor} {subject_path[-1].dep if subject_path else ''}",
            f"subject {subject_path[0].dep if subject_path else 'top'} "
            f"{tokens[subject_path[1].i] if len(subject_path) > 1 else common_ancestor}",
            f"subject dep {subject.dep} {subject.head is not None and subject.head.dep == 'ROOT'}",
            *[f"above {' '.join(nearest_tokens[:n])}" for n in (1, 2, 3)],
            *[f"on path {step}" for step in steps],
            *[f"step {tokens[word.i]} {word.dep}" for word in subject_path[1:]],
            *[f"link {first} {second}" for first, second in pairwise(steps)],
        ]

    def _build_sequence_features(self, pair: MentionPair) -> list[str]:
        subject, target, tokens = pair.subject, pair.target, self.tokens
        order = "<" if subject.i < target.i else ">"
        between = tokens[min(subject.i, target.i) + 1 : max(subject.i, target.i)]
        preceding_words = self.words[max(target.i - 8, 0) : target.i][::-1]
        cue = next(
            (
                tokens[w.i]
                for w in preceding_words
                if w.category == "title" or (w.category == "word" and w.tag[:2] in ("VB", "NN"))
            ),
            "",
        )
        same_kind_count = between.count(tokens[subject.i]) if subject.category == "name" else 0
        return [
            f"gap {order} {min(len(between), 4) if len(between) < 6 else min(len(between) // 6 + 4, 9)}",
            f"rivals {min(same_kind_count, 2)} {order}",
            f"others {min(between.count(tokens[target.i]), 2)}",
            f"leading {subject.i <= self.first_name_index}",
            f"segments {subject.segment == target.segment} {order}",
            f"cue {cue}",
            f"cue {cue} {get_feature_token(target.previous)} {same_kind_count > 0}",
            *[f"between {order} {token}" for token in (between if len(between) < 10 else ())],
            *([f"span {order} {' '.join(between)}"] if len(between) < 5 else ()),
        ]


def _build_mention_features(side: str, word: Word) -> list[str]:
    previous_word, next_word = word.previous, word.next
    features = [
        f"< {get_feature_token(previous_word)}",
        f"<< {get_feature_token(previous_word and previous_word.previous)} {get_feature_token(previous_word)}",
        f"> {get_feature_token(next_word)}",
        f">> {get_feature_token(next_word)} {get_feature_token(next_word and next_word.next)}",
    ]
    if word.time_expression:
        unit = word.time_expression.first.unit if word.time_expression.first else ""
        features += [
            f"time {unit} {bool(word.time_expression.endpoint_spans)}",
            f"time {bool(word.time_expression.endpoint_spans)} {get_feature_token(previous_word)}",
        ]
    else:
        features.append(f"form {get_feature_token(word)}")
    if word.category == "name" and word.entity:
        features += [
            f"label {word.label}",
            *(f"has {part}" for part in word.lower.split() if english.is_dictionary_word(part)),
        ]
        features += [
            f"{kind} {int(probability * 4)}"
            for kind, probability in word.entity.kinds.items()
            if probability > _MIN_KIND_PROBABILITY
        ]
    return [f"{side} {feature}" for feature in features]
