"""Comparison of an earlier version of a document with the latest."""

import re

_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|(?=\n\s*(?:\n|[-*#|>]))|\Z)", re.DOTALL)


def find_dropped_spans(old_text: str, new_text: str) -> list[tuple[int, int]]:
    """Return the start and end of each sentence of `old_text` that `new_text` lacks. Whitespace is ignored."""
    normalized_text = " ".join(new_text.split())
    spans = []
    for sentence in _SENTENCE.finditer(old_text):
        if " ".join(sentence[0].split()) not in normalized_text:
            # Rows and headings have no closing punctuation, so only the lines that are missing count, if any are.
            lines = list(re.finditer(r"\S(?:.*\S)?", sentence[0]))
            missing_lines = [line for line in lines if " ".join(line[0].split()) not in normalized_text] or lines
            spans += [(sentence.start() + line.start(), sentence.start() + line.end()) for line in missing_lines]
    return spans
