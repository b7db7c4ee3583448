"""Record a deployment of invented data with a released `hitherto`, through commands, HTTP and MCP only.

    python -m tests.system.generate_fixtures RELEASED_EXECUTABLE OUTPUT_DIRECTORY

Run it once for each storage format. `format_1` was written by commit 4ff1c4b and must never be regenerated with
later code. Its tokens are valid only in that deployment, and expire in January 2037.
"""

import json
import subprocess
import sys
import tempfile
from compression import zstd
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import httpx2

from graph.downloads import ensure_postgres_binaries
from tests.support.mcp_client import McpClient
from tests.support.servers import run_cli_json, serve_in_subprocess, wait_until

OWNER, VIEWER, PASSWORD = "owner@example.org", "viewer@example.org", "format one password"
BASE_IRI = "https://example.org/"
TOKEN_BUDGET = 8_000
CSV_HEADER = "subject_id,subject,predicate,object,value,unit,valid_from,valid_to,role\n"
STAFF_2023 = """\
e1,Ilse Brandt,works_at,Corvane,,,2019-03,,Engineer
e1,Ilse Brandt,salary,,28000.50,EUR,2022,,
e2,Zoë Åkerlund,works_at,Corvane,,,2020-01-15,,Designer
e3,Omar Quill,works_at,Corvane,,,2015,unknown,
"""
STAFF_2024 = """\
e1,Ilse Brandt,works_at,Corvane,,,2019-03,,Engineer
e1,Ilse Brandt,salary,,32000,EUR,2024,,
e4,Petra Voss,works_at,Corvane Ltd,,,2024-02,,Analyst
"""
COMPANIES = """\
,Corvane,headcount,,310,,2023,,
,Corvane,headquartered_in,Ghent,,,2018,,
,Corvane,headquartered_in,Porto,,,2018,,
,Corvane,subsidiary_of,Tallow Group,,,2021,,
,Tallow Group,subsidiary_of,Fennel Holdings,,,2017,,
,Tallow Group Inc.,customer_of,Larkspur,,,2022,,
,Larkspur Ltd,partner_of,Fennel Holdings,,,2020,,
,Mara Eriksen,works_at,Corvane,,,2021,,Intern
"""
RULE = {
    "name": "Well paid",
    "class": "person",
    "conditions": [{"attribute": "salary", "op": ">=", "value": "30000"}],
    "conclusion": {"attribute": "budget", "formula": "salary / 8"},
}


