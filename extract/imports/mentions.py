"""The distinct entity mentions of a file, stored on disk so that their number is unbounded."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations, groupby, islice
from typing import NamedTuple

from graph.model.ontology import Ontology
from graph.text import fold_text, validate_entity_name, validate_line

_MAX_CACHED_MENTIONS = 500_000
_MAX_BUFFERED_MENTIONS = 1_000
_MAX_NAMES_PER_ID = 50

type MentionKey = str | tuple[str, str]
"""A name, or a name and an id."""


class Mention(NamedTuple):
    number: int
    name: str
    folded: str
    id: str
    class_key: str
    """The class that the file states."""
    allowed_classes: tuple[str, ...]
    """The classes that the predicate's domain or range allows."""

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.class_key,) if self.class_key else self.allowed_classes


@dataclass(slots=True, eq=False)
class MentionGroup:
    """The mentions that have the same stated class and the same allowed classes."""

    number: int
    class_key: str
    allowed_classes: tuple[str, ...]
    mention_numbers: dict[MentionKey, int] = field(default_factory=dict)
    """Cache of mention numbers. A mention that was evicted gets a second number, which is harmless."""


class MentionStore:
    def __init__(self) -> None:
        self.count = 0
        self._groups: dict[tuple[str, tuple[str, ...]], MentionGroup] = {}
        self._buffer: list[tuple[int, str, str, str, int, int]] = []
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE mentions (number, name, folded, id, group_number, specificity_rank)")

    def close(self) -> None:
        self._database.close()

    def get_group(self, class_key: str, allowed_classes: tuple[str, ...]) -> MentionGroup:
        if (class_key, allowed_classes) not in self._groups:
            self._groups[class_key, allowed_classes] = MentionGroup(len(self._groups), class_key, allowed_classes)
        return self._groups[class_key, allowed_classes]

    def add_mention(self, group: MentionGroup, mention_key: MentionKey, name: str, id: str) -> int:
        """Store a mention and return its number. `name` and `id` must come from `validate_mention`."""
        if self.count % _MAX_CACHED_MENTIONS == 0:
            for cached_group in self._groups.values():
                cached_group.mention_numbers.clear()
        if len(self._buffer) == _MAX_BUFFERED_MENTIONS:
            self._flush_buffer()
        number = group.mention_numbers[mention_key] = self.count
        # An id ranks above a stated class, which ranks above allowed classes. Rank 0 is the most specific.
        specificity_rank = 4 * (not id) + 2 * (not group.class_key) + (not group.allowed_classes)
        self._buffer.append((number, name, fold_text(name), id, group.number, specificity_rank))
        self.count += 1
        return number

    def has_unnamed_mention(self, id: str) -> bool:
        """Return whether a recent mention has `id` and no name."""
        return any(("", id) in group.mention_numbers for group in self._groups.values())

    def iter_by_name(self) -> Iterator[list[Mention]]:
        """Yield the mentions grouped by name, most specific first. Ids without a name come last."""
        mentions = self._select_mentions("ORDER BY folded = '', folded, specificity_rank, number")
        for _, same_name_mentions in groupby(mentions, lambda mention: mention.folded or mention.number):
            yield list(same_name_mentions)

    def find_id_conflicts(self, ontology: Ontology) -> Iterator[tuple[Mention, Mention]]:
        """Yield pairs that give one id two names, unless their classes imply different id sequences."""
        mentions = self._select_mentions(
            """
            WHERE name <> '' AND id IN (
                SELECT id FROM mentions WHERE id <> '' AND name <> '' GROUP BY id HAVING min(folded) <> max(folded))
            ORDER BY id, number"""
        )
        for _, group in groupby(mentions, lambda mention: mention.id):
            same_id_mentions = list(group)
            classes: dict[str, set[str]] = {}
            for mention in same_id_mentions:
                classes.setdefault(mention.folded, set()).update(mention.classes)
            names = {mention.folded: mention for mention in same_id_mentions}
            conflicting_names: dict[str, str] = {}
            for first, second in combinations(islice(names, _MAX_NAMES_PER_ID), 2):
                if are_classes_compatible(ontology, tuple(classes[first]), tuple(classes[second])):
                    conflicting_names |= {first: second, second: first}
            yield from (
                (mention, names[conflicting_names[mention.folded]])
                for mention in same_id_mentions
                if mention.folded in conflicting_names
            )

    def _select_mentions(self, clauses: str) -> Iterator[Mention]:
        self._flush_buffer()
        group_keys = list(self._groups)
        for number, name, folded, id, group in self._database.execute(
            f"SELECT number, name, folded, id, group_number FROM mentions {clauses}"
        ):
            yield Mention(number, name, folded, id, *group_keys[group])

    def _flush_buffer(self) -> None:
        self._database.executemany("INSERT INTO mentions VALUES (?, ?, ?, ?, ?, ?)", self._buffer)
        self._buffer.clear()


def validate_mention(name: str, id: str) -> tuple[str, str]:
    """Return the normalized `name` and `id`, at least one of which is required."""
    name = name.strip("\x00").replace("\xa0", " ")  # padding from fixed-width exports and web pages
    return validate_entity_name(name) if name or not id else "", id and validate_line(id, "The id")


@lru_cache(maxsize=4096)
def are_classes_compatible(ontology: Ontology, first_classes: tuple[str, ...], second_classes: tuple[str, ...]) -> bool:
    """Return whether one entity could have a class from each tuple. An empty tuple allows any class."""
    if not (first_classes and second_classes):
        return True
    return any(ontology.is_class_allowed(key, second_classes) for key in first_classes) or any(
        ontology.is_class_allowed(key, first_classes) for key in second_classes
    )
