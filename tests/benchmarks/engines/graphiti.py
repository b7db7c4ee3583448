"""Runs in the peer environment: loads Graphiti on FalkorDB, without an LLM, and times two of its reads.

Usage: graphiti.py DIRECTORY, where DIRECTORY contains graph.json.
"""

import asyncio
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from graphiti_core.driver.falkordb_driver import FalkorDriver
from graphiti_core.edges import EntityEdge
from graphiti_core.nodes import EntityNode
from graphiti_core.search.search_filters import SearchFilters
from graphiti_core.search.search_utils import edge_bfs_search
from graphiti_core.utils.bulk_utils import add_nodes_and_edges_bulk
from redis.exceptions import ResponseError
from redislite.async_falkordb_client import AsyncFalkorDB

NOW = datetime.now(UTC)
DUMMY_EMBEDDING = [1.0, 0.0]  # supplied so that no embedder runs
COMMON_FIELDS = {"group_id": "bench", "created_at": NOW}


async def time_calls(operation, nodes):
    times = []
    for node in nodes:
        start_time = time.perf_counter()
        try:
            assert await operation(f"n{node}")
        except ResponseError as error:
            assert "timed out" in str(error)
        times.append((time.perf_counter() - start_time) * 1000)
    return times


async def main(directory):
    graph = json.loads((directory / "graph.json").read_text())
    nodes = [
        EntityNode(uuid=f"n{id}", name=name, name_embedding=DUMMY_EMBEDDING, **COMMON_FIELDS)
        for id, name in enumerate(graph["names"])
    ]
    edges = [
        EntityEdge(
            source_node_uuid=f"n{subject}", target_node_uuid=f"n{object}", name=predicate, fact=predicate,
            fact_embedding=DUMMY_EMBEDDING, valid_at=datetime(first_year, 1, 1, tzinfo=UTC),
            expired_at=NOW if withdrawn else None, invalid_at=last_year and datetime(last_year + 1, 1, 1, tzinfo=UTC),
            **COMMON_FIELDS,
        )
        for subject, predicate, object, first_year, last_year, withdrawn in graph["edges"]
    ]  # fmt: skip
    database = AsyncFalkorDB(str(directory / "falkor.db"))
    try:
        driver = FalkorDriver(falkor_db=database, database="bench")
        await driver.build_indices_and_constraints()
        start_time = time.perf_counter()
        for start in range(0, len(nodes), 5_000):
            await add_nodes_and_edges_bulk(driver, [], [], nodes[start : start + 5_000], [], None)
        for start in range(0, len(edges), 5_000):
            await add_nodes_and_edges_bulk(driver, [], [], [], edges[start : start + 5_000], None)
        results = {"load": time.perf_counter() - start_time}
        results["hubs"] = await time_calls(lambda node: EntityEdge.get_by_node_uuid(driver, node), graph["hubs"])
        await database.client.execute_command("GRAPH.CONFIG", "SET", "TIMEOUT_DEFAULT", 2_000)
        results["walks"] = await time_calls(
            lambda node: edge_bfs_search(driver, [node], 3, SearchFilters(), ["bench"], 10), graph["starts"]
        )
        (directory / "results.json").write_text(json.dumps(results))
    finally:
        await database.close()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
