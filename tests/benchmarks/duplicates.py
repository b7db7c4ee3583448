"""Times duplicate suggestions on the large knowledge base, which has a fifth as many entities as facts."""

import random

from graph.ledger import blocking_index
from graph.query import duplicates, entity_lookup
from graph.review import entity_linking
from graph.review.proposals import EntityReference
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    open_generated_deployment,
    record_result,
    time_calls,
)


def main():
    with open_generated_deployment() as deployment:
        conn, snapshot = deployment.ledger.conn, deployment.ledger.open_snapshot()
        ids = [row.id for row in snapshot.fetch_rows("SELECT DISTINCT id FROM entities WHERE kb = %(kb)s")]
        size = f"{len(ids):,} entities, {LARGE_FACT_COUNT:,} facts"
        blocking_index.drain_queue(conn, snapshot.auth.kb)
        blocking_index.reindex_entities(conn, snapshot.auth.kb, ids)
        [indexing_ms], _ = time_calls(lambda kb: blocking_index.drain_queue(conn, kb), [snapshot.auth.kb])
        record_result("Duplicates", f"Indexing every name after an import, {size}", f"{indexing_ms / 1000:.1f} s")
        conn.execute("VACUUM ANALYZE blocking_keys, duplicate_candidates, blocking_queue")

        sample = [entity_lookup.get_entity(snapshot, id) for id in random.Random(0).sample(sorted(ids), 100)]
        cases = {
            "First 50 suggestions of the knowledge base": (
                lambda _: duplicates.list_duplicate_suggestions(snapshot),
                range(10),
            ),
            "Suggestions for one entity": (lambda entity: duplicates.find_entity_duplicates(snapshot, entity), sample),
            "Candidates for a misspelled name": (
                lambda sampled_entity: entity_linking.list_link_candidates(
                    snapshot, EntityReference(sampled_entity.name[:-1] + "x")
                ),
                sample,
            ),
        }
        for label, (operation, inputs) in cases.items():
            record_result(
                "Duplicates", f"{label}, {size} (p50 / p95)", format_latency(time_calls(operation, inputs)[0])
            )


if __name__ == "__main__":
    main()
