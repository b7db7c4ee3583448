"""A plain Python oracle for queries on a generated graph."""

import gc
import random
from collections import defaultdict
from itertools import islice

from tests.benchmarks.graphs import HUB_COUNT


class Oracle:
    def __init__(self, graph):
        self.graph = graph
        self.adjacency = defaultdict(lambda: defaultdict(list))
        for edge in graph.edges:
            if not edge.withdrawn:
                self.adjacency[edge.subject][edge.object].append(edge)
                self.adjacency[edge.object][edge.subject].append(edge)
        self.nodes = sorted(self.adjacency)
        self.rng = random.Random()  # different queries in each run
        gc.freeze()  # otherwise the client's garbage collections would traverse the graph during timing

    def sample_leaf(self):
        return self.rng.choice(self.nodes)

    def sample_hub(self):
        return self.rng.randrange(HUB_COUNT)

    def sample_year(self):
        return self.rng.randrange(2005, 2025)

    def sample_path_queries(self, sample_first, sample_second, count):
        """Return `count` path queries, each starting at its endpoint of smaller degree."""
        pairs = ({sample_first(), sample_second()} for _ in range(count * 2))
        ordered = (sorted(pair, key=lambda node: len(self.adjacency[node])) for pair in pairs if len(pair) == 2)
        return [(a, b, self.sample_year()) for a, b in islice(ordered, count)]

    def get_edges(self, node, year=None):
        return [edge for edges in self.adjacency[node].values() for edge in edges if edge.holds_in(year)]

    def iter_paths(self, a, b, year):
        """Yield every path from `a` to `b` in `year`, shortest first."""

        def get_edges_between(first_node, second_node):
            return [edge for edge in self.adjacency[first_node].get(second_node, ()) if edge.holds_in(year)]

        yield from ([edge] for edge in get_edges_between(a, b))
        first_hops = [(x, edge) for x in self.adjacency[a] if x != b for edge in get_edges_between(a, x)]
        yield from ([first, last] for x, first in first_hops for last in get_edges_between(x, b))
        for x, first in first_hops:
            for y in (self.adjacency[x].keys() & self.adjacency[b].keys()) - {a}:
                yield from (
                    [first, middle, last] for middle in get_edges_between(x, y) for last in get_edges_between(y, b)
                )

    def is_correct(self, query, paths):
        """Return whether `paths` are ten of the shortest paths, or all paths if there are fewer."""
        a, b, year = query

        def is_valid_path(path):
            visited = [a]
            for edge in path:
                if edge.withdrawn or not edge.holds_in(year) or visited[-1] not in (edge.subject, edge.object):
                    return False
                visited.append(edge.object if edge.subject == visited[-1] else edge.subject)
            return visited[-1] == b and len(set(visited)) == len(visited)

        lengths = [len(path) for path in islice(self.iter_paths(a, b, year), 10)]
        is_distinct = len(set(map(tuple, paths))) == len(paths)
        return is_distinct and list(map(len, paths)) == lengths and all(map(is_valid_path, paths))
