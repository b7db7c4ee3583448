import subprocess
from contextlib import closing
from functools import partial

import httpx2
import pytest

from extract.extractors.agent_facts import AgentFact
from extract.imports.options import ImportOptions
from extract.services.fact_import import import_facts
from graph.auth import audit_log, knowledge_bases, users
from graph.db.connection import Database, connect
from graph.db.migrate import apply_migrations
from graph.documents import versions
from graph.downloads import ensure_postgres_binaries
from graph.errors import ForbiddenError, InvalidStateError, NotFoundError
from graph.jobs import queue
from graph.ledger import decisions, merges
from graph.model.time_values import format_rfc3339, parse_time_value
from graph.query import derived
from graph.review import queries
from graph.services import erasure
from graph.services.consistency import find_violations
from graph.services.knowledge_bases import create_knowledge_base
from graph.services.transactions import write_transaction
from server.app import create_app
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.mcp_client import McpClient
from tests.support.rdf import add_file, add_note, export_bytes, make_agent_fact, populate_ledger
from tests.support.servers import run_cli, run_cli_json, serve_in_thread


@pytest.fixture(scope="module")
def isolated_dsn(database_factory):
    """Return the DSN of a database that is small enough to dump."""
    with connect(test_dsn := database_factory()) as conn:
        apply_migrations(conn)
        users.create_user(conn, "owner@example.org", PASSWORD)
    return test_dsn


@pytest.fixture
def isolated_ledger(isolated_dsn, request):
    with connect(isolated_dsn) as conn:
        ledger = LedgerClient(
            conn,
            create_knowledge_base(conn, request.node.name[-90:], users.get_user_by_email(conn, "owner@example.org")),
        )
        yield ledger
        erasure.erase_knowledge_base(conn, ledger.auth)


def find_words_in_dump(test_dsn, *words):
    """Return the `words` that occur in a database dump, as text or hex, in full or as a stem."""
    dump = subprocess.run(
        [ensure_postgres_binaries() / "pg_dump", test_dsn], capture_output=True, check=True
    ).stdout.lower()
    forms = {word: [word.lower()[:7].encode(), word.encode().hex().encode()] for word in words}
    return [word for word in words if any(form in dump for form in forms[word])]


def import_csv(ledger, tmp_path, text, **options):
    (path := tmp_path / "staff.csv").write_text(text)
    return import_facts(ledger.conn, ledger.auth, path, ImportOptions(**options)).document_id


def test_erase_document_removes_its_exclusive_content_from_dump(isolated_ledger, isolated_dsn):
    ledger = populate_ledger(isolated_ledger)
    text = "Zebulon Quixote works at Tallow as Xylographer, and blackmails Vexmoor. He has narcolepsy."
    secret_document_id = add_file(
        ledger, "hr/wrongdoing.md", text,
        make_agent_fact("Zebulon Quixote", "works_at", "Tallow", "2011", qualifiers={"role": "Xylographer"}),
        make_agent_fact("Zebulon Quixote", "blackmails", "Vexmoor"),
        make_agent_fact("Zebulon Quixote", "cfo_of", "Northwind Labs", "2021"),
    )  # fmt: skip
    add_file(ledger, "hr/wrongdoing.md", "Kleptomania too.")
    add_file(ledger, "hr/wrongdoing.md", "And somnambulism.", auth=ledger.create_token_auth())
    job = queue.create_job(ledger.conn, ledger.auth, "extract", 1)
    ledger.conn.execute(
        "INSERT INTO job_items (kb, job_id, seq, document_id, reason) VALUES (%s, %s, 0, %s, 'No narcolepsy')",
        [ledger.auth.kb, job, secret_document_id],
    )
    with ledger.write_transaction("fact.end", reason="Embezzlement") as tx:
        decisions.end_fact(
            tx, ledger.list_facts("Zebulon Quixote", predicate="works_at")[0].id, parse_time_value("2023")
        )
    words = "Zebulon Quixote Xylographer blackmails Vexmoor narcolepsy wrongdoing Kleptomania somnambulism Embezzlement"
    assert find_words_in_dump(isolated_dsn, *words.split()) == words.split()

    erasure.erase_document(ledger.conn, ledger.auth, secret_document_id)
    assert find_words_in_dump(isolated_dsn, *words.split()) == []
    assert (
        ledger.open_snapshot().fetch_rows(
            "SELECT FROM vectors WHERE kb = %(kb)s AND document_id = %(id)s", id=secret_document_id
        )
        == []
    )
    assert ledger.describe_facts("Tom Reyes", predicate="cfo_of") == [
        "Tom Reyes CFO of Northwind Labs (2019 to 2024-03)"
    ]
    entry = audit_log.list_recent_entries(ledger.conn, ledger.auth)[0]
    assert (entry.action, entry.detail) == ("document.erase", {"document": secret_document_id})


