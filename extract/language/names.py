"""Find names: capitalized word sequences adjusted by spaCy's entity labels, and the knowledge base's names."""

import re
from collections.abc import Iterator

from extract.language import english, lexicon
from extract.language.state import PipelineState, Word, link_words
from extract.language.wordings import PatternIndex, get_pattern_index
from graph.text import fold_text

_CONTEXT_WORD_COUNT = 2
_MAX_KNOWN_NAME_WORDS = 7
_NAME_LABELS = ("PERSON", "ORG", "GPE", "LOC", "PRODUCT", "FAC", "NORP")
_SEGMENT_SEPARATORS = (":", '"', "“", "(", "-", "–", "—", ";")


def select_capitalized_windows(words: list[Word]) -> list[Word]:
    capitalized_indexes = [
        w.i for w in words if w.text != w.lower and (w.i or w.lower not in lexicon.get_words("function_words"))
    ]
    window_indexes = {
        i + step for i in capitalized_indexes for step in range(-_CONTEXT_WORD_COUNT, _CONTEXT_WORD_COUNT + 1)
    }
    return [word for word in words if word.i in window_indexes]


def mark_known_names(state: PipelineState) -> None:
    """Look up every word sequence that could be a name in one query, and mark those that exist."""
    runs = [list(_iter_possible_names(state, sentence.words)) for sentence in state.sentences]
    lookup_names = {name for sentence_runs in runs for name, _ in sentence_runs}
    countries = lexicon.get_inverted_table("countries")
    lookup_names |= {fold_text(countries[name]) for name in lookup_names if name in countries}
    state.known_classes = state.context.get_known_classes(lookup_names) if lookup_names else {}
    for sentence, sentence_runs in zip(state.sentences, runs, strict=True):
        runs_by_start = {
            run[0].i: run
            for name, run in sentence_runs
            if name in state.known_classes and _is_complete_name(state, run)
        }
        words, index = [], 0
        while index < len(sentence.words):
            run = runs_by_start.get(index)
            words.append(state.merge_words(run, "name") if run else sentence.words[index])
            index += len(run) if run else 1
        sentence.words = link_words(words)


def _iter_possible_names(state: PipelineState, words: list[Word]) -> Iterator[tuple[str, list[Word]]]:
    def is_name_boundary(word: Word) -> bool:
        return any(map(str.isalnum, word.text)) and (
            word.lower not in lexicon.get_words("function_words") or not word.text.islower()
        )

    boundary_flags = [is_name_boundary(word) for word in words]
    for first in range(len(words)):
        for last in range(first, min(first + _MAX_KNOWN_NAME_WORDS, len(words)) if boundary_flags[first] else 0):
            if words[last].text in (";", "?") or (last - first > 4 and words[first].text.islower()):
                break
            if boundary_flags[last]:
                yield fold_text(state.text[words[first].span[0] : words[last].span[1]]), words[first : last + 1]


def _is_complete_name(state: PipelineState, run: list[Word]) -> bool:
    """Return whether `run` is a whole name: known entities Jordan and Go must not match in "Michael Jordan" or "let's
    go".
    """
    first, last = run[0], run[-1]
    if len(run) == 1 and (
        first.lower in lexicon.get_words("function_words", "jobs")
        or (first.text.islower() and english.is_dictionary_word(first.lower))
    ):
        return False
    if last.next and last.next.text.isdigit() and len(last.next.text) != 4 and len(run) == 1:
        return False
    return not any(
        word
        and _is_capitalised(word)
        and word.lower not in lexicon.get_words("jobs", "ranks", "function_words", "openers", "honorifics")
        and not (word.i == 0 and english.is_verb(word.lower))
        and fold_text(word.text) not in state.known_classes
        for word in (first.previous, last.next)
    )


def mark_names(state: PipelineState) -> None:
    pattern_index = get_pattern_index(state.ontology)
    mid_sentence_words = {
        word.text for word in state.iter_words() if word.previous and not word.follows(*_SEGMENT_SEPARATORS)
    }
    for sentence in state.sentences:
        words, index = [], 0
        is_headline = _is_headline(sentence.words)
        while index < len(sentence.words):
            word = sentence.words[index]
            if run := _get_code_span(word):
                words.append(state.merge_words(run, "name"))
                index += len(run) + 2
                continue
            run = (
                _collect_name_words(word, pattern_index, is_headline)
                if _starts_name(word, pattern_index, mid_sentence_words, is_headline)
                else []
            )
            words.append(state.merge_words(run, "name") if run else word)
            index += len(run) or 1
        sentence.words = link_words([word for word in words if not _is_honorific(word)])


