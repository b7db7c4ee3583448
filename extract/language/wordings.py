"""Compile an ontology's labels and example phrases to patterns that match predicate frames.

"is employed by" becomes the verb `employ`, from its object to its subject; "sits on the board of" the verb `sit`, from
its subject along `on`, `board`, `of`; and "has a budget of" the noun `budget`, from its owner.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from extract.language import english, lexicon
from extract.language.glossary import normalize_label
from graph.model.ontology import Ontology, Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY

type SlotPath = tuple[str, ...]

FALLBACK_RANK = 60
"""The rank of a pattern that does not come from the ontology's own phrases."""

_DETERMINERS = {"a", "an", "the", "its", "their", "his", "her"}
_COPULAS = {"is", "was", "are", "were", "be", "been", "became"}
_HAVE_FORMS = {"has", "had", "have"}


@dataclass(frozen=True)
class PhrasePattern:
    predicate: Predicate
    phrase: str
    head: str
    subject: SlotPath
    object: SlotPath
    is_nominal: bool = False
    modifiers: frozenset[str] = frozenset()
    is_ending: bool = False
    rank: int = 0
    """The phrase's index among its predicate's phrases. If two predicates share a phrase, the lower rank wins."""


@dataclass(frozen=True)
class PatternIndex:
    ontology: Ontology
    verbs: dict[str, list[PhrasePattern]] = field(default_factory=dict)
    nouns: dict[str, list[PhrasePattern]] = field(default_factory=dict)
    phrases: dict[str, tuple[int, Predicate]] = field(default_factory=dict)

    def find_predicate(self, phrase: str) -> Predicate | None:
        """Return the predicate that a `phrase` such as "works at" denotes in this ontology."""
        return self.phrases[phrase][1] if phrase in self.phrases else None


@lru_cache(maxsize=32)
def get_pattern_index(ontology: Ontology) -> PatternIndex:
    pattern_index = PatternIndex(ontology)
    distinct_patterns: dict[tuple[object, ...], PhrasePattern] = {}
    for pattern in _iter_patterns(ontology, pattern_index.phrases):
        distinct_patterns.setdefault(
            (
                pattern.predicate.key,
                pattern.head,
                pattern.is_nominal,
                pattern.subject,
                pattern.object,
                pattern.modifiers,
            ),
            pattern,
        )
    for pattern in distinct_patterns.values():
        (pattern_index.nouns if pattern.is_nominal else pattern_index.verbs).setdefault(pattern.head, []).append(
            pattern
        )
    starters = STARTER_ONTOLOGY.predicates
    for verb, synonyms in lexicon.get_table("synonyms").items():
        custom_patterns = [
            w
            for synonym in (verb, *synonyms)
            for w in pattern_index.verbs.get(synonym, ())
            if w.predicate.key not in starters
        ]
        for missing_verb in {verb, *synonyms} - pattern_index.verbs.keys() if custom_patterns else ():
            pattern_index.verbs[missing_verb] = [
                replace(w, head=missing_verb, phrase=f"{missing_verb} as {w.phrase}") for w in custom_patterns
            ]
    return pattern_index


def _iter_patterns(
    ontology: Ontology, predicates_by_phrase: dict[str, tuple[int, Predicate]]
) -> Iterator[PhrasePattern]:
    by_head: dict[str, list[PhrasePattern]] = defaultdict(list)
    for term in ontology.predicates.values():
        if not term.accepted and not term.mapped_to:
            continue
        predicate = ontology.get_canonical_predicate(term.key)
        label = normalize_label(term.label)
        for rank, phrase in enumerate([*(phrase.lower() for phrase in term.phrases), label]):
            if phrase not in predicates_by_phrase or rank < predicates_by_phrase[phrase][0]:
                predicates_by_phrase[phrase] = rank, predicate
            pattern = _compile_phrase(predicate, phrase, rank)
            if pattern and not (phrase is label and pattern.head in {w.head for w in by_head[term.key]}):
                by_head[term.key].append(pattern)
                yield pattern
                yield from _iter_pattern_variants(pattern)
                if (
                    phrase is label
                    and english.is_past_form(label.split()[0])
                    and (passive := _compile_phrase(predicate, f"is {label}", rank))
                ):
                    yield passive  # "licensed under" can be active or passive
    for rank, (ended_phrase, phrases) in enumerate(lexicon.get_table("endings").items()):
        for phrase in phrases if ended_phrase in predicates_by_phrase else ():
            if pattern := _compile_reversible_phrase(predicates_by_phrase[ended_phrase][1], phrase, rank):
                yield replace(pattern, is_ending=True)
    tools = [f"has {tool}" for tool in sorted(lexicon.get_words("tools"))]
    for canonical_phrase, phrases in [*lexicon.get_table("paraphrases").items(), ("uses", tools)]:
        for phrase in phrases if canonical_phrase in predicates_by_phrase else ():
            if pattern := _compile_reversible_phrase(predicates_by_phrase[canonical_phrase][1], phrase, FALLBACK_RANK):
                yield pattern
                yield from _iter_pattern_variants(pattern)


def _compile_reversible_phrase(predicate: Predicate, phrase: str, rank: int) -> PhrasePattern | None:
    pattern = _compile_phrase(predicate, phrase.lower(), rank)
    return replace(pattern, subject=pattern.object, object=pattern.subject) if pattern and "~" in phrase else pattern


