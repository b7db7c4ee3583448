import pytest

from graph.erasure.name_forms import NameForms

FORMS = NameForms.from_names(
    ["José Lind", "山田太郎", "Анна Петрова"],
    ["E-4471", "7", "j.l+x@corvane.example"],
    set(),
    ["Bo Lind"],
    is_person=True,
)


@pytest.mark.parametrize(
    ("text", "expected", "is_unambiguous"),
    [
        ("JOSE\nLIND left", "█████████ left", True),
        ("Jose\u0301 Lind", "██████████", True),
        ("Present: Lind, José.", "Present: ██████████.", True),
        ("hr/jose_lind.md", "hr/█████████.md", True),
        ("badge e-4471, not E-44710", "badge ██████, not E-44710", True),
        ("<j.l+x@corvane.example>", "<█████████████████████>", True),
        ("昨日山田太郎が来た", "昨日████が来た", True),
        ("АННА ПЕТРОВА", "████████████", True),
        ("Ms Lind hired Bo Lind", "Ms ████ hired Bo Lind", False),
        ("Bo Lind met Lindqvist 7 times in lind", "Bo Lind met Lindqvist 7 times in lind", False),
    ],
)
def test_redact_text_replaces_each_form_and_postgres_finds_it(conn, text, expected, is_unambiguous):
    assert (FORMS.redact_text(text), FORMS.is_unambiguously_mentioned(text)) == (expected, is_unambiguous)
    if text != expected:
        assert conn.execute("SELECT %s ~ %s", [text, FORMS.sql_pattern]).fetchone()[0]
