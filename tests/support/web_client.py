"""A signed-in HTTP client for the pages, and a factory for proposals to review."""

import html
import re
from dataclasses import dataclass, replace

import httpx2

from extract.extractors.agent_facts import AgentFact, convert_agent_fact
from graph.auth import sessions
from graph.documents import versions
from graph.model.time_values import parse_time_value
from graph.review.enqueue import enqueue_proposals
from graph.services.transactions import write_transaction

HTMX_HEADERS = {"HX-Request": "true"}


@dataclass
class WebClient:
    """A signed-in client. Paths without a leading slash are relative to the knowledge base."""

    http: httpx2.Client
    kb_path: str

    @classmethod
    def from_ledger(cls, http, ledger, user=None):
        http.cookies.set("hitherto", sessions.create_session(ledger.conn, user or ledger.auth.user))
        return cls(http, f"/kb/{ledger.auth.knowledge_base.id}/")

    def resolve_path(self, path):
        return path if path.startswith("/") else self.kb_path + path

    def get(self, path, /, **query):
        return self.http.get(self.resolve_path(path), params=query or None, follow_redirects=True)

    def post(self, path, /, files=None, **fields):
        """Post a form as htmx does."""
        return self.http.post(self.resolve_path(path), data=fields, files=files, headers=HTMX_HEADERS)

    def get_page_text(self, path, /, **query):
        response = self.get(path, **query)
        assert response.status_code == 200, extract_text(response)
        return extract_text(response)

    def submit_form(self, path, /, **fields):
        """Post a form, assert success, and return the text of the response or of its redirect target."""
        response = self.post(path, **fields)
        assert response.status_code == 200, response.text
        return (
            self.get_page_text(response.headers["hx-redirect"])
            if "hx-redirect" in response.headers
            else extract_text(response)
        )


def extract_text(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def get_public_id(ledger, kind, number):
    return ledger.auth.knowledge_base.ids.encode(kind, number)


def get_entity_path(ledger, name):
    return f"entities/{get_public_id(ledger, 'entity', ledger.get_entity(name).id)}"


def create_proposals(ledger, *statements, auth=None, confidence=0.9):
    """Queue a note for each (subject, predicate, object, valid_from), and return the proposals' public ids."""
    ids = []
    with write_transaction(
        ledger.conn, auth or ledger.create_token_auth("Scout"), "remember", permission="propose"
    ) as tx:
        for subject, predicate, object, *since in statements:
            text = f"{subject} {predicate.replace('_', ' ')} {object}{''.join(f' since {time}' for time in since)}."
            note = versions.add_document(
                tx, "note", f"notes/{tx.last_id}", text, document_date=parse_time_value("2025-01-01")
            )
            fact = AgentFact(subject, predicate, object=object, valid_from=next(iter(since), None))
            extracted_fact = replace(convert_agent_fact(fact, text, tx.ontology), by_agent=False, confidence=confidence)
            ids += [
                get_public_id(ledger, "proposal", enqueued.proposal.id)
                for enqueued in enqueue_proposals(tx, note, text, [extracted_fact])
            ]
    return ids


def create_document_proposals(ledger, statements, path="history.md", auth=None):
    """Queue one document with a sentence for each (subject, predicate, object), and return the document's public id."""
    text, extracted_facts = "", []
    with write_transaction(ledger.conn, auth or ledger.auth, "document.extract", permission="propose") as tx:
        for subject, predicate, object in statements:
            sentence = f"{subject} {predicate.replace('_', ' ')} {object}."
            fact = convert_agent_fact(AgentFact(subject, predicate, object=object), sentence, tx.ontology)
            extracted_facts.append((sentence, replace(fact, by_agent=False, confidence=0.9), len(text)))
            text += f"{sentence} "
        document = versions.add_document(tx, "file", path, text, document_date=parse_time_value("2025-01-01"))
        for sentence, fact, start in extracted_facts:
            enqueue_proposals(tx, document, sentence, [fact], start)
    return get_public_id(ledger, "document", document.id)
