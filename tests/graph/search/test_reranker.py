import pytest

from graph.search import reranker


def test_converted_model_reproduces_the_logits_of_its_model_card():
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    logits = reranker.load_reranker().compute_logits("How many people live in Berlin?", texts)
    assert logits == pytest.approx([8.607, -4.320], abs=0.4)