def test_erase_entity_and_previewed_documents_removes_name_from_dump(isolated_ledger, isolated_dsn, tmp_path):
    ledger = populate_ledger(isolated_ledger)
    import_csv(ledger, tmp_path, "subject,subject_id,predicate,object\nZebulon Quixote,EMPL9921,works_at,Tallow\n")
    add_note(ledger, "Zebulon Quixote lives in Vexmoor.", make_agent_fact("Zebulon Quixote", "lives_in", "Vexmoor"))
    add_note(
        ledger,
        "Zebulon Quixote has narcolepsy.",
        make_agent_fact("Zebulon Quixote", "has", "narcolepsy"),
        confirm=False,
    )
    add_note(ledger, "Zebbington is a citizen of Porto.", make_agent_fact("Zebbington", "citizen_of", "Porto"))
    with ledger.write_transaction("entity.merge", reason="Pseudonymous") as tx:
        merges.merge_entities(tx, ledger.get_entity("Zebbington").id, ledger.get_entity("Zebulon Quixote").id)
    shared_text = "Ilse and ZEBULON QUIXOTE use Tallow."
    shared_note_id = add_note(
        ledger,
        shared_text,
        make_agent_fact("Ilse", "uses", "Tallow"),
        make_agent_fact("Zebulon Quixote", "uses", "Tallow"),
    )
    mentioning_file_id = add_file(ledger, "minutes.md", "Present: Zebulon\nQuixote.")
    add_file(ledger, "other.md", "Zebbingtonshire is something else.")
    entity, original_export = ledger.get_entity("Zebulon Quixote").id, export_bytes(ledger)

    preview = erasure.erase_entity(ledger.conn, ledger.auth, entity, preview=True)
    assert export_bytes(ledger) == original_export
    assert {summary.id for summary in preview.mentions} == {shared_note_id, mentioning_file_id}
    assert preview.entities == ["Vexmoor", "Zebbington", "Zebulon Quixote"]
    assert erasure.erase_entity(ledger.conn, ledger.auth, entity) == preview
    assert b"zebulon" not in export_bytes(ledger).lower()
    assert ledger.describe_facts("Ilse") == ["Ilse uses Tallow"]
    assert find_words_in_dump(isolated_dsn, "Vexmoor", "narcolepsy", "EMPL9921", "Pseudonymous") == []
    for summary in preview.mentions:
        erasure.erase_document(ledger.conn, ledger.auth, summary.id)
    assert find_words_in_dump(isolated_dsn, "Zebulon", "Quixote") == []


def test_erase_entity_preserves_data_of_same_name_entity(ledger):
    add_note(ledger, "Ada works at Corvane.", make_agent_fact("Ada", "works_at", "Corvane"))
    ledger.assert_fact("Ada", "lives_in", "Porto")
    with ledger.write_transaction("entity.split") as tx:
        ada = ledger.get_entity("Ada").id
        same_name_entity = merges.split_entity(tx, ada, [ledger.list_facts("Ada", predicate="lives_in")[0].id])
    add_note(ledger, "Ada uses Tallow.", make_agent_fact("Ada", "uses", "Tallow"), confirm=False)
    erasure.erase_entity(ledger.conn, ledger.auth, same_name_entity.id)
    assert ledger.describe_facts("Ada") == ["Ada works at Corvane"]
    assert [
        p.statement.predicate for p in queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    ] == ["uses"]
    assert b"Ada works at Corvane." in export_bytes(ledger)


