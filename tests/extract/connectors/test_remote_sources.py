"""The `feed`, `github` and `sql` connectors, against loopback servers and a second database."""

import gzip
import hashlib
import json
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest

from extract.connectors import github
from extract.connectors.protocol import ConnectorOptions
from extract.connectors.sql import validate_query
from extract.services import connectors
from graph.auth import knowledge_bases
from graph.db.connection import connect
from graph.errors import ForbiddenError, InvalidInputError
from graph.settings import get_settings
from tests.support.connector_client import ConnectorClient, serve_responses
from tests.support.servers import find_free_port
from tests.support.web_client import WebClient


@pytest.fixture(autouse=True)
def configure_settings(monkeypatch):
    monkeypatch.setattr(get_settings(), "credential_key", "k" * 32)
    monkeypatch.setattr(get_settings(), "allowed_hosts", "127.0.0.1")


@pytest.fixture
def site():
    """Serve `site.pages` with ETags, and record each response's path and status."""
    site = SimpleNamespace(pages={}, responses=[])

    def build_response(path, headers):
        body = site.pages.get(path, "")
        etag = f'"{hashlib.sha256(repr(body).encode()).hexdigest()}"'
        status = 404 if not body else 304 if headers["If-None-Match"] == etag else 200
        site.responses.append((path, status))
        media_type = "application/xml" if ".xml" in path else "text/html"
        return status, {"ETag": etag, "Content-Type": media_type}, body if status == 200 else ""

    with serve_responses(build_response) as site.url:
        yield site


def build_rss(**descriptions):
    items = "".join(
        f"<item><guid isPermaLink='false'>{name}</guid><title>{name}</title><description>{description}</description>"
        "<pubDate>Tue, 05 Mar 2024 10:00:00 GMT</pubDate></item>"
        for name, description in descriptions.items()
    )
    return f"<rss version='2.0'><channel><title>News</title>{items}</channel></rss>"


def build_sitemap(tag, *urls):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return f"<?xml version='1.0'?><{tag} xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{entries}</{tag}>"


def test_rss_uses_conditional_requests_and_keeps_old_entries(ledger, site, monkeypatch):
    site.pages["/feed.xml"] = build_rss(one="First.", two="&lt;b&gt;Second.&lt;/b&gt;")
    client = ConnectorClient.create(ledger, "feed", f"{site.url}/feed.xml")
    assert (client.run_connector(), client.run_connector()) == ({"added": 2}, {"unchanged": 2})
    assert site.responses == [("/feed.xml", 200), ("/feed.xml", 304)]
    site.pages["/feed.xml"] = build_rss(two="Revised.", three="Third.")
    assert client.run_connector() == {"added": 1, "updated": 1}
    assert [(date, text.split()[-1]) for _, date, text in client.list_versions()] == [
        ("2024-03-05", word) for word in ("First.", "Third.", "Second.", "Revised.")
    ]
    site.pages["/feed.xml"] = "<html><body>Down for maintenance</body></html>"
    assert "is not an RSS feed" in client.run_connector()
    monkeypatch.setattr(get_settings(), "allowed_hosts", "")
    assert "HITHERTO_ALLOWED_HOSTS" in client.run_connector()
    assert client.list_pending_removals() == []


