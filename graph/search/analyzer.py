"""Text analysis for keyword search: stemmed words, intact identifiers, and bigrams for scripts without spaces."""

import re
import threading
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import Stemmer

from graph.text import fold_text

MAX_TERM_CHARS = 80
MAX_QUERY_TERMS = 64

_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
_LETTERS = rf"(?:[^\W_{_UNSPACED_SCRIPTS}]|[\u0300-\u036f\u0900-\u0963])++"  # includes combining marks, unlike \w
_TOKEN = re.compile(rf"[{_UNSPACED_SCRIPTS}]+|{_LETTERS}(?:(?:[-./@]|::?|_+){_LETTERS})*")
_WORD = re.compile(_LETTERS)
_PHRASE_UNIT = re.compile(rf"[{_UNSPACED_SCRIPTS}]|{_LETTERS}")
_IS_UNSPACED = re.compile(f"[{_UNSPACED_SCRIPTS}]").match
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_QUOTED_PHRASE = re.compile(r'["“„]([^"“”„]+)["”“]')
_IDENTIFIER = re.compile(r"_|::|@|[a-z]{2}[A-Z][a-z]|[a-z]{2}\.[a-z]{2}|\d{3}|\d\.\d+\.\d")
_STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could did do does for from had has have he her him his
    how i if in into is it its me my no not of on or our s she should so such than that the their them then there these
    they this those to was we were what when where which who whom why will with would you your""".split()  # noqa: SIM905
)
_STOP_WORD_PREFIX = " "  # prevents a stop word from colliding with another word's stem
_stemmers = threading.local()


@dataclass(frozen=True)
class ParsedQuery:
    weights: dict[str, float]
    """The weight of each scoring term. Stop words score only if the query has no other terms."""
    identifiers: list[str]
    """Terms such as `cve-2024-3094`. Passages that contain them rank above those that do not."""
    phrases: list[str]
    """The quoted phrases, normalized by `normalize_phrase`."""
    required_terms: list[str]
    """The terms of `phrases`."""


def count_terms(text: str) -> Counter[str]:
    return Counter([term for token in _TOKEN.findall(text) for term in _get_token_terms(token)])


def count_content_words(counts: Counter[str]) -> int:
    return sum(count for term, count in counts.items() if term[0] != _STOP_WORD_PREFIX)


def get_content_terms(text: str) -> frozenset[str]:
    """Return the terms of `text`, without stop words."""
    return frozenset(term for term in count_terms(text) if term[0] != _STOP_WORD_PREFIX)


def normalize_phrase(text: str) -> str:
    """Return the folded words of `text`, each delimited by spaces, so that `in` tests for a phrase."""
    return f" {' '.join(_PHRASE_UNIT.findall(fold_text(text)))} "


def parse_query(query: str) -> ParsedQuery:
    tokens = _TOKEN.findall(query)
    all_terms = list(dict.fromkeys(term for token in tokens for term in _get_token_terms(token)))
    scoring_terms = [term for term in all_terms if term[0] != _STOP_WORD_PREFIX] or all_terms
    # A single character or a compound adds little to its bigrams or parts, so it gets a lower weight.
    weights = {term: 0.3 if _is_redundant_term(term) else 1.0 for term in scoring_terms[:MAX_QUERY_TERMS]}
    identifiers = [_get_token_terms(token)[0] for token in tokens if _IDENTIFIER.search(token) and not token.isdigit()]
    phrases = [phrase for phrase in map(normalize_phrase, _QUOTED_PHRASE.findall(query)) if phrase.strip()]
    required_terms = dict.fromkeys(_get_token_terms(word)[0] for phrase in phrases for word in phrase.split())
    return ParsedQuery(
        weights, [term for term in weights if term in identifiers], phrases, list(required_terms)[:MAX_QUERY_TERMS]
    )


def find_match_spans(text: str, query: ParsedQuery) -> list[tuple[int, int]]:
    """Return the spans of the query's words in `text`, for highlighting."""
    units = _PHRASE_UNIT.finditer(text)
    return [unit.span() for unit in units if not query.weights.keys().isdisjoint(_get_token_terms(unit[0]))]


def _is_redundant_term(term: str) -> bool:
    return len(term) == 1 if _IS_UNSPACED(term) else not _WORD.fullmatch(term.lstrip(_STOP_WORD_PREFIX))


def _get_token_terms(token: str) -> tuple[str, ...]:
    return _analyze_token_cached(token) if len(token) <= 24 and token < "\u0e00" else _analyze_token(token)


def _analyze_token(token: str) -> tuple[str, ...]:
    """Return the terms of `token`: the complete token first, then its parts."""
    if _IS_UNSPACED(token):
        return (*token, *(token[i : i + 2] for i in range(len(token) - 1)))
    words = _WORD.findall(token)
    compound_terms = [fold_text(token)[:MAX_TERM_CHARS]] if len(words) > 1 else []
    camel_case_parts = [part for parts in map(_CAMEL_CASE_BOUNDARY.split, words) if len(parts) > 1 for part in parts]
    return (*compound_terms, *(_stem_word(fold_text(word)[:MAX_TERM_CHARS]) for word in words + camel_case_parts))


_analyze_token_cached = lru_cache(maxsize=1 << 16)(_analyze_token)  # long or unspaced tokens seldom repeat


def _stem_word(word: str) -> str:
    if not word or word in _STOP_WORDS:
        return _STOP_WORD_PREFIX + word
    if not hasattr(_stemmers, "english"):  # a Stemmer is not thread-safe
        _stemmers.english = Stemmer.Stemmer("english", 0)
    return str(_stemmers.english.stemWord(word))