def test_fact_with_other_evidence_keeps_id_and_loses_erased_values(ledger):
    ledger.import_rows(("Ada", "works_at", "Corvane", "2020"))
    [original] = ledger.list_facts("Ada")
    secret_document_id = add_note(
        ledger, "Ada spies.", make_agent_fact("Ada", "works_at", "Corvane", "2020-03-04", qualifiers={"role": "spy"})
    )
    before_ending = ledger.last_transaction_time
    with ledger.write_transaction("fact.end") as tx:
        decisions.end_fact(tx, ledger.list_facts("Ada")[0].id, parse_time_value("2023"))
    erasure.erase_document(ledger.conn, ledger.auth, secret_document_id)
    assert [(row.id, str(row)) for row in ledger.list_facts("Ada", as_of=before_ending)] == [
        (original.id, str(original))
    ]
    assert ledger.describe_facts("Ada") == ["Ada works at Corvane (2020 to 2023)"]
    assert b"spy" not in export_bytes(ledger)


def test_confirmed_correction_loses_values_copied_from_erased_source(ledger):
    secret_document_id = add_note(
        ledger, "Ada spies.", make_agent_fact("Ada", "works_at", "Corvane", "2020", qualifiers={"role": "spy"})
    )
    add_note(
        ledger,
        "No, Ada joined Corvane in 2021.",
        make_agent_fact("Ada", "works_at", "Corvane", "2021", action="correct"),
    )
    erasure.erase_document(ledger.conn, ledger.auth, secret_document_id)
    assert ledger.describe_facts("Ada") == ["Ada works at Corvane (since 2021)"]


def test_implied_ending_is_erased_with_only_file_containing_row(ledger, tmp_path):
    common_rows = "subject,subject_id,predicate,object,valid_from\nAda,1,works_at,Corvane,2019\n"
    first_document_id = import_csv(
        ledger, tmp_path, f"{common_rows}Zebulon,2,works_at,Corvane,2020\n", source="hr", sync=True
    )
    import_csv(ledger, tmp_path, common_rows, source="hr", sync=True)
    erasure.erase_document(ledger.conn, ledger.auth, first_document_id)
    assert b"Zebulon" not in export_bytes(ledger)
    assert ledger.describe_facts("1") == ["Ada works at Corvane (since 2019)"]


def test_erase_file_removes_its_name_and_restores_previous_name(ledger, tmp_path):
    row = "subject,subject_id,predicate,object\n{},1,works_at,Corvane\n"
    import_csv(ledger, tmp_path, row.format("Ada Marsh"), source="hr")
    erasure.erase_document(
        ledger.conn, ledger.auth, import_csv(ledger, tmp_path, row.format("Ada Witness"), source="hr")
    )
    assert b"Witness" not in export_bytes(ledger)
    assert ledger.describe_facts("1") == ["Ada Marsh works at Corvane"]


def test_retract_and_keep_both_decisions_survive_file_erasure(ledger):
    rows = [("Ada", "works_at", "Tallow"), ("Ada", "lives_in", "Ghent", "2020"), ("Ada", "lives_in", "Porto", "2020")]
    first_document_id = ledger.import_rows(*rows)
    with ledger.write_transaction() as tx:
        decisions.retract_fact(tx, ledger.list_facts("Ada", predicate="works_at")[0].id)
    with ledger.write_transaction() as tx:
        decisions.keep_both_facts(tx, *(row.id for row in ledger.list_facts("Ada")))
    ledger.import_rows(*rows)
    erasure.erase_document(ledger.conn, ledger.auth, first_document_id)
    assert [(row.predicate.key, list(row.conflicting_fact_ids)) for row in ledger.list_facts("Ada")] == [
        ("lives_in", [])
    ] * 2


