"""Times every tool, the commands, and the pages that `pages` omits, on four knowledge bases. Takes the data directory.

They are the generated graph at two sizes, YAGO11k and ICEWS14, each with a few added notes, numbers and a document.
Inputs are sampled on each run; the hub is the entity with the most facts. Results are checked only for success.
"""

import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx2

from graph.ledger import blocking_index
from tests.benchmarks.harness import (
    KB_NAME,
    LARGE_FACT_COUNT,
    get_p50,
    open_copied_deployment,
    open_empty_deployment,
    parse_structured_content,
    record_result,
    time_calls,
)
from tests.support import servers
from tests.support.web_client import WebClient, get_public_id

SECTION = f"Other operations: p50 in ms on 10,000 facts, YAGO11k, ICEWS14 and {LARGE_FACT_COUNT:,} facts"
CALL_COUNT = 21
TIME_BUDGET_SECONDS = 2
"""Total time after which a case is not repeated."""


class InputSampler:
    """Samples query inputs from a knowledge base."""

    def __init__(self, deployment):
        self.ledger, self.rng = deployment.ledger, random.Random()
        run = self.ledger.conn.execute
        self.facts = run("SELECT id, subject FROM facts WHERE invalidated_at IS NULL ORDER BY random() LIMIT 200")
        self.facts = self.facts.fetchall()
        current_entities_sql = "SELECT id, name FROM entities WHERE invalidated_at IS NULL AND NOT retired"
        self.entities = run(f"{current_entities_sql} ORDER BY random() LIMIT 200").fetchall()
        hub = run("SELECT e FROM facts, unnest(ARRAY[subject, object]) e GROUP BY e ORDER BY count(*) DESC LIMIT 1")
        self.hub_id = get_public_id(self.ledger, "entity", hub.fetchone().e)
        self.as_of = self.ledger.last_transaction_time.isoformat()

    def sample_entity_id(self):
        return get_public_id(self.ledger, "entity", self.rng.choice(self.entities).id)

    def sample_name(self):
        return self.rng.choice(self.entities).name

    def pop_fact_id(self):
        return get_public_id(self.ledger, "fact", self.facts.pop().id)

    def sample_times(self):
        return {"at": f"2014-{self.rng.randint(1, 12):02}", "as_of": self.as_of}


def build_tool_cases(sampler, note_id):
    def build_entity_case(view_name, sample_ref):
        return lambda: ("entity", {"refs": [sample_ref()], "view": view_name})

    def get_hub_id():
        return sampler.hub_id

    per_entity_sql = "SELECT count(*) FROM facts WHERE subject_id = '{}'"
    return {
        "`entity_facts`": lambda: ("entity_facts", {"entity_id": sampler.sample_entity_id()}),
        "`entity_facts`, hub": lambda: ("entity_facts", {"entity_id": sampler.hub_id}),
        "`entity_facts`, hub, `at` and `as_of`": lambda: (
            "entity_facts",
            {"entity_id": sampler.hub_id, **sampler.sample_times()},
        ),
        "`entity_facts`, hub, `token_budget`": lambda: (
            "entity_facts",
            {"entity_id": sampler.hub_id, "token_budget": 2000},
        ),
        "`neighbors`, hub": lambda: ("neighbors", {"entity": sampler.hub_id}),
        "`neighbors`, hub, of one class": lambda: ("neighbors", {"entity": sampler.hub_id, "object_type": "person"}),
        "`timeline`, hub": lambda: ("timeline", {"entity": sampler.hub_id}),
        "`find_entities`": lambda: ("find_entities", {"name": sampler.sample_name()}),
        "`find_entities`, four letters": lambda: ("find_entities", {"name": sampler.sample_name()[:4]}),
        "`find_entities`, an unknown name": lambda: ("find_entities", {"name": sampler.sample_name()[::-1]}),
        "`paths_between`": lambda: ("paths_between", {"from": sampler.sample_entity_id(), "to": sampler.hub_id}),
        "`paths_between`, `at` and `as_of`": lambda: (
            "paths_between",
            {"from": sampler.sample_entity_id(), "to": sampler.hub_id, **sampler.sample_times()},
        ),
        "`changes`": lambda: ("changes", {"since": "2020"}),
        "`changes`, hub": lambda: ("changes", {"since": "2020", "entity_id": sampler.hub_id}),
        **{f"`browse` {mode}": lambda mode=mode: ("browse", {"mode": mode}) for mode in BROWSE_MODES},
        "`browse` entities of a rare class": lambda: ("browse", {"mode": "entities", "type": "project"}),
        **{
            f"`entity` {view_name}": build_entity_case(view_name, sampler.sample_entity_id)
            for view_name in ("card", "history", "similar")
        },
        **{
            f"`entity` {view_name}, hub": build_entity_case(view_name, get_hub_id)
            for view_name in ("card", "evidence", "history", "lineage")
        },
        **{
            f"`entity` {view_name}, a fact": build_entity_case(view_name, sampler.pop_fact_id)
            for view_name in ("evidence", "history")
        },
        "`metrics` grouped": lambda: ("metrics", {"mode": "grouped", "predicates": ["headcount"], "by": ["year"]}),
        "`query_sql`, one entity": lambda: ("query_sql", {"sql": per_entity_sql.format(sampler.sample_entity_id())}),
        "`query_sql`, count by predicate": lambda: ("query_sql", {"sql": COUNT_BY_PREDICATE_SQL}),
        "`search_chunks`": lambda: ("search_chunks", {"query": f"who works with {sampler.sample_name()}"}),
        "`search_docs`": lambda: ("search_docs", {"query": f"revoke a token of {sampler.sample_name()}"}),
        "`get_document`": lambda: ("get_document", {"document_id": note_id}),
        "`remember`": lambda: ("remember", {"text": f"{sampler.sample_name()} uses {sampler.sample_name()}."}),
    }


