"""The end-to-end scenario, using only commands and HTTP."""

import itertools
from dataclasses import dataclass

import httpx2
import rdflib

from tests.support.ledger_client import PASSWORD
from tests.support.mcp_client import McpClient
from tests.support.servers import run_cli_json

EMAIL = "first@example.org"
_RUN_COUNTER = itertools.count()


@dataclass
class Tenant:
    """One user, their knowledge base, and a write token."""

    kb: str
    token: str

    @classmethod
    def provision(cls, **settings):
        run_cli_json("user", "add", EMAIL, "--admin", "--password-stdin", stdin=PASSWORD, **settings)
        kb = run_cli_json("kb", "create", "Team", "--owner", EMAIL, **settings)["id"]
        token_result = run_cli_json("token", "create", EMAIL, "--name", "Scribe", "--scope", "write", **settings)
        return cls(kb, token_result["token"])

    def create_mcp_client(self, http, url):
        return McpClient(http, f"{url}/api/v1/kbs/{self.kb}/mcp", self.token)

    def sign_in(self, http, url):
        assert http.post(f"{url}/sign-in", data={"email": EMAIL, "password": PASSWORD}).status_code == 303

    def confirm_proposal(self, http, url, proposal_id):
        return http.post(f"{url}/kb/{self.kb}/review", data={"verdict": "confirm", "id": proposal_id})

    def run_scenario(self, *urls):
        """Remember, confirm, query and export a fact, sending the steps to `urls` round-robin."""
        company = f"{('Northwind', 'Corvane', 'Tallow', 'Larkspur', 'Fennel', 'Quillon')[next(_RUN_COUNTER) % 6]} Labs"
        sentence = f"Priya Natarajan became CFO of {company} in March 2024."
        next_url = itertools.cycle(urls).__next__
        with httpx2.Client(timeout=120) as http:
            [proposal] = self.create_mcp_client(http, next_url()).call_tool("remember", text=sentence)["proposals"]
            assert company not in [
                entity["name"]
                for entity in self.create_mcp_client(http, next_url()).call_tool("find_entities", name=company)[
                    "entities"
                ]
            ]
            self.sign_in(http, next_url())
            assert self.confirm_proposal(http, next_url(), proposal["id"]).status_code == 303
            replies = [
                self.create_mcp_client(http, next_url()).call_tool("entity_facts", entity_id=company, at=at)
                for at in ("2023", "2024-06")
            ]
            assert [[fact["predicate_key"] for fact in reply["facts"]] for reply in replies] == [[], ["cfo_of"]]
            assert sentence in self.create_mcp_client(http, next_url()).get_text("search_chunks", query=company)
            export_response = http.get(f"{next_url()}/api/v1/kbs/{self.kb}/export", params={"format": "turtle"})
        assert rdflib.Literal(sentence) in rdflib.Graph().parse(data=export_response.text, format="turtle").objects()
