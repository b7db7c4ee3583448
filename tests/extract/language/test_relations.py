import pytest

from graph.model.literals import Value
from tests.extract.language.fact_strings import extract_fact_strings, extract_facts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Priya Natarajan became CFO of Northwind Labs in March 2024.",
            ["Priya Natarajan cfo_of Northwind Labs 2024-03.."],
        ),
        ("Tallow was acquired by Corvane Group in 2021.", ["Corvane Group acquired Tallow 2021.."]),
        ("Northwind CFO Priya Natarajan spoke first.", ["Priya Natarajan cfo_of Northwind"]),
        ("Ilse Varga, Corvane's chief technology officer, called.", ["Ilse Varga cto_of Corvane"]),
        ("Ilse Varga's manager is Tom Hale.", ["Ilse Varga reports_to Tom Hale"]),
        ("Corvane's 2022 purchase of Tallow Labs paid off.", ["Corvane acquired Tallow Labs 2022.."]),
        ("Ilse Varga sits on the board of Corvane.", ["Ilse Varga board_member_of Corvane"]),
        ("Corvane and Tallow Labs are competitors.", ["Corvane competitor_of Tallow Labs"]),
        ("Ilse Varga and Tom Hale work at Corvane.", ["Ilse Varga works_at Corvane", "Tom Hale works_at Corvane"]),
        (
            "Ilse Varga, who lives in Porto, leads Project Tern.",
            ["Ilse Varga leads Project Tern", "Ilse Varga lives_in Porto"],
        ),
        (
            "Corvane Systems is based in Vancouver, Canada.",
            ["Corvane Systems headquartered_in Vancouver", "Vancouver located_in Canada"],
        ),
        ("Ilse Varga is based in Porto.", ["Ilse Varga lives_in Porto"]),
        ("auth-service depends on redis", ["auth-service depends_on redis"]),
        ("The checkout service relies on the inventory API.", ["checkout service depends_on inventory API"]),
        ("Switched to pnpm.", ["we uses pnpm"]),
        ("Going with sqlite for the cache.", ["we chose sqlite"]),
        ("Decision: use nats for events.", ["we chose nats"]),
        ("We opted to store sessions in redis.", ["we chose redis"]),
        (
            "We chose optimistic locking over row locks for the orders table because writes rarely collide, and the "
            "lock waits that we saw in last week's load test were what made checkout slow.",
            ["we chose optimistic locking"],
        ),
        ("Package manager: pnpm", ["we uses pnpm"]),
        ("Our logging library is structlog.", ["we uses structlog"]),
        ("Removed lodash from the web app.", ["end web app uses lodash ..unknown"]),
        ("We finished migrating to buildkite.", ["we uses buildkite"]),
        ("src/api/client.ts uses axios.", ["src/api/client.ts uses axios"]),
        ("The user likes short commit messages.", ["user prefers short commit messages"]),
        ("The user lives in Porto.", ["user lives_in Porto"]),
        ("Ilse Varga would rather use pytest than unittest.", ["Ilse Varga prefers pytest"]),
        (
            "Ilse Varga and Tom Hale are the CEO and CFO of Corvane.",
            ["Ilse Varga ceo_of Corvane", "Tom Hale cfo_of Corvane"],
        ),
        ("Corvane announced the appointment of Ilse Varga as CFO.", ["Ilse Varga cfo_of Corvane"]),
        (
            "Corvane Foods - HQ in Ghent, 1,200 staff, revenue $85M.",
            [
                "Corvane Foods headcount 1200",
                "Corvane Foods headquartered_in Ghent",
                "Corvane Foods revenue 85000000 USD",
            ],
        ),
    ],
)
def test_each_construction_produces_exactly_expected_facts(text, expected):
    assert extract_fact_strings(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Corvane raised $18.5 million.", "Corvane raised 18500000 USD"),
        ("Project Tern has a budget of €450,000.", "Project Tern budget 450000 EUR"),
        ("Project Tern's budget is 1.200.000 EUR.", "Project Tern budget 1200000 EUR"),
        ("Ilse Varga's salary went from £60k to £72k.", "Ilse Varga salary 72000 GBP"),
        ("Corvane employs forty people.", "Corvane headcount 40"),
        ("Project Tern is due on 3 March.", "Project Tern deadline 2026-03-03"),
        ("Project Tern is on hold.", "Project Tern status on hold"),
    ],
)
def test_values_are_typed_and_keep_units(text, expected):
    assert extract_fact_strings(text) == [expected]


@pytest.mark.parametrize(
    ("text", "qualifiers"),
    [
        (
            "We chose Postgres over DynamoDB for billing because it has transactions.",
            {"over": Value("DynamoDB"), "for": Value("billing"), "because": Value("it has transactions")},
        ),
        ("We went with pnpm instead of yarn.", {"over": Value("yarn")}),
        ("Ilse Varga joined Corvane as a staff engineer.", {"role": Value("staff engineer")}),
        ("Ilse Varga is VP of Engineering at Corvane.", {"role": Value("VP of Engineering")}),
        ("Corvane bought Tallow Labs for $310 million.", {"amount": Value("310000000", "number", "USD")}),
    ],
)
def test_roles_amounts_and_reasons_become_qualifiers(text, qualifiers):
    [fact] = extract_facts(text)
    assert fact.qualifiers == qualifiers


def test_qualifier_ends_before_next_verb():
    choice = extract_facts("We chose pnpm over yarn and npm and use Vite.")[0]
    assert choice.qualifiers == {"over": Value("yarn and npm")}


def test_deputy_title_produces_works_at_only():
    assert extract_fact_strings("Ilse Varga is deputy CFO of Corvane.") == ["Ilse Varga works_at Corvane"]


def test_unlisted_relation_uses_verb_as_inferred_predicate():
    [fact] = extract_facts("Corvane sued Tallow Labs in 2023.")
    assert (fact.predicate, fact.inferred, fact.valid_from.text) == ("sued", True, "2023")


def test_spans_match_source_text():
    text = "Hello.  Ilse Varga joined Corvane in March 2024."
    [fact] = extract_facts(text)
    spans = (fact.sentence, fact.subject.span, fact.object.span, *fact.time_spans)
    assert [text[slice(*span)] for span in spans] == [text[8:], "Ilse Varga", "Corvane", "March 2024"]
    assert (fact.subject.class_key, fact.object.class_key) == ("person", "organization")
