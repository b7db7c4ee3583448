"""Classify each name as a person, organization, place or thing, and score its fit to ontology classes."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from extract.language import english, lexicon, syntax, weights
from extract.language.state import Entity, KindProbabilities, PipelineState, Word
from graph.model.ontology import Ontology
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.text import fold_text, make_term_key

KINDS = ("person", "organization", "place", "thing")
_MAX_SCORED_MENTIONS = 4
_OPEN_CLASS_FIT = 0.6
"""A film, a league or a galaxy can have any name, so the name is weak evidence."""


def make_certain_kind(kind: str) -> KindProbabilities:
    return {other_kind: float(other_kind == kind) for other_kind in KINDS}


def classify_names(state: PipelineState) -> None:
    """Assign an entity to each name. A repeated name is classified once, from all its occurrences."""
    mentions: dict[str, list[Word]] = defaultdict(list)
    for word in state.iter_words():
        if word.category == "name":
            mentions[word.text].append(word)
    for name, words in mentions.items():
        entity = build_named_entity(state, name, words)
        for word in words:
            word.entity = replace(entity, span=word.span)


def build_named_entity(state: PipelineState, name: str, mentions: list[Word]) -> Entity:
    span, folded = mentions[0].span, fold_text(name)
    if country := lexicon.get_inverted_table("countries").get(folded):
        return Entity(
            country if fold_text(country) in state.known_classes else name, span, "people", make_certain_kind("place")
        )
    if class_key := state.known_classes.get(folded):
        return Entity(name, span, "name", make_certain_kind(get_class_kind(state.ontology, class_key)), class_key, True)
    parts = folded.split()
    designators = lexicon.get_inverted_table("designators")
    if len(parts) > 1 and (designated_class := designators.get(parts[-1]) or designators.get(parts[0])) in (
        "project",
        "event",
    ):
        return Entity(name, span, "name", make_certain_kind("thing") | {"organization": 0.1}, designated_class)  # type: ignore[operator]
    model = weights.load_models()["kinds"]
    scores = np.mean(
        [model.compute_scores(*build_name_features(word)) for word in mentions[:_MAX_SCORED_MENTIONS]], axis=0
    )
    odds = np.exp(scores - scores.max())
    kinds = dict(zip(model.labels, (odds / odds.sum()).tolist(), strict=True))
    return Entity(name, span, "name", kinds, is_known=folded in state.known_classes)


def apply_descriptions(state: PipelineState) -> None:
    """Let descriptions such as "Acme is a startup" and "the engineer Ana" outweigh the form of the name."""
    described_kinds = {
        name.text: kind
        for word in state.iter_words()
        if word.category == "word"
        and word.tag == "NN"
        and word.dep != "compound"
        and (kind := _get_noun_kind(state.ontology, word.lemma))
        if (name := syntax.get_referent(word)).category == "name" and _is_description(word, name)
    }
    for word in state.iter_words() if described_kinds else ():
        entity, kind = word.entity, described_kinds.get(word.text)
        if kind and entity and entity.form == "name" and not entity.class_key:
            word.entity = replace(entity, kinds={k: 0.2 * p + 0.8 * (k == kind) for k, p in entity.kinds.items()})


@lru_cache(maxsize=8192)
def _get_noun_kind(ontology: Ontology, noun: str) -> str | None:
    if noun in lexicon.get_words("works", "publications"):
        return "thing"
    if noun in lexicon.get_words("jobs") or noun in ("partner", "agent", "worker", "manufacturer", "maker", "job"):
        return None  # applies to both people and other kinds
    ontology_class = ontology.find_class(noun)
    return lexicon.get_inverted_table("kind_words").get(noun) or (
        get_class_kind(ontology, ontology_class.key) if ontology_class else None
    )


def _is_description(noun: Word, name: Word) -> bool:
    """Return whether `noun` describes `name`: unlike a list neighbor, it precedes the name or has a determiner."""
    return noun.next is name or bool(noun.get_children("det", "poss"))


def build_name_features(word: Word) -> tuple[list[str], weights.Vector]:
    """Return the classifier's features for a name: its form, its neighbors, and the vectors of its first and last
    words.
    """
    parts = [part for part in word.text.split() if part.lower() not in lexicon.get_words("name_tails")] or [word.text]
    first, last, size = parts[0].lower(), parts[-1].lower(), min(len(parts), 4)
    cues = lexicon.get_inverted_table("kind_words")
    dictionary_flags = f"{english.is_dictionary_word(first)} {english.is_dictionary_word(last)}"
    first_vector, last_vector = (
        _find_word_vector(parts[0]),
        _find_word_vector(last if english.is_noun(last) else parts[-1]),
    )
    given_name_level = _score_given_name(parts[0])
    before, after = _get_neighbor_tokens(word, "previous"), _get_neighbor_tokens(word, "next")
    features = [
        "bias",
        f"label {word.label}",
        f"label {word.label} {size}",
        f"label {word.label} {dictionary_flags}",
        f"ordinary {dictionary_flags} {size}",
        f"shape {re.sub(r'(.)[a-z0-9]+', lambda m: 'X' if m[1].isupper() else 'x', word.text)[:8]}",
        f"cue {cues.get(word.lower.split()[-1])} {size > 1 or len(parts) < len(word.text.split())}",
        f"trade {last in lexicon.get_words('trades')} {size > 1}",
        f"first {first}",
        f"last {last}",
        f"ending {last[-3:]}",
        f"ending {last[-1:]} {size}",
        f"ending {last[-2:]} {dictionary_flags}",
        f"ending of first {first[-2:]} {size > 1}",
        f"hyphen {'-' in first} {'-' in last} {size}",
        f"unseen {first_vector is None} {last_vector is None} {size}",
        f"last is noun {english.is_noun(last)} {english.lemmatize_noun(last) != last} {given_name_level} {size}",
        f"given name {given_name_level} {word.label} {size}",
        f"capitals {parts[0].isupper()} {parts[0][1:] != first[1:]} {parts[0].islower()} {size}",
        *(f"holds {cues.get(part.lower())}" for part in parts[:-1]),
        *(
            f"near {side} {' '.join(neighbors[:n])}"
            for side, neighbors in (("<", before), (">", after))
            for n in (1, 2, 3)
        ),
        f"near {before[0]} _ {after[0]}",
    ]
    vectors = (None, None, first_vector) if size == 1 else (first_vector, last_vector, None)
    return features, np.concatenate(
        [english.get_word_vector("") if part_vector is None else part_vector for part_vector in vectors]
    )


@lru_cache(maxsize=4096)
def _find_word_vector(part: str) -> weights.Vector | None:
    return next((vector for vector in map(english.get_word_vector, (part, part.lower())) if vector.any()), None)


@lru_cache(maxsize=4096)
def _score_given_name(word: str) -> int:
    """Return the similarity of `word` to the nearest given name, as a level from 0 to 3."""
    vector = _find_word_vector(word)
    max_similarity = 0 if vector is None else float((_get_given_name_vectors() @ vector).max())
    return sum(max_similarity > threshold for threshold in (0.4, 0.55, 0.7))


@cache
def _get_given_name_vectors() -> weights.Vector:
    return np.array([english.get_word_vector(name.title()) for name in lexicon.get_words("given_names")])


def _get_neighbor_tokens(word: Word, side: str) -> list[str]:
    neighbors: list[str] = []
    while len(neighbors) < 3 and (word := getattr(word, side)):
        if word.category != "word" or word.lower not in ("now", "also", "still", "has", "been"):
            neighbors.append(english.lemmatize_verb(word.lower) if word.category == "word" else f"<{word.category}>")
    return neighbors or ["<edge>"]


@lru_cache(maxsize=4096)
def get_class_kind(ontology: Ontology, key: str) -> str:
    """Return the kind that the label of class `key`, or of an ancestor, indicates."""
    cues = lexicon.get_inverted_table("kind_words")
    for ancestor in (key, *sorted(ontology.get_superclasses(key))):
        label = make_term_key(ontology.get_class_label(ancestor) or ancestor).split("_")
        if label[-1] in lexicon.get_words("jobs"):
            return "person"
        if kind := cues.get(label[-1]):
            return kind
    return "thing"


def compute_class_fit(ontology: Ontology, entity: Entity, allowed_classes: tuple[str, ...]) -> float:
    """Return the probability that `entity` belongs to one of `allowed_classes`. Only things can be unnamed."""
    if not allowed_classes:
        return 1.0
    if entity.is_known and entity.class_key and ontology.is_class_allowed(entity.class_key, allowed_classes):
        return 1.0
    if entity.class_key == "event" and all(
        key in STARTER_ONTOLOGY.classes and key != "event" for key in allowed_classes
    ):
        return 0.0
    kinds = {get_class_kind(ontology, key) for key in allowed_classes}
    if entity.form in ("bare", "definite", "indefinite") and entity.kind == "thing":
        kinds &= {"thing"}
    probability = min(sum(entity.kinds[kind] for kind in kinds), 1.0)
    if (
        kinds == {"thing"}
        and entity.form == "name"
        and not any(key in STARTER_ONTOLOGY.classes for key in allowed_classes)
    ):
        probability = max(probability, _OPEN_CLASS_FIT * (1 - entity.kinds["person"] / 2))
    return probability * 0.5 if entity.is_known and entity.class_key else probability


def select_class(ontology: Ontology, entity: Entity, allowed_classes: tuple[str, ...]) -> str | None:
    """Return the class to propose: the entity's existing class, the best of `allowed_classes`, or a confident
    prediction.
    """
    if entity.class_key in ontology.classes and (
        entity.is_known or ontology.is_class_allowed(entity.class_key, allowed_classes)
    ):
        return entity.class_key
    if allowed_classes:
        return max(allowed_classes, key=lambda key: entity.kinds[get_class_kind(ontology, key)])
    return entity.kind if entity.kinds[entity.kind] > 0.85 and entity.kind in ontology.classes else None
