"""Build frames for each relational noun: who is the CFO (`self`), and of what (`of`).

A noun gets one frame per construction that could supply its argument, best first. The first that matches is used.
"""

from collections.abc import Iterator
from dataclasses import replace

from extract.language import english, lexicon, syntax
from extract.language.clauses import get_verb_slots
from extract.language.holders import ArgumentBinding, iter_argument_bindings
from extract.language.owners import get_noun_slots
from extract.language.state import PipelineState, PredicateFrame, Word
from extract.language.titles import is_job
from extract.language.wordings import get_pattern_index


def build_noun_frames(state: PipelineState) -> None:
    noun_patterns = get_pattern_index(state.ontology).nouns
    for sentence in state.sentences:
        for word in sentence.words:
            if word.category not in ("word", "title"):
                continue
            has_pattern = word.category == "word" and not word.is_verb and word.lemma in noun_patterns
            if (word.dep == "poss" and word.lemma in ("master", "bachelor")) or (
                word.dep == "compound"
                and word.head
                and word.head.lemma in noun_patterns
                and word.category == "word"
                and word.head.lemma not in lexicon.get_words("carriers")
            ):
                continue
            if _is_favourite(word):
                sentence.frames += (replace(frame, lemma="favorite") for frame in _iter_noun_frames(word))
            elif (
                has_pattern
                or is_job(word)
                or (word.dep == "attr" and word.category == "word" and word.precedes("of", "for", "to"))
            ):
                sentence.frames += _iter_noun_frames(word)


def _is_favourite(noun: Word) -> bool:
    of_choice = noun.next and noun.precedes("of") and noun.next.precedes("choice")
    return bool(of_choice) or any(
        child.lower in ("preferred", "favorite", "favourite") for child in noun.get_children("amod")
    )


def _iter_noun_frames(noun: Word) -> Iterator[PredicateFrame]:
    slots, modifiers = get_noun_slots(noun), _get_modifiers(noun)
    is_former = not modifiers.isdisjoint(lexicon.get_words("former")) or noun.lower.startswith("ex-")
    preceding_word = syntax.get_phrase_start(noun).previous
    is_former = is_former or bool(
        preceding_word
        and (
            preceding_word.lower in lexicon.get_words("formerly")
            or (preceding_word.lower == "recently" and preceding_word.follows("until"))
        )
    )
    for binding in [*iter_argument_bindings(noun), ArgumentBinding("alone", [])]:
        clause_slots = (
            {preposition: words for preposition, words in get_verb_slots(binding.clause).items() if preposition != "of"}
            if binding.shape in ("had", "equation") and binding.clause
            else {}
        )
        merged_slots = clause_slots | slots | {"self": binding.arguments}
        merged_slots["of"] = [
            word
            for word in (*slots.get("of", ()), *binding.owners, *_find_owner_after_comma(noun))
            if word not in binding.arguments
        ]
        frame = PredicateFrame(
            noun,
            noun.lemma,
            merged_slots,
            True,
            modifiers,
            binding.clause,
            binding.is_ending or (is_former and not binding.is_successor),
            binding.shape,
        )
        if binding.shape == "had" and binding.clause and binding.clause.lemma in lexicon.get_words("moving"):
            owners = binding.owners or slots.get("of", [])
            yield replace(frame, slots={"of": owners, "in": merged_slots.get("from", [])}, is_ending=True)
            yield replace(frame, slots={"of": owners, "in": merged_slots.get("to", [])})
        else:
            yield frame


def _find_owner_after_comma(noun: Word) -> list[Word]:
    """Return the owner in "Jane Doe, CTO, Acme" and "CTO @ Acme"."""
    name = noun.next.next if noun.next and noun.precedes(",", "@") else noun.next
    return [name] if name and name.category == "name" and is_job(noun) else []


def _get_modifiers(noun: Word) -> frozenset[str]:
    modifier_words = [
        word for child in noun.get_children("amod", "compound", "nmod", "det") for word in syntax.get_subtree(child)
    ]
    if noun.dep == "conj" and noun.head and not noun.get_children("det", "amod"):
        modifier_words += noun.head.get_children("amod")
    modifier_words += [
        word
        for preposition, word in syntax.iter_prepositional_objects(noun, include_nested=False)
        if preposition == "of"
    ]
    previous_word = noun.previous
    while previous_word and (
        previous_word.category == "name"
        or previous_word.text == "-"
        or previous_word.lower in lexicon.get_words("former")
    ):
        modifier_words.append(previous_word)
        previous_word = previous_word.previous
    parts = [
        part for word in (noun, *modifier_words) if word.category in ("word", "title") for part in word.lower.split()
    ]
    return frozenset(token for part in parts for token in (english.lemmatize_noun(part), *part.split("-")[:-1]))
