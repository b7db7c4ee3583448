"""Times full page responses on the large knowledge base and with a long proposal queue."""

import random
from dataclasses import replace

import httpx2

from extract.extractors.agent_facts import AgentFact, convert_agent_fact
from graph.documents import versions
from graph.ledger import blocking_index
from graph.review.enqueue import enqueue_proposals
from graph.services.transactions import write_transaction
from tests.benchmarks import graphs
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    get_p95,
    open_cached_deployment,
    open_generated_deployment,
    record_result,
    time_calls,
)
from tests.support.web_client import WebClient, get_public_id

TARGET_MS = 100
PENDING_COUNT = LARGE_FACT_COUNT // 10
REQUEST_COUNT = 40
WARM_UP_COUNT = 4
SENTENCES_PER_DOCUMENT = 50


def measure_page(section, label, send_request):
    """Time `send_request`, which receives the request index so that each request can differ."""
    times, replies = time_calls(send_request, range(WARM_UP_COUNT + REQUEST_COUNT))
    assert {reply.status_code for reply in replies} == {200}, (label, replies[0].text)
    record_result(
        section,
        label,
        format_latency(times[WARM_UP_COUNT:]),
        target=f"p95 {TARGET_MS} ms",
        is_target_met=get_p95(times[WARM_UP_COUNT:]) <= TARGET_MS,
    )


def benchmark_large_knowledge_base():
    rng, names = random.Random(0), graphs.generate_graph(LARGE_FACT_COUNT).names
    with open_generated_deployment() as deployment:
        ledger = deployment.ledger
        blocking_index.drain_queue(ledger.conn, ledger.auth.kb)
        id_by_name = {
            row.name: row.id for row in ledger.conn.execute("SELECT name, id FROM entities WHERE NOT retired")
        }
        names = [name for name in names if name in id_by_name]
        ids = [get_public_id(ledger, "entity", id_by_name[name]) for name in names]
        sample_hub, sample_entity = lambda: rng.choice(ids[: graphs.HUB_COUNT]), lambda: rng.choice(ids)
        facts = ledger.list_facts(names[graphs.HUB_COUNT])
        pages = {
            "Entity": lambda: f"entities/{sample_entity()}",
            "Entity, a hub": lambda: f"entities/{sample_hub()}",
            "Entity, the largest hub": lambda: f"entities/{ids[0]}",
            "Entity's history, a hub": lambda: f"entities/{sample_hub()}/history",
            "Evidence": lambda: f"facts/{get_public_id(ledger, 'fact', rng.choice(facts).id)}",
            "Graph, opened with no entity": lambda: "graph",
            "Subgraph": lambda: f"graph/picture?e={sample_entity()}",
            "Subgraph, a hub in a year": lambda: f"graph/picture?e={sample_hub()}&at={rng.randrange(1995, 2025)}",
            "Subgraph, paths": lambda: f"graph/picture?e={sample_entity()}&to={sample_hub()}",
            "Graph sliders, a hub": lambda: f"graph/stops?e={sample_hub()}",
            "Graph entity panel, a hub": lambda: f"graph/entities/{sample_hub()}",
            "Search": lambda: f"search?q={rng.choice(names)}",
            "Name suggestions": lambda: f"suggestions?q={rng.choice(names)[:5]}",
        }
        static_paths = "review review/conflicts review/duplicates changes documents ontology rules activity members"
        pages |= {path.replace("/", ", ").capitalize(): lambda path=path: path for path in static_paths.split()}
        with deployment.start_server() as (_, url), httpx2.Client(base_url=url, timeout=120) as http:
            deployment.create_client(url).wait_for_models()
            web_client = WebClient.from_ledger(http, ledger)
            for label, path in pages.items():
                measure_page(f"Pages, {LARGE_FACT_COUNT:,} facts", label, lambda n, path=path: web_client.get(path()))


def fill_queue(deployment):
    ledger, graph = deployment.ledger, graphs.generate_graph(PENDING_COUNT)
    auth_contexts, rng = [ledger.create_token_auth(f"Agent {n}") for n in range(5)], random.Random(0)
    for offset in range(0, PENDING_COUNT, SENTENCES_PER_DOCUMENT):
        with write_transaction(ledger.conn, rng.choice(auth_contexts), "remember", permission="propose") as tx:
            text, extracted_facts = "", []
            for edge in graph.edges[offset : offset + SENTENCES_PER_DOCUMENT]:
                fact = AgentFact(graph.names[edge.subject], edge.predicate, object=graph.names[edge.object])
                sentence = f"{fact.subject} {fact.predicate.replace('_', ' ')} {fact.object}. "
                extracted_fact, span = (
                    convert_agent_fact(fact, "", tx.ontology),
                    (len(text), len(text) + len(sentence) - 1),
                )
                extracted_facts.append(
                    replace(extracted_fact, sentence=span, by_agent=False, confidence=rng.uniform(0.6, 1))
                )
                text += sentence
            enqueue_proposals(
                tx, versions.add_document(tx, "file", f"minutes/{offset}.txt", text), text, extracted_facts
            )
    ledger.conn.execute("VACUUM ANALYZE")


def benchmark_long_queue():
    with (
        open_cached_deployment(f"queue_{PENDING_COUNT}", fill_queue) as deployment,
        deployment.start_server() as (_, url),
        httpx2.Client(base_url=url, timeout=120) as http,
    ):
        deployment.create_client(url).wait_for_models()
        ledger, rng = deployment.ledger, random.Random(0)
        web_client, run = WebClient.from_ledger(http, ledger), ledger.conn.execute
        pending_ids = [
            row.id for row in run("SELECT id FROM proposals WHERE status = 'pending' AND invalidated_at IS NULL")
        ]
        proposal_ids = [
            get_public_id(ledger, "proposal", id) for id in rng.sample(pending_ids, WARM_UP_COUNT + REQUEST_COUNT)
        ]
        token_ids = [row.token_id for row in run("SELECT DISTINCT token_id FROM quotes")]
        requests = {
            "Review": lambda n: web_client.get("review"),
            "Review, deep in the queue": lambda n: web_client.get("review", after=rng.choice(pending_ids)),
            "Review, by agent": lambda n: web_client.get("review", agent=rng.choice(token_ids)),
            "Review, by predicate": lambda n: web_client.get("review", predicate=rng.choice(graphs.PREDICATES)),
            "Review, by a predicate with no matches": lambda n: web_client.get("review", predicate="ceo_of"),
            "Review, by a confidence with no matches": lambda n: web_client.get("review", confidence="low"),
            "Documents": lambda n: web_client.get("documents"),
            "Previewing a proposal": lambda n: web_client.get("review/forecasts", id=proposal_ids[n]),
            "Confirming a proposal": lambda n: web_client.post("review", id=proposal_ids[n], verdict="confirm"),
            "Undoing a confirmation": lambda n: web_client.post("review", id=proposal_ids[n], verdict="reopen"),
        }
        for label, send_request in requests.items():
            measure_page(f"Pages, {PENDING_COUNT:,} pending proposals", label, send_request)


if __name__ == "__main__":
    benchmark_large_knowledge_base()
    benchmark_long_queue()
