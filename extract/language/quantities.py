"""Assign each number to the nearest compatible cue word: "raised $5M at a $50M valuation"."""

import re
from collections.abc import Iterator

from extract.language import lexicon, syntax
from extract.language.state import PredicateFrame, Sentence, Word
from extract.language.wordings import PhrasePattern
from graph.model.extraction import LiteralMention
from graph.model.literals import Value
from graph.model.ontology import Predicate

type Cue = tuple[PredicateFrame, PhrasePattern]
type ValueMatch = tuple[Cue, Word, LiteralMention]

MAX_CUE_DISTANCE = 14
_APPROXIMATION_WORDS = {"of", "about", "around", "over", "under", "than", "up"}


def match_numbers(sentence: Sentence, cues: list[Cue]) -> Iterator[ValueMatch]:
    for word in sentence.words if cues else ():
        value = word.value or _parse_year_as_number(word)
        if not value or is_superseded(word) or _is_model_year(word):
            continue
        cue_distances = [
            (distance, cue)
            for cue in cues
            if _is_compatible_number(word, value, cue)
            and (distance := _compute_cue_distance(sentence, word, value, cue)) is not None
        ]
        if cue_distances:
            frame, pattern = cue = min(cue_distances, key=lambda pair: pair[0])[1]
            unit, counted_noun = value.unit, _get_counted_noun(word)
            if not unit and counted_noun and counted_noun is word.next and counted_noun is not frame.head:
                unit = None if _is_headcount(pattern.predicate) else counted_noun.lower
            yield cue, word, LiteralMention(value._replace(unit=unit or pattern.predicate.unit), word.text, word.span)


def is_superseded(value: Word) -> bool:
    """Return whether `value` is an old or relative figure: 40 in "from 40 to 60", "up by 40" and "60, not 40"."""
    previous_word = value.previous
    while previous_word and previous_word.lower in ("about", "around", "roughly", "just"):
        previous_word = previous_word.previous
    preceding_text = previous_word.lower if previous_word else ""
    return (
        preceding_text in ("from", "not", "up", "down", "extra", "additional", "further", "another")
        or (preceding_text, value.category) == ("by", "amount")
        or bool(previous_word and preceding_text == "of" and previous_word.follows("raise", "rise", "cut", "bonus"))
        or syntax.is_excluded(value)
    )


def _is_model_year(word: Word) -> bool:
    """Return whether `word` is the year in "sales of 2024 models", and so no amount."""
    is_year = bool(re.fullmatch(r"(?:19|20)\d\d", word.text)) and word.follows("of")
    return is_year and bool(word.previous and word.previous.follows("sales") and word.next and word.next.is_noun)


def _parse_year_as_number(word: Word) -> Value | None:
    """Return a year-like token as a number, as in "a headcount of 2000"."""
    is_value_position = word.follows("of", "is", "to", "at") and not word.precedes("was", "is")
    return Value(word.text, "number") if word.category == "time" and word.text.isdigit() and is_value_position else None


def _get_counted_noun(amount: Word) -> Word | None:
    """Return the noun that `amount` counts: "staff" in "40 full-time staff"."""
    word = amount.next
    while word and word.next and (word.tag in ("JJ", "VBN") or word.dep == "compound") and word.next.is_noun:
        word = word.next
    return word if word and word.is_noun and word.category != "time" and word.segment == amount.segment else None


def _is_headcount(predicate: Predicate) -> bool:
    return "has people" in predicate.phrases


def _is_compatible_number(word: Word, value: Value, cue: Cue) -> bool:
    """Return whether the number suits the predicate: a headcount is not monetary, and neither is "raised 3 issues"."""
    frame, pattern = cue
    predicate, counted_noun = pattern.predicate, _get_counted_noun(word)
    if (value.unit == "%") != bool(predicate.unit == "%" or re.search("percent|rate|share|margin", predicate.label)):
        return False
    if value.unit:
        return not _is_headcount(predicate)
    if pattern.rank and not _is_headcount(predicate):  # only the first phrase may match any bare number
        is_large = float(value.text) >= 1000 if frame.is_nominal else word.lower.endswith("k")
        if not is_large:
            return False
    if not counted_noun or frame.head.i > word.i or word.previous is frame.head.next:
        return True
    predicate_text = " ".join((*predicate.phrases, predicate.unit or ""))
    return (
        counted_noun.lemma in lexicon.get_words("measures")
        or counted_noun.lemma in predicate_text
        or counted_noun.lower in predicate_text
    )


def _compute_cue_distance(sentence: Sentence, word: Word, value: Value, cue: Cue) -> float | None:
    """Return the distance from `cue` to the number, or None if the intervening words separate them."""
    frame, pattern = cue
    head, is_headcount = frame.head, _is_headcount(pattern.predicate)
    between = sentence.words[min(word.i, head.i) + 1 : max(word.i, head.i)]
    if head.i > word.i:
        filler_flags = (
            w.lower in ("in", "of") or w.category == "time" or w.dep in ("amod", "compound", "nmod") for w in between
        )
        is_own_value = _is_total_count(head) if is_headcount else value.unit or head is _get_counted_noun(word)
        return 0 if frame.is_nominal and len(between) < 4 and all(filler_flags) and is_own_value else None
    if len(between) > MAX_CUE_DISTANCE:
        return None
    if frame.is_nominal:
        has_its_number = head.previous is not None and head.previous.category == "amount"
        if head.lemma in ("worker", "employee") and head.tag == "NN":
            return None
        too_common = head.lemma in ("people", "person", "team") and len(between) > 2
        return None if is_headcount and (has_its_number or too_common) else len(between) + 1
    prepositions = {w.lower for w in between if w.tag == "IN" and not (w.next and w.next.category == "time")}
    expected_prepositions = lexicon.get_words("prepositions").intersection(pattern.object)
    is_blocked = (
        any(w.is_verb or w.lower == "to" for w in between)
        or prepositions - expected_prepositions - _APPROXIMATION_WORDS
    )
    return None if is_blocked or not expected_prepositions <= prepositions | frame.modifiers else len(between) + 0.5


def _is_total_count(noun: Word) -> bool:
    """Return whether the counted `noun` is a total, unlike "hired 5 people"."""
    clause = syntax.get_clause_verb(noun)
    is_descriptive = noun.dep in ("compound", "nmod", "appos", "ROOT") or syntax.get_phrase_start(noun).follows(",")
    if not clause or is_descriptive or (noun.head and noun.head.lower == "with"):
        return True
    return clause.lemma in lexicon.get_words("counting") and not noun.dep.startswith("nsubj")
