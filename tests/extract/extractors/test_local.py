import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extract.extractors.local import extract_from_text, extract_from_texts
from extract.extractors.protocol import TextWithDate
from extract.language.model.inference import WEIGHTS_DIRECTORY
from extract.language.pipeline import load_pipeline
from extract.training.labels import DATA_DIRECTORY, read_notes
from extract.training.scoring import add_implied_labels, compute_metrics, score_text
from graph.model.extraction import ExtractionContext
from graph.model.time_values import TimeValue, parse_time_value, validate_time_order
from graph.review.proposals import serialize_extracted_fact
from tests.extract.language.fact_strings import extract_fact_strings

DOCUMENT_DATE = parse_time_value("2025-06-18")
NOTES = read_notes(DATA_DIRECTORY / "notes" / "tidy-01.txt")


@pytest.mark.parametrize(
    "text",
    [
        "Ilse Varga trabaja en Corvane desde marzo de 2024.",
        "Ilse Varga arbeitet seit 2024 bei Corvane und wohnt in Berlin.",
        "Ilse Varga est directrice de Corvane depuis 2024.",
        "Ильза работает в компании Corvane.",
        "伊尔莎在Corvane工作。",
    ],
)
def test_non_english_text_is_detected_and_produces_no_facts(text):
    result = extract_from_text(text, DOCUMENT_DATE, ExtractionContext())
    assert (result.is_english, result.facts) == (False, [])


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n ",
        "...",
        "-",
        "auth-svc -> redis",
        "José de la Peña, Société Générale",
        "ok",
        "José de la Cruz works at Banco del Sur.",
    ],
)
def test_short_or_empty_text_is_treated_as_english(text):
    assert extract_from_text(text, DOCUMENT_DATE, ExtractionContext()).is_english


def test_sentence_splitter_joins_wrapped_lines_but_not_list_items():
    text = "Ilse Varga works at\r\nCorvane.\r\n\r\n- Tom Hale lives in Porto\r\n- Maria Silva lives in Ghent"
    assert extract_fact_strings(text) == [
        "Ilse Varga works_at Corvane",
        "Maria Silva lives_in Ghent",
        "Tom Hale lives_in Porto",
    ]


def test_invalid_characters_do_not_affect_extraction():
    assert extract_fact_strings("\x00 \ud800 <|endoftext|>. Ilse Varga works at Corvane.") == [
        "Ilse Varga works_at Corvane"
    ]


def test_pipeline_propagates_error_and_stays_usable():
    def raise_connection_error(names):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        extract_from_text(
            "Ilse works at Corvane.", DOCUMENT_DATE, ExtractionContext(get_known_classes=raise_connection_error)
        )
    assert extract_fact_strings("Ilse works at Corvane.") == ["Ilse works_at Corvane"]


def test_threaded_and_batched_extraction_match_single_calls():
    texts = [note.text for note in NOTES[:24]]
    expected = [extract_from_text(text, DOCUMENT_DATE, ExtractionContext()) for text in texts]
    with ThreadPoolExecutor(4) as executor:
        assert (
            list(executor.map(lambda text: extract_from_text(text, DOCUMENT_DATE, ExtractionContext()), texts))
            == expected
        )
    assert (
        list(extract_from_texts([TextWithDate(text, DOCUMENT_DATE) for text in texts], ExtractionContext())) == expected
    )


def test_extraction_does_not_grow_vocabulary():
    extract_from_text("Zorblat Quux works at Fnordex.", DOCUMENT_DATE, ExtractionContext())
    initial_size = len(load_pipeline().vocab.strings)
    extract_from_text("Blarnik Voss works at Grumbleworth.", DOCUMENT_DATE, ExtractionContext())
    assert len(load_pipeline().vocab.strings) == initial_size


def test_importing_extractor_does_not_load_spacy():
    code = "import sys, extract.extractors.local; sys.exit('spacy' in sys.modules or 'onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_weights_are_under_40_mb_and_contain_no_pickle():
    paths = list(WEIGHTS_DIRECTORY.iterdir())
    assert sum(path.stat().st_size for path in paths) < 40_000_000
    assert {path.suffix for path in paths} == {".onnx", ".json", ".md"}


def test_f1_on_training_notes_exceeds_threshold():
    results = extract_from_texts([TextWithDate(note.text, DOCUMENT_DATE) for note in NOTES], ExtractionContext())
    scores = [
        score_text(add_implied_labels(note), list(map(serialize_extracted_fact, result.facts)), counts_optional=False)
        for note, result in zip(NOTES, results, strict=True)
    ]
    assert compute_metrics(scores)["F1"] > 0.92


WORDS = sorted({word for note in NOTES for word in note.text.split()} | {*"():;-,`|#\n", "who", "'s"})


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=25).map(" ".join) | st.text(max_size=40))
def test_arbitrary_text_produces_valid_extracted_facts(text):
    for fact in extract_from_text(text, DOCUMENT_DATE, ExtractionContext()).facts:
        assert fact.subject.name.strip()
        assert 0 < fact.confidence < 1
        assert fact.action != "end" or (fact.valid_from is None and fact.valid_to is not None)
        assert fact.valid_from is None or isinstance(fact.valid_from, TimeValue)
        validate_time_order(fact.valid_from, fact.valid_to)