BROWSE_MODES = ("overview", "ontology", "entities", "documents", "rules", "proposals", "conflicts")
COUNT_BY_PREDICATE_SQL = "SELECT predicate, count(*) FROM facts GROUP BY 1"


def build_page_cases(sampler):
    return {
        "Page: knowledge bases": lambda: "/bases",
        "Page: hub": lambda: f"entities/{sampler.hub_id}",
        "Page: hub's history": lambda: f"entities/{sampler.hub_id}/history",
        "Page: retract, with its preview": lambda: f"facts/{sampler.pop_fact_id()}/retract",
        "Page: split a hub": lambda: f"entities/{sampler.hub_id}/split",
        "Page: erase an entity, with its preview": lambda: f"entities/{sampler.sample_entity_id()}/erase",
        **{f"Page: {path}": lambda path=path: path for path in STATIC_PAGE_PATHS},
    }


STATIC_PAGE_PATHS = ("graph", "review/predicates", "review/stale", "review/duplicates", "ontology", "export")


def build_command_cases(sampler, directory):
    """Return the command cases. Their times include process startup."""

    def write_file(name, text):
        (directory / name).write_text(text)
        return directory / name

    return {
        "kb list": lambda: ("kb", "list"),
        "review list": lambda: ("review", "list", KB_NAME),
        "source list": lambda: ("source", "list", KB_NAME),
        "fact retract": lambda: ("fact", "retract", KB_NAME, sampler.pop_fact_id(), "--reason", "Wrong"),
        "entity merge": lambda: ("entity", "merge", KB_NAME,
            get_public_id(sampler.ledger, "entity", sampler.entities.pop().id), sampler.hub_id),
        "import, one row": lambda: ("import", KB_NAME,
            write_file("a.csv", f"subject,predicate,object\n{time.time()},uses,B")),
        "add, one file": lambda: ("add", KB_NAME, write_file("one.md", f"Minutes of {time.time()}.")),
        "erase entity": lambda: ("erase", "entity", KB_NAME,
            get_public_id(sampler.ledger, "entity", sampler.entities.pop().id), "--yes"),
        "check": lambda: ("check", KB_NAME),
        "backup": lambda: ("backup", directory / f"{time.time()}.zip"),
    }  # fmt: skip


def measure_median(operation, sample_input, max_calls=CALL_COUNT):
    times = []
    while len(times) < max_calls and sum(times) < TIME_BUDGET_SECONDS * 1000:
        times += time_calls(operation, [sample_input()])[0]
    return get_p50(times)


def measure_deployment(deployment):
    ledger = deployment.ledger
    blocking_index.drain_queue(ledger.conn, ledger.auth.kb)
    ledger.conn.execute("VACUUM ANALYZE")
    sampler = InputSampler(deployment)
    ledger.import_rows(*((f"Firm {n % 20}", "headcount", n, str(2000 + n // 20)) for n in range(200)))
    with deployment.start_server() as (_, url), httpx2.Client(base_url=url, timeout=600) as http:
        client, web_client = deployment.create_client(url), WebClient.from_ledger(http, ledger)
        client.wait_for_models()
        note_id = client.call_tool(
            "remember", {"text": f"{sampler.sample_name()} works with {sampler.sample_name()}."}
        )["document_id"]
        for label, sample_input in build_tool_cases(sampler, note_id).items():
            yield label, measure_median(lambda call: parse_structured_content(client.call_raw(*call)), sample_input)
        for label, sample_input in build_page_cases(sampler).items():
            yield label, measure_median(lambda path: web_client.get(path).raise_for_status(), sample_input)

    def run_command(arguments):
        process = servers.run_cli(*arguments, database_url=deployment.dsn)
        assert process.returncode == 0, (arguments, process.stderr)

    with tempfile.TemporaryDirectory() as directory:
        for label, sample_input in build_command_cases(sampler, Path(directory)).items():
            yield f"Command: `{label}`", measure_median(run_command, sample_input, 3)


@contextmanager
def open_imported_deployment(file):
    with open_empty_deployment() as deployment:
        deployment.run_cli("import", KB_NAME, file)
        yield deployment


def main(data_directory):
    medians = defaultdict(list)
    for deployment_context in (
        open_copied_deployment(10_000),
        open_imported_deployment(data_directory / "yago11k/facts.csv"),
        open_imported_deployment(data_directory / "icews14/events.csv.gz"),
        open_copied_deployment(),
    ):
        with deployment_context as deployment:
            for label, milliseconds in measure_deployment(deployment):
                decimal_count = 1 if milliseconds < 100 else 0
                medians[label].append(f"{milliseconds:,.{decimal_count}f}")
    for label, row in medians.items():
        record_result(SECTION, label, " · ".join(row))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