def test_atom_entry_has_date_of_its_update(ledger, site):
    site.pages["/atom.xml"] = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>urn:a</id><title>A</title>
        <updated>2023-07-01T08:00:00Z</updated><content type="text">1 &lt;b 2</content></entry></feed>"""
    client = ConnectorClient.create(ledger, "feed", f"{site.url}/atom.xml")
    client.run_connector()
    [(_, date, text)] = client.list_versions()
    assert (date, text.endswith("1 <b 2")) == ("2023-07-01", True)


def test_sitemap_removes_nothing_while_part_of_index_fails(ledger, site):
    site.pages |= {
        "/index.xml": build_sitemap("sitemapindex", f"{site.url}/a.xml", f"{site.url}/b.xml.gz"),
        "/a.xml": build_sitemap("urlset", f"{site.url}/a", f"{site.url}/broken"),
        "/b.xml.gz": gzip.compress(build_sitemap("urlset", f"{site.url}/b").encode()),
        "/a": "<p>Alpha.</p>",
        "/b": "<p>Beta.</p>",
    }
    client = ConnectorClient.create(ledger, "feed", f"{site.url}/index.xml")
    assert client.run_connector() == {"added": 2, "failed": 1}
    site.pages |= {"/b.xml.gz": "", "/broken": "<p>Repaired.</p>"}
    assert client.run_connector() == {"added": 1, "unchanged": 1}
    assert (("/a", 304) in site.responses, "404" in client.get_state().warnings[0]) == (True, True)
    site.pages["/b.xml.gz"] = build_sitemap("urlset")
    assert client.run_connector() == {"unchanged": 2, "removed": 1}


def test_credential_is_not_sent_to_redirect_target_on_another_origin(ledger):
    received = []

    def record_request(response):
        return lambda path, headers: received.append(headers["Authorization"]) or response

    with (
        serve_responses(record_request((200, {}, build_rss(one="First.")))) as target_url,
        serve_responses(record_request((302, {"Location": target_url}, ""))) as url,
    ):
        assert ConnectorClient.create(ledger, "feed", url, credential="s3cr3t").run_connector() == {"added": 1}
    assert received == ["Bearer s3cr3t", None]


@pytest.fixture
def github_api():
    """Serve GitHub's REST API for one repository, with two results a page."""
    user, date = {"login": "ana"}, "2024-01-01T00:00:00Z"
    issues = [
        {"number": number, "title": f"Title {number}", "state": "open", "body": None, "user": user, "comments": 0,
         "created_at": date, "updated_at": date}
        for number in (1, 2, 3)
    ]  # fmt: skip
    issues[1]["comments"], issues[2]["pull_request"] = 3, {"merged_at": date}
    comments = [{"user": None, "created_at": date, "body": f"Comment {number}."} for number in (1, 2, 3)]
    resources = {"issues": issues, "issues/2/comments": comments, "pulls/3/comments": comments[:1]}
    api = SimpleNamespace(issues=issues, remaining=100)

    def build_response(target, headers):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if headers["Authorization"] != "Bearer s3cr3t":
            return 401, {}, json.dumps({"message": f"Bad credentials {headers['Authorization']}"})
        if not api.remaining:
            limit_headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 600}
            return 403, limit_headers, '{"message": "API rate limit exceeded"}'
        api.remaining -= 1
        if (rows := resources.get(path.removeprefix("/repos/acme/shop/"))) is None:
            return 404, {}, '{"message": "Not Found"}'
        rows, page = (
            [row for row in rows if row.get("updated_at", "") >= query.get("since", "")],
            int(query.get("page", 1)),
        )
        link = f'<{api.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, {"Link": link} if len(rows) > 2 * page else {}, json.dumps(rows[2 * page - 2 : 2 * page])

    with serve_responses(build_response) as api.url:
        yield api


def create_github_client(ledger, api, location="acme/shop", credential="s3cr3t"):
    return ConnectorClient.create(ledger, "github", location, credential=credential, endpoint=api.url)


def test_github_pages_and_resumes_after_rate_limit(ledger, github_api):
    client, github_api.remaining = create_github_client(ledger, github_api), 3
    assert ("rate limit" in client.run_connector(), len(client.list_versions())) == (True, 1)
    github_api.remaining = 100
    assert client.run_connector()["added"] == 2
    texts = {path: text for path, _, text in client.list_versions()}
    assert ("Comment 3." in texts["issues/2.md"], "(merged)" in texts["pulls/3.md"]) == (True, True)
    assert client.run_connector() == {"unchanged": 3}
    github_api.remaining = 1
    assert (client.run_connector(), client.list_pending_removals()) == ({"unchanged": 2}, [])
    github_api.remaining = 100
    del github_api.issues[0]
    assert client.run_connector() == {"unchanged": 2, "removed": 1}