def test_proposal_with_other_quote_survives_note_erasure(ledger):
    first_note_id = add_note(
        ledger, "Ada joined Corvane, I overheard.", make_agent_fact("Ada", "works_at", "Corvane"), confirm=False
    )
    before_second_note = ledger.last_transaction_time
    add_note(ledger, "Ada works at Corvane.", make_agent_fact("Ada", "works_at", "Corvane"), confirm=False)
    erasure.erase_document(ledger.conn, ledger.auth, first_note_id)
    [proposal] = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    assert [quote.sentence for quote in proposal.quotes] == ["Ada works at Corvane."]
    assert queries.list_proposals(ledger.open_snapshot(as_of=before_second_note), queries.ProposalFilter()) == []


def test_derivations_are_erased_or_rewritten_with_their_premises(ledger):
    def list_derivations(**time_filters):
        rows = derived.list_entity_derivations(
            ledger.open_snapshot(**time_filters), ledger.get_entity("A").id
        ).derived_facts
        return sorted((row.object_name, row.valid_from) for row in rows)

    ledger.import_rows(("A", "part_of", "B"), ("C", "part_of", "D"))
    secret_document_id = ledger.import_rows(
        ("B", "part_of", "C", "2020-03"), ("B", "part_of", "E"), ("B", "part_of", "F")
    )
    before_second_source = ledger.last_transaction_time
    ledger.import_rows(("B", "part_of", "C", "2020"), ("B", "part_of", "E"))
    after_second_source = ledger.last_transaction_time
    erasure.erase_document(ledger.conn, ledger.auth, secret_document_id)
    assert list_derivations() == [("C", "2020"), ("D", "2020"), ("E", None)]
    assert list_derivations(as_of=before_second_source) == []
    assert ("E", None) in list_derivations(as_of=after_second_source)
    assert b"2020-03" not in export_bytes(ledger)


def test_erase_requires_admin_user_and_restores_append_only_mode(ledger, user_factory, ledger_factory):
    document = ledger.import_rows(("Ada", "works_at", "Corvane"))
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, editor := user_factory(), "editor")
    for unauthorized in (
        ledger.create_token_auth(),
        knowledge_bases.open_as_user(ledger.conn, editor, str(ledger.auth.knowledge_base.id)),
    ):
        for erase_function, ids in (
            (erasure.erase_document, [document]),
            (erasure.erase_entity, [ledger.get_entity("Ada").id]),
            (erasure.erase_knowledge_base, []),
        ):
            with pytest.raises(ForbiddenError):
                erase_function(ledger.conn, unauthorized, *ids)
    with pytest.raises(NotFoundError):
        erasure.erase_document(ledger.conn, ledger_factory().auth, document)
    with ledger.conn.transaction():
        erasure.erase_document(ledger.conn, ledger.auth, document)
        assert ledger.conn.execute("SHOW hitherto.erasing").fetchone()[0] == "off"
    with pytest.raises(NotFoundError), ledger.write_transaction() as tx:
        versions.restore_document(tx, document)


def test_erase_knowledge_base_covers_all_tables_and_preserves_others(ledger, ledger_factory):
    query = """
        SELECT relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE attname = 'kb' AND relkind IN ('r', 'p') AND relpersistence <> 't'"""
    tables = {row.relname for row in ledger.conn.execute(query)}
    other_ledger = ledger_factory()
    other_ledger.assert_fact("Ada", "works_at", "Corvane")
    original_export = export_bytes(other_ledger)
    queue.create_job(ledger.conn, populate_ledger(ledger).auth, "extract", 0)
    erasure.erase_knowledge_base(ledger.conn, ledger.auth)
    for table in tables:
        assert not ledger.conn.execute(f"SELECT FROM {table} WHERE kb = %s", [ledger.auth.kb]).rowcount, table
    queued_jobs_query = "SELECT FROM procrastinate_jobs WHERE (args ->> 'kb')::integer = %s"
    assert not ledger.conn.execute(queued_jobs_query, [ledger.auth.kb]).rowcount
    assert export_bytes(other_ledger) == original_export


