import pytest

from extract.language.markdown.parser import parse_markdown
from extract.language.model.windows import MAX_BODY_LENGTH, build_windows

FILLER = "The nightly build takes about an hour to finish. " * 60


def list_segments(window, is_context):
    return [window.text[s.start : s.end] for s in window.segments if s.is_context == is_context]


@pytest.mark.parametrize("source", [FILLER, "x" * 3000, "word " * 700, "# A\n\n- b\n- c\n\n" * 200])
def test_bodies_cover_the_text_once_and_are_bounded(source):
    plain = parse_markdown(source)
    bodies = ["".join(list_segments(window, is_context=False)) for window in build_windows(plain)]
    assert "".join("".join(bodies).split()) == "".join(plain.text.split())
    assert max(map(len, bodies)) <= MAX_BODY_LENGTH


def test_later_window_has_the_title_the_heading_and_the_opening_as_context():
    plain = parse_markdown(f"Corvane makes valves.\n\n## History\n\n{FILLER}", "Corvane")
    *_, last = build_windows(plain)
    assert list_segments(last, is_context=True)[:4] == ["we", "Corvane", "Corvane makes valves.", "History"]


def test_window_spans_map_to_the_plain_text():
    plain = parse_markdown(f"# Team\n\n{FILLER} Ilse joined.")
    *_, last = build_windows(plain)
    start = last.text.index("Ilse")
    assert plain.text[slice(*last.to_text_span((start, start + 4)))] == "Ilse"
    assert last.to_text_span((0, 2)) is None
