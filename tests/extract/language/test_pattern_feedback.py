from graph.model.extraction import PatternFeedback
from tests.extract.language.fact_strings import extract_fact_strings, extract_facts


def make_feedback_lookup(example, **feedback_fields):
    [fact] = extract_facts(example)
    return lambda patterns: {fact.pattern: PatternFeedback(**feedback_fields)} if fact.pattern in patterns else {}


def test_predicate_feedback_applies_only_to_same_pattern():
    get_feedback = make_feedback_lookup(
        "Ilse Varga is an adviser at Corvane.", confirmed_count=1, predicate="affiliated_with"
    )
    assert extract_fact_strings("Tom Hale is an adviser at Tallow Labs.", get_pattern_feedback=get_feedback) == [
        "Tom Hale affiliated_with Tallow Labs"
    ]
    assert extract_fact_strings("Tom Hale is an engineer at Tallow Labs.", get_pattern_feedback=get_feedback) == [
        "Tom Hale works_at Tallow Labs"
    ]


def test_feedback_sets_predicate_and_direction_of_open_relation():
    get_feedback = make_feedback_lookup(
        "Ilse Varga coaches Tom Hale.", confirmed_count=1, predicate="reports_to", swapped=True
    )
    [fact] = extract_facts("Maria Silva coaches Peter Moss.", get_pattern_feedback=get_feedback)
    assert (fact.subject.name, fact.predicate, fact.inferred) == ("Peter Moss", "reports_to", False)


def test_rejections_lower_and_confirmations_raise_confidence():
    text = "Corvane sued Tallow Labs."
    reviews = ({"rejected_count": 5}, {"rejected_count": 1}, {}, {"confirmed_count": 3})
    confidences = [
        extract_facts(text, get_pattern_feedback=make_feedback_lookup(text, **review))[0].confidence
        for review in reviews
    ]
    assert confidences == sorted(set(confidences))


def test_feedback_incompatible_with_ontology_is_ignored():
    text = "Ilse Varga works at Corvane."
    for predicate in ("deleted_since", "salary"):
        assert extract_fact_strings(text, get_pattern_feedback=make_feedback_lookup(text, predicate=predicate)) == [
            "Ilse Varga works_at Corvane"
        ]
