import random

import pytest

from extract.imports import mentions, staging
from extract.services import fact_import
from graph.errors import ForbiddenError, NotFoundError
from graph.ledger import decisions, merges, ontology, reconcile, transaction
from graph.model.ontology import Predicate
from graph.query import evidence
from graph.services import consistency

STAFF = """
    subject,predicate,object,value,unit,valid_from,valid_to,role,confidence,quote
    Ilse,works_at,Corvane,,,2019-03,2022,Engineer,0.9,From the staff list
    Ilse,salary,,28000,EUR,2022,,,,
    Ilse,salary,,32000,EUR,2024,,,,
"""
HEADER = "subject,predicate,object,valid_from,valid_to\n"


def test_import_creates_facts_with_valid_times_and_evidence(ledger, import_file):
    report = import_file(STAFF)
    assert (report.added, report.unchanged, report.new_entities, report.invalid) == (3, 0, 2, [])
    assert ledger.describe_facts("Ilse", at="2023") == ["Ilse salary 28000 EUR (2022 to 2024)"]
    (job,) = ledger.list_facts("Corvane")
    assert (job.confidence, job.qualifiers["role"].text) == (0.9, "Engineer")
    (source,) = evidence.list_fact_evidence(ledger.open_snapshot(), job)
    assert (source.row_number, source.quote) == (2, "From the staff list")
    assert ledger.get_entity("Corvane").class_key == "organization"


def test_import_of_identical_file_writes_nothing(ledger, import_file):
    import_file(STAFF)
    initial_time = ledger.last_transaction_time
    report = import_file(STAFF, "copy.csv")
    assert (report.added, report.unchanged, report.document_id, ledger.last_transaction_time) == (
        0,
        3,
        None,
        initial_time,
    )


def test_import_of_overlapping_file_adds_only_new_rows(import_file):
    import_file(HEADER + "Ilse,uses,Tallow,2020,\nIlse,uses,Wick,2020,\n")
    report = import_file(
        HEADER + "Ilse,uses,Tallow,2020,\nIlse,uses,Wick,2020,2022\nIlse,uses,Flint,,\nIlse,uses,Flint,,\n"
    )
    assert (report.added, report.changed, report.unchanged) == (1, 1, 2)


INVALID_ROWS = """
    subject,predicate,object,value,valid_from,valid_to,temporal,confidence
    Ilse,uses,Tallow,,2020,,,
    Joran,mentors,Ilse,,2020,2019,,
    ,uses,Tallow,,,,,

    Joran,uses,,,,,,
    Joran,salary,,lots,,,,
    Joran,works_at,,12,,,,
    Joran,uses,Wick,,2020-13,,,
    Joran,uses,Wick,,,,event,
    Joran,uses,Wick,,,,,7
    Joran,uses,Wick, Inc,,,,,0.5
"""


def test_import_reports_invalid_rows_and_writes_nothing(ledger, import_file):
    initial_time = ledger.last_transaction_time
    report = import_file(INVALID_ROWS)
    causes = {
        3: "before it starts", 4: "subject is empty", 6: "neither", 7: "'lots'", 8: "not a value", 9: "valid_from",
        10: "temporal", 11: "confidence", 12: "9 cells",
    }  # fmt: skip
    assert [row for row, _ in report.invalid] == list(causes)
    assert all(causes[row] in reason for row, reason in report.invalid)
    assert report.refused and ledger.last_transaction_time == initial_time


def test_skip_invalid_creates_no_entities_or_terms_for_invalid_rows(ledger, import_file):
    report = import_file(INVALID_ROWS, skip_invalid=True)
    assert (report.added, report.new_entities, report.new_predicates, len(report.invalid)) == (1, 2, [], 9)
    with pytest.raises(NotFoundError):
        ledger.get_entity("Joran")


def test_dry_run_reports_changes_and_writes_nothing(ledger, import_file):
    ledger.assert_fact("Ilse", "lives_in", "Ghent", "2020")
    initial_time = ledger.last_transaction_time
    report = import_file(HEADER + "Ilse,lives_in,Porto,2023,\nIlse,mentors,Joran,,\n", dry_run=True)
    assert (report.added, report.changed, report.new_predicates, report.document_id) == (2, 1, ["mentors"], None)
    assert [str(new) for _, new in report.effects.revised] == ["Ilse lives in Ghent (2020 to 2023)"]
    assert ledger.last_transaction_time == initial_time and "mentors" not in ledger.open_snapshot().ontology.predicates


def test_import_infers_new_predicates_and_classes_from_column_profile(ledger, import_file):
    report = import_file("""
        subject,subject_type,predicate,object,value,temporal,valid_from,notes
        Petrel,Research Ship,calledAt,Porto,,,2024-03-01,x
        Petrel,Research Ship,Called at,Ghent,,event,2024-04-01,
        Petrel,,length,,81.5,,,
        Petrel,,postcode,,1234,,,
        Fulmar,,postcode,,01234,,,
        Petrel,,launched,,March 1999,,,
        Petrel,,insured,,yes,,,
    """)
    terms = ledger.open_snapshot().ontology.predicates
    assert {key: (terms[key].temporal, terms[key].datatype) for key in report.new_predicates} == {
        "called_at": ("event", None), "length": ("state", "number"), "postcode": ("state", "text"),
        "launched": ("state", "date"), "insured": ("state", "bool"),
    }  # fmt: skip
    assert (report.new_classes, report.ignored_columns) == (["research_ship"], ["notes"])
    assert ledger.describe_facts("Fulmar") == ["Fulmar postcode 01234"]


