"""Extract attributes: find the number, date or text value of each pattern, and its subject."""

from collections.abc import Iterator
from itertools import takewhile

from extract.language import kinds, syntax
from extract.language.quantities import MAX_CUE_DISTANCE, Cue, ValueMatch, is_superseded, match_numbers
from extract.language.relations import get_frame_patterns
from extract.language.slots import MIN_FIT, SlotFiller, find_topic, get_fillers, resolve_slot_path
from extract.language.state import CandidateFact, PipelineState, PredicateFrame, Sentence, Word
from extract.language.wordings import PhrasePattern, get_pattern_index
from graph.model.extraction import LiteralMention
from graph.model.literals import Value, parse_value

_TEXT_TERMINATORS = (",", ".", ";", "(", "as", "since", "because", "and", "but", "until")
_IGNORED_TEXT_TOKENS = ("now", "currently", "still", '"', "“", "”", "'")


def extract_attributes(state: PipelineState) -> None:
    ontology = state.ontology
    pattern_index = get_pattern_index(ontology)
    for sentence in state.sentences:
        cues: dict[str | None, list[Cue]] = {}
        for frame in {
            (frame.head, frame.lemma, frame.is_nominal): frame for frame in reversed(sentence.frames)
        }.values():
            for pattern in get_frame_patterns(pattern_index, frame):
                cues.setdefault(pattern.predicate.datatype, []).append((frame, pattern))
        value_matches = [
            *match_numbers(sentence, cues.get("number", [])),
            *(date for cue in cues.get("date", ()) for date in _match_date(sentence, cue)),
            *(text for cue in cues.get("text", ()) for text in _match_text(state, sentence, cue)),
        ]
        for (frame, pattern), word, literal in value_matches:
            if _is_outdated((frame, pattern), value_matches):
                continue
            key, domain = pattern.predicate.key, pattern.predicate.domain
            for owner in _find_owners(state, sentence, frame, pattern):
                fit, argument_words = kinds.compute_class_fit(ontology, owner.entity, domain), (owner.word, word)
                sentence.candidates.append(
                    CandidateFact(owner.entity, key, literal, argument_words, frame, pattern.phrase, "value", fit)
                )


def _is_outdated(cue: Cue, value_matches: list[ValueMatch]) -> bool:
    """Return whether `cue` is superseded, like the first date in "was due on 1 May, but is now due on 1 August"."""
    frame, pattern = cue
    later_frames = (
        other_frame
        for (other_frame, other_pattern), _, _ in value_matches
        if other_pattern.predicate is pattern.predicate and other_frame.head.i > frame.head.i
    )
    return frame.head.follows("was", "originally") and any(
        other_frame.head.follows("now") for other_frame in later_frames
    )


def _match_date(sentence: Sentence, cue: Cue) -> Iterator[ValueMatch]:
    frame, pattern = cue
    times = [word for word in sentence.words if word.category == "time"]
    nearby_times = (
        _find_times_for_noun(frame.head, times) if frame.is_nominal else _find_times_for_verb(frame, pattern, times)
    )
    for word in [
        word
        for word in nearby_times
        if not is_superseded(word) or (word.time_expression and word.time_expression.endpoint_spans)
    ][:1]:
        expression = word.future_time_expression if pattern.predicate.temporal == "state" else word.time_expression
        period = expression and (
            expression.last if expression.endpoint_spans and frame.is_nominal else expression.first
        )
        if period and (time_value := period.end_time_value if frame.is_nominal else period.time_value):
            yield cue, word, LiteralMention(parse_value(time_value.text, "date"), word.text, word.span)


def _find_times_for_noun(noun: Word, times: list[Word]) -> list[Word]:
    """Return the date that a deadline moved to, else the dates after `noun`, else the one directly before it."""
    later_times = [
        t for t in times if 0 < t.i - noun.i < MAX_CUE_DISTANCE and (not t.follows("of") or t.previous is noun.next)
    ]
    return [t for t in later_times if t.follows("to")] or later_times or [t for t in times if t.next is noun]


def _find_times_for_verb(frame: PredicateFrame, pattern: PhrasePattern, times: list[Word]) -> list[Word]:
    if not all(step in frame.modifiers or step in frame.slots or step in ("in", "on") for step in pattern.object):
        return []
    return [
        t for t in times if next((w for w in t.iter_ancestors() if w.is_verb or w is frame.head), None) is frame.head
    ]