def test_erase_commands_support_preview_and_require_terminal_or_yes(ledger, dsn):
    ledger.assert_fact("Ada", "works_at", "Corvane")
    command = ["erase", "entity", ledger.auth.knowledge_base.name, "Ada"]
    assert run_cli_json(*command, "--preview", database_url=dsn)["entities"] == ["Ada"]
    assert "--yes" in run_cli(*command, database_url=dsn).stderr
    assert ledger.describe_facts("Ada")
    assert run_cli_json(*command, "--yes", database_url=dsn)["counts"]["facts"] == 1
    run_cli_json("erase", "base", ledger.auth.knowledge_base.name, "--yes", database_url=dsn)
    assert ledger.auth.knowledge_base.id not in {
        knowledge_base.id for knowledge_base in knowledge_bases.list_knowledge_bases(ledger.conn)
    }


def test_erase_entity_leaves_no_form_of_name_in_dump_export_or_tool_reply(isolated_ledger, isolated_dsn, tmp_path):
    ledger, words = isolated_ledger, ["Priya", "Natarajan", "E-4471", "priya.n@corvane.example"]
    import_csv(
        ledger,
        tmp_path,
        "subject,subject_id,predicate,value\nPriya Natarajan,E-4471,email,priya.n@corvane.example\n"
        "Atlas,,status,Blocked until Priya Natarajan signs\nAtlas,,contact,E-4471\n",
    )
    ledger.assert_fact("Cy Holm", "works_at", "Corvane", role="deputy of Natarajan, Priya")
    waiting_fact = AgentFact("Atlas", "status", value="waiting for Priya Natarajan")
    text = "Priya Natarajan works at Corvane. Natarajan hired Bo Lind, who joined Corvane in 2020."
    listed_ids = {
        add_note(ledger, "Atlas is waiting.", waiting_fact, confirm=False),
        add_note(ledger, text, make_agent_fact("Bo Lind", "works_at", "Corvane", "2020")),
    }
    texts = [
        "Badge E-4471 was used.",
        "Present: Natarajan, Priya.",
        f"Write to {words[3]}.",
        "Ms Natarajan is on leave.",
    ]
    listed_ids |= {add_file(ledger, f"{index}.md", text) for index, text in enumerate(texts)}
    add_file(ledger, "unrelated.md", "Bo Lind has badge E-44.")
    entity_id, before_erasure = ledger.get_entity("E-4471").id, format_rfc3339(ledger.last_transaction_time)

    with ledger.conn.transaction(force_rollback=True):
        result = erasure.erase_entity(ledger.conn, ledger.auth, entity_id)
        query = """
            SELECT o::text FROM observations o UNION ALL SELECT f::text FROM facts f UNION ALL
            SELECT p::text FROM proposals p UNION ALL SELECT q::text FROM quotes q"""
        stored_text = str(ledger.conn.execute(query).fetchall()).lower()
        assert [word for word in words if word.lower() in stored_text] == []
        assert "█████████ hired bo lind" in stored_text
    assert {summary.id for summary in result.mentions} == listed_ids

    erasure.erase_entity(ledger.conn, ledger.auth, entity_id, listed_ids)
    assert ledger.describe_facts("Atlas") == [
        "Atlas contact ██████",
        "Atlas status Blocked until ███████████████ signs",
    ]
    assert find_violations(ledger.conn, ledger.auth) == []
    assert find_words_in_dump(isolated_dsn, *words) == []
    replies = [export_bytes(ledger).decode(), *call_read_tools(ledger, isolated_dsn, before_erasure)]
    assert [word for word in words if word.lower() in " ".join(replies).lower()] == []


