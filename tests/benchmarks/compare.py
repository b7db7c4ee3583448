"""`make bench-compare COMMIT=...`: time the working tree against a commit, in about five minutes.

Both versions are driven only through commands, MCP and pages, so the commit may have any internal structure. Each has
its own embedded Postgres. They are timed in alternating batches, so that drift in machine speed affects both equally.
BENCH_FACTS sets the size of the generated knowledge base.
"""

import argparse
import http.client
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import httpx2

from tests.benchmarks import graphs
from tests.benchmarks.harness import UNREACHABLE_LIMITS, BenchmarkClient, get_p50, time_calls
from tests.support.scenarios import Tenant
from tests.support.servers import run_cli_json, serve_in_subprocess

ROOT = Path(__file__).parents[2]
FACT_COUNT = int(os.environ.get("BENCH_FACTS", 100_000))
IMPORT_COUNT = 3
READ_COUNT = 400
WRITE_COUNT = 100
BATCH_SIZE = 20


@dataclass
class Installation:
    """One version's `hitherto` command, with a data directory that has one user and one knowledge base."""

    program: Path
    home: Path
    tenant: Tenant

    def run_cli(self, *arguments):
        return run_cli_json(*arguments, program=self.program, home=self.home)


class ServerClient:
    """A token holder and a signed-in user of one installation's server."""

    def __init__(self, url, tenant):
        self.mcp = BenchmarkClient(url, f"/api/v1/kbs/{tenant.kb}/mcp", tenant.token)
        self.page_connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self.path_prefix = f"/kb/{tenant.kb}/"
        with httpx2.Client(timeout=120) as browser:
            tenant.sign_in(browser, url)
            cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
        self.headers = {"Cookie": cookie, "Content-Type": "application/x-www-form-urlencoded"}

    def request_page(self, path, form=None):
        method, body, expected_status = ("POST", urlencode(form), 303) if form else ("GET", None, 200)
        self.page_connection.request(method, self.path_prefix + path, body, self.headers)
        response = self.page_connection.getresponse()
        content = response.read()
        assert response.status == expected_status, (path, response.status, content[:500])

    def close_connections(self):
        """Close both connections before the server's keep-alive timeout does. The next request reopens them."""
        self.mcp.http.close()
        self.page_connection.close()


def check_out_commit(commit, directory):
    directory.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)


def write_launcher(path, python, import_paths):
    """Write a `hitherto` command that imports from `import_paths` before the packages installed for `python`."""
    python_path = shlex.quote(os.pathsep.join(map(str, import_paths)))
    command = shlex.join([str(python), "-P", "-c", "import sys; from server.cli import main; sys.exit(main())"])
    path.write_text(f'#!/bin/sh\nPYTHONPATH={python_path} exec {command} "$@"\n')
    path.chmod(0o755)
    return path


@contextmanager
def open_installation(program):
    with tempfile.TemporaryDirectory(prefix="hitherto-compare-") as home:
        Path(home).chmod(0o755)  # under root, Postgres runs as another account
        try:
            yield Installation(program, Path(home), Tenant.provision(program=program, home=home))
        finally:
            run_cli_json("stop", program=program, home=home)


@contextmanager
def open_server_client(installation):
    log_path = installation.home / "serve.log"
    settings = {"program": installation.program, "home": installation.home, **UNREACHABLE_LIMITS}
    with serve_in_subprocess(log_path, **settings) as (_, url):
        client = ServerClient(url, installation.tenant)
        # These wait for model loading and name indexing, which would compete for CPU with the measurements.
        client.mcp.wait_for_models()
        client.request_page("review/duplicates")
        yield client


def get_turn_order(turn):
    return (1, 0) if turn % 2 else (0, 1)


def compare_imports(programs, file, stack):
    """Time imports into new installations, and return the last pair, which `stack` keeps open."""
    times = ([], [])
    for turn in range(IMPORT_COUNT):
        stack.close()
        installations = [stack.enter_context(open_installation(program)) for program in programs]
        for index in get_turn_order(turn):
            elapsed_ms, [report] = time_calls(
                lambda installation: installation.run_cli("import", installation.tenant.kb, file),
                [installations[index]],
            )
            assert report["added"] == FACT_COUNT, report
            times[index].extend(elapsed_ms)
    print_comparison("hitherto import", *times)
    return installations


def compare_operation(label, clients, operation, inputs_by_client):
    """Time `operation(client, input)` on both clients, discard the first batch, and return each client's results."""
    times, results = ([], []), ([], [])
    for client in clients:
        client.close_connections()
    for turn, offset in enumerate(range(0, len(inputs_by_client[0]), BATCH_SIZE)):
        for index in get_turn_order(turn):
            batch = inputs_by_client[index][offset : offset + BATCH_SIZE]
            batch_times, batch_results = time_calls(lambda item, index=index: operation(clients[index], item), batch)
            times[index].extend(batch_times)
            results[index].extend(batch_results)
    print_comparison(label, *(client_times[BATCH_SIZE:] for client_times in times))
    return results


