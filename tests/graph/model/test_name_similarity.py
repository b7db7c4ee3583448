import pytest

from graph.model import name_similarity

DUPLICATE_PAIRS = [
    ("Zoë Müller", "ZOE MULLER"),
    ("Marsh, Odile", "Odile Marsh"),
    ("Marsh Odile", "Odile Marsh"),
    ("O. Marsh", "Odile Marsh"),
    ("Marsh, O.", "Odile Marsh"),
    ("O. K. Marsh", "Odile Katrin Marsh"),
    ("Odile K. Marsh", "Odile Marsh"),
    ("Odile Katrin Marsh", "Odile Marsh"),
    ("Dr. Odile Marsh", "Odile Marsh"),
    ("Philip Okafor", "Filip Okafor"),
    ("Corvane, Inc.", "Corvane"),
    ("The Corvane Company", "Corvane & Co."),
    ("Corvane Limited", "Corvane Ltd"),
    ("Tallow S.A.", "Tallow"),
    ("Tallow Works", "TallowWorks"),
    ("Wick & Tallow", "Wick and Tallow"),
    ("NWB", "Northern Water Board"),
    ("N.W.B.", "Northern Water Board Ltd"),
    ("BOT", "Bank of Tallow"),
    ("Budget 2024", "2024 budget"),
    ("Room101", "Room 101"),
]
DISTINCT_PAIRS = [
    ("Room 101", "Room 102"),
    ("Room", "Room 101"),
    ("2023 Budget", "2024 Budget"),
    ("Release 1.2", "Release 2.1"),
    ("Fund II", "Fund III"),
    ("Phase One", "Phase Two"),
    ("Plan A", "Plan B"),
    ("Odile K. Marsh", "Odile R. Marsh"),
    ("Bram Marsh Jr.", "Bram Marsh Sr."),
    ("Odile Marsh", "Bram Marsh"),
    ("North Harbour", "South Harbour"),
    ("C++", "C#"),
    ("!!!", "???"),
]


def share_blocking_key(first, second):
    second_keys = name_similarity.get_blocking_keys(second)
    return any((key, -side) in second_keys for key, side in name_similarity.get_blocking_keys(first))


@pytest.mark.parametrize(("first", "second"), DUPLICATE_PAIRS)
def test_name_variants_share_blocking_key_and_reach_duplicate_score(first, second):
    assert share_blocking_key(first, second)
    assert name_similarity.compare_names(first, second) == name_similarity.compare_names(second, first)
    assert name_similarity.compare_names(first, second).score >= name_similarity.MIN_DUPLICATE_SCORE


@pytest.mark.parametrize(("first", "second"), DISTINCT_PAIRS)
def test_compare_names_returns_none_for_distinct_names(first, second):
    assert name_similarity.compare_names(first, second) is None


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Jordan", "Ilse Jordan"),
        ("Corvane", "Corvane Labs"),
        ("S.L. Benfica", "S.L. Benfica B"),
        ("Corvane Ltd", "Corvane GmbH"),
        ("Mr Marsh", "Mrs Marsh"),
    ],
)
def test_partial_matches_score_below_duplicate_threshold(first, second):
    assert name_similarity.compare_names(first, second).score < name_similarity.MIN_DUPLICATE_SCORE