def _compile_phrase(predicate: Predicate, phrase: str, rank: int) -> PhrasePattern | None:
    words = [word for word in re.findall(r"[\w.-]+", phrase) if word not in _DETERMINERS]
    prepositions = lexicon.get_words("prepositions")
    if not words:
        return None
    auxiliary = words.pop(0) if len(words) > 1 and words[0] in _COPULAS | _HAVE_FORMS else ""
    first, rest = words[0], _compile_slot_path(words[1:])
    default_pattern = PhrasePattern(predicate, phrase, english.lemmatize_verb(first), ("subj",), rest, rank=rank)
    if first in prepositions or (first == "back" and auxiliary in _COPULAS):
        return replace(default_pattern, head="be", object=_compile_slot_path(words))
    is_single_head = len(words) == 1 or words[1] in prepositions
    if english.is_past_form(first) and (auxiliary in _COPULAS or words[-1] == "by"):
        by_agent = rest[-1] == "by"
        return replace(default_pattern, subject=("obj",), object=(*rest[:-1], "subj") if by_agent else rest)
    is_inflected = english.is_past_form(first) or (english.is_verb(first) and english.lemmatize_verb(first) != first)
    is_only_verb = (
        english.is_verb(first) and not english.is_noun(first) and not english.is_adjective(first) and is_single_head
    )
    is_modifier = (
        not is_single_head and words[-1] not in prepositions and first.endswith(("ed", "ing")) and not predicate.phrases
    )
    if not auxiliary and (is_inflected or is_only_verb) and not is_modifier:  # "founding date" is not a verb
        return default_pattern
    if auxiliary in _COPULAS and first.endswith("ing") and is_inflected and is_single_head:
        return default_pattern
    return _compile_noun_pattern(
        default_pattern,
        words,
        is_possessive=auxiliary in _HAVE_FORMS or (not auxiliary and words[-1] not in prepositions),
    )


def _compile_noun_pattern(default_pattern: PhrasePattern, words: list[str], is_possessive: bool) -> PhrasePattern:
    """Compile a noun that the subject is ("is CEO of") or, if `is_possessive`, has ("has a budget of", "director")."""
    prepositions = lexicon.get_words("prepositions")
    preposition = words.pop() if words[-1] in prepositions and len(words) > 1 else "of"
    head_end = next((n for n, word in enumerate(words) if n and word in prepositions), len(words))
    head = english.lemmatize_noun(words[head_end - 1])
    modifiers = frozenset(map(english.lemmatize_noun, words)) - prepositions - {head}
    subject, target = (
        (("of",), ("self" if preposition in ("of", "as") else preposition,))
        if is_possessive
        else (("self",), (preposition,))
    )
    return replace(default_pattern, head=head, is_nominal=True, modifiers=modifiers, subject=subject, object=target)


def _compile_slot_path(words: list[str]) -> SlotPath:
    """Return the steps from a verb to the object. "Decided to use" goes through `use` to its object."""
    prepositions = lexicon.get_words("prepositions")
    steps = [
        word if word in prepositions else "<amount>" if word == "amount" else english.lemmatize_noun(word)
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if not (word == "to" and english.is_verb(following) and words[0] == "to" and following != "board")
    ]
    return (*steps, "obj") if not steps or steps[-1] not in prepositions else tuple(steps)


def _iter_pattern_variants(pattern: PhrasePattern) -> Iterator[PhrasePattern]:
    """Yield derived patterns: "moved from" for "moved to", and "is the maker of" for "makes"."""
    if pattern.is_nominal:
        for verb in (
            _derive_source_verbs(pattern.head) if not pattern.modifiers and not pattern.predicate.datatype else ()
        ):
            paths = (("subj",), ("obj",)) if pattern.subject == ("self",) else (("obj",), ("subj",))
            if not pattern.predicate.phrases:
                yield replace(
                    pattern, head=verb, is_nominal=False, subject=paths[0], object=paths[1], rank=FALLBACK_RANK
                )
        return
    if pattern.head in lexicon.get_words("moving") and pattern.object[-1] == "to":
        for source_preposition in ("from", "off"):
            yield replace(
                pattern,
                object=(*pattern.object[:-1], source_preposition),
                is_ending=True,
                phrase=pattern.phrase[:-2] + source_preposition,
            )
    if (
        pattern.predicate.datatype
        or len(pattern.object) > 1
        or pattern.rank == FALLBACK_RANK
        or len(pattern.predicate.phrases) > 4
    ):
        return
    subject_path, object_path = ("subj",), ("obj",)
    for noun in _derive_agent_nouns(pattern.head) if subject_path in (pattern.subject, pattern.object) else ():
        subject, target = (
            ("self",) if path == subject_path else ("of",) if path == object_path else path
            for path in (pattern.subject, pattern.object)
        )
        yield replace(pattern, head=noun, is_nominal=True, subject=subject, object=target, rank=FALLBACK_RANK)


def _derive_agent_nouns(verb: str) -> list[str]:
    stem = verb.removesuffix("e")
    nouns = (stem + "er", stem + "or", stem[:-1] + "ier", stem + stem[-1:] + "er", verb)
    return [noun for noun in nouns if english.is_noun(noun)][:1] + ([verb] if verb.endswith("or") else [])


def _derive_source_verbs(noun: str) -> list[str]:
    stems = (noun[:-1], noun[:-2], noun[:-2] + "e", noun[:-3] + "y", noun) if noun.endswith(("er", "or")) else ()
    return [stem for stem in stems if english.is_verb(stem) and english.lemmatize_verb(stem) == stem][:1]
