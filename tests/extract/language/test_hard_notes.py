"""Kinds of note that are easy to misread. The training notes have others of each kind, and none of these.

The kinds that are still misread are in `tests/evaluation/notes/unsolved.txt`.
"""

import pytest

from tests.extract.language.fact_strings import extract_fact_strings

CASES = {
    "company and its product": (
        "Ashgrove makes Ashgrove Vault. Ashgrove is headquartered in Porto.",
        ["Ashgrove headquartered_in Porto", "Ashgrove makes Ashgrove Vault"],
    ),
    "product and its company": (
        "Kelmor Bridge depends on libcurl. Kelmor hired Ilse Varga in May.",
        ["Ilse Varga works_at Kelmor 2025-05..", "Kelmor Bridge depends_on libcurl"],
    ),
    "footnote mark": ("Ilse Varga[3] is CTO of Corvane Foods[4].", ["Ilse Varga cto_of Corvane Foods"]),
    "link": ("CEO of Corvane Foods: [Tom Hale](https://example.org/tom)", ["Tom Hale ceo_of Corvane Foods"]),
    "e-mail address": (
        "Tom Hale <tom@example.org> reports to Ilse Varga <ilse@example.org>.",
        ["Tom Hale reports_to Ilse Varga"],
    ),
    "strikethrough": (
        "~~Tom Hale leads Project Tern~~ Ilse Varga leads Project Tern.",
        ["Ilse Varga leads Project Tern"],
    ),
    "conjunction in a name": (
        "Marrow & Pike acquired Tallis and Sons in 2022.",
        ["Marrow & Pike acquired Tallis and Sons 2022.."],
    ),
    "version constraint": ("stock-api depends on httpx>=0.27.", ["stock-api depends_on httpx"]),
    "legal settlement": ("Corvane Foods settled with Tallow Farms for $3 million.", []),
    "accompaniment": ("Ilse Varga went with Tom Hale to the Ghent conference.", []),
    "year after sales": ("Corvane Bikes had sales of 2023 models only.", []),
    "years before amounts": (
        "Corvane Foods: revenue 2022 $2.5M, 2023 $6M.",
        ["Corvane Foods revenue 2500000 USD 2022..", "Corvane Foods revenue 6000000 USD 2023.."],
    ),
    "increment": ("Tom Hale got a raise of $6,500.", []),
    "old and new value": (
        "Project Tern deadline moved from 2 April 2026 to 18 May 2026.",
        ["Project Tern deadline 2026-05-18", "end Project Tern deadline 2026-04-02 ..unknown"],
    ),
    "respectively": (
        "Ilse Varga and Tom Hale joined Corvane Foods and Tallow Labs, respectively.",
        ["Ilse Varga works_at Corvane Foods", "Tom Hale works_at Tallow Labs"],
    ),
    "table rows with keys": (
        "| pay-api | owner: Ilse Varga | status: frozen |\n| mail-sync | owner: Tom Hale | status: active |",
        [
            "Ilse Varga responsible_for pay-api",
            "Tom Hale responsible_for mail-sync",
            "mail-sync status active",
            "pay-api status frozen",
        ],
    ),
    "stack with slashes": (
        "resizer stack: Python/Flask/Pillow",
        ["resizer uses Flask", "resizer uses Pillow", "resizer uses Python"],
    ),
    "consecutive fields": (
        "Notes on tag-reader.\nLanguage: Rust\nDatabase: MySQL",
        ["tag-reader uses MySQL", "tag-reader uses Rust"],
    ),
    "person owns": ("Tom Hale owns the audit-export cron.", ["Tom Hale responsible_for audit-export cron"]),
    "belongs to a person": ("import-worker belongs to Ilse Varga.", ["Ilse Varga responsible_for import-worker"]),
    "named we": ("We at Tallow Labs chose Terraform.", ["Tallow Labs chose Terraform"]),
    "quoted we": ('Corvane Foods told us: "we use Xero for payroll".', ["Corvane Foods uses Xero"]),
    "supersedes": ("RFC-14 supersedes RFC-6.", ["RFC-14 supersedes RFC-6"]),
    "identifier in parentheses": ("We rejected CouchDB (ADR-23).", ["we rejected CouchDB"]),
    "pronoun after two subjects": (
        "Tom Hale heads the search team. Ilse Varga and Maria Silva report to him.",
        ["Ilse Varga reports_to Tom Hale", "Maria Silva reports_to Tom Hale", "Tom Hale leads search team"],
    ),
    "negated phrase": ("Tickets live in Linear, not in the spreadsheet.", []),
    "undecided options": ("Option A: we use Vault. Option B: we use SOPS. Not decided.", []),
    "example text": ('Example input for the import test: "John Public is CFO of Widget Corp".', []),
    "unit": ("The compiler needs 8 GB RAM.", []),
    "weekday": ("csv-export runs on Tuesdays.", []),
    "abbreviation for leave": ("Tom Hale is on PTO until 21 July.", []),
    "travel": ("Ilse Varga left for Vienna on Monday and is back on Friday.", []),
    "conference": ("Tom Hale is at RustConf this week.", []),
    "ditransitive left": ("Tom Hale left Corvane Foods a voicemail.", []),
    "set up a tool": ("Tom Hale set up Honeycomb for pay-api.", ["pay-api uses Honeycomb"]),
    "backed a person": ("Tom Hale backed Ilse Varga in the discussion.", []),
    "stated date format": (
        "Tom Hale joined Corvane Foods on 02/05/2024 (UK format).",
        ["Tom Hale works_at Corvane Foods 2024-05-02.."],
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_hard_note_yields_exactly_its_facts(text, expected):
    assert extract_fact_strings(text) == expected
