"""The forms in which text can refer to an entity, and their redaction."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

from graph.text import fold_text

REDACTION_CHARACTER = "█"
MIN_IDENTIFIER_LENGTH = 4
"""A shorter id, such as a row number, would match unrelated text."""

# Only these characters continue a word. Other scripts have no spaces, or inflect names with suffixes.
_WORD_CHARACTERS = "0-9A-Za-zÀ-ÖØ-öø-ɏ"
_SEPARATOR = r"[\s,._+\u00a0\u2010-\u2015-]+"
_NAME_AFFIXES = frozenset({"mrs", "miss", "prof", "sir", "the", "van", "von", "der", "den", "del", "dos", "bin", "iii"})


@dataclass(frozen=True)
class NameForms:
    """Regexes that are valid in Python and in Postgres. They ignore accents and, except for name parts, case."""

    unambiguous: tuple[str, ...]
    """Forms that can only mean the entity: a full name in any order, an email address, an id such as E-4471."""
    ambiguous: tuple[str, ...]
    """Forms that can mean something else: a surname or given name, a one-word or shared name, a numeric id."""
    other_names: tuple[str, ...] = ()
    """The names of other entities that contain a form. They never match."""

    @classmethod
    def from_names(
        cls,
        names: Iterable[str],
        identifiers: Iterable[str],
        shared_names: set[str],
        other_names: Iterable[str],
        *,
        is_person: bool,
    ) -> NameForms:
        """Build the forms. `shared_names` are the folded names and identifiers that another entity has too."""
        unambiguous: set[str] = set()
        ambiguous: set[str] = set()
        for name in names:
            words = split_name(name)
            is_unspaced_script = len(name) > 2 and name.isalpha() and name.lower() == name.upper()
            is_phrase = len(words) > 1 and any(map(str.isalpha, name))
            is_unique = (is_phrase or is_unspaced_script) and fold_text(name) not in shared_names
            orders = [words]
            if is_person and len(words) > 1:
                orders += [[*words[index:], *words[:index]] for index in range(1, len(words))]
                orders += [[words[0], words[-1]], [words[-1], words[0]]] if min(map(len, words)) > 1 else []
                ambiguous.update(_build_pattern([part], is_capitalized=True) for part in get_name_parts(name))
            (unambiguous if is_unique else ambiguous).update(map(_build_pattern, orders))
        for identifier in identifiers:
            if len(identifier) >= MIN_IDENTIFIER_LENGTH:
                is_distinctive = "@" in identifier or (
                    re.search(r"\d", identifier) and (re.search(r"[^\W\d]", identifier) or len(identifier) > 10)
                )
                is_unique = bool(is_distinctive) and fold_text(identifier) not in shared_names
                (unambiguous if is_unique else ambiguous).add(_build_pattern(identifier.split()))
        other_patterns = {_build_pattern(split_name(name)) for name in other_names}
        return cls(_sort_patterns(unambiguous), _sort_patterns(ambiguous), _sort_patterns(other_patterns))

    @property
    def sql_pattern(self) -> str:
        """Return a regex for the `~` operator that matches at least the texts that `is_mentioned` accepts."""
        forms = "|".join((*self.unambiguous, *self.ambiguous))
        return f"(?:^|[^{_WORD_CHARACTERS}])(?:{forms})(?:$|[^{_WORD_CHARACTERS}])"

    def is_mentioned(self, text: str) -> bool:
        return bool(self._find_spans(text, self._any_regex))

    def is_unambiguously_mentioned(self, text: str) -> bool:
        return bool(self._find_spans(text, self._unambiguous_regex))

    def is_form(self, name: str) -> bool:
        return bool(self._any_regex.fullmatch(name))

    def redact_text(self, text: str) -> str:
        """Redact every form in `text`. The length is preserved, so offsets remain valid."""
        characters = list(text)
        for regex in (self._unambiguous_regex, self._any_regex):
            for start, end in self._find_spans(text, regex):
                characters[start:end] = REDACTION_CHARACTER * (end - start)
        return "".join(characters)

    def _find_spans(self, text: str, regex: re.Pattern[str]) -> list[tuple[int, int]]:
        spans = [match.span() for match in regex.finditer(text)]
        if spans and regex is self._any_regex:
            other_spans = [match.span() for match in self._other_names_regex.finditer(text)]
            return [
                (start, end)
                for start, end in spans
                if self._unambiguous_regex.match(text, start)
                or not any(left <= start and end <= right and right - left > end - start for left, right in other_spans)
            ]
        return spans

    @cached_property
    def _unambiguous_regex(self) -> re.Pattern[str]:
        return _compile_forms(self.unambiguous)

    @cached_property
    def _any_regex(self) -> re.Pattern[str]:
        return _compile_forms((*self.unambiguous, *self.ambiguous))

    @cached_property
    def _other_names_regex(self) -> re.Pattern[str]:
        return _compile_forms(self.other_names)


def split_name(name: str) -> list[str]:
    return re.findall(r"[^\s,._-]+", name) or [name]


def get_name_parts(name: str) -> list[str]:
    """Return the words of a person's `name` that can stand for it, without initials, titles and particles."""
    return [
        word for word in split_name(name) if len(word) > 1 and not word.isdigit() and word.lower() not in _NAME_AFFIXES
        and (len(word) > 2 or (word[0].isupper() and word not in ("Mr", "Ms", "Dr", "Jr", "Sr")))
    ]  # fmt: skip


def _build_pattern(words: Sequence[str], *, is_capitalized: bool = False) -> str:
    word_patterns = []
    for word in words:
        spellings = {word, fold_text(word) or word}
        alternatives = (
            "".join(_build_character_pattern(char, is_capitalized and not index) for index, char in enumerate(spelling))
            for spelling in spellings
        )
        word_patterns.append(f"(?:{'|'.join(sorted(set(alternatives)))})")
    return _SEPARATOR.join(word_patterns)


def _build_character_pattern(character: str, is_capital: bool) -> str:
    variants = {character, *_load_variants().get(fold_text(character), "")}
    variants |= {cased for variant in variants for cased in (variant.upper(), variant.lower()) if len(cased) == 1}
    if is_capital:
        variants = {variant for variant in variants if not variant.islower()} or variants
    escaped = "".join(variant if variant.isalnum() else f"\\U{ord(variant):08x}" for variant in sorted(variants))
    return f"[{escaped}][\\u0300-\\u036f]?" if character.isalpha() else f"[{escaped}]"


@cache
def _load_variants() -> dict[str, str]:
    """Map each folded character to the Latin, Greek and Cyrillic characters and the quotes that fold to it."""
    variants: dict[str, str] = defaultdict(str)
    for character in map(chr, chain(range(0x21, 0x7F), range(0xC0, 0x500), range(0x1E00, 0x1F00), (0x2018, 0x2019))):
        variants[fold_text(character)] += character
    variants.pop("", None)
    return variants


def _sort_patterns(patterns: set[str]) -> tuple[str, ...]:
    """Sort `patterns` by their number of words, descending, because Python takes the first alternative that matches."""
    return tuple(sorted(patterns, key=lambda pattern: (-pattern.count(_SEPARATOR), -len(pattern), pattern)))


def _compile_forms(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile(f"(?<![{_WORD_CHARACTERS}])(?:{'|'.join(patterns) or '(?!)'})(?![{_WORD_CHARACTERS}])")
