"""Generated graphs with a few hubs and many leaves, like real ones."""

import csv
import random
from itertools import accumulate
from typing import NamedTuple

PREDICATES = ("uses", "depends_on", "makes", "prefers", "owns", "works_on", "member_of", "customer_of")
HUB_COUNT = 100
_SYLLABLES = [onset + vowel + coda for onset in "bdfghklmnprstvz" for vowel in "aeiou" for coda in ("", "n", "r", "l")]


class Edge(NamedTuple):
    subject: int
    predicate: str
    object: int
    first_year: int
    last_year: int | None
    withdrawn: bool

    def holds_in(self, year):
        return year is None or self.first_year <= year <= (self.last_year or 9999)


class Graph(NamedTuple):
    names: list[str]
    """By rank: the first `HUB_COUNT` are the hubs."""
    edges: list[Edge]


def generate_graph(size, seed=0):
    """Generate `size` distinct edges over a fifth as many nodes.

    Both endpoints are sampled with weight rank^-0.8. 30% of edges have an end, and 10% are withdrawn after being
    recorded.
    """
    rng = random.Random(seed)
    names = {}
    while len(names) < size // 5:
        words = ("".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))).title() for _ in range(2))
        names[" ".join(words)] = None
    nodes = range(len(names))
    weights = list(accumulate((rank + 1) ** -0.8 for rank in nodes))
    edges, seen = [], set()
    while len(edges) < size:
        subject, object = rng.choices(nodes, cum_weights=weights, k=2)
        predicate_index = rng.randrange(len(PREDICATES))
        key = (subject * len(names) + object) * len(PREDICATES) + predicate_index
        if subject != object and key not in seen:
            seen.add(key)
            first_year = rng.randrange(1990, 2025)
            last_year = first_year + rng.randrange(12) if rng.random() < 0.3 else None
            edges.append(Edge(subject, PREDICATES[predicate_index], object, first_year, last_year, rng.random() < 0.1))
    return Graph(list(names), edges)


def write_csv(path, names, edges):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["subject", "predicate", "object", "valid_from", "valid_to"])
        writer.writerows(
            (names[edge.subject], edge.predicate, names[edge.object], edge.first_year, edge.last_year) for edge in edges
        )