def test_github_lists_only_updates_of_large_repository(ledger, github_api, monkeypatch):
    monkeypatch.setattr(github, "MAX_ISSUES_ALWAYS_LISTED", 1)
    client = create_github_client(ledger, github_api)
    client.run_connector()
    github_api.issues[0] |= {"state": "closed", "updated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    assert (client.run_connector(), client.list_pending_removals()) == ({"updated": 1}, [])


def test_github_errors_name_cause_without_credential(ledger, github_api, caplog):
    assert "404: Not Found" in create_github_client(ledger, github_api, "acme/other").run_connector()
    error = create_github_client(ledger, github_api, credential=(token := "expired-" + "token")).run_connector()
    assert ("401: Bad credentials" in error, token in error + caplog.text) == (True, False)


def test_sql_syncs_rows_and_holds_unusual_result(ledger, database_factory, server_url):
    source_dsn = database_factory()
    operator_auth = knowledge_bases.open_as_operator(ledger.conn, str(ledger.auth.knowledge_base.id))
    options = ConnectorOptions(query="SELECT * FROM staff; -- all", mapping={"name": "subject", "employer": "works_at"})
    with connect(source_dsn) as source, httpx2.Client(base_url=server_url, timeout=60) as http:
        source.execute(
            "CREATE TABLE staff AS SELECT 'Person ' || n name, 'Acme' employer FROM generate_series(1, 10) n"
        )
        info = source.info
        location = f"postgresql:///{info.dbname}?{urlencode({'host': info.host, 'port': info.port})}"
        credential = f"{info.user}:{info.password}"
        stored = connectors.add_connector(
            ledger.conn, operator_auth, "sql", location, options, credential=credential, every="never"
        )
        client = ConnectorClient(ledger, str(stored.id))
        assert (client.run_connector(), client.run_connector()) == ({"added": 10}, {"unchanged": 10})
        source.execute("DELETE FROM staff WHERE name = 'Person 10'")
        assert client.run_connector() == {"updated": 1, "unchanged": 9}
        transaction_time = ledger.last_transaction_time
        source.execute("DELETE FROM staff WHERE name > 'Person 4'")
        assert (client.run_connector(), ledger.last_transaction_time) == ({}, transaction_time)
        web_client = WebClient.from_ledger(http, ledger)
        assert "5 of this source's 9 facts" in web_client.get_page_text("sources")
        assert "5 of this source's 9 facts" in web_client.get_page_text("review/documents")
        web_client.submit_form("sources/approve", id=client.id, version=client.get_state().held_version)
        assert (client.run_connector(), client.get_state().held_reason) == ({"updated": 5, "unchanged": 4}, None)
        transaction_time = ledger.last_transaction_time
        for statement, cause in (("DELETE FROM staff", "no rows"), ("DROP TABLE staff", "does not exist")):
            source.execute(statement)
            assert (client.run_connector(), cause in client.list_failures()["query.csv"]) == ({"failed": 1}, True)
        source.execute("CREATE SEQUENCE s")
        source.execute("CREATE VIEW staff AS SELECT nextval('s') AS name")
        assert (client.run_connector(), "read-only" in client.list_failures()["query.csv"]) == ({"failed": 1}, True)
        assert ledger.last_transaction_time == transaction_time


def test_sql_checks_location(ledger, monkeypatch, tmp_path):
    location = f"postgresql://ana:s3cr3t@127.0.0.1:{find_free_port()}/hr"
    with pytest.raises(ForbiddenError):
        ConnectorClient.create(ledger, "sql", f"postgresql://ana@/hr?host={tmp_path}", query="SELECT 1")
    for parameter in ("hostaddr=127.0.0.1", "password=s3cr3t", "service=x"):
        with pytest.raises(InvalidInputError, match="has the parameter"):
            ConnectorClient.create(ledger, "sql", f"{location}?{parameter}", query="SELECT 1")
    monkeypatch.setattr(get_settings(), "allowed_hosts", "")
    client = ConnectorClient.create(ledger, "sql", location, query="SELECT 1")
    client.run_connector()
    assert "HITHERTO_ALLOWED_HOSTS" in client.list_failures()["query.csv"]
    assert "s3cr3t" not in client.get_state().location


@pytest.mark.parametrize(
    "query",
    ["", "DELETE FROM t", "SELECT 1; SELECT 2", "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d",
     "SELECT * INTO u FROM t", "SELECT * FROM t FOR UPDATE", "SELECT pg_catalog.pg_sleep(1)", "SELECT 'a"],
)  # fmt: skip
def test_validate_query_rejects_all_but_one_read_only_select(query):
    with pytest.raises(InvalidInputError):
        validate_query(query)
