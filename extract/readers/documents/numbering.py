"""List and heading numbers, which documents store as formats and counters instead of text."""

import re

from extract.readers.documents.office_xml import Element, find_child, get_attribute, get_child_value

_ROMAN_NUMERALS = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"),
    (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip
_WORD_FORMATS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}


def format_number(number: int, style: str) -> str:
    """Format `number` in `style`, which is how the number one appears: `1`, `01`, `a`, `A`, `i` or `I`."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4_000:
        return f"{number:02}" if style == "01" else str(number)
    if style in "aA":
        repetitions, letter_index = divmod(number - 1, 26)
        return chr(ord(style) + letter_index) * (repetitions + 1)
    numeral = ""
    for value, symbol in _ROMAN_NUMERALS:
        count, number = divmod(number, value)
        numeral += symbol * count
    return numeral.upper() if style == "I" else numeral


class WordNumbering:
    """The list definitions of a Word document, and their counters."""

    def __init__(self, root: Element | None) -> None:
        self.levels: dict[str, dict[int, Element]] = {}
        self._definition_ids: dict[str, str] = {}
        self._restarts: dict[tuple[str, int], int] = {}
        self._counters: dict[str, dict[int, int]] = {}
        """By abstract definition, because lists that share one continue each other's numbers."""
        if root is None:
            return
        definitions = {get_attribute(node, "abstractNumId"): node for node in root.iterfind("{*}abstractNum")}
        style_definition_ids = {get_child_value(node, "styleLink"): key for key, node in definitions.items()}
        for instance in root.iterfind("{*}num"):
            list_id, definition_id = get_attribute(instance, "numId"), get_child_value(instance, "abstractNumId")
            if linked_style := get_child_value(definitions.get(definition_id), "numStyleLink"):
                definition_id = style_definition_ids.get(linked_style, definition_id)
            if definition_id not in definitions:
                continue
            levels = [*definitions[definition_id].iter("{*}lvl"), *instance.iter("{*}lvl")]
            self.levels[list_id] = {int(get_attribute(level, "ilvl", "0")): level for level in levels}
            self._definition_ids[list_id] = definition_id
            for override in instance.iterfind("{*}lvlOverride"):
                if start := get_child_value(override, "startOverride"):
                    self._restarts[list_id, int(get_attribute(override, "ilvl", "0"))] = int(start)

    def advance_counter(self, list_id: str, depth: int) -> str | None:
        """Count an item, and return its label: empty for a bullet, and None if the list level is not defined."""
        levels = self.levels.get(list_id, {})
        if depth not in levels:
            return None
        counters = self._counters.setdefault(self._definition_ids[list_id], {})
        for level_depth in range(depth):
            counters.setdefault(level_depth, int(get_child_value(levels.get(level_depth), "start", "1")))
        next_number = counters[depth] + 1 if depth in counters else int(get_child_value(levels[depth], "start", "1"))
        counters[depth] = self._restarts.pop((list_id, depth), next_number)
        for deeper in [key for key in counters if key > depth]:
            if get_child_value(levels.get(deeper), "lvlRestart") != "0":
                del counters[deeper]
        if get_child_value(levels[depth], "numFmt") == "bullet":
            return ""
        is_decimal = find_child(levels[depth], "isLgl") is not None

        def format_placeholder(match: re.Match[str]) -> str:
            index = int(match[1]) - 1
            style = "1" if is_decimal else _WORD_FORMATS.get(get_child_value(levels.get(index), "numFmt"), "1")
            return format_number(counters.get(index, 1), style)

        return re.sub(r"%(\d)", format_placeholder, get_child_value(levels[depth], "lvlText")).strip()
