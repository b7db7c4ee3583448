import gzip
import io
import json
from datetime import datetime

import openpyxl
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

from graph.errors import InvalidInputError
from graph.query import entity_lookup

CLEAN = """subject,predicate,object,value,valid_from,valid_to
Zoë Roux,works_at,"Müller, Söhne",,2024-03,
Zoë Roux,salary,,1200.5,2024-04-03,2024-12-31
"""
EXPECTED = ["Zoë Roux salary 1200.5 (2024-04-03 to 2024-12-31)", "Zoë Roux works at Müller, Söhne (since 2024-03)"]
COLUMNS = ["subject", "predicate", "object", "value", "valid_from", "valid_to"]


def make_workbook(*sheets, end=None):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this workbook"])
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in (
            ["Staff list"], [], COLUMNS,
            ["Zoë Roux", "works_at", "Müller, Söhne", None, datetime.fromisoformat("2024-03-01")],
            ["Zoë Roux", "salary", None, 1200.5, datetime.fromisoformat("2024-04-03"), 45657],
        ):  # fmt: skip
            sheet.append(row)
        sheet["E4"].number_format = "mmm-yy"
        sheet["F4"], sheet["F4"].number_format = end, "mmm-yy"
    book.save(content := io.BytesIO())
    return content.getvalue()


FILE_VARIANTS = {
    "clean": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "European": """Staff, March;;;

        Subject;PREDICATE;Object;Value;Valid From;Valid To;
        Zoë Roux;Works at;Müller, Söhne;;March 2024;present;
        ;;;;;;
        Zoë Roux ;salary;;1.200,50;03/04/2024;31/12/2024;""".encode(),
    "American": 'subject\tpredicate\tobject\tstart\tend\nZoë Roux\tworksAt\tMüller, Söhne\tMar 2024\tN/A\n'
    'Zoë Roux\tsalary\t"1,200.50"\t4/3/2024\t12/31/2024 0:00'.encode(),
    "XLSX": make_workbook("Staff"),
    "JSON Lines": """
        {"subject": "Zoë Roux", "predicate": "works_at", "object": "Müller, Söhne", "valid_from": "2024-03"}

        {"Subject2": 1, "subject": "Zoë Roux", "predicate": "salary", "value": 1200.50, "valid_from": "2024-04-03", \
        "valid_to": "2024-12-31", "object": null}""".encode(),
}  # fmt: skip