def _is_capitalised(word: Word) -> bool:
    text = word.text
    return (
        word.category == "word"
        and text != text.lower()
        and not word.lower.endswith("'d")
        and (word.lower not in lexicon.get_words("not_names") or (text == "I" and word.label == "PERSON"))
    )


def _is_honorific(word: Word) -> bool:
    precedes_name = (
        word.next is not None
        and word.next.text[0].isupper()
        and word.next.lower not in lexicon.get_inverted_table("kind_words")
    )
    return (
        precedes_name
        and word.text[0].isupper()
        and word.category == "word"
        and word.lower in lexicon.get_words("honorifics")
    )


def _is_headline(words: list[Word]) -> bool:
    """Return whether verbs and prepositions are capitalized too, which makes capitalization uninformative."""
    return (
        len(words) > 3
        and not any(word.text.islower() and len(word.text) > 3 for word in words)
        and (
            not any(
                word.text.islower() and word.lower in ("is", "was", "has", "led", "ran", "won", "met") for word in words
            )
        )
    )


def _is_headline_word(word: Word, pattern_index: PatternIndex) -> bool:
    inflected = english.lemmatize_verb(word.lower) != word.lower and not lexicon.get_inverted_table("kind_words").get(
        word.lower
    )
    return word.lower in lexicon.get_words("function_words") or (
        inflected and english.lemmatize_verb(word.lower) in pattern_index.verbs
    )


def _get_code_span(word: Word) -> list[Word]:
    run: list[Word] = []
    inner = word.next if word.text == "`" else None
    while inner and inner.text != "`" and len(run) < 6:
        run.append(inner)
        inner = inner.next
    return run if inner and inner.text == "`" else []


def _starts_name(word: Word, pattern_index: PatternIndex, mid_sentence_words: set[str], is_headline: bool) -> bool:
    next_word = word.next
    if word.category == "time":  # the 2024 Budget
        precedes_capitalized_noun = (
            next_word
            and _is_capitalised(next_word)
            and english.is_noun(next_word.lower)
            and not next_word.lower.startswith("series")
        )
        return bool(precedes_capitalized_noun and word.text.isdigit() and (word.i == 0 or word.follows("the", "our")))
    if not _is_capitalised(word) or _is_honorific(word) or (is_headline and _is_headline_word(word, pattern_index)):
        return False
    is_multiword = bool(next_word and (_is_capitalised(next_word) or next_word.text == "&"))
    if word.lower.startswith("series "):
        return False
    if word.lower in lexicon.get_words("function_words"):
        return (word.lower in ("will", "per") and word.label == "PERSON") or (
            word.text in ("US", "IT", "WHO") and not is_headline
        )
    if word.lower in lexicon.get_words("former", "participle_tails", "acronyms") and not is_multiword:
        return False
    if word.previous and (not word.follows(*_SEGMENT_SEPARATORS) or word.previous.follows("ex")):
        return is_multiword or english.lemmatize_noun(word.lower) not in pattern_index.nouns
    return _is_sentence_initial_name(word, pattern_index, is_multiword, word.text in mid_sentence_words)


def _is_sentence_initial_name(
    word: Word, pattern_index: PatternIndex, is_multiword: bool, occurs_mid_sentence: bool
) -> bool:
    lower = word.lower
    if lower in lexicon.get_words("openers", "imperatives") and word.label != "PERSON":
        return False
    if lower in lexicon.get_words("openers") or lower.startswith(("co-", "ex-")):
        return False
    if not word.text.istitle() or not english.is_dictionary_word(lower):
        return not (lower.endswith("ed") and english.lemmatize_verb(lower) in pattern_index.verbs)
    if (
        word.next
        and _is_name_number(word.next)
        and english.is_noun(lower)
        and english.lemmatize_noun(lower) not in pattern_index.nouns
    ):
        return not english.is_past_form(lower)
    if english.lemmatize_verb(lower) != lower and english.is_verb(lower) and not lower.endswith("s"):
        is_organization_prefix = (
            is_multiword and word.label == "ORG" and english.lemmatize_verb(lower) not in pattern_index.verbs
        )
        return occurs_mid_sentence or (
            is_organization_prefix and english.lemmatize_verb(lower) not in lexicon.get_words("passing")
        )
    if english.lemmatize_noun(lower) in pattern_index.nouns or (
        lower.endswith("s") and english.lemmatize_verb(lower) in pattern_index.verbs
    ):
        return is_multiword and word.label == "ORG" and not lower.endswith("s")
    if lower.endswith("ly") and english.is_adverb(lower) and not english.is_noun(lower):
        return False
    next_word = word.next
    precedes_verb = (
        next_word is not None
        and next_word.category == "word"
        and next_word.lower not in lexicon.get_words("prepositions")
        and next_word.text != ":"
    )
    return is_multiword or occurs_mid_sentence or (word.label in _NAME_LABELS and precedes_verb and lower != "new")


