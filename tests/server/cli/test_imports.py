import csv
import json
import random

import httpx2
import pytest

from tests.support.fact_file_oracle import FactFileOracle
from tests.support.mcp_client import McpClient
from tests.support.servers import run_cli, run_cli_json


@pytest.fixture
def kb_name(ledger):
    return ledger.auth.knowledge_base.name


def write_random_facts(path):
    rng = random.Random(1)
    names = [f"{first} {last}" for first in ("Ana", "Zoë", "Li", "O'Neil,") for last in ("Reis", "Holm", "Wu", "Ito")]
    predicates = ("playsFor", "Make a visit", "owns", "diedIn")
    triples = {(rng.choice(names), rng.choice(predicates), rng.choice(names)) for _ in range(150)}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["subject", "predicate", "object", "valid_from", "valid_to"])
        for triple in sorted(triples):
            days = sorted(f"{rng.randint(2010, 2014)}-0{rng.randint(1, 9)}-15" for _ in range(2))
            start, end = days[0][: rng.choice([4, 7, 10])], days[1][: rng.choice([0, 4, 7, 10])]
            writer.writerow([*triple, start, "" if triple[1] == "diedIn" else end])
    return len(triples)


def test_read_tools_match_oracle_after_import(ledger, kb_name, dsn, server_url, tmp_path):
    count = write_random_facts(file := tmp_path / "facts.csv")
    report = run_cli_json("import", kb_name, file, database_url=dsn)
    assert (report["added"], report["unchanged"], report["invalid"]) == (count, 0, [])
    assert sorted(report["new_predicates"]) == ["make_a_visit", "plays_for"]
    with httpx2.Client(timeout=60) as http:
        assert FactFileOracle(file).find_mismatches(McpClient.from_ledger(http, server_url, ledger), 120) == []


def test_import_fails_and_lists_invalid_rows_in_text_and_json(kb_name, dsn, tmp_path):
    (file := tmp_path / "facts.csv").write_text(
        "subject,predicate,object,valid_from,valid_to\nIlse,uses,Wick,2020,2019"
    )
    process = run_cli("import", kb_name, file, "--json", database_url=dsn)
    assert process.returncode == 1
    assert process.stderr.startswith("Row 2: The fact ends (2019) before it starts (2020).")
    assert [invalid_row["row"] for invalid_row in json.loads(process.stdout)["invalid"]] == [2]


def test_source_commands_list_delete_and_restore_import(ledger, kb_name, dsn, tmp_path):
    (file := tmp_path / "staff.csv").write_text("Name,Employer\nIlse,Corvane\n")
    ledger.assert_fact("Ilse", "uses", "Wick")
    map_options = ("--map", "Name=subject", "--map", "Employer=works_at")
    document_id = run_cli_json("import", kb_name, file, *map_options, "--date", "March 2024", database_url=dsn)[
        "document_id"
    ]
    run_cli_json("source", "delete", kb_name, document_id, database_url=dsn)
    assert ledger.describe_facts("Ilse") == ["Ilse uses Wick"]
    (source,) = run_cli_json("source", "list", kb_name, "--deleted", database_url=dsn)
    assert (source["id"], source["filename"], source["date"]) == (document_id, "staff.csv", "2024-03")
    run_cli_json("source", "restore", kb_name, document_id, database_url=dsn)
    assert ledger.describe_facts("Corvane") == ["Ilse works at Corvane"]


def test_ontology_import_adds_class(kb_name, dsn, tmp_path):
    (file := tmp_path / "fleet.ttl").write_text("<http://example.org/Ship> a <http://www.w3.org/2002/07/owl#Class> .")
    assert run_cli_json("ontology", "import", kb_name, file, database_url=dsn)["classes"] == ["ship"]


def test_import_escapes_characters_that_stdout_cannot_encode(kb_name, dsn, tmp_path, monkeypatch):
    (file := tmp_path / "staff.csv").write_text("subject,predicate,object\nZoë,uses,Wick\n", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    process = run_cli("import", kb_name, file, "--dry-run", database_url=dsn)
    assert (process.returncode, r"+ Zo\xeb uses Wick" in process.stdout) == (0, True)


def test_import_reuses_saved_mapping_and_same_name_decision(ledger, kb_name, dsn, tmp_path):
    (file := tmp_path / "staff.csv").write_text("Name,Desk,Pay\nBo,7,100\nBo,8,200")
    command = "import", kb_name, file, "--source", "hr", "--sync"
    options = "--map", "Name=subject,Pay=salary", "--same-name", "Bo=Desk"
    assert run_cli_json(*command, *options, database_url=dsn)["new_entities"] == 2
    file.write_text("Name,Desk,Pay\nBo,7,100\nBo,8,300")
    report = run_cli_json(*command, database_url=dsn)
    assert (report["added"], report["changed"], report["same_name_groups"][0]["decision"]) == (1, 1, "Desk")