@dataclass
class Deployment:
    executable: str
    directory: Path
    transaction_times: list[str] = field(default_factory=list)

    @property
    def settings(self):
        return {"program": self.executable, "home": self.directory / "home", "rate_limit": 0}

    def run_command(self, *arguments, **options):
        return run_cli_json(*arguments, **options, **self.settings)

    def import_rows(self, name, rows, *options):
        (self.directory / name).write_text(CSV_HEADER + rows)
        return self.run_command("import", "Team", self.directory / name, *options)

    def save_transaction_time(self):
        self.transaction_times.append(datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"))


def post_form(http, path, **fields):
    response = http.post(path, data=fields)
    assert response.status_code == 303, response.text


def upload_document(http, kb, filename, text, **fields):
    response = http.post(f"/api/v1/kbs/{kb}/documents", files={"file": (filename, text.encode())}, data=fields)
    assert response.status_code == 200, response.text


def populate_team(deployment, http, agent, kb):
    """Write every kind of history to the knowledge base `kb`."""
    run_command = deployment.run_command

    def propose_fact(subject, predicate, object, since):
        fact = {"subject": subject, "predicate": predicate, "object": object, "valid_from": since}
        reply = agent.call_tool("remember", text=f"Noted: {subject}, {predicate}, {object}, {since}.", facts=[fact])
        return next(proposal["id"] for proposal in reply["proposals"] if proposal["by_agent"])

    def get_fact_id(entity, predicate):
        return agent.call_tool("entity_facts", entity_id=entity, predicate=predicate)["facts"][0]["id"]

    def get_document_id(query):
        return agent.call_tool("browse", mode="documents", query=query)["documents"][0]["document_id"]

    deployment.import_rows("staff-2023.csv", STAFF_2023, "--source", "hr", "--date", "2023-06-01")
    deployment.import_rows("companies.csv", COMPANIES)
    upload_document(http, kb, "leave.md", "# Leave\n\nStaff get 25 days of paid holiday.", category="policy")
    upload_document(http, kb, "parking.md", "# Parking\n\nThe garage closes at midnight.", date="2022-05")
    upload_document(http, kb, "private.md", "The door code of the basement is quince.")
    deployment.save_transaction_time()

    deployment.import_rows("staff-2024.csv", STAFF_2024, "--source", "hr", "--date", "2024-06-01", "--sync")
    upload_document(http, kb, "leave.md", "# Leave\n\nStaff get 30 days of paid holiday.", category="policy")
    [extracted] = agent.call_tool("remember", text="Priya Natarajan became CFO of Corvane in March 2024.")["proposals"]
    edited, rejected = (
        propose_fact("Omar Quill", "ceo_of", "Corvane", "2012"),
        propose_fact("Petra Voss", "cto_of", "Corvane", "2024"),
    )
    statement = {"subject": "Omar Quill", "predicate": "ceo_of", "object": "Corvane", "valid_from": "2013-04"}
    post_form(http, f"/kb/{kb}/proposals/{edited}/edit", **statement, verdict="confirm")
    run_command("review", "confirm", kb, extracted["id"], "--unattended")
    run_command("review", "reject", kb, rejected, "--unattended")
    run_command("rule", "add", kb, "-", stdin=json.dumps(RULE))
    deployment.save_transaction_time()

    correction = {"subject": "Priya Natarajan", "predicate": "cfo_of", "object": "Corvane", "valid_from": "2024-04"}
    post_form(http, f"/kb/{kb}/facts/{get_fact_id('Priya Natarajan', 'cfo_of')}/correct", **correction, reason="Typo")
    post_form(http, f"/kb/{kb}/facts/{get_fact_id('Omar Quill', 'ceo_of')}/end", valid_to="2023-11")
    run_command("fact", "retract", kb, get_fact_id("Tallow Group", "subsidiary_of"), "--reason", "Wrong owner")
    run_command("entity", "merge", kb, "Corvane Ltd", "Corvane", "--reason", "Same company")
    one, other = (
        agent.call_tool("entity_facts", entity_id=name)["entity"]["id"] for name in ("Larkspur", "Larkspur Ltd")
    )
    post_form(http, f"/kb/{kb}/review/duplicates", one=one, other=other)
    run_command("source", "delete", kb, get_document_id("parking"))
    run_command("erase", "document", kb, get_document_id("private"), "--yes")
    run_command("erase", "entity", kb, "Mara Eriksen", "--yes")
    propose_fact("Wren Tallis", "cto_of", "Corvane", "2025-02")
    agent.call_tool("remember", text="Ilse Brandt moved to Lisbon in May 2025.")
    deployment.save_transaction_time()


def generate_calls(agent, entities, transaction_times):
    """Yield (tool, arguments) for every tool that reads stored data. An `as_of` of None reads the present."""
    for as_of in (*transaction_times, None):
        timed_calls = [("entity_facts", {"entity_id": entity}) for entity in entities] + [
            ("neighbors", {"entity": entities[0]}),
            ("paths_between", {"from": entities[1], "to": entities[2]}),
            ("metrics", {"mode": "points", "predicates": ["headcount", "salary", "revenue"]}),
            ("query_sql", {"sql": "SELECT * FROM facts ORDER BY id"}),
        ]
        calls = [
            (tool, {**arguments, "at": at}) for (tool, arguments), at in product(timed_calls, (None, "2019", "2024-06"))
        ]
        calls += [
            ("find_entities", {"name": entities[0]}),
            ("timeline", {"entity": entities[0]}),
            ("changes", {"since": "2000", "until": as_of or transaction_times[-1]}),
            ("metrics", {"mode": "series", "entities": entities[:1]}),
            ("metrics", {"mode": "grouped", "predicates": ["headcount"], "by": ["entity"], "at": "2024"}),
            ("search_chunks", {"query": "holiday midnight quince founded", "hybrid_alpha": 0}),
            ("search_chunks", {"query": "vacation allowance of the first employees", "hybrid_alpha": 1, "limit": 1}),
            ("browse", {"mode": "proposals", "status": "any"}),
        ]
        modes = ("overview", "ontology", "entities", "documents", "categories", "rules", "conflicts")
        calls += [("browse", {"mode": mode}) for mode in modes]
        sql_view_names = ("entities", "names", "derived_facts", "evidence", "documents", "proposals", "conflicts")
        if as_of is None:
            calls += [("query_sql", {"sql": f"SELECT * FROM {name} v ORDER BY 1, 2, 3"}) for name in sql_view_names]
        time_argument = {"as_of": as_of} if as_of else {}
        facts = agent.call_tool("entity_facts", entity_id=entities[0], **time_argument)
        references = [f"entity:{entities[0]}", *(f"fact:{fact['id']}" for fact in facts["facts"][:8])]
        calls += [("entity", {"refs": references, "view": name}) for name in ("record", "evidence", "history")]
        calls += [("entity", {"refs": [f"entity:{entities[2]}"], "view": name}) for name in ("similar", "versions")]
        if derived := [f"derived:{fact['id']}" for fact in facts["derived_facts"][:3]]:
            calls.append(("entity", {"refs": derived, "view": "lineage"}))
        documents = agent.call_tool("browse", mode="documents", kind="file", **time_argument)["documents"][:2]
        calls += [("get_document", {"document_id": document["document_id"]}) for document in documents]
        calls.append(("entity", {"refs": [document["document_id"] for document in documents], "view": "versions"}))
        for tool, arguments in calls:
            arguments = {**arguments, **time_argument, "token_budget": TOKEN_BUDGET}
            yield tool, {name: value for name, value in arguments.items() if value is not None}


def record_deployment(deployment, output_directory):
    def write_fixture(name, content):
        (output_directory / f"{name}.zst").write_bytes(zstd.compress(content.encode(), 19))

    run_command, log = deployment.run_command, deployment.directory / "server.log"
    run_command("user", "add", OWNER, "--admin", "--name", "Odile Marsh", "--password-stdin", stdin=PASSWORD)
    run_command("user", "add", VIEWER, "--password-stdin", stdin=PASSWORD)
    kb_ids = {
        name: run_command("kb", "create", name, "--owner", OWNER, *options)["id"]
        for name, *options in (["Sample", "--sample"], ["Team"], ["Inbox"])
    }
    run_command("kb", "grant", "Team", VIEWER, "viewer")
    tokens = {
        name: run_command("token", "create", email, "--name", name, "--scope", scope, "--expires-in", 3650)
        for name, email, scope in (("writer", OWNER, "write"), ("viewer", VIEWER, "read"), ("revoked", OWNER, "read"))
    }
    run_command("token", "revoke", tokens["revoked"]["id"])

    def create_agent(http, name, query=""):
        return McpClient(http, f"/api/v1/kbs/{kb_ids[name]}/mcp{query}", tokens["writer"]["token"])

    with serve_in_subprocess(log, **deployment.settings) as (_, url), httpx2.Client(base_url=url, timeout=120) as http:
        post_form(http, "/sign-in", email=OWNER, password=PASSWORD)
        populate_team(deployment, http, create_agent(http, "Team"), kb_ids["Team"])
        replies = []
        for name, entities, transaction_times in (
            ("Team", ["Corvane", "Ilse Brandt", "Tallow Group"], deployment.transaction_times),
            ("Sample", ["Halden Group", "Tomas Reyk", "Brightwater Freight"], ["2022-06-01", "2025-12-31"]),
        ):
            agent = create_agent(http, name)
            wait_until(lambda agent=agent: not agent.call_tool("browse", mode="overview")["index"]["unembedded"])
            for tool, arguments in generate_calls(agent, entities, transaction_times):
                pages = agent.get_pages(tool, **arguments)
                replies.append({"kb": name, "tool": tool, "arguments": arguments, "pages": pages})
        write_fixture("answers.json", json.dumps(replies))
        write_fixture("tools.json", json.dumps(create_agent(http, "Team", "?tools=documents").list_tools()))

    # Without a spaCy model the extraction job stays queued. It has its own knowledge base, so no reply depends on it.
    with (
        serve_in_subprocess(log, spacy_model="missing", **deployment.settings) as (_, url),
        httpx2.Client(base_url=url, timeout=120) as http,
    ):
        post_form(http, "/sign-in", email=OWNER, password=PASSWORD)
        text = "Rui Almada became CEO of Okapi Sensors in May 2025."
        upload_document(http, kb_ids["Inbox"], "news.md", text, extract="true")
        jobs = create_agent(http, "Inbox").call_tool("browse", mode="jobs")["jobs"]
        assert [job["finished_at"] for job in jobs if job["kind"] == "extract"] == [None]

    for name in ("Sample", "Team"):
        export = deployment.directory / "export.nt"
        run_command("export", name, "--base", BASE_IRI, "--output", export)
        write_fixture(f"{name.lower()}.nt", export.read_text())
    run_command("backup", output_directory / "backup.dump")
    socket_directory = deployment.settings["home"] / "postgres"
    command = [ensure_postgres_binaries() / "pg_dumpall", f"--host={socket_directory}", "--username=hitherto"]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # initdb creates the superuser. Transaction ids are meaningless in another cluster.
    dump = dump.replace("CREATE ROLE hitherto;\n", "") + "RESET search_path; UPDATE clocks SET created_in = '0';\n"
    write_fixture("cluster.sql", dump)
    manifest = {"email": OWNER, "password": PASSWORD, "base_iri": BASE_IRI, "bases": kb_ids}
    manifest["tokens"] = {name: token["token"] for name, token in tokens.items()}
    (output_directory / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        deployment = Deployment(sys.argv[1], Path(directory))
        try:
            record_deployment(deployment, Path(sys.argv[2]).resolve())
        finally:
            deployment.run_command("stop")
