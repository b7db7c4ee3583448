import random
from itertools import product

import pytest

from graph.query import paths


def enumerate_paths(edges, start, end, at):
    """Yield each simple path of up to three edges, as a tuple of `(subject, object, start_year, end_year)`."""
    walks = [([start], [], set(range(2000, 2012)))]
    for _ in range(3):
        walks = [
            ([*nodes, b], [*path_edges, edge], years & set(range(edge[2], edge[3] + 1)))
            for (nodes, path_edges, years), edge in product(walks, edges)
            for a, b in (edge[:2], edge[1::-1])
            if a == nodes[-1] != end and b not in nodes
        ]
        yield from (
            tuple(path_edges) for nodes, path_edges, years in walks if nodes[-1] == end and (not at or at in years)
        )


@pytest.mark.parametrize("seed", range(3))
def test_find_paths_matches_brute_force_shortest_first(ledger, seed):
    rng = random.Random(seed)
    nodes = [f"n{number}" for number in range(9)]
    pairs = {tuple(rng.choices(nodes, weights=range(1, 10), k=2)) for _ in range(30)}
    edges = []
    for subject, object in sorted(pairs):
        start = rng.randrange(2000, 2006)
        edges.append((subject, object, start, start + rng.randrange(6)))
    ledger.import_rows(*((a, "uses", b, str(start), str(end)) for a, b, start, end in edges))
    connected_nodes = sorted({node for edge in edges for node in edge[:2]})
    for _ in range(15):
        (start, end), at = rng.sample(connected_nodes, 2), rng.choice([None, 2003, 2005])
        result = paths.find_paths(
            ledger.open_snapshot(at=at and str(at)),
            ledger.get_entity(start).id,
            ledger.get_entity(end).id,
            limit=10_000,
        )
        actual_paths = [
            tuple((f.subject_name, f.object_name, int(f.valid_from), int(f.valid_to)) for f in path)
            for path in result.paths
        ]
        assert sorted(actual_paths) == sorted(enumerate_paths(edges, start, end, at))
        assert list(map(len, actual_paths)) == sorted(map(len, actual_paths))


def test_path_facts_must_overlap_within_at(ledger):
    ledger.import_rows(("a", "uses", "b", "2020-01", "2020-02"), ("b", "uses", "c", "2020-06", "2020-07"))
    endpoints = ledger.get_entity("a").id, ledger.get_entity("c").id
    assert len(paths.find_paths(ledger.open_snapshot(), *endpoints).paths) == 1
    assert paths.find_paths(ledger.open_snapshot(at="2020"), *endpoints).paths == []


def test_find_paths_reports_incomplete_after_timeout(ledger, monkeypatch):
    ledger.import_rows(("a", "uses", "b"), ("b", "uses", "c"), ("c", "uses", "d"))
    monkeypatch.setattr(paths, "SEARCH_TIMEOUT_SECONDS", 0)
    assert paths.find_paths(
        ledger.open_snapshot(), ledger.get_entity("a").id, ledger.get_entity("d").id
    ) == paths.PathSearchResult([], False)
