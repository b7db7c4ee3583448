"""Every delivery here goes to a loopback server that the test itself runs."""

import json
import threading
from contextlib import closing
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from typer.testing import CliRunner

from graph.auth import users
from graph.db.connection import Database, connect
from graph.db.migrate import apply_migrations
from graph.errors import ForbiddenError, InvalidInputError, NotFoundError
from graph.jobs import outbox, queue
from graph.ledger import decisions
from graph.query import changes
from graph.services import webhooks
from graph.services.knowledge_bases import create_knowledge_base
from graph.settings import get_settings
from server import webhooks as delivery
from server.cli import app
from server.worker import run_worker_in_background
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.servers import wait_until
from tests.support.web_client import WebClient, create_proposals, get_public_id


class ReceiverHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        if self.server.status is None:
            self.server.stop_event.wait(10)
            return
        self.wfile.write(f"HTTP/1.0 {self.server.status} Status\r\nLocation: {self.server.url}\r\n\r\n".encode())


@pytest.fixture
def receiver(monkeypatch, conn):
    with ThreadingHTTPServer(("127.0.0.1", 0), ReceiverHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hook/credential"
        server.requests, server.status, server.stop_event = [], 204, threading.Event()
        monkeypatch.setattr(get_settings(), "allowed_hosts", f"127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            conn.execute("DELETE FROM webhooks WHERE url = %s", [server.url])
            server.stop_event.set()
            server.shutdown()


@pytest.fixture
def webhook(conn, auth, receiver):
    return webhooks.add_webhook(conn, auth, receiver.url)


@pytest.fixture
def deliver_events(conn, receiver, webhook):
    """Return a function that sends what is due within `delay`, and returns the verified bodies."""

    def deliver(delay=timedelta(0)):
        receiver.requests.clear()
        conn.execute("UPDATE webhook_deliveries SET next_attempt_at = next_attempt_at - %s", [delay])
        while delivery.deliver_next_batch(conn):
            pass
        return [Webhook(webhook.secret).verify(*request) for request in receiver.requests]

    return deliver


@pytest.fixture
def get_last_delivery(conn, auth, webhook):
    return lambda: webhooks.list_deliveries(conn, auth, str(webhook.id))[0]


def test_fact_change_is_signed_and_contains_only_ids(ledger, ledger_factory, receiver, webhook, deliver_events):
    ledger.assert_fact("Zebulon", "works_at", "Vexmoor")
    ledger_factory().assert_fact("Other", "works_at", "Tenant")
    [event] = deliver_events()
    [fact] = ledger.list_facts("Zebulon")
    data, (body, headers) = event["data"], receiver.requests[0]
    assert (event["type"], data["counts"]) == ("facts.changed", {"asserted": 1})
    assert data["fact_ids"] == [get_public_id(ledger, "fact", fact.id)]
    assert event["text"].startswith("Facts changed: 1 added. <http")
    window = changes.open_change_window(ledger.conn, ledger.auth, data["since"], data["until"])
    assert [change.fact.id for change in changes.list_changes(window)] == [fact.id]
    assert not any(text.encode() in body for text in ("Zebulon", "Vexmoor", ledger.auth.knowledge_base.name))
    with pytest.raises(WebhookVerificationError):
        Webhook(webhook.secret).verify(body.replace(b"1 added", b"2 added"), headers)
    assert deliver_events(timedelta(days=1)) == []


def test_worker_delivers_event_on_schedule(database_factory, receiver):
    dsn = database_factory()  # the shared database has other tests' queued jobs
    with connect(dsn) as conn, closing(Database(lambda: dsn)) as database:
        apply_migrations(conn)
        auth = create_knowledge_base(conn, "Team", users.create_user(conn, "admin@example.org", PASSWORD))
        webhook = webhooks.add_webhook(conn, auth, receiver.url)
        LedgerClient(conn, auth).assert_fact("Ana", "works_at", "Acme")
        with run_worker_in_background(database):
            wait_until(lambda: receiver.requests)
    assert Webhook(webhook.secret).verify(*receiver.requests[0])["type"] == "facts.changed"


def test_preview_and_rolled_back_write_send_nothing(ledger, deliver_events):
    with ledger.write_transaction(preview=True) as tx:
        decisions.assert_fact(tx, ledger.make_observation(tx, "Ana", "works_at", "Acme"))
    with ledger.conn.transaction(force_rollback=True):
        ledger.assert_fact("Ana", "works_at", "Acme")
    assert deliver_events() == []


def test_conflict_event_names_both_facts(ledger, deliver_events):
    ledger.import_rows(("Acme", "headquartered_in", "Oslo", "2020"), ("Acme", "headquartered_in", "Rome", "2020"))
    events = {event["type"]: event["data"] for event in deliver_events()}
    [conflict] = events["conflict.opened"]["conflicts"]
    assert sorted(conflict["fact_ids"]) == sorted(events["facts.changed"]["fact_ids"])


def test_proposals_are_sent_as_rate_limited_digest(ledger, deliver_events):
    ids = [*create_proposals(ledger, ("Ana", "works_at", "Acme")), *create_proposals(ledger, ("Bo", "uses", "Redis"))]
    [event] = deliver_events(outbox.DIGEST_DELAY)
    assert (event["data"]["new_count"], event["data"]["proposal_ids"]) == (2, ids[::-1])
    create_proposals(ledger, ("Cy", "works_at", "Acme"))
    assert deliver_events(outbox.DIGEST_DELAY) == []
    [event] = deliver_events(outbox.DIGEST_INTERVAL)
    assert (event["data"]["new_count"], event["data"]["pending_count"]) == (1, 3)


def test_digest_is_dropped_when_nothing_is_pending(conn, auth, webhook, deliver_events):
    outbox.add_to_digest(conn, auth.kb, 1)
    assert deliver_events(outbox.DIGEST_DELAY) == []
    assert webhooks.list_deliveries(conn, auth, str(webhook.id)) == []


def test_only_failed_job_sends_event_without_its_error(conn, auth, deliver_events):
    def fail_step(conn, job):
        raise InvalidInputError("secret.md is unreadable")

    for step in (lambda conn, job: False, fail_step):
        job = queue.get_job(conn, auth.kb, queue.create_job(conn, auth, "reindex", 1))
        queue.run_job_steps(conn, job, step, 10)
    [event] = deliver_events()
    assert (event["type"], event["data"]["job_id"]) == ("job.failed", job.id)
    assert "secret.md" not in json.dumps(event)


@pytest.mark.parametrize("status", [500, 302])
def test_delivery_is_retried_with_same_id_then_fails(
    ledger, receiver, webhook, deliver_events, get_last_delivery, status
):
    receiver.status = status
    ledger.assert_fact("Ana", "works_at", "Acme")
    first_events = deliver_events()
    for delay in outbox.RETRY_DELAYS:
        assert deliver_events(delay) == first_events
        assert receiver.requests[0][1]["webhook-id"] == str(get_last_delivery().id)
    assert deliver_events(timedelta(days=9)) == []
    assert (get_last_delivery().status, len(get_last_delivery().attempts)) == ("failed", 10)
    receiver.status = 200
    assert webhooks.retry_deliveries(ledger.conn, ledger.auth, str(webhook.id)) == 1
    assert deliver_events() == first_events
    assert get_last_delivery().status == "delivered"


def test_claimed_delivery_is_sent_again_after_worker_crash(ledger, deliver_events):
    ledger.assert_fact("Ana", "works_at", "Acme")
    assert len(outbox.claim_due_deliveries(ledger.conn, 10)) == 1
    assert deliver_events() == []
    assert len(deliver_events(timedelta(minutes=2))) == 1


def test_status_410_disables_webhook(ledger, receiver, deliver_events):
    receiver.status = 410
    ledger.assert_fact("Ana", "works_at", "Acme")
    deliver_events()
    ledger.assert_fact("Bo", "works_at", "Acme")
    assert deliver_events(timedelta(days=1)) == []
    assert not webhooks.list_webhooks(ledger.conn, ledger.auth)[0].enabled


def test_timeout_postpones_other_deliveries(ledger, receiver, webhook, deliver_events, monkeypatch):
    monkeypatch.setattr(delivery, "REQUEST_TIMEOUT_SECONDS", 0.3)
    receiver.status = None
    ledger.assert_fact("Ana", "works_at", "Acme")
    ledger.assert_fact("Bo", "works_at", "Acme")
    deliver_events()
    results = [row.result_text for row in webhooks.list_deliveries(ledger.conn, ledger.auth, str(webhook.id))]
    assert results == ["Not attempted yet", "No response within 0.3 seconds"]


def test_address_is_validated_on_add_and_before_delivery(
    ledger, receiver, deliver_events, get_last_delivery, monkeypatch
):
    monkeypatch.setattr(get_settings(), "allowed_hosts", "")
    with pytest.raises(InvalidInputError, match="HITHERTO_ALLOWED_HOSTS"):
        webhooks.add_webhook(ledger.conn, ledger.auth, receiver.url)
    ledger.assert_fact("Ana", "works_at", "Acme")
    assert deliver_events() == []
    assert "HITHERTO_ALLOWED_HOSTS" in get_last_delivery().result_text


def test_webhook_is_hidden_from_tokens_and_other_knowledge_bases(conn, ledger, ledger_factory, webhook):
    with pytest.raises(ForbiddenError):
        webhooks.list_webhooks(conn, ledger.create_token_auth())
    with pytest.raises(NotFoundError):
        webhooks.remove_webhook(conn, ledger_factory().auth, str(webhook.id))


def test_prune_deletes_only_old_finished_deliveries(conn, ledger, webhook, deliver_events):
    ledger.assert_fact("Ana", "works_at", "Acme")
    deliver_events()
    ledger.assert_fact("Bo", "works_at", "Acme")
    conn.execute("UPDATE webhook_deliveries SET created_at = created_at - %s", [outbox.LOG_RETENTION])
    outbox.prune_delivery_log(conn)
    assert [row.status for row in webhooks.list_deliveries(conn, ledger.auth, str(webhook.id))] == ["pending"]


def test_page_adds_tests_and_removes_slack_webhook(ledger, server_url, receiver):
    with httpx2.Client(base_url=server_url, timeout=60) as http:
        client = WebClient.from_ledger(http, ledger)
        assert "No event is selected" in client.post("webhooks", url=receiver.url).text
        assert "whsec_" in client.submit_form("webhooks", url=receiver.url, event="job.failed", format="slack")
        webhook_id = str(webhooks.list_webhooks(ledger.conn, ledger.auth)[0].id)
        ledger.assert_fact("Ana", "works_at", "Acme")  # not subscribed
        assert "webhook.test Queued" in client.submit_form("webhooks/test", webhook=webhook_id)
        delivery.deliver_next_batch(ledger.conn)
        assert [list(json.loads(body)) for body, _ in receiver.requests] == [["text"]]
        assert "HTTP 204 · 1 attempt" in client.get_page_text("webhooks/deliveries", webhook=webhook_id)
        page_text = client.submit_form("webhooks/enabled", webhook=webhook_id, enabled="False")
        assert "Disabled" in page_text and "credential" not in page_text and "whsec_" not in page_text
        assert "127.0.0.1" not in client.submit_form("webhooks/remove", webhook=webhook_id)


def test_commands_manage_webhook(auth, dsn, receiver, monkeypatch):
    monkeypatch.setattr(get_settings(), "database_url", dsn)

    def run_command(name, *arguments):
        arguments = ["webhook", name, str(auth.knowledge_base.id), *arguments, "--json"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    with pytest.raises(InvalidInputError, match="the events are proposals"):
        run_command("add", receiver.url, "--event", "facts")
    created = run_command("add", receiver.url)
    assert created.keys() == {"id", "secret"}
    assert [row["events"] for row in run_command("list")] == [list(outbox.EVENT_TYPES)]
    delivery_id = run_command("test", created["id"])["id"]
    assert [row["id"] for row in run_command("log", created["id"])] == [delivery_id]
    assert run_command("retry", created["id"]) == {"queued": 0}
    run_command("remove", created["id"])
    assert run_command("list") == []
