"""Score `recall` through its MCP tool, on a team's notes and on LoCoMo's conversations.

Team-memory questions at even positions, and the first two conversations, are the development split. Thresholds were
chosen on those and on `recall_development`.
"""

import gzip
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx2

from extract.services import documents, job_handlers
from graph.auth import users
from graph.db.connection import Database, connect
from graph.db.migrate import apply_migrations
from graph.errors import HithertoError
from graph.review import queries
from graph.services import review
from graph.services.knowledge_bases import create_knowledge_base
from graph.settings import get_settings
from server.app import create_app
from server.embedded_postgres import EmbeddedPostgres
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.mcp_client import McpClient
from tests.support.servers import serve_in_thread

DEVELOPMENT_DIRECTORY = Path(__file__).with_name("recall_development")
LEAD_CHARS = 500
DEVELOPMENT_CONVERSATION_COUNT = 2
LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "inference", 4: "single-hop"}


@contextmanager
def serve_temporary_deployment():
    """Yield a function that creates a knowledge base, and returns its ledger client and its MCP client."""
    with tempfile.TemporaryDirectory(prefix="hitherto-eval-") as home_directory:
        postgres = EmbeddedPostgres(Path(home_directory))
        try:
            dsn = postgres.ensure_running()
            with connect(dsn) as conn, closing(Database(lambda: dsn)) as database:
                apply_migrations(conn)
                owner = users.create_user(conn, "owner@example.org", PASSWORD, admin=True)
                with serve_in_thread(create_app(database)) as url, httpx2.Client(timeout=120) as http:

                    def create_clients(name):
                        ledger = LedgerClient(conn, create_knowledge_base(conn, name, owner))
                        return ledger, McpClient.from_ledger(http, url, ledger)

                    yield create_clients
        finally:
            postgres.stop()


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def load_team_notes(ledger, client, notes):
    """Remember each note and confirm its proposals. Return the note ids by document id."""
    note_ids = {}
    for note in notes:
        note_ids[client.call_tool("remember", text=note["text"], occurred_at=note["date"])["document_id"]] = note["id"]
        for proposal in queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter()):
            try:
                review.confirm_proposals(ledger.conn, ledger.auth, [proposal.id])
            except HithertoError:  # it needs a reviewer's choice, such as between two entities of one name
                review.reject_proposals(ledger.conn, ledger.auth, [proposal.id])
    return note_ids


def find_first_offset(text, spellings):
    return min((offset for spelling in spellings if (offset := text.find(spelling.lower())) >= 0), default=None)


def score_team_reply(question, text):
    """Return each measure's outcome for the reply `text`."""
    text = text.lower()
    offsets = [find_first_offset(text, spellings) for spellings in question["answers"]]
    outcomes = {"whole answer": None not in offsets}
    if question["stale"]:
        expected_offset = max(offsets) if None not in offsets else None
        stale_offset = find_first_offset(text, question["stale"])
        is_found = expected_offset is not None
        outcomes["right before stale"] = is_found and (stale_offset is None or expected_offset < stale_offset)
        outcomes[f"right in first {LEAD_CHARS} characters"] = is_found and expected_offset < LEAD_CHARS
    return outcomes


def list_outdated_note_ids(questions):
    """Return the notes that the labels show to be outdated. Others may be too, so the precision is a lower bound."""
    return {
        note_id
        for question in questions
        if question["stale"]
        for note_id in question["evidence" if question["kind"] == "past" else "stale_evidence"]
    }


def evaluate_development_team(_):
    """Score the model-written team in `recall_development`, on which thresholds were chosen."""
    notes, questions = (read_json_lines(DEVELOPMENT_DIRECTORY / name) for name in ("notes.jsonl", "questions.jsonl"))
    outcomes = defaultdict(list)
    with serve_temporary_deployment() as create_clients:
        ledger, client = create_clients("team")
        load_team_notes(ledger, client, notes)
        for question in questions:
            text = client.get_text("recall", query=question["question"])
            for measure, outcome in score_team_reply(question, text).items():
                outcomes[measure, "development"].append(outcome)
    print_rates("second team", outcomes)


