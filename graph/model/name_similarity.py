"""Name similarity scores, and the blocking keys that similar names share."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from rapidfuzz.distance import OSA

from graph.text import fold_text


def _parse_synonyms(groups: str) -> dict[str, str]:
    return {word: group.split()[0] for group in groups.split(",") for word in group.split()}


_LEGAL_FORMS = _parse_synonyms(
    """inc incorporated corp corporation, co company, ltd limited, llc, llp, lp, plc, pty, pte, pvt private, gmbh, ug,
    ag aktiengesellschaft, kg, kgaa, se, sa, sas, sarl, srl, spa, sl, bv, nv, ab aktiebolag, as asa, aps, oy oyj, kk,
    ooo ооо, oao оао, zao зао, pao пао, ao ао, тов, тоо, jsc pjsc ojsc cjsc, bhd, sdn, ltda, sasu, eurl, snc, sprl, pt,
    tbk, persero, cv, uab, sia"""
)
LEGAL_FORM_WORDS = frozenset(_LEGAL_FORMS)
_TITLES = _parse_synonyms("mr sir, mrs ms miss dame, dr prof professor")
LEADING_LEGAL_FORMS = frozenset(
    _parse_synonyms(
        """ooo ооо oao оао zao зао pao пао ao ао тов тоо jsc pjsc ojsc cjsc llc llp pt cv sarl sas sasu eurl snc sprl
        srl uab sia ab oy nv bv gmbh"""
    )
)
"""The folded legal forms that may precede a name, as in "PT Bank Mandiri" or "OOO Romashka"."""
_STOP_WORDS = {"the", "of", "and", "for"}
_NUMBER_WORDS = _parse_synonyms(
    "ii, iii, iv, vi, vii, viii, ix, xi, xii, jr junior, sr senior, 1 one first, 2 two second, 3 three third, "
    "4 four fourth, 5 five fifth"
)
_SHORT_SIDE, _EQUAL_SIDE, _LONG_SIDE = -1, 0, 1
_WORD = re.compile(r"\d+|[^\W\d_]+[+#]*")
_PHONETIC_TABLE = str.maketrans("cqzwj", "kksvi", "aeiouyhаеиоуыэюяьъіїєαεηιουω")
_REPEATED_CHARACTERS = re.compile(r"(.)\1+")


class ParsedName(NamedTuple):
    words: tuple[str, ...]
    numbers: tuple[str, ...]
    """Tokens that distinguish the members of a series: 101, 2024, III, Jr."""
    forms: frozenset[str]
    """Legal forms and titles."""
    acronyms: frozenset[str]
    """Acronyms with and without stop words and the legal form."""


class NameSimilarity(NamedTuple):
    score: float
    reason: str


EXACT_MATCH = NameSimilarity(1.0, "the same name")
MIN_DUPLICATE_SCORE = 0.75
"""The lowest score at which two entities are suggested for review."""


@lru_cache(maxsize=1 << 12)
def parse_name(name: str) -> ParsedName:
    text = fold_text(name).replace("'", "")
    all_words = _WORD.findall(text)
    words = _strip_forms(all_words)
    forms = frozenset(_LEGAL_FORMS.get(word) or _TITLES.get(word, "") for word in all_words if word not in words) - {""}
    if len(words) > 1 and "," in text:  # "Surname, Given names"
        surname_length = len(_WORD.findall(text.partition(",")[0]))
        words = words[surname_length:] + words[:surname_length]
    numbers = tuple([_NUMBER_WORDS.get(w) or w.lstrip("0") for w in words if w in _NUMBER_WORDS or w.isdecimal()])
    if numbers:
        words = [word for word in words if not (word in _NUMBER_WORDS or word.isdecimal())]
    content_words = [word for word in words if word not in _STOP_WORDS] or words
    acronyms = (
        {"".join([word[0] for word in word_list]) for word_list in (content_words, words, all_words)}
        if len(content_words) > 1
        else set()
    )
    if all(len(word) == 1 for word in content_words):  # I.B.M.
        content_words, acronyms = ["".join(content_words) or ("" if numbers else text)], set()
    return ParsedName(tuple(content_words), numbers, forms, frozenset(acronyms))


def get_blocking_keys(name: str) -> set[tuple[int, int]]:
    """Return `(key, side)` pairs.

    An equal-side key matches equal-side keys, and a short form matches its long forms.
    """
    words, numbers, _, acronyms = parse_name(name)
    full_words = [word for word in words if len(word) > 1] or list(words)
    phonetic_codes = [_get_phonetic_code(word) for word in full_words]
    keys = [("".join(sorted(phonetic_codes)), _EQUAL_SIDE), (_get_phonetic_code("".join(words)), _EQUAL_SIDE)]
    if len(full_words) > 2:
        keys.append(("".join(sorted((phonetic_codes[0], phonetic_codes[-1]))), _EQUAL_SIDE))
    if len(words) == 1:
        keys.append((f"={words[0]}", _SHORT_SIDE))
    elif len(full_words) == 1:
        keys.append((f"{next(word for word in words if len(word) == 1)}.{full_words[0]}", _SHORT_SIDE))
    else:
        keys += [
            (f"{words[0][0]}.{full_words[-1]}", _SHORT_SIDE if len(words[0]) == 1 else _LONG_SIDE),
            (f"={full_words[0]}", _LONG_SIDE),
        ]
        keys += [(f"={acronym}", _LONG_SIDE) for acronym in acronyms if len(acronym) > 2]
    series = " ".join(numbers)
    return {(_hash_key(f"{key} {series}"), side) for key, side in keys}


def compare_names(first: str, second: str) -> NameSimilarity | None:
    """Return the similarity of two names, or None if they are dissimilar or differ in a distinguishing token."""
    if fold_text(first) == fold_text(second):
        return EXACT_MATCH
    shorter, longer = sorted((parse_name(first), parse_name(second)), key=lambda name: (len(name.words), name.words))
    similarity = _compare_words(shorter, longer) if shorter.numbers == longer.numbers else None
    if similarity is None:
        return None
    if shorter.forms and longer.forms and shorter.forms.isdisjoint(longer.forms):
        return NameSimilarity(min(similarity.score, 0.7), "another legal form or title")
    return similarity


def find_best_similarity(first_names: Sequence[str], second_names: Iterable[str]) -> NameSimilarity | None:
    return max(
        filter(None, (compare_names(first, second) for second in second_names for first in first_names)), default=None
    )


def _compare_words(short: ParsedName, long: ParsedName) -> NameSimilarity | None:
    if "".join(short.words) == "".join(long.words):
        return NameSimilarity(0.95, "the same but for punctuation, a title or a legal form")
    if sorted(short.words) == sorted(long.words):
        return NameSimilarity(0.9, "the same words in another order")
    if len(short.words) == 1 and short.words[0] in long.acronyms:
        return NameSimilarity(0.8 if len(short.words[0]) > 2 else 0.6, "an acronym")

    unmatched_words, extra_words = list(short.words), list(long.words)
    exact_matches, misspellings, initials = (
        _pop_matching_words(unmatched_words, extra_words, is_match)
        for is_match in (str.__eq__, _is_misspelling, _is_initial)
    )
    if unmatched_words or not any(len(word) > 1 for word in exact_matches + misspellings):
        return None
    outer_words = long.words[0], long.words[-1]
    # A trailing letter, as in "Benfica B", identifies another member of a series and is not a middle initial.
    if outer_words[1] in extra_words or any(
        len(word) > 1 and (len(short.words) == 1 or word in outer_words) for word in extra_words
    ):
        return None if misspellings or initials else NameSimilarity(0.6, "part of the name")
    if misspellings:
        is_single_long_word = len(short.words) == 1 and len(misspellings[0]) > 7
        return NameSimilarity(
            0.78 if is_single_long_word or (exact_matches and not initials) else 0.65, "another spelling"
        )
    if initials:
        return NameSimilarity(0.8, "initials")
    return (
        NameSimilarity(0.82, "a middle name or initial")
        if len(short.words) > 1
        else NameSimilarity(0.6, "part of the name")
    )


def _pop_matching_words(
    first_words: list[str], second_words: list[str], is_match: Callable[[str, str], bool]
) -> list[str]:
    """Remove matching words from both lists, and return the shorter word of each pair."""
    matched_words = []
    for word in first_words.copy():
        if match := next((candidate for candidate in second_words if is_match(word, candidate)), None):
            first_words.remove(word)
            second_words.remove(match)
            matched_words.append(min(word, match, key=len))
    return matched_words


def _is_misspelling(first: str, second: str) -> bool:
    """Return whether the edit distance is at most 1, or 2 for long words. A phonetic match allows one more edit."""
    length, is_phonetic_match = min(len(first), len(second)), _get_phonetic_code(first) == _get_phonetic_code(second)
    if length < 5:
        return length > 2 and is_phonetic_match and OSA.distance(first, second) == 1
    max_distance = 2 if length > 8 else 1
    if is_phonetic_match:
        max_distance += 1
    return OSA.distance(first, second) <= max_distance


def _is_initial(first: str, second: str) -> bool:
    return first == second[0] or second == first[0]


def _strip_forms(words: list[str]) -> list[str]:
    words = words.copy()
    while len(words) > 1:
        if letter_count := _count_dotted_form_letters(words):
            del words[-letter_count:]
        elif letter_count := _count_leading_form_letters(words):
            del words[:letter_count]
        elif words[-1] in _LEGAL_FORMS or words[-1] == "and":
            del words[-1]
        elif words[0] in _TITLES or words[0] in LEADING_LEGAL_FORMS or words[0] == "the":
            del words[0]
        else:
            break
    return words


def _count_dotted_form_letters(words: list[str]) -> int:
    """Return the number of trailing one-letter words that spell a legal form, such as 2 for "S.A.", or else 0."""
    for letter_count in (4, 3, 2):
        if letter_count < len(words):
            form = "".join(words[-letter_count:])
            if len(form) == letter_count and form in _LEGAL_FORMS:
                return letter_count
    return 0


def _count_leading_form_letters(words: list[str]) -> int:
    """Return the number of leading one-letter words that spell a legal form. Two letters are taken as initials."""
    for letter_count in (4, 3):
        form = "".join(words[:letter_count])
        if len(form) == letter_count < len(words) and form in LEADING_LEGAL_FORMS:
            return letter_count
    return 0


def _get_phonetic_code(word: str) -> str:
    """Return the consonants of `word`, with interchangeable ones unified.

    A word with fewer than two is returned unchanged.
    """
    consonants = _REPEATED_CHARACTERS.sub(r"\1", word.replace("ph", "f").translate(_PHONETIC_TABLE))
    return consonants if len(consonants) > 1 else word


def _hash_key(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest(), signed=True)
