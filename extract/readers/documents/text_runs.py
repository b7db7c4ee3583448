"""Inline formatting that changes the meaning of text: strikethrough, superscripts and subscripts."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

type Script = Literal["normal", "superscript", "subscript"]

_SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ORDINAL_SUFFIXES = frozenset(("st", "nd", "rd", "th", "e", "er", "re", "ème", "o", "a"))
_TRIMMED_LINE = re.compile(r"\S(?:[^\n]*\S)?")


class TextRun(NamedTuple):
    text: str
    is_struck: bool = False
    script: Script = "normal"


def join_runs(runs: Iterable[TextRun]) -> str:
    """Return `runs` as Markdown. Struck text is enclosed in `~~`, and a superscript cannot merge with a number."""
    parts = []
    for is_struck, struck_group in groupby((run for run in runs if run.text), lambda run: run.is_struck):
        text = ""
        for script, group in groupby(struck_group, lambda run: run.script):
            text += _format_script("".join(run.text for run in group), script, text[-1:])
        parts.append(_TRIMMED_LINE.sub(r"~~\g<0>~~", text) if is_struck else text)
    return "".join(parts)


def _format_script(text: str, script: Script, previous_character: str) -> str:
    if script == "subscript" and previous_character.isdigit():  # after a letter, as in CO2, plain digits are searchable
        return text.translate(_SUBSCRIPTS)
    if script != "superscript" or not (content := text.strip()):
        return text
    if re.fullmatch(r"[0-9+−, -]+", content):
        return text.translate(_SUPERSCRIPTS)
    if content in _ORDINAL_SUFFIXES or not content[0].isalnum():  # also a footnote mark such as [1]
        return text
    return text.replace(content, f"^({content})")