def test_undated_row_is_valid_from_document_date(ledger, import_file):
    import_file(HEADER + "Ilse,uses,Tallow,,\n", date="2024-05-01")
    assert (ledger.describe_facts("Ilse", at="2023"), len(ledger.describe_facts("Ilse", at="2025"))) == ([], 1)


def test_deleting_import_retires_entities_and_reimport_restores_them(ledger, import_file, delete_import):
    first = import_file(STAFF)
    ilse = ledger.get_entity("Ilse")
    delete_import(first)
    with pytest.raises(NotFoundError):
        ledger.get_entity("Ilse")
    assert import_file(STAFF).added == 3
    assert ledger.get_entity("Ilse") == ilse


def test_import_does_not_restore_retracted_fact(ledger, import_file):
    import_file(HEADER + "Ilse,uses,Tallow,2020,\n")
    (incorrect_fact,) = ledger.list_facts("Ilse")
    with ledger.write_transaction("fact.retract") as tx:
        decisions.retract_fact(tx, incorrect_fact.id)
    import_file(HEADER + "Ilse,uses,Tallow,2020,\nIlse,uses,Wick,,\n")
    assert ledger.describe_facts("Ilse") == ["Ilse uses Wick"]


def test_class_mismatch_is_reported_and_imported(ledger, import_file):
    ledger.assert_fact("Ilse", "lives_in", "Ghent")
    report = import_file(HEADER + "Ilse,works_at,Ghent,,\n")
    assert (report.added, report.notes) == (1, ["Ghent has the class place, not organization."])


def test_import_rejects_token_authentication(ledger, tmp_path):
    with pytest.raises(ForbiddenError):
        fact_import.import_facts(
            ledger.conn, ledger.create_token_auth(), tmp_path / "facts.csv", fact_import.ImportOptions()
        )


def test_import_is_independent_of_batch_and_cache_sizes(ledger, import_file, monkeypatch):
    monkeypatch.setattr(mentions, "_MAX_CACHED_MENTIONS", 3)
    monkeypatch.setattr("extract.imports.entity_resolution._BATCH_SIZE", 2)
    monkeypatch.setattr(reconcile, "RECONCILE_BATCH_SIZE", 3)
    rows = [f"Person {n % 7},ceo_of,Firm {n % 2},{2000 + n},\n" for n in range(20)]
    rows += [f"Person {n},spouse_of,Person {6 - n},2001,\n" for n in (0, 1, 5, 6)]
    report = import_file(HEADER + "".join(rows))
    assert (report.added, report.changed, report.new_entities) == (22, 0, 9)
    assert ledger.describe_facts("Firm 1", at="2006") == ["Person 5 CEO of Firm 1 (2005 to 2007)"]


@pytest.mark.parametrize("seed", range(3))
def test_import_with_new_existing_and_merged_entities_keeps_invariants(ledger, import_file, monkeypatch, seed):
    monkeypatch.setattr(staging, "_MAX_ROWS_PER_RUN", 7)
    for module, name in (
        (staging, "_CHUNKS_PER_RUN"),
        (transaction, "_FETCH_SIZE"),
        (reconcile, "RECONCILE_BATCH_SIZE"),
    ):
        monkeypatch.setattr(module, name, 3)
    shapes = {
        "many": {}, "one": {"functional": True}, "sole": {"inverse_functional": True}, "mutual": {"symmetric": True},
        "paired": {"functional": True, "inverse_functional": True}, "wed": {"symmetric": True, "functional": True},
        "worded": {"accepted": False, "mapped_to": "one"},
    }  # fmt: skip
    with ledger.write_transaction() as tx:
        ontology.save_terms(tx, [Predicate(key, key, **shape) for key, shape in shapes.items()])
    rng = random.Random(seed)

    def generate_rows(names, count):
        for _ in range(count):
            subject, target = rng.sample(names, 2)
            key = rng.choice([*shapes, "status"])
            start = rng.randrange(2000, 2010)
            yield f"{rng.choice([subject, subject.upper()])},{key},{target},{start},{rng.choice(['', start + 2])}\n"

    import_file(HEADER + "".join(generate_rows(["Ada", "Ivo", "Uma"], 20)))
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, ledger.get_entity("Ada").id, ledger.get_entity("Uma").id)
    report = import_file(HEADER + "".join(generate_rows(["Ada", "Ivo", "Uma", "Bo", "Kai", "Noa", "Zed"], 150)))
    assert report.new_entities == 4
    assert consistency.find_violations(ledger.conn, ledger.auth) == []


def test_row_is_validated_despite_parse_cache_hit(ledger, import_file):
    rows = ["Ilse,uses,Wick,2020,", ",uses,Wick,2020,", "Ilse,uses,,2020,", f"Joran,uses,{'x' * 501},2020,"]
    report = import_file(HEADER + "\n".join(rows), skip_invalid=True)
    assert ([invalid_row.row for invalid_row in report.invalid], report.added, report.new_entities) == ([3, 4, 5], 1, 2)


def test_import_of_high_degree_entity_reads_linear_index_rows(ledger, import_file):
    index_reads_query = """
        SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
        WHERE indrelid IN ('observations'::regclass, 'facts'::regclass, 'evidence'::regclass)"""
    rows = "".join(f"Part {n},uses,Hub,,\nHub,makes,Part {n},,\n" for n in range(200))
    with ledger.conn.transaction():
        initial_count = ledger.conn.execute(index_reads_query).fetchone().sum
        import_file(HEADER + rows)
        assert ledger.conn.execute(index_reads_query).fetchone().sum - initial_count < 400 * 10
