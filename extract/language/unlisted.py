"""Relations that match no phrase: inferred from the arguments' kinds, or else kept in the sentence's own wording."""

from collections.abc import Iterator
from dataclasses import replace

from extract.language import lexicon, syntax
from extract.language.relations import match_patterns
from extract.language.slots import (
    LIKELY_FIT,
    MAX_NOTE_SENTENCE_WORDS,
    SlotFiller,
    get_fillers,
    get_slot_fillers,
    is_software,
)
from extract.language.state import CandidateFact, PipelineState, PredicateFrame, Sentence
from extract.language.titles import is_job
from extract.language.wordings import get_pattern_index
from graph.model.ontology import Ontology
from graph.text import make_term_key

_OBJECT_SLOTS = ("obj", "with", "to", "from", "for", "on", "into", "against")


def extract_unlisted_relations(state: PipelineState) -> None:
    for sentence in state.sentences:
        for frame in sentence.frames:
            is_matched = any(
                frame.head in (candidate.frame.head, candidate.frame.clause) for candidate in sentence.candidates
            )
            if not is_matched and frame.shape in ("clause", "role") and _is_relation_frame(frame):
                matched_pairs = {frozenset(candidate.argument_words) for candidate in sentence.candidates}
                matches = _match_by_argument_kinds(state, sentence, frame)
                if not matches and sentence.length <= MAX_NOTE_SENTENCE_WORDS:
                    matches = list(_extract_open_relation(state.ontology, frame))
                sentence.candidates += [
                    candidate for candidate in matches if frozenset(candidate.argument_words) not in matched_pairs
                ]


def _is_relation_frame(frame: PredicateFrame) -> bool:
    if frame.is_nominal:
        return (
            not is_job(frame.head)
            and frame.lemma not in lexicon.get_words("vague", "carriers", "seeking")
            and frame.head.dep == "attr"
        )
    return frame.lemma not in lexicon.get_words(
        "passing", "entertaining", "leaving", "dismissing", "appointing", "seeking"
    )


def _match_by_argument_kinds(state: PipelineState, sentence: Sentence, frame: PredicateFrame) -> list[CandidateFact]:
    """Infer `works_at` from "edits for" a company, and `uses` from a service that "is orchestrated with" a tool."""
    pattern_index, verb = get_pattern_index(state.ontology), frame.head
    phrases: tuple[str, ...] = ()
    if verb.tag == "VBZ" and verb.precedes("for", "at") and frame.lemma not in pattern_index.verbs:
        proxy_verb, phrases = "work", ("works for", "works at")
    elif verb.precedes("with") and verb.follows("is", "are") and any(map(is_software, get_slot_fillers(frame, "obj"))):
        proxy_verb, phrases = "build", ("is built with",)
    patterns = (
        [pattern for pattern in pattern_index.verbs.get(proxy_verb, ()) if pattern.phrase in phrases] if phrases else []
    )
    matches = (
        candidate for candidate in match_patterns(state, sentence, frame, patterns) if candidate.fit > LIKELY_FIT
    )
    return [replace(candidate, phrase=f"{frame.lemma} as {candidate.phrase}") for candidate in matches]


def _get_named_fillers(frame: PredicateFrame, slot: str) -> list[SlotFiller]:
    matches = (filler for word in frame.slots.get(slot, [])[:1] for filler in get_fillers(word))
    return [filler for filler in matches if filler.entity.form == "name" and filler.entity.kind != "place"]


def _extract_open_relation(ontology: Ontology, frame: PredicateFrame) -> Iterator[CandidateFact]:
    head = frame.head
    if frame.is_nominal:
        subjects, targets, phrase = (
            _get_named_fillers(frame, "self"),
            _get_named_fillers(frame, "of"),
            f"{head.lower} {head.next.lower if head.next else ''}",
        )
    else:
        subject_slot = "obj" if syntax.is_passive(head) and "subj" not in frame.slots else "subj"
        object_slot = next(
            (
                object_slot
                for object_slot in _OBJECT_SLOTS
                if object_slot != subject_slot and _get_named_fillers(frame, object_slot)
            ),
            "obj",
        )
        subjects, targets = (
            _get_named_fillers(frame, subject_slot),
            _get_named_fillers(frame, object_slot) if object_slot != subject_slot else [],
        )
        if object_slot != "obj" and (
            (subject_slot == "subj" and "obj" in frame.slots) or not any(c.lower == object_slot for c in head.children)
        ):
            return
        phrase = " ".join(
            [
                head.lower,
                *(child.lower for child in head.get_children("prt")),
                "" if object_slot == "obj" else object_slot,
            ]
        )
    existing_predicate = ontology.find_predicate(phrase)
    if not make_term_key(phrase) or (
        existing_predicate and (existing_predicate.accepted or existing_predicate.mapped_to)
    ):
        return
    for subject in subjects:
        for target in targets:
            if subject.entity.name != target.entity.name:
                yield CandidateFact(
                    subject.entity,
                    make_term_key(phrase),
                    target.entity,
                    (subject.word, target.word),
                    frame,
                    phrase.strip(),
                    "own words",
                    inferred=True,
                )
