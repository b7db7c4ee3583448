from extract.training.alignment import build_examples
from extract.training.labels import LabelledText, parse_label, read_training_notes
from graph.model.starter_ontology import STARTER_ONTOLOGY


def align_facts(text, *labels, aliases=()):
    """Return each fact as the offsets in `text` of its subject and object, or None for the implied "we"."""
    labelled = LabelledText("id", "notes", text, list(labels), aliases=list(aliases))
    [example] = build_examples(labelled, "notes", ["starter"])
    spans = [example.window.to_text_span(mention[:2]) for mention in example.mentions]
    return [(spans[fact.subject], fact.predicate, spans[fact.object]) for fact in example.facts]


def test_fact_takes_the_mentions_in_its_own_sentence():
    text = "Ilse Varga met Tom. Varga joined Corvane."
    label = parse_label("Ilse Varga:p|works_at|Corvane:o", span=(20, 41))
    assert align_facts(text, label, aliases=[["Ilse Varga", "Varga"]]) == [((20, 25), "works_at", (33, 40))]


def test_name_inside_a_longer_name_is_not_preferred():
    text = "kube-proxy aside, proxy uses Go"
    assert align_facts(text, parse_label("proxy:s|uses|Go:s")) == [((18, 23), "uses", (29, 31))]


def test_missing_subject_is_the_implied_we():
    assert align_facts("Going with Go", parse_label("we:o|chose|Go:s")) == [(None, "chose", (11, 13))]


def test_training_notes_use_only_starter_predicates():
    assert {
        label.predicate for note in read_training_notes() for label in note.labels
    } <= STARTER_ONTOLOGY.predicates.keys()