def _match_text(state: PipelineState, sentence: Sentence, cue: Cue) -> Iterator[ValueMatch]:
    """Match the words after "is", a colon or the pattern's preposition, up to the next terminator."""
    frame, pattern = cue
    if frame.is_nominal:
        cue_words = ("is", "was", ":", "=", "to", "remains", "of" if frame.shape == "had" else "is")
        cue_word = next((word for word in sentence.words[frame.head.i + 1 :] if word.lower in cue_words), None)
    elif pattern.object == ("obj",):
        cue_word = frame.head
    else:
        steps = [step for step in pattern.object if step != "obj"]
        following = sentence.words[frame.head.i + 1 : frame.head.i + 1 + len(steps)]
        cue_word = following[-1] if following and [word.lower for word in following] == steps else None
    rest = takewhile(
        lambda word: word.lower not in _TEXT_TERMINATORS, sentence.words[cue_word.i + 1 :] if cue_word else ()
    )
    if words := [word for word in rest if word.lower not in _IGNORED_TEXT_TOKENS]:
        last = [words[0], *takewhile(lambda word: word.category != "time", words[1:])][-1]
        span = words[0].span[0], last.span[1]
        if text := " ".join(state.text[slice(*span)].split()):
            yield cue, words[0], LiteralMention(Value(text), text, span)


def _find_owners(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, pattern: PhrasePattern
) -> list[SlotFiller]:
    """Return the attribute's subject: the cue's own subject or possessor, else the clause's subject, else the note's
    topic.
    """
    owner_words, domain = list(resolve_slot_path(frame, pattern.subject)), pattern.predicate.domain
    if frame.is_nominal:
        owner_words = _rank_owner_words(sentence, frame.head, owner_words)
    elif not owner_words and frame.lemma == "bear":
        owner_words = frame.slots.get("subj", [])
    for owner_word in owner_words:
        possessors = owner_word.get_children("poss") if owner_word.lemma in ("team", "staff", "round") else []
        matches = [
            f for f in get_fillers(possessors[0] if possessors else owner_word) if _is_valid_owner(state, f, domain)
        ]
        if matches := [filler for filler in matches if filler.word is not frame.head]:
            return matches
    return find_topic(state, sentence, frame.head, domain, []) if frame.is_nominal else []


def _rank_owner_words(sentence: Sentence, noun: Word, owners: list[Word]) -> list[Word]:
    """Return the possible owners of a noun such as "revenue", most likely first."""
    linked_names = sentence.words[noun.i : noun.i + 7] if noun.precedes("at", "of", "for") else []
    linked_names = [
        word for word in takewhile(lambda w: w.text != "," and not w.is_verb, linked_names) if word.category == "name"
    ]
    owners = [word for word in owners if not word.follows("from")]
    clause = syntax.get_clause_verb(noun)
    if not clause:  # a verbless list of figures describes its first name
        first_names = [word for word in sentence.words[: noun.i] if word.category == "name"][:1]
        return [*(word for word in owners if word.i > noun.i or not word.precedes(",")), *linked_names, *first_names]
    ancestor_nouns = [word for word in noun.iter_ancestors() if word.is_noun and clause in word.iter_ancestors()]
    owners = [word for word in owners if word.i > noun.i or not word.precedes(",")]
    owner_words = [*owners, *linked_names, *ancestor_nouns, *syntax.get_subjects(clause)]
    if noun.dep == "nsubj" or syntax.is_passive(clause):
        owner_words += [
            word for preposition, word in syntax.iter_prepositional_objects(clause) if preposition in ("for", "at")
        ]
    return owner_words


def _is_valid_owner(state: PipelineState, filler: SlotFiller, domain: tuple[str, ...]) -> bool:
    ontology, entity = state.ontology, filler.entity
    if entity.form in ("people", "indefinite", "bare") or filler.word.precedes("-"):
        return False
    if filler.word.lemma in get_pattern_index(ontology).nouns and entity.form != "name":
        return False
    return (
        kinds.compute_class_fit(ontology, entity, domain) >= MIN_FIT
        if domain
        else entity.kinds["person"] + entity.kinds["place"] < 0.95 and entity.kinds["place"] < 0.6
    )