def compare_tool(label, clients, tool, arguments):
    replies = compare_operation(
        label, clients, lambda client, call_arguments: client.mcp.call_raw(tool, call_arguments), [arguments] * 2
    )
    for reply in replies[0] + replies[1]:
        assert not json.loads(reply)["result"]["isError"], reply


def compare_reads(clients, names, hub_name):
    arguments_by_tool = {
        "entity_facts": [{"entity_id": name} for name in names],
        "neighbors": [{"entity": name} for name in names],
        "timeline": [{"entity": name} for name in names],
        "find_entities": [{"name": name.lower()} for name in names],
        "paths_between": [{"from": start, "to": end} for start, end in zip(names, names[1:] + names[:1], strict=True)],
        "changes": [{"since": "2000"}] * len(names),
    }
    for tool, arguments in arguments_by_tool.items():
        compare_tool(tool, clients, tool, arguments)
    compare_tool("entity_facts, the largest hub", clients, "entity_facts", [{"entity_id": hub_name}] * len(names))


def compare_writes(clients, names):
    sentences = [{"text": f"{name} joined Corvane Labs in March 2024."} for name in names]
    compare_tool("remember", clients, "remember", sentences)

    def create_proposal(client, name):
        fact = {"subject": name, "predicate": "uses", "object": f"Tool {names.index(name)}", "valid_from": "2024"}
        arguments = {"text": f"{name}; {fact['object']}; 2024", "facts": [fact]}
        proposals = client.mcp.call_tool("remember", arguments)["proposals"]
        return next(proposal["id"] for proposal in proposals if proposal["by_agent"])

    compare_operation(
        "Confirming a proposal",
        clients,
        lambda client, proposal_id: client.request_page("review", {"verdict": "confirm", "id": proposal_id}),
        [[create_proposal(client, name) for name in names] for client in clients],
    )
    for client in clients:
        facts = client.mcp.call_tool("entity_facts", {"entity_id": f"Tool {len(names) - 1}"})["facts"]
        assert [fact["other_name"] for fact in facts] == names[-1:]


def compare_pages(clients, names):
    def get_entity_path(client, name):
        return f"entities/{client.mcp.call_tool('find_entities', {'name': name})['entities'][0]['id']}"

    entity_paths = [[get_entity_path(client, name) for name in names] for client in clients]
    compare_operation("Page: entity", clients, ServerClient.request_page, entity_paths)
    for path in ("review", "changes"):
        compare_operation(f"Page: {path}", clients, ServerClient.request_page, [[path] * len(names)] * 2)


def print_comparison(label, commit_times, working_tree_times):
    commit_ms, working_tree_ms = get_p50(commit_times), get_p50(working_tree_times)
    print(f"{label:32}{commit_ms:12,.2f}{working_tree_ms:14,.2f}{working_tree_ms / commit_ms:8.2f}", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--python", type=Path, help="run the commit on this interpreter, and install nothing")
    parser.add_argument("--pythonpath", default="", help="directories that the commit imports from after its own")
    return parser.parse_args()


def main():
    options, graph = parse_options(), graphs.generate_graph(FACT_COUNT)
    leaves = sorted({edge.subject for edge in graph.edges if edge.subject >= graphs.HUB_COUNT})
    names = [graph.names[leaf] for leaf in random.Random(0).sample(leaves, min(READ_COUNT, len(leaves)))]
    with tempfile.TemporaryDirectory(prefix="hitherto-compare-") as directory_name, ExitStack() as stack:
        directory = Path(directory_name)
        checkout, fact_file = directory / "checkout", directory / "facts.csv"
        check_out_commit(options.commit, checkout)
        if not options.python:
            subprocess.run(["make", "install", f"PYTHON={sys.executable}"], cwd=checkout, check=True)
        commit_python = (options.python or checkout / ".venv/bin/python").absolute()
        extra_paths = [Path(path).absolute() for path in options.pythonpath.split(os.pathsep) if path]
        programs = [
            write_launcher(directory / "commit", commit_python, [checkout, *extra_paths]),
            write_launcher(directory / "working-tree", sys.executable, [ROOT]),
        ]
        graphs.write_csv(fact_file, graph.names, graph.edges)
        print(f"Median milliseconds on {FACT_COUNT:,} facts. A ratio above 1 means that the working tree is slower.")
        print(f"{'':32}{options.commit:>12.12}{'working tree':>14}{'ratio':>8}")
        installations = compare_imports(programs, fact_file, stack)
        clients = [stack.enter_context(open_server_client(installation)) for installation in installations]
        compare_reads(clients, names, graph.names[0])
        compare_writes(clients, names[:WRITE_COUNT])
        compare_pages(clients, names)


if __name__ == "__main__":
    main()
