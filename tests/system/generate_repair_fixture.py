"""Add to the format 1 backup the data that its release computed incorrectly, through commands and HTTP only.

    python -m tests.system.generate_repair_fixture RELEASED_EXECUTABLE

`format_1/repairable.dump` was written by commit 4ff1c4b and must never be regenerated with later code.
"""

import json
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.support.mcp_client import McpClient
from tests.support.servers import serve_in_subprocess
from tests.system.generate_fixtures import OWNER, PASSWORD, Deployment, post_form

FIXTURES = Path(__file__).with_name("format_1")
FACTS = """\
,Bo Lind,works_at,Corvane,,,2015,unknown,
,A. Lind,works_at,Corvane,,,2019,,
,Ada Lind,lives_in,Oslo,,,2010,,
,C. Roos,works_at,Corvane,,,2011,,
,Cy Roos,lives_in,Oslo,,,2010,,
,Александр Кузнецов,works_at,PT Bank Mandiri,,,2020,,
,Bank Mandiri,owns,Газпромбанк,,,2020,,
,Valve,part_of,Pump,,,,,
,Pump,part_of,Plant,,,,,
"""


def record_repairable_data(deployment):
    manifest = json.loads((FIXTURES / "manifest.json").read_text())
    kb, run_command = manifest["bases"]["Team"], deployment.run_command
    run_command("restore", FIXTURES / "backup.dump")
    deployment.import_rows("first.csv", FACTS, "--date", "2024-06-01")
    deployment.import_rows("rehire.csv", ",Bo Lind,works_at,Corvane,,,2022,,\n", "--date", "2024-07-01")
    chain = deployment.import_rows("chain.csv", "".join(f",Link {n},part_of,Link {n + 1},,,,,\n" for n in range(460)))
    run_command("source", "delete", kb, chain["document_id"])  # the rule stays stopped
    with (
        serve_in_subprocess(deployment.directory / "server.log", **deployment.settings) as (_, url),
        httpx2.Client(base_url=url, timeout=120) as http,
    ):
        post_form(http, "/sign-in", email=OWNER, password=PASSWORD)
        agent = McpClient(http, f"/api/v1/kbs/{kb}/mcp", manifest["tokens"]["writer"])
        source_id = agent.call_tool("entity_facts", entity_id="A. Lind")["entity"]["id"]
        run_command("entity", "merge", kb, source_id, "Ada Lind")
        run_command("entity", "merge", kb, "C. Roos", "Cy Roos")

        def get_fact_url(name):
            [fact] = agent.call_tool("entity_facts", entity_id=name, predicate="works_at")["facts"]
            return f"/kb/{kb}/facts/{fact['id']}"

        for name, start in (("Ada Lind", "2020"), ("Cy Roos", "2012"), ("Cy Roos", "2013")):
            statement = {"subject": name, "predicate": "works_at", "object": "Corvane", "valid_from": start}
            post_form(http, f"{get_fact_url(name)}/correct", **statement)
        post_form(http, f"{get_fact_url('Cy Roos')}/end", valid_to="2018")
    run_command("entity", "unmerge", kb, source_id)
    run_command("backup", FIXTURES.resolve() / "repairable.dump")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        deployment = Deployment(sys.argv[1], Path(directory))
        try:
            record_repairable_data(deployment)
        finally:
            deployment.run_command("stop")
