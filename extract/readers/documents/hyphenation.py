"""Join the lines of a paragraph, and decide whether a hyphen at a line end belongs to the word."""

import re
from collections.abc import Container, Iterable
from functools import cache

from extract.readers.documents.text_builder import SOFT_HYPHEN

_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN_WORD_START = re.compile(r"(\w+(?:-\w+)*)[-‐]\Z")
_CONJUNCTIONS = frozenset(("and", "or", "to", "und", "oder"))
_UNSPACED_SCRIPT = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]{2}")


class LineJoiner:
    """Uses the document's own spelling of a broken word if it has one, and otherwise an English dictionary."""

    def __init__(self, document_lines: Iterable[str]) -> None:
        self.vocabulary = {word for line in document_lines for word in _WORD.findall(line.lower())}

    def join_lines(self, lines: Iterable[str]) -> str:
        """Join `lines`. One that ends with a newline is not wrapped, and keeps it."""
        text = ""
        for line in lines:
            start, end = _BROKEN_WORD_START.search(text[-60:]), _WORD.match(line)
            if start and end and end[0] not in _CONJUNCTIONS:
                text = text if self._is_compound(start[1], end[0]) else text[:-1]
            elif text and not text.endswith((SOFT_HYPHEN, "\n")) and not _UNSPACED_SCRIPT.match(text[-1] + line[:1]):
                text += " "
            text += line
        return text

    def _is_compound(self, start: str, end: str) -> bool:
        if not (start[-1] + end[0]).isalpha() or (end[0].isupper() and not start.isupper()):
            return True
        is_acronym_prefix = start.isupper() and end[0].islower()
        start, end = start.lower(), end.lower()
        if f"{start}-{end}" in self.vocabulary or start + end in self.vocabulary:
            return f"{start}-{end}" in self.vocabulary
        start, end, dictionary = start.rpartition("-")[2], end.partition("-")[0], _load_dictionary()
        if start + end in dictionary:
            return False
        return is_acronym_prefix or (start in dictionary and end in dictionary)


@cache
def _load_dictionary() -> Container[str]:
    from spellchecker import SpellChecker  # slow to load

    return SpellChecker(language="en").word_frequency.dictionary