def evaluate_team_memory(data_directory):
    notes, questions = (
        read_json_lines(data_directory / "team-memory" / name) for name in ("notes.jsonl", "questions.jsonl")
    )
    outcomes, marked_ids = defaultdict(list), set()
    with serve_temporary_deployment() as create_clients:
        ledger, client = create_clients("team")
        note_ids = load_team_notes(ledger, client, notes)
        for index, question in enumerate(questions):
            result = client.get_result("recall", query=question["question"])
            for measure, outcome in score_team_reply(question, result["content"][0]["text"]).items():
                outcomes[measure, "held out" if index % 2 else "development"].append(outcome)
            passages = result["structuredContent"]["passages"]
            marked_ids |= {note_ids[passage["document_id"]] for passage in passages if passage["outdated"]}
    print_rates("team-memory", outcomes)
    unconfirmed_ids = sorted(marked_ids - list_outdated_note_ids(questions))
    print(
        f"team-memory, notes marked outdated: {len(marked_ids)}, of which the labels confirm "
        f"{len(marked_ids) - len(unconfirmed_ids)}; the others: {', '.join(unconfirmed_ids) or 'none'}"
    )


def load_conversation(ledger, conversation):
    """Add a dated document for each part of `conversation`. Return the text of each turn by id."""
    turns = {}
    for name, part in conversation.items():
        if re.fullmatch(r"session_\d+", name):
            date = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            text = "\n".join(f"{turn['speaker']}: {turn['text']}" for turn in part)
            documents.add_text(ledger.conn, ledger.auth, f"{name}.txt", text, date=f"{date:%F}")
            turns |= {turn["dia_id"]: turn["text"] for turn in part}
    job_handlers.run_all_jobs(ledger.conn, ledger.auth.kb)
    return turns


def list_word_windows(text):
    words = re.findall(r"\w+", text.lower())
    return [" ".join(words[index : index + 5]) for index in range(max(len(words) - 4, 1))]


def contains_turn(reply_text, turn_text):
    """Return whether half of the five-word windows of `turn_text` are in `reply_text`."""
    reply_words, windows = " ".join(re.findall(r"\w+", reply_text.lower())), list_word_windows(turn_text)
    return 2 * sum(window in reply_words for window in windows) >= len(windows)


def list_answerable_questions(sample, turns):
    """List the questions of the scored categories, each with the text of its evidence turns."""
    return [
        (question, evidence)
        for question in sample["qa"]
        if question["category"] in LOCOMO_CATEGORIES
        and (evidence := [turns[id] for id in re.findall(r"D\d+:\d+", " ".join(question["evidence"])) if id in turns])
    ]


def evaluate_locomo(data_directory):
    samples = json.loads(gzip.decompress((data_directory / "locomo" / "dev.json.gz").read_bytes()))
    outcomes = defaultdict(list)
    with serve_temporary_deployment() as create_clients:
        for index, sample in enumerate(samples):
            ledger, client = create_clients(sample["sample_id"])
            split = "development" if index < DEVELOPMENT_CONVERSATION_COUNT else "held out"
            for question, evidence in list_answerable_questions(
                sample, load_conversation(ledger, sample["conversation"])
            ):
                text = client.get_text("recall", query=question["question"], token_budget=4_000)
                is_complete = all(contains_turn(text, turn) for turn in evidence)
                for measure in ("every evidence turn", LOCOMO_CATEGORIES[question["category"]]):
                    outcomes[measure, split].append(is_complete)
    print_rates("locomo", outcomes)


def print_rates(name, outcomes):
    for (measure, split), values in sorted(outcomes.items()):
        print(f"{name}, {measure}, {split}: {sum(values) / len(values):.1%} of {len(values)}")


PARTS = {"team-memory": evaluate_team_memory, "second-team": evaluate_development_team, "locomo": evaluate_locomo}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(f"Give the data directory, and then any of: {', '.join(PARTS)}.")
    os.environ["HITHERTO_RATE_LIMIT"] = "0"
    get_settings.cache_clear()
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
