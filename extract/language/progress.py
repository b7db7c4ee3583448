"""Extract implicit statuses and deadlines: "is on hold", "must ship by Friday"."""

from collections.abc import Iterator

from extract.language import lexicon, syntax
from extract.language.slots import SlotFiller, get_fillers
from extract.language.state import CandidateFact, PipelineState, PredicateFrame, Sentence, Word
from extract.language.wordings import get_pattern_index
from graph.model.extraction import LiteralMention
from graph.model.literals import Value, parse_value


def extract_progress(state: PipelineState) -> None:
    pattern_index = get_pattern_index(state.ontology)
    status, deadline = pattern_index.find_predicate("has a status of"), pattern_index.find_predicate("is due on")
    for sentence in state.sentences:
        if status and status.datatype == "text":
            sentence.candidates += [
                candidate for word in sentence.words for candidate in _extract_status(state, word, status.key)
            ]
        if deadline and deadline.datatype == "date":
            sentence.candidates += _extract_deadlines(sentence, deadline.key)


def _extract_status(state: PipelineState, word: Word, key: str) -> Iterator[CandidateFact]:
    preceding_word = word.previous
    while preceding_word and preceding_word.tag == "RB" and preceding_word.lower not in ("not", "n't"):
        preceding_word = preceding_word.previous
    if not preceding_word or not (
        preceding_word.lemma in ("be", "remain", "go", "put", "mark", "get", "stay", "turn")
        or preceding_word.lower in (":", "status")
    ):
        return
    start = word.span[0]
    match = lexicon.compile_phrase_regex("statuses").match(state.text[start : start + 24].lower())
    if not match or word.get_children("agent", "dobj") or (word.lower == "live" and word.precedes("on", "with")):
        return
    verb = preceding_word.head if preceding_word.dep in ("aux", "auxpass") and preceding_word.head else preceding_word
    subjects = (
        syntax.get_subjects(verb) if verb.is_verb else [preceding_word.previous] if preceding_word.previous else []
    )
    if preceding_word.lower == "status":  # "Project Dune: status green"
        subjects = [name for name in preceding_word.iter_preceding() if name.category == "name"][:1]
    subjects = [owner for s in subjects for owner in (s.get_children("poss") if s.lemma == "status" else [s])]
    span = start, start + match.end()
    literal = LiteralMention(Value(match[0]), state.text[slice(*span)], span)
    frame = PredicateFrame(word, word.lemma, {}, True, clause=verb if verb.is_verb else None, shape="status")
    for owner in (filler for subject in subjects for filler in get_fillers(subject) if _can_have_status(filler)):
        yield CandidateFact(owner.entity, key, literal, (owner.word, word), frame, f"is {match[0]}", "value")


def _can_have_status(owner: SlotFiller) -> bool:
    entity = owner.entity
    if entity.span is None or entity.kinds["person"] >= 0.5 or owner.word.lemma == "status":
        return False
    is_specific_thing = (
        not entity.name.islower() or lexicon.get_inverted_table("kind_words").get(owner.word.lemma) == "thing"
    )
    return entity.form in ("name", "coined") or (entity.form == "definite" and is_specific_thing)


def _extract_deadlines(sentence: Sentence, key: str) -> Iterator[CandidateFact]:
    for word in sentence.words:
        period = word.future_time_expression.first if word.future_time_expression and word.follows("by") else None
        verb = syntax.get_clause_verb(word) if period else None
        if not (period and period.end_time_value and verb and _is_completion_obligation(verb)):
            continue
        literal = LiteralMention(parse_value(period.end_time_value.text, "date"), word.text, word.span)
        frame = PredicateFrame(word, "", {}, True, shape="obligation")
        for owner in (filler for subject in syntax.get_subjects(verb) for filler in get_fillers(subject)):
            if owner.entity.kind == "thing":
                yield CandidateFact(
                    owner.entity, key, literal, (owner.word, word), frame, "must be done by", "shorthand"
                )


def _is_completion_obligation(verb: Word) -> bool:
    needs_to = verb.dep == "xcomp" and verb.head is not None and verb.head.lemma in ("need", "have")
    is_obligation = needs_to or any(aux.lower == "must" for aux in verb.get_children("aux"))
    return is_obligation and verb.lemma in lexicon.get_words("finishing") and not verb.get_children("dobj", "neg")
