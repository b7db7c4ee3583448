"""Finding the items with compatible qualifiers without comparing all pairs, for a triple with thousands of roles."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain, count
from typing import Protocol

from graph.model.facts import Triple, are_qualifiers_compatible
from graph.model.literals import Qualifiers
from graph.text import fold_text


class QualifiedTriple(Protocol):
    @property
    def triple(self) -> Triple: ...

    @property
    def qualifiers(self) -> Qualifiers: ...


def choose_partition_key(items: Iterable[QualifiedTriple]) -> str | None:
    """Return the qualifier key that has the most distinct values among `items`, or None if they have no qualifiers."""
    values_by_key = defaultdict(set)
    for item in items:
        for key, value in item.qualifiers.items():
            values_by_key[key].add(value)
    return max(values_by_key, key=lambda key: len(values_by_key[key]), default=None)


class QualifierIndex[Item: QualifiedTriple]:
    """Items by triple and by the value of one qualifier. An item may gain qualifiers after it is added."""

    def __init__(self, partition_key: str | None) -> None:
        self.partition_key = partition_key
        self.partitions: dict[Triple, dict[Hashable, dict[Item, int]]] = defaultdict(dict)
        self.sequence = count()

    def add_item(self, item: Item) -> None:
        self.partitions[item.triple].setdefault(self._get_partition(item), {})[item] = next(self.sequence)

    def remove_item(self, item: Item) -> None:
        for partition in (self._get_partition(item), None):
            self.partitions[item.triple].get(partition, {}).pop(item, None)

    def find_compatible(self, query: QualifiedTriple) -> list[Item]:
        """Return the items with the triple of `query` and no qualifier that contradicts it, in insertion order."""
        partitions, partition = self.partitions[query.triple], self._get_partition(query)
        selected = partitions.values() if partition is None else (partitions.get(key, {}) for key in (partition, None))
        entries = sorted(chain.from_iterable(items.items() for items in selected), key=lambda entry: entry[1])
        return [item for item, _ in entries if are_qualifiers_compatible(query.qualifiers, item.qualifiers)]

    def _get_partition(self, item: QualifiedTriple) -> Hashable:
        value = item.qualifiers.get(self.partition_key) if self.partition_key else None
        return None if value is None else (fold_text(value.text), value.unit)
