"""Cell texts that stand for a missing name or value."""

from extract.readers.lenient_parsing import EMPTY_MARKERS

_MAX_LENGTH = 24
_PUNCTUATION = str.maketrans("", "", ".()[]<>*")
_PENDING = EMPTY_MARKERS | {
    "tba", "tbc", "tbd", "to be announced", "to be confirmed", "to be determined", "not applicable", "?", "??", "???",
}  # fmt: skip
_MISSING_NAMES = _PENDING | {"vacant", "vacancy", "unassigned", "unfilled", "open position", "tbh", "to be hired"}
_MISSING_CELLS = _MISSING_NAMES | {"none", "null", "unknown", "nobody", "no one", "not known", "not assigned", "blank"}
_TOTALS = frozenset({"total", "totals", "total:", "grand total", "subtotal", "sum", "average"})


def is_total_label(text: str) -> bool:
    return _is_one_of(text, _TOTALS)


def is_text_placeholder(text: str) -> bool:
    """Return whether a text value states nothing. `Vacant` and `none` can be a status, so they are values."""
    return _is_one_of(text, _PENDING)


def is_name_placeholder(text: str) -> bool:
    """Return whether a name in a row that states one fact is no name. `Unknown` can be the title of a work."""
    return _is_one_of(text, _MISSING_NAMES)


def is_cell_placeholder(text: str) -> bool:
    """Return whether a name, id, number or date in a wide table states nothing."""
    return _is_one_of(text, _MISSING_CELLS)


def _is_one_of(text: str, placeholders: frozenset[str]) -> bool:
    if len(text) > _MAX_LENGTH:
        return False
    return text.lower() in placeholders or (text.translate(_PUNCTUATION).strip().lower() or text) in placeholders