def call_read_tools(ledger, test_dsn, as_of):
    """Call every read tool, now and at `as_of`, with the arguments that it requires, and return the replies."""
    document_id = ledger.open_snapshot().fetch_count("SELECT max(id) FROM documents WHERE kb = %(kb)s")
    values = {
        "query": "Atlas badge", "name": "Atlas", "entity_id": "Atlas", "since": "2000", "refs": ["entity:Atlas"],
        "document_id": ledger.auth.knowledge_base.ids.encode("document", document_id), "sql": "SELECT * FROM facts",
    }  # fmt: skip
    with (
        closing(Database(lambda: test_dsn)) as database,
        serve_in_thread(create_app(database)) as url,
        httpx2.Client() as http,
    ):
        client = McpClient.from_ledger(http, url, ledger, "?tools=documents", scope="read")
        calls = [
            (name, {key: values.get(key, "Cy Holm") for key in tool["inputSchema"].get("required", ())})
            for name, tool in client.list_tools().items()
        ]
        calls += [("entity_facts", {"entity_id": name}) for name in ("Atlas", "Bo Lind", "Cy Holm")]
        calls += [("entity", {"refs": ["entity:Bo Lind"], "view": "evidence"})]
        calls += [("browse", {"mode": mode}) for mode in ("overview", "proposals", "documents", "entities")]
        calls += [
            ("query_sql", {"sql": f"SELECT * FROM {view_name}"}) for view_name in ("names", "evidence", "proposals")
        ]
        replies = [
            client.get_result(name, **arguments, **times)
            for name, arguments in calls
            for times in ({}, {"as_of": as_of})
        ]
    assert sum("Blocked until" in str(reply) for reply in replies) >= 4
    return map(str, replies)


def test_ambiguous_mention_is_listed_and_not_redacted(ledger):
    ledger.assert_fact("Ada Green", "works_at", "Corvane")
    ledger.assert_fact("Bo Green", "works_at", "Corvane", role="Green belt")
    result = erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Ada Green").id)
    assert result.other_mentions == ["A works_at fact of Bo Green: Green belt"]
    assert "Green belt" in ledger.describe_facts("Bo Green")[0]


def test_erasure_fails_if_result_differs_from_preview(ledger):
    ledger.assert_fact("Ada Lind", "works_at", "Corvane")
    ledger.assert_fact("Bo", "works_at", "Corvane", role="deputy of Ada Lind")
    document_id = add_file(
        ledger, "a.md", "Ada Lind said that Bo uses Tallow.", make_agent_fact("Bo", "uses", "Tallow")
    )
    erase = partial(erasure.erase_entity, ledger.conn, ledger.auth, ledger.get_entity("Ada Lind").id)
    fingerprint = erase(preview=True).fingerprint
    with pytest.raises(InvalidStateError, match="differ from the preview"):
        erase([document_id], expected_fingerprint=fingerprint)
    ledger.assert_fact("Ada Lind", "lives_in", "Oslo")
    with pytest.raises(InvalidStateError, match="differ from the preview"):
        erase(expected_fingerprint=fingerprint)
    assert len(ledger.describe_facts("Ada Lind")) == 2
    preview = erase([document_id], preview=True)
    ledger.assert_fact("Cy", "lives_in", "Ghent")
    assert erase([document_id], expected_fingerprint=preview.fingerprint) == preview


def test_mention_added_between_search_and_lock_is_redacted(ledger, monkeypatch):
    def add_mention_and_open_transaction(*arguments, **options):
        ledger.assert_fact("Bo", "works_at", "Corvane", role="deputy of Ada Lind")
        return write_transaction(*arguments, **options)

    ledger.assert_fact("Ada Lind", "works_at", "Corvane")
    monkeypatch.setattr(erasure, "write_transaction", add_mention_and_open_transaction)
    erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Ada Lind").id)
    assert "deputy of ████████" in ledger.describe_facts("Bo")[0]