@pytest.mark.parametrize("content", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_import_produces_same_facts_for_each_file_variant(ledger, import_file, content):
    assert import_file(content).invalid == []
    assert ledger.describe_facts("Zoë Roux") == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause", "option", "expected"),
    [
        ("uses;Wick;03/04/2024", "day first or month first", {"date_order": "mdy"}, "uses Wick (since 2024-03-04)"),
        ("salary;1.234;", "1.234 or 1234", {"decimal": ","}, "salary 1234"),
        ("salary;1,234;", "1234 or 1.234", {"decimal": ","}, "salary 1.234"),
    ],
)
def test_ambiguous_value_is_rejected_until_option_is_set(ledger, import_file, row, cause, option, expected):
    file = f"subject;predicate;object;valid_from\nIlse;{row}"
    assert cause in import_file(file).invalid[0].reason
    import_file(file, **option)
    assert ledger.describe_facts("Ilse") == [f"Ilse {expected}"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encoding_is_detected_from_one_non_ascii_character(ledger, import_file, monkeypatch, encoding):
    monkeypatch.setattr("extract.readers.facts.files._ENCODING_SAMPLE_BYTES", 40)
    import_file("subject,predicate,value\nIlse,salary,€61000\nJoran,salary,5\n".encode(encoding))
    assert ledger.describe_facts("Ilse") == ["Ilse salary 61000 EUR"]


def test_column_with_mixed_date_orders_stays_ambiguous(import_file):
    rows = "".join(f"Ilse,uses,Wick,{day}\n" for day in ("13/01/2024", "01/13/2024", "03/04/2024"))
    assert [row for row, _ in import_file("subject,predicate,object,valid_from\n" + rows).invalid] == [4]


def test_spreadsheet_error_is_rejected_as_name_or_value(ledger, import_file):
    rows = ["#REF!,uses,Wick,,,", "Ilse,uses,#N/A,,,", "Ilse,motto,,#DIV/0!,,", "Ilse,works_at,Tallow,,#VALUE!,"]
    file = "\n".join(["subject,predicate,object,value,role,remarks", *rows, "Ilse,works_at,Corvane,,#N/A,#REF!"])
    report = import_file(file, skip_invalid=True)
    assert [(row, "spreadsheet error" in reason) for row, reason in report.invalid] == [(n, True) for n in range(2, 6)]
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane"]


def test_three_fraction_digits_parse_as_decimal_in_comma_separated_file(ledger, import_file):
    import_file("subject,predicate,value\nIlse,height,1.725\n")
    assert ledger.describe_facts("Ilse") == ["Ilse height 1.725"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"name,employer\nIlse,Corvane\n", "--map"),
        (b"subject,predicate\nIlse,uses\n", "No column is the object"),
        (b"subject,predicate,object,Object\n", "are both object"),
        (b'subject,predicate,object\nIlse,uses,"Wick\nJoran,uses,Flint\n', "Row 2 cannot be read"),
        (b'[\n{"subject": "Ilse"},\n]', "not JSON Lines"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (make_workbook("Staff")[:500], "cannot be read"),
        (make_workbook("Staff", "Board"), "--sheet"),
        (make_workbook("Staff", end="=E4+365"), "F4 has a formula but no saved value"),
        (b"subject,predicate,object\n" + b"x" * 1_100_000, "limit"),
        (gzip.compress(b"\n" * 5_000_000), "blank lines"),
        (gzip.compress(b"subject,predicate,object\n" + b" \r\n" * 5_000_000), "blank lines"),
        (gzip.compress(b'{"subject": "Ilse"}' + b"\n" * 5_000_000), "blank lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_error_states_cause(import_file, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        import_file(content)


@settings(max_examples=30)
@given(
    cells=st.lists(
        st.text(max_size=12) | st.sampled_from(["salary", "deadline", "1,5", "²", "0/0/0000"]), min_size=9, max_size=9
    )
)
def test_arbitrary_cells_produce_fact_or_invalid_row(import_file, cells):
    keys = [*COLUMNS, "subject_id", "subject_type", "amount"]
    for columns in (keys, ["subject", "predicate", "value"], ["subject", "predicate", "object", "subject_id"]):
        report = import_file(json.dumps(dict(zip(columns, cells, strict=False))), dry_run=True)
        assert report.added + len(report.invalid) == any(cell.strip() for cell in cells[: len(columns)])


def test_import_reads_memory_server_file(ledger, import_file):
    lines = [
        {"type": "relation", "from": "Ilse", "to": "Corvane", "relationType": "works_at"},
        {"type": "entity", "name": "Ilse", "entityType": "person", "observations": ["Speaks Dutch", "1990"]},
        {"type": "entity", "name": "Corvane", "entityType": "Company", "observations": []},
        {"type": "entity", "name": "Atlas", "entityType": "project", "observations": []},
    ]
    report = import_file("\n".join(map(json.dumps, lines)), "memory.json")
    assert ledger.describe_facts("Ilse") == [
        "Ilse observation 1990",
        "Ilse observation Speaks Dutch",
        "Ilse works at Corvane",
    ]
    assert (report.new_classes, ledger.get_entity("Atlas").class_key) == (["company"], "project")


BOATS = {
    "a.jsonld": json.dumps({
        "@context": {"@vocab": "http://example.org/"},
        "@id": "http://example.org/Ilse",
        "@type": ["Sailor", "Accountant"],
        "sails": [{"length": length} for length in range(8)],
    }),
    "a.rdf": f"""<rdf:RDF xmlns:rdf="{rdflib.RDF}" xmlns="http://example.org/">
        <Sailor rdf:about="http://example.org/Ilse"><rdf:type rdf:resource="http://example.org/Accountant"/>
        {"".join(f'<sails rdf:parseType="Resource"><length>{length}</length></sails>' for length in range(8))}
        </Sailor></rdf:RDF>""",
}  # fmt: skip


@pytest.mark.parametrize("name", BOATS)
def test_rdf_import_is_idempotent_and_uses_first_type_as_class(ledger, import_file, name):
    assert import_file(BOATS[name], name).added == 17
    assert import_file(BOATS[name], name).added == 0
    assert ledger.get_entity("Ilse").class_key == "sailor"


TURTLE = """
    @prefix x: <http://example.org/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    x:p1 x:worksAt x:Corvane_Group ; x:height 1.725 ; x:code "007" ; x:joined "2020-03-15Z"^^xsd:date ;
         x:sails [ a x:Boat ; rdfs:label "Petrel" ] ; a x:Person ; rdfs:label "Ilse"@en ;
         x:motto "Say \\"no\\"\\nfirst" .
    x:p2 rdfs:label "Ilse" .
    x:Boat a rdfs:Class ; rdfs:label "Boat" .
"""


@pytest.mark.parametrize(
    ("syntax", "name"), [("turtle", "a.ttl"), ("nt", "a.nt"), ("xml", "a.rdf"), ("json-ld", "a.jsonld")]
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning:rdflib")
def test_import_reads_plain_triples_in_each_syntax(ledger, import_file, syntax, name):
    content = rdflib.Graph().parse(data=TURTLE).serialize(format=syntax, encoding="utf-8")
    report = import_file(TURTLE if syntax == "turtle" else content, name)
    assert report.invalid == []
    assert ledger.describe_facts("http://example.org/p1") == [
        "Ilse code 007",
        "Ilse height 1.725",
        "Ilse joined 2020-03-15",
        'Ilse motto Say "no"\nfirst',
        "Ilse sails Petrel",
        "Ilse works at Corvane Group",
    ]
    assert ledger.open_snapshot().ontology.predicates["sails"].iri == "http://example.org/sails"
    assert [match.entity.class_key for match in entity_lookup.search_entities(ledger.open_snapshot(), "Ilse")] == [
        "person",
        None,
    ]


def test_iri_links_entity_across_files_without_label(ledger, import_file):
    import_file(TURTLE, "a.ttl")
    import_file("<http://example.org/p1> <http://example.org/uses> <http://example.org/Wick> .", "b.nt")
    assert ledger.describe_facts("Wick") == ["Ilse uses Wick"]


def test_invalid_turtle_error_includes_line_number(import_file):
    with pytest.raises(InvalidInputError, match="line 2"):
        import_file("<http://a.example/a> <http://a.example/b> 1 .\n<http://a.example/a> oops .", "a.ttl")


IRREGULAR_RDF = {
    "a.rdf": f"""<rdf:RDF xmlns:rdf="{rdflib.RDF}" xmlns="http://example.org/">
        <rdf:Description rdf:about="http://example.org/Ada Lind">
        <knows rdf:resource="http://example.org/Bo {{B}}"/>
        <active rdf:datatype="{rdflib.XSD.boolean}">BOOLEAN</active>
        </rdf:Description></rdf:RDF>""",
    "a.jsonld": json.dumps({
        "@context": {"@vocab": "http://example.org/", "id": "@id", "knows": {"@type": "@id"}},
        "id": "http://example.org/Ada Lind",
        "knows": ["http://example.org/Bo {B}"],
        "active": {"@value": "BOOLEAN", "@type": rdflib.XSD.boolean},
    }),
}  # fmt: skip


@pytest.mark.parametrize("name", IRREGULAR_RDF)
def test_rdf_import_encodes_invalid_iri_and_keeps_ill_typed_literal(ledger, import_file, name):
    assert "'maybe'" in import_file(IRREGULAR_RDF[name].replace("BOOLEAN", "maybe"), name).invalid[0].reason
    import_file(IRREGULAR_RDF[name].replace("BOOLEAN", "yes"), name)
    assert ledger.describe_facts("http://example.org/Ada%20Lind") == ["Ada Lind active true", "Ada Lind knows Bo {B}"]
