import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extract.language.markdown.parser import parse_markdown


def list_blocks(source, title=None):
    plain = parse_markdown(source, title)
    return [(block.kind, plain.text[slice(*block.span)]) for block in plain.blocks]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**Ilse** joined _Corvane_.", "Ilse joined Corvane."),
        ("[Ilse Varga](https://example.org/a_(b).html) joined.", "Ilse Varga joined."),
        ("[Ilse][1] joined.\n\n[1]: https://example.org/ilse", "Ilse joined."),
        ("Ilse[1] joined Corvane[^note][citation needed].", "Ilse joined Corvane."),
        ("Ilse <ilse@example.org> joined (tom@example.org).", "Ilse joined."),
        ("~~Tom~~ Ilse leads it.", "Ilse leads it."),
        ("![logo](logo.png) Ilse <b>joined</b><!-- or\n\ndid she -->", "Ilse joined"),
        ("Marrow &amp; Finch \\* `a*b`", "Marrow & Finch * `a*b`"),
        ("See https://example.org/docs for https://ci.example.org", "See for ci.example.org"),
        ("Ilse joined.\n\n```\nTom joined.\n```", "Ilse joined."),
        ("        Ilse joined.", "Ilse joined."),
    ],
)
def test_markup_is_removed(source, expected):
    assert parse_markdown(source).text == expected


def test_front_matter_yields_a_heading_and_fields():
    source = '---\ntitle: "Corvane Foods"\nlogo: img/logo.png\nowner: Ilse\n---\nText.'
    assert list_blocks(source) == [
        ("heading", "Corvane Foods"),
        ("front_matter", "owner: Ilse"),
        ("paragraph", "Text."),
    ]


def test_table_row_carries_its_headers():
    source = "| Service | Owner |\n|---|---|\n| cart | [Ilse](x) |\n| stock | |"
    assert list_blocks(source) == [("table_row", "Service: cart | Owner: Ilse"), ("table_row", "Service: stock")]


def test_rows_without_a_header_are_a_table():
    assert list_blocks("| a | b |\n| c | d |") == [("table_row", "a | b"), ("table_row", "c | d")]


def test_open_task_is_marked_and_finished_task_is_not():
    assert list_blocks("- [ ] Hire Tom\n- [x] Hired Ilse") == [
        ("list_item", "TODO: Hire Tom"),
        ("list_item", "Hired Ilse"),
    ]


def test_parents_are_the_title_the_open_headings_and_the_lead_ins():
    plain = parse_markdown("# A\n## B\n## C\nWe use:\n\n- Go\n  - gin", "Handbook\nTools")
    parents = [plain.text[slice(*plain.blocks[index].span)] for index in plain.blocks[-1].parents]
    assert parents == ["Handbook", "Tools", "A", "C", "We use:", "Go"]


@pytest.mark.parametrize(
    "source",
    [
        "[Tom](https://example.org/Ilse) and **Ilse** joined",
        "# Team\r\n\r\n> - Tom\r\n>   Ilse",
        "| Name |\n|---|\n| Ilse |",
        "---\nname: Ilse\n---\n",
        "```\nIlse\n```\n\n![Ilse](Ilse.png) Ilse",
    ],
)
def test_spans_map_to_the_source_and_back(source):
    plain = parse_markdown(source, "Title")
    span = plain.text.index("Ilse"), plain.text.index("Ilse") + 4
    assert plain.to_source_span(span) == (source.rindex("Ilse"), source.rindex("Ilse") + 4)
    assert plain.from_source_span(plain.to_source_span(span)) == span


def test_title_has_no_source_span():
    assert parse_markdown("Text.", "Title").to_source_span((0, 5)) is None


MARKUP = [*"#*_`[]()|<>-~:!\\\n\r ", "\n\n", "---\n", "```", "word", "&amp;", "1. ", "<!--", "|-|-|\n", "a@b.c", "](x)"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(MARKUP), max_size=40).map("".join))
def test_offsets_are_ordered_and_inside_the_source(source):
    plain = parse_markdown(source)
    assert len(plain.source_offsets) == len(plain.text)
    assert plain.source_offsets == sorted(plain.source_offsets)
    assert all(0 <= offset < len(source) for offset in plain.source_offsets)