def _collect_name_words(first: Word, pattern_index: PatternIndex, is_headline: bool) -> list[Word]:
    run = [first]
    while next_words := _get_name_continuation(run):
        if is_headline and _is_headline_word(next_words[-1], pattern_index):
            break
        run += next_words
    return run


def _get_name_continuation(run: list[Word]) -> list[Word]:
    last, word = run[-1], run[-1].next
    if not word:
        return []
    if _is_capitalised(word):
        is_demonym = " ".join(part.lower for part in run) in lexicon.get_inverted_table("countries")
        is_separate_name = is_demonym and (
            word.label != last.label or word.lower in lexicon.get_inverted_table("countries")
        )
        is_separate_name = is_separate_name or (
            last.label in ("GPE", "ORG", "NORP")
            and word.label == "PERSON"
            and len(run) > 1
            and bool(word.next and word.next.label == "PERSON")
        )
        is_function_word = (
            word.lower in lexicon.get_words("function_words") and len(word.text) > 1 and word.label != last.label
        )
        return [] if is_separate_name or is_function_word or _is_honorific(word) else [word]
    if _is_name_number(word) or (
        word.text in ("+", "#", "!") and word.span[0] == last.span[1] and word.precedes("+", "is")
    ):
        return [word]
    following = word.next
    if following and word.text == "," and following.lower in lexicon.get_words("name_tails"):
        return [word, following]
    if nickname := _get_nickname_words(word):
        return nickname
    connector = [word]
    if (
        following
        and following.lower in ("the", "la", "der", "den", "los")
        and word.lower in lexicon.get_words("name_links") | {"for"}
    ):
        connector, following = [word, following], following.next
    if following and _is_capitalised(following) and _is_name_connector(run, word, following):
        return [*connector, following]
    return []


def _get_nickname_words(opening_bracket: Word) -> list[Word]:
    """Return the words from `opening_bracket` to the end of a name such as William (Billy) Franklin."""
    run = [opening_bracket]
    while len(run) < 4 and run[-1].next:
        run.append(run[-1].next)
    is_bracketed = len(run) == 4 and opening_bracket.text in '("“' and run[2].text in ')"”'
    return run if is_bracketed and run[1].text.istitle() and _is_capitalised(run[3]) else []


def _is_name_connector(run: list[Word], connector: Word, following: Word) -> bool:
    is_same_entity = bool(connector.label) and connector.label == run[-1].label == following.label
    is_institution = run[-1].lower in lexicon.get_words("institutions")
    if connector.lower == "of":
        return (is_institution and run[-1].lower != "board") or (
            is_same_entity and connector.label not in ("ORG", "PERSON")
        )
    if connector.lower == "for":
        return is_institution and is_same_entity
    if connector.lower == "and":
        inside_institution = any(word.lower in ("of", "for") for word in run) and english.is_dictionary_word(
            following.lower
        )
        return is_same_entity and (
            inside_institution
            or (len(run) == 1 and connector.label == "GPE")
            or following.lower in ("sons", "company", "co.")
        )
    if connector.lower == "'s":
        return following.lower in lexicon.get_words("institutions") or (
            is_same_entity and english.is_noun(run[-1].lower) and len(run) == 1
        )
    if connector.text in ("/", "-", "–", "."):
        return connector.text != "/" and run[-1].span[1] == connector.span[0] and connector.span[1] == following.span[0]
    return connector.lower in lexicon.get_words("name_links")


def _is_name_number(word: Word) -> bool:
    """Return whether the number is part of a name: true in "Room 101" and "Python 3.12", false in "Acme 40 staff"."""
    if word.category == "time" or not re.fullmatch(r"v?\d+(?:\.[\dx]+)*", word.text):
        return False
    next_word = word.next
    is_count = (
        next_word
        and next_word.text.islower()
        and (
            next_word.lower in ("people", "staff")
            or (english.lemmatize_noun(next_word.lower) != next_word.lower and not english.is_verb(next_word.lower))
        )
    )
    return not is_count
