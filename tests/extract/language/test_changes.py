import pytest

from tests.extract.language.fact_strings import extract_fact_strings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ilse no longer works at Corvane.", ["end Ilse works_at Corvane ..unknown"]),
        ("Ilse stopped using Tallow.", ["end Ilse uses Tallow ..unknown"]),
        ("Ilse moved from Ghent to Porto.", ["Ilse lives_in Porto", "end Ilse lives_in Ghent ..unknown"]),
        ("Ilse Varga left Corvane in May 2024.", ["end Ilse Varga works_at Corvane ..2024-05"]),
        ("Ilse Varga was at Corvane until 2021.", ["end Ilse Varga works_at Corvane ..2021"]),
        ("Former Corvane CEO Tom Hale spoke.", ["end Tom Hale ceo_of Corvane ..unknown"]),
        ("Tom Hale stepped down as CFO of Corvane yesterday.", ["end Tom Hale cfo_of Corvane ..2025-06-17"]),
        ("We don't use Heroku anymore.", ["end we uses Heroku ..unknown"]),
        ("We replaced Jest with Vitest.", ["end we uses Jest ..unknown", "we uses Vitest"]),
        (
            "Priya replaced Tom as CFO of Northwind Labs in March 2024.",
            ["Priya cfo_of Northwind Labs 2024-03..", "end Tom cfo_of Northwind Labs ..2024-03"],
        ),
        (
            "Tom Hale was promoted from COO to CEO of Corvane in 2023.",
            ["Tom Hale ceo_of Corvane 2023..", "end Tom Hale coo_of Corvane ..2023"],
        ),
        (
            "Tom Hale retired as CEO of Corvane in 2024. Ilse Varga succeeded him.",
            ["Ilse Varga ceo_of Corvane", "end Tom Hale ceo_of Corvane ..2024"],
        ),
        ("Actually it was Ilse Varga who founded Corvane.", ["correct Ilse Varga founded Corvane"]),
        ("Correction: Ilse Varga lives in Porto, not Ghent.", ["correct Ilse Varga lives_in Porto"]),
    ],
)
def test_change_ends_old_fact_and_adds_new_fact(text, expected):
    assert extract_fact_strings(text) == expected


def test_position_without_organization_defaults_to_own_entity():
    assert extract_fact_strings("Priya replaced Tom as CFO in March 2024.", own_entity="Northwind Labs") == [
        "Priya cfo_of Northwind Labs 2024-03..",
        "end Tom cfo_of Northwind Labs ..2024-03",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ilse Varga joined Corvane in 2019 and left in 2022.", ["Ilse Varga works_at Corvane 2019..2022"]),
        ("From 2015 to 2019 Ilse Varga worked for Corvane.", ["Ilse Varga works_at Corvane 2015..2019"]),
        ("Ilse Varga has led Project Tern since Q3 2024.", ["Ilse Varga leads Project Tern 2024-Q3.."]),
        ("Ilse Varga will join Corvane on 1 March.", ["Ilse Varga works_at Corvane 2026-03-01.."]),
        ("Ilse Varga joined Corvane on 1 September.", ["Ilse Varga works_at Corvane 2024-09-01.."]),
        ("Corvane CEO Tom Hale visited us in 2020.", ["Tom Hale ceo_of Corvane"]),
        (
            "Ilse Varga, who has lived in Porto since 2016, joined Corvane in 2021.",
            ["Ilse Varga lives_in Porto 2016..", "Ilse Varga works_at Corvane 2021.."],
        ),
        (
            "Corvane had revenue of $5M in 2022 and $7M in 2023.",
            ["Corvane revenue 5000000 USD 2022..", "Corvane revenue 7000000 USD 2023.."],
        ),
    ],
)
def test_each_time_attaches_to_correct_fact(text, expected):
    assert extract_fact_strings(text) == expected


def test_relative_time_resolves_only_with_document_date():
    text = "Ilse Varga joined Corvane last week."
    assert extract_fact_strings(text, "2023-05-24") == ["Ilse Varga works_at Corvane 2023-W20.."]
    assert extract_fact_strings(text, None) == ["Ilse Varga works_at Corvane"]


def test_port_number_is_not_extracted_as_date():
    assert extract_fact_strings("The gateway service uses Envoy on port 2019.") == ["gateway service uses Envoy"]
