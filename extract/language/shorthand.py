"""Extract implicit relations: "Jane Doe of Acme", "Acme 2014-2017", "a Dutch engineer", "Ghent, Belgium"."""

from collections.abc import Iterator
from itertools import takewhile

from extract.language import lexicon, syntax
from extract.language.slots import find_topic
from extract.language.state import CandidateFact, PipelineState, PredicateFrame, Sentence, Word
from extract.language.wordings import get_pattern_index

_MIN_KIND_PROBABILITY = 0.4


def extract_implicit_relations(state: PipelineState) -> None:
    pattern_index = get_pattern_index(state.ontology)
    finders = (("works at", _find_employers), ("is a citizen of", _find_nationalities), ("uses", _find_tools))
    for sentence in state.sentences:
        for phrase, find_pairs in finders:
            if predicate := pattern_index.find_predicate(phrase):
                for subject, target, shape in list(find_pairs(state, sentence)):
                    if not any(
                        target in candidate.argument_words
                        and (subject in candidate.argument_words or candidate.subject.kind == "person")
                        for candidate in sentence.candidates
                    ):
                        sentence.candidates += _build_candidate(subject, predicate.key, target, shape)


def extract_enclosing_places(state: PipelineState) -> None:
    """Add `located_in` for "Vancouver, Canada". The original fact keeps the city as its object."""
    if not (located_in := get_pattern_index(state.ontology).find_predicate("is located in")):
        return
    for sentence in state.sentences:
        for location, confidence in {
            candidate.argument_words[1]: candidate.confidence for candidate in sentence.candidates
        }.items():
            while enclosing_place := get_enclosing_place(location):
                for candidate in _build_candidate(location, located_in.key, enclosing_place, "place, place"):
                    candidate.confidence = confidence
                    sentence.candidates.append(candidate)
                location = enclosing_place


def get_enclosing_place(location: Word) -> Word | None:
    enclosing_place = location.next.next if location.next and location.next.text == "," else None
    if not (
        enclosing_place and _is_name_of_kind(location, "place", 0.2) and _is_name_of_kind(enclosing_place, "place")
    ) or enclosing_place.dep.startswith("nsubj"):
        return None
    next_list_item = (
        enclosing_place.next.next if enclosing_place.next and enclosing_place.precedes("and", "or") else None
    )
    return (
        None
        if next_list_item and _is_name_of_kind(next_list_item, "place") and not next_list_item.precedes(",")
        else enclosing_place
    )


def _is_name_of_kind(word: Word | None, kind: str, min_probability: float = _MIN_KIND_PROBABILITY) -> bool:
    return bool(
        word
        and word.category == "name"
        and word.entity
        and word.entity.form == "name"
        and word.entity.kinds[kind] > min_probability
    )


def _build_candidate(subject: Word, key: str, target: Word, shape: str) -> Iterator[CandidateFact]:
    if subject.entity and target.entity:
        frame = PredicateFrame(target, "", {}, True, is_ending=shape.startswith(("ex-", "after")), shape=shape)
        fit = max(subject.entity.kinds.values()) * max(target.entity.kinds.values())
        yield CandidateFact(
            subject.entity, key, target.entity, (subject, target), frame, shape, "shorthand", fit, frame.is_ending
        )


def _find_employers(state: PipelineState, sentence: Sentence) -> Iterator[tuple[Word, Word, str]]:
    for word in sentence.words:
        if _is_name_of_kind(word, "organization", 0.3):
            person_words, shape = _find_employees(state, sentence, word)
            yield from ((person_word, word, shape) for person_word in person_words)


def _find_employees(state: PipelineState, sentence: Sentence, organization: Word) -> tuple[list[Word], str]:
    """Return the people whom the surrounding words associate with `organization`, and the name of the construction."""
    preposition, next_word = organization.previous, organization.next
    if not preposition:
        name = next_word.next if next_word and next_word.lower == "'s" else None
        return [name] if name and _is_name_of_kind(name, "person") else [], "organization's person"
    previous_word = preposition.previous
    if (
        previous_word
        and previous_word.lemma in ("year", "month", "decade")
        and syntax.get_phrase_start(previous_word).follows("after")
    ):
        clause = syntax.get_clause_verb(organization) if preposition.lower in ("at", "with") else None
        return syntax.get_subjects(clause) if clause else [], "after years at organization"
    time_word = next_word.next if next_word and next_word.lower in ("(", ",", "from", "since") else next_word
    if organization.dep in ("poss", "compound") and not (time_word and time_word.category == "time"):
        return [], ""
    is_former = preposition.follows("ex", "formerly", "previously") and preposition.lower in ("-", "of", "at", "with")
    has_date_range = (
        time_word
        and time_word.time_expression
        and time_word.time_expression.endpoint_spans
        and preposition.lower in (",", ":", "then", ";", "at", "and")
    )
    if is_former or has_date_range:
        person_words = [filler.word for filler in find_topic(state, sentence, organization, ("person",), [])]
        return person_words, "ex-organization" if is_former else "organization and years"
    if preposition.lower in ("of", "from", "at") and preposition.follows("both", "all"):
        list_words = takewhile(
            lambda word: word.lower in (",", "and", "both", "all") or _is_name_of_kind(word, "person"),
            preposition.iter_preceding(),
        )
        return [word for word in list_words if word.entity], "people of organization"
    if not previous_word or not _is_name_of_kind(previous_word, "person") or organization.precedes("'s"):
        return [], ""
    is_attached = preposition.lower in ("from", "at", "@") and (
        preposition.head is previous_word or previous_word.dep in ("pobj", "nsubj")
    )
    return [previous_word] if is_attached or preposition.lower in (
        "of",
        "(",
    ) else [], f"person {preposition.lower} organization"


def _find_nationalities(state: PipelineState, sentence: Sentence) -> Iterator[tuple[Word, Word, str]]:
    for word in sentence.words:
        if word.entity and word.entity.form == "people" and not word.precedes("-") and (head := word.head):
            referents = syntax.get_subjects(head)[:1] if word.dep in ("acomp", "attr") else [syntax.get_referent(head)]
            for person_word in referents:
                if (
                    person_word.entity
                    and person_word.entity.kinds["person"] > _MIN_KIND_PROBABILITY
                    and person_word.entity.form == "name"
                ):
                    yield person_word, word, "nationality"


def _find_tools(state: PipelineState, sentence: Sentence) -> Iterator[tuple[Word, Word, str]]:
    """Yield `uses` pairs from "X is a django app"."""
    for word in sentence.words:
        tool, verb = word.previous, word.head
        is_program = word.dep == "attr" and word.lemma in lexicon.get_words("programs", "jargon", "acronyms")
        if (
            is_program
            and tool
            and verb
            and tool.entity
            and tool.entity.form in ("name", "coined")
            and tool.follows("a", "an")
        ):
            is_asserted = verb.dep == "ROOT" and not verb.get_children("neg", "aux") and tool.entity.kind == "thing"
            yield from ((subject, tool, "is a tool's program") for subject in verb.get_children("nsubj") if is_asserted)
