"""Replace the names in an example, so that the network learns from the wording and not from the names."""

import random
import re
from collections import defaultdict
from dataclasses import replace

from extract.language.model.features import CLASSES
from extract.language.model.windows import OWN_ENTITY_WORDS, Window
from extract.training.encoder.examples import Example

_REPLACED_CLASSES = frozenset(map(CLASSES.index, ("person", "organization", "software", "project", "place", "team")))
_KEPT_NAMES = OWN_ENTITY_WORDS | {"i", "me", "my", "user"}
_NAME = re.compile(r"[^\W\d][\w .&'-]{1,32}\w")


class NameReplacer:
    def __init__(self, examples: list[Example]) -> None:
        names: dict[tuple[int, bool, bool], set[str]] = defaultdict(set)
        for example in examples:
            for mention in example.mentions:
                name = example.window.text[mention.start : mention.end]
                if mention.class_index in _REPLACED_CLASSES and _is_replaceable(name):
                    names[_get_name_type(mention.class_index, name)].add(name)
        self._names = {name_type: sorted(listed) for name_type, listed in names.items()}

    def replace_names(self, example: Example, rng: random.Random) -> Example:
        """Replace about half of the entities that have one spelling with other names of the same class and form."""
        text = example.window.text
        spellings: dict[int, set[str]] = defaultdict(set)
        for mention in example.mentions[1:]:
            spellings[mention.entity].add(text[mention.start : mention.end])
        replacements: dict[int, str | None] = {}
        edits: list[tuple[int, int, str]] = []
        for mention in sorted(example.mentions[1:]):
            name = text[mention.start : mention.end]
            if mention.entity not in replacements:
                names = self._names.get(_get_name_type(mention.class_index, name))
                is_chosen = len(spellings[mention.entity]) == 1 and _is_replaceable(name) and rng.random() < 0.6
                replacements[mention.entity] = rng.choice(names) if names and is_chosen else None
            is_nested = any(m != mention and m.start < mention.end and mention.start < m.end for m in example.mentions)
            if (replacement := replacements[mention.entity]) and not is_nested:
                edits.append((mention.start, mention.end, replacement))
        return _apply_edits(example, edits)


def _is_replaceable(name: str) -> bool:
    return name.lower() not in _KEPT_NAMES and bool(_NAME.fullmatch(name))


def _get_name_type(class_index: int, name: str) -> tuple[int, bool, bool]:
    return class_index, name.islower(), " " in name


def _apply_edits(example: Example, edits: list[tuple[int, int, str]]) -> Example:
    def shift(offset: int) -> int:
        return offset + sum(len(name) - (end - start) for start, end, name in edits if end <= offset)

    text = example.window.text
    for start, end, name in reversed(edits):
        text = text[:start] + name + text[end:]
    segments = [
        segment._replace(start=shift(segment.start), end=shift(segment.end)) for segment in example.window.segments
    ]
    mentions = [mention._replace(start=shift(mention.start), end=shift(mention.end)) for mention in example.mentions]
    return replace(example, window=Window(text, segments), mentions=mentions)
