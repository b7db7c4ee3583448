"""Split a text into sentences of words, and detect whether it is English."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from runpy import run_path

from extract.language import english, lexicon
from extract.language.state import PipelineState, Sentence, Word, link_words

MAX_SENTENCE_WORDS = 150
"""Longer sentences are split, since the processing time is quadratic in the number of names."""

_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "tr", "id", "fi", "cs", "ro")
_BULLET = re.compile(r"[-*•–>#|]+|\d\d?[.)]")
_FIELD_KEY = re.compile(r"[A-Z][\w-]*(?: [\w-]+){0,2}: ")
_DECORATION = re.compile(r"[*_#>•~]+|[^\w\x20-\x7e€£¥₹–—‘’“”→]+")
_CLOSING_PUNCTUATION = (")", '"', "”", "’", "'", ".", "!", "?")
_DOTTED_ABBREVIATIONS = ("inc.", "ltd.", "corp.", "co.", "u.s.", "etc.", "jr.", "d.c.", "s.a.", "u.k.")


def split_sentences(state: PipelineState, tokens: Iterable[Word]) -> None:
    for words in _iter_sentences(state.text, list(tokens)):
        span = words[0].span[0], words[-1].span[1]
        words = words[1:] if _BULLET.fullmatch(words[0].text) else words
        if words and re.fullmatch(r"[A-Z]\.", (last := words[-1]).text):  # "... depends on Service B."
            words[-1] = Word(last.text[0], (last.span[0], last.span[0] + 1))
        content_words = [word for word in words if not _DECORATION.fullmatch(word.text)]
        content_words = [
            w
            for w in link_words(content_words)
            if not (w.text == "." and w.next and w.follows(*lexicon.get_inverted_table("short_forms")))
        ]
        for word in content_words:
            word.lower = lexicon.get_inverted_table("short_forms").get(word.text, word.lower)
        if content_words:
            state.sentences.append(Sentence(span, link_words(content_words)))
    flagged_sentences = [(sentence, _is_foreign(sentence.words)) for sentence in state.sentences]
    state.is_english = 2 * sum(len(s.words) for s, is_foreign in flagged_sentences if is_foreign) <= sum(
        len(s.words) for s, _ in flagged_sentences
    )
    state.sentences = [sentence for sentence, is_foreign in flagged_sentences if state.is_english and not is_foreign]


def _iter_sentences(text: str, tokens: list[Word]) -> Iterator[list[Word]]:
    words: list[Word] = []
    for word in tokens:
        if words and (len(words) >= MAX_SENTENCE_WORDS or _starts_sentence(text, words, word)):
            yield words
            words = []
        words.append(word)
    if words:
        yield words


def _starts_sentence(text: str, words: list[Word], word: Word) -> bool:
    last = words[-1]
    gap = text[last.span[1] : word.span[0]]
    if "\n" in gap:
        line = text[text.rfind("\n", max(last.span[1] - 200, 0), last.span[1]) + 1 : last.span[1]][-200:]
        is_unfinished = last.lower in lexicon.get_words("function_words") or last.text == ","
        is_wrapped = is_unfinished or (len(line) > 60 and not _BULLET.match(line.lstrip()))
        is_continuation = is_wrapped or (word.text[0].islower() and not line.lstrip()[:1].islower())
        if (
            gap.count("\n") > 1
            or _FIELD_KEY.match(text, word.span[0])
            or _BULLET.fullmatch(word.text)
            or not is_continuation
        ):
            return True
    if not gap and word.text in _CLOSING_PUNCTUATION:
        return False
    if last.lower in _DOTTED_ABBREVIATIONS:
        return word.text.istitle() and word.lower in lexicon.get_words("function_words")
    if last.text in _CLOSING_PUNCTUATION[:5] and len(words) > 1:
        last = words[-2]
    if last.text == "." and len(words) > 1 and len(words[-2].text) <= 4 and word.text[0].isdigit():
        return False  # Sept. 4, approx. 40
    if (
        last.text == "."
        and len(words) > 1
        and words[-2].text in lexicon.get_inverted_table("short_forms")
        and word.text.islower()
    ):
        return False
    return last.text in (".", "!", "?")


@cache
def _load_foreign_stop_words() -> frozenset[str]:
    """Load spaCy's stop word lists by path.

    Importing them would also build each language's tokenizer, which takes seconds.
    """
    stop_word_lists = (
        run_path(str(files("spacy") / "lang" / code / "stop_words.py"))["STOP_WORDS"] for code in _LANGUAGES
    )
    return frozenset(word for stop_words in stop_word_lists for word in stop_words) - lexicon.get_words(
        "function_words"
    )


def _is_foreign(words: list[Word]) -> bool:
    """Return whether `words` are not English. Only lowercase words count, since names are language-independent."""
    lowercase_words = [
        w.lower for w in words if not w.text[0].isupper() and any(map(str.isalpha, w.text)) and not _is_name_particle(w)
    ]
    lowercase_words = [word for word in lowercase_words if word not in lexicon.get_words("openers")]
    english_words = [
        w
        for w in lowercase_words
        if w in lexicon.get_words("function_words") or (len(w) > 3 and english.is_dictionary_word(w))
    ]
    foreign_score = sum(_score_foreign_word(word) for word in lowercase_words if word not in english_words)
    is_clearly_english = foreign_score < 4 and not {"the", "and", "with", "is", "of"}.isdisjoint(lowercase_words)
    return foreign_score > max(len(english_words), 1) and not is_clearly_english


def _is_name_particle(word: Word) -> bool:
    particles = lexicon.get_words("name_links")
    if word.lower not in particles:
        return False
    neighbors = (
        next((w for w in side if w.lower not in particles), None)
        for side in (word.iter_preceding(), word.iter_forward())
    )
    return all(side and side.text[0].isupper() for side in neighbors)


def _score_foreign_word(word: str) -> float:
    """Score `word` as foreign.

    A run in a non-Latin script counts as several words, since some scripts have no spaces.
    """
    if any(letter > "\u024f" and letter.isalpha() for letter in word):
        return len(word) / 2
    return word in _load_foreign_stop_words() or not word.isascii()
