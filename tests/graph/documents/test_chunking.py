import pytest
from hypothesis import given
from hypothesis import strategies as st

from extract.readers.documents.markdown import read_markdown
from graph.documents.chunking import MAX_PASSAGE_CHARS, split_into_chunks
from graph.search import embeddings, indexing
from graph.settings import DEFAULT_EMBEDDING_MODEL


def chunk_markdown(text):
    return split_into_chunks(text, read_markdown(text).sections, lambda chunk: True)


@given(st.lists(st.sampled_from(["# Title\n", "## Sub\n", "A sentence. " * 30, "\n\n", "x" * 900, " ", "語。" * 250])))
def test_chunks_cover_text_in_order_with_correct_offsets(parts):
    text = "".join(parts)
    chunks = chunk_markdown(text)
    assert all(text[p.start : p.start + len(p.text)] == p.text and 0 < len(p.text) <= MAX_PASSAGE_CHARS for p in chunks)
    assert "".join("".join(chunk.text for chunk in chunks).split()) == "".join(text.split())


def test_chunks_end_at_sentence_boundaries_and_are_balanced():
    chunks = chunk_markdown("Dr. Varga met J. Smith at noon, e.g. for lunch. " * 35)
    assert all(chunk.text.startswith("Dr.") and chunk.text.endswith("lunch.") for chunk in chunks)
    assert min(len(chunk.text) for chunk in chunks) > 500


def test_chunk_keeps_headings_and_bare_heading_joins_next_section():
    chunks = chunk_markdown("# Guide\n\n## Install\n\nRun it.\n\n```\n# not a heading\n```\n\n## Use\n\nEnjoy.")
    assert [chunk.heading for chunk in chunks] == ["Guide > Install", "Guide > Use"]
    assert chunks[0].indexed_text.startswith("# Guide\n\n## Install")
    assert chunks[1].indexed_text == "Guide\n## Use\n\nEnjoy."


@pytest.mark.parametrize(
    "text", ["1,2;3." * 500, "数据库每天晚上备份" * 200, "# " + "長" * 300 + "\n\n" + "語。" * 600]
)
def test_dense_text_chunks_fit_model_token_limit(text):
    embedder = embeddings.load_embedder(DEFAULT_EMBEDDING_MODEL)
    analyzed = indexing.analyze_document(DEFAULT_EMBEDDING_MODEL, text, read_markdown(text).sections, embed=False)
    assert max(embedder.count_tokens(chunk.indexed_text) for chunk in analyzed.chunks) <= embedder.max_tokens
