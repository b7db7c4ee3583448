"""Detect facts that end, and the facts that replace them."""

from collections.abc import Iterator
from dataclasses import replace

from extract.language import lexicon, syntax
from extract.language.owners import get_noun_slots
from extract.language.references import get_own_entity
from extract.language.relations import match_patterns
from extract.language.slots import SlotFiller, get_fillers, get_slot_fillers
from extract.language.state import CandidateFact, Entity, PipelineState, PredicateFrame, Sentence, Word
from extract.language.wordings import PatternIndex, get_pattern_index

_SELLING_VERBS = ("sell", "offload", "divest")


def extract_changes(state: PipelineState) -> None:
    earlier_candidates: list[CandidateFact] = []
    for sentence in state.sentences:
        for frame in sentence.frames:
            if not frame.is_nominal:
                _add_implied_candidates(state, sentence, frame, earlier_candidates[-8:])
        sentence.candidates += [
            choice for candidate in sentence.candidates for choice in _infer_choice(state, candidate)
        ]
        sentence.candidates += [
            ending for candidate in sentence.candidates for ending in _infer_displaced_object(sentence, candidate)
        ]
        mark_ended_candidates(sentence)
        earlier_candidates += sentence.candidates


def _add_implied_candidates(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, earlier_candidates: list[CandidateFact]
) -> None:
    """Add the candidates that a verb implies in addition to its own patterns."""
    pattern_index, candidates, verb = get_pattern_index(state.ontology), sentence.candidates, frame.head
    verb_phrase = syntax.get_phrasal_lemma(verb) if frame.shape == "clause" else frame.lemma
    previous_candidates = [
        *earlier_candidates,
        *(
            candidate
            for candidate in candidates
            if candidate.frame.head.i < verb.i or candidate.frame.clause is not verb
        ),
    ]
    if verb_phrase in lexicon.get_words("swapping"):
        candidates += _extract_replacement(state, frame, pattern_index)
    if frame.lemma in lexicon.get_words("running") and not any(candidate.frame is frame for candidate in candidates):
        candidates += _infer_employment(state, sentence, frame, pattern_index)
    if frame.lemma in (*_SELLING_VERBS, "raise", "close", "secure", "lead"):
        candidates += _infer_counterparty(state, sentence, frame, pattern_index)
    if not any(verb in (candidate.frame.head, candidate.frame.clause) for candidate in candidates):
        candidates += [
            *_infer_implicit_position(state, frame, verb_phrase, previous_candidates),
            *_infer_dependency(frame, pattern_index),
        ] or _extract_staff_replacement(state, sentence, frame)
    elif verb_phrase in ("hand over", "hand off", "hand", "take over"):
        candidates += _infer_transfer(frame, sentence)


def mark_ended_candidates(sentence: Sentence) -> None:
    for candidate in sentence.candidates:
        candidate.is_ending = candidate.is_ending or has_ended(candidate.frame.clause)


def has_ended(verb: Word | None) -> bool:
    """Return whether `verb` is marked as ended: "no longer", "not any more", "used to", "stopped"."""
    if not verb:
        return False
    dependents = verb.get_children("advmod", "neg", "npadvmod", "acomp", "attr", "prep", "dobj")
    nearby_words = {
        w.lower
        for child in dependents
        for w in syntax.get_subtree(child)
        if w.tag.startswith("RB") or w.lower.endswith("more")
    }
    nearby_words |= {child.lower for child in verb.children}
    if "longer" in nearby_words or (nearby_words & {"not", "n't"} and nearby_words & {"anymore", "more"}):
        return True
    head = verb.head
    if head and verb.dep == "xcomp":
        is_stopped = head.lemma in lexicon.get_words("stopping") and (not verb.follows("to") or head.lemma == "cease")
        is_stopped = is_stopped and not (head.lemma == "finish" and verb.lemma in lexicon.get_words("moving"))
        return is_stopped or (head.lower == "used" and not syntax.is_passive(head))
    shares_subject = verb.dep == "conj" and not verb.get_children("nsubj", "aux") and not verb.follows("but", "now")
    return bool(head and shares_subject and verb.tag == head.tag and has_ended(head))


def _infer_choice(state: PipelineState, candidate: CandidateFact) -> Iterator[CandidateFact]:
    """Infer `chose` from any phrasing of a decision to use something."""
    pattern_index, verb = get_pattern_index(state.ontology), candidate.frame.head
    is_continuation = (verb.dep == "conj" and verb.tag == "VB") or verb.follows("keep", "start", "continue")
    first_verb = verb.head if is_continuation and verb.head else verb
    uses_predicate, chose_predicate, main_verb = (
        pattern_index.find_predicate("uses"),
        pattern_index.find_predicate("chose"),
        first_verb.head,
    )
    if (
        not (
            uses_predicate
            and chose_predicate
            and main_verb
            and candidate.predicate == uses_predicate.key
            and first_verb.follows("to")
        )
        or candidate.is_ending
    ):
        return
    deciders = syntax.get_subjects(main_verb)
    is_decision_noun = main_verb.lemma == "be" and any(word.lemma in lexicon.get_words("verdicts") for word in deciders)
    if (
        is_decision_noun or main_verb.lemma in ("decide", "opt", "choose", "agree", "vote", "elect")
    ) and not first_verb.get_children("neg"):
        frame = PredicateFrame(main_verb, main_verb.lemma, {}, clause=main_verb)
        for filler in (
            [SlotFiller(main_verb, get_own_entity(state))]
            if is_decision_noun
            else [f for word in deciders for f in get_fillers(word)]
        ):
            argument_words, phrase = (filler.word, candidate.argument_words[1]), f"decided: {candidate.phrase}"
            yield replace(
                candidate,
                subject=filler.entity,
                predicate=chose_predicate.key,
                argument_words=argument_words,
                frame=frame,
                phrase=phrase,
            )


def _infer_displaced_object(sentence: Sentence, candidate: CandidateFact) -> Iterator[CandidateFact]:
    """Yield an ending for the excluded object, as Ben in "now reports to Ana instead of Ben"."""
    if candidate.frame.clause and any(word.lower == "now" for word in sentence.words) and not candidate.is_ending:
        for word in sentence.words[candidate.argument_words[1].i + 1 :]:
            if (
                word.entity
                and syntax.is_excluded(word)
                and not word.follows("not")
                and isinstance(candidate.object, Entity)
            ):
                yield replace(
                    candidate,
                    object=word.entity,
                    argument_words=(candidate.argument_words[0], word),
                    is_ending=True,
                    qualifiers={},
                )


def _extract_replacement(
    state: PipelineState, frame: PredicateFrame, pattern_index: PatternIndex
) -> Iterator[CandidateFact]:
    """Handle "we replaced Jest with Vitest", "Vitest replaced Jest in the web app" and "we ditched Jest for Vitest"."""
    old_items, agents = get_slot_fillers(frame, "obj"), get_slot_fillers(frame, "subj")
    new_items = get_slot_fillers(frame, "with") or (
        get_slot_fillers(frame, "for") if frame.lemma not in ("replace", "supersede") else []
    )
    new_items = new_items or [
        f
        for word in frame.slots.get("in", ())
        if word.lemma in ("favor", "favour")
        for f in get_slot_fillers(frame, "of")
        or [g for _, w in syntax.iter_prepositional_objects(word) for g in get_fillers(w)]
    ]
    if not new_items and frame.head.tag == "VBG" and frame.head.dep in ("advcl", "acl"):
        return  # "adopted Vitest, replacing Jest": see `_infer_implicit_position`
    users = ([f for f in get_slot_fillers(frame, "in") if f.entity.kind != "place"][:1] or agents) if new_items else []
    if not new_items and frame.lemma in ("replace", "supersede"):
        new_items = agents
    users = users or get_slot_fillers(frame, "in", "at", "for")[:1] or [SlotFiller(frame.head, get_own_entity(state))]
    uses_predicate = pattern_index.find_predicate("uses")
    if not (uses_predicate and old_items and new_items) or any(
        f.entity.kinds["person"] > 0.5 for f in (*old_items, *new_items)
    ):
        return
    if frame.lemma not in ("replace", "supersede", "swap", "ditch") and any(
        f.entity.form not in ("name", "coined") for f in new_items
    ):
        return
    for user in users:
        for item in (*old_items, *new_items):
            ends, argument_words = item in old_items, (user.word, item.word)
            phrase = f"{frame.lemma} {'old' if ends else 'new'}"
            yield CandidateFact(
                user.entity, uses_predicate.key, item.entity, argument_words, frame, phrase, "change", is_ending=ends
            )


def _infer_counterparty(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, pattern_index: PatternIndex
) -> list[CandidateFact]:
    """Infer an acquisition from a sale, and an investment from funding or leading a round."""
    agents, objects = frame.slots.get("subj", []), frame.slots.get("obj", [])
    if frame.lemma in _SELLING_VERBS:
        verb, slots = "buy", {"subj": frame.slots.get("to", []), "obj": objects}
    elif frame.lemma == "lead":
        main_verb = frame.head.head if frame.head.dep == "advcl" else None  # "raised $5M in May, led by Acme"
        rounds = [*objects, *(main_verb.get_children("dobj") if main_verb else ())]
        rounds = [word for word in rounds if word.lemma in ("round", "series", "funding", "seed", "<amount>")]
        raising_clauses = [
            clause for word in rounds if (clause := syntax.get_clause_verb(word)) and clause is not frame.head
        ]
        raisers = [subject for clause in raising_clauses for subject in syntax.get_subjects(clause)]
        raisers += [owner for word in rounds for owner in get_noun_slots(word).get("of", ())]
        verb, slots = "invest", {"subj": agents, "in": raisers[:1]}
    else:
        verb, slots = "invest", {"subj": frame.slots.get("from", []), "in": agents}
    return match_patterns(state, sentence, replace(frame, lemma=verb, slots=slots), pattern_index.verbs.get(verb, []))


def _infer_employment(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, pattern_index: PatternIndex
) -> list[CandidateFact]:
    """Infer `works_at` from "runs finance at Acme"."""
    return (
        match_patterns(
            state,
            sentence,
            replace(frame, lemma="work", slots={k: frame.slots[k] for k in ("subj", "at", "for") if k in frame.slots}),
            pattern_index.verbs.get("work", []),
        )
        if "obj" in frame.slots
        else []
    )


def _extract_staff_replacement(state: PipelineState, sentence: Sentence, frame: PredicateFrame) -> list[CandidateFact]:
    """Extract one start and one ending from "Ana replaced Ben on Project Tern"."""
    location_slots = {preposition: words for preposition, words in frame.slots.items() if preposition in ("on", "at")}
    if frame.lemma not in ("replace", "succeed") or "obj" not in frame.slots:
        return []
    work_patterns = get_pattern_index(state.ontology).verbs.get("work", [])
    assignment_frames = (
        replace(frame, slots={"subj": frame.slots.get(side, []), **location_slots}, is_ending=side == "obj")
        for side in ("subj", "obj")
    )
    return [
        candidate
        for assignment_frame in assignment_frames
        for candidate in match_patterns(state, sentence, assignment_frame, work_patterns)
    ]


def _infer_dependency(frame: PredicateFrame, pattern_index: PatternIndex) -> Iterator[CandidateFact]:
    """Infer `depends_on` from "cannot run without"."""
    depends_on = pattern_index.find_predicate("depends on")
    if (
        depends_on
        and (frame.head.get_children("neg") or frame.lemma in ("break", "fail"))
        and frame.lemma in ("run", "work", "start", "build", "function", "boot", "ship", "break", "fail", "compile")
    ):
        for user in get_slot_fillers(frame, "subj"):
            for dependency in get_slot_fillers(frame, "without"):
                dependency_frame = PredicateFrame(dependency.word, "without", {}, True, shape="without")
                yield CandidateFact(
                    user.entity,
                    depends_on.key,
                    dependency.entity,
                    (user.word, dependency.word),
                    dependency_frame,
                    "fails without",
                    "change",
                )


def _infer_transfer(frame: PredicateFrame, sentence: Sentence) -> list[CandidateFact]:
    """Infer the other person's fact in "Ana took over Project X from Ben" and "Ben handed Project X to Ana"."""
    return [
        replace(
            candidate,
            subject=counterpart.entity,
            argument_words=(counterpart.word, candidate.argument_words[1]),
            is_ending=not candidate.is_ending,
            qualifiers={},
        )
        for candidate in sentence.candidates
        if candidate.frame is frame and candidate.subject.kind == "person"
        for counterpart in get_slot_fillers(frame, "to" if candidate.is_ending else "from")
        if counterpart.entity.kinds["person"] > 0.1
    ]


def _infer_implicit_position(
    state: PipelineState, frame: PredicateFrame, verb_phrase: str, previous_candidates: list[CandidateFact]
) -> Iterator[CandidateFact]:
    """Resolve "she left in May" or "Priya succeeded him" against the most recently mentioned position."""
    positions, agents = (
        [candidate for candidate in reversed(previous_candidates) if _is_position(state, candidate)],
        get_slot_fillers(frame, "subj"),
    )

    def find_position(person_fillers: list[SlotFiller]) -> CandidateFact | None:
        return next(
            (position for position in positions if any(position.subject.name == f.entity.name for f in person_fillers)),
            None,
        )

    def copy_position(position: CandidateFact, filler: SlotFiller, ends: bool) -> CandidateFact:
        argument_words = filler.word, position.argument_words[1]
        candidate = CandidateFact(
            filler.entity,
            position.predicate,
            position.object,
            argument_words,
            frame,
            verb_phrase,
            "change",
            position.fit,
            ends,
        )
        return replace(candidate, qualifiers=dict(position.qualifiers))

    if verb_phrase in lexicon.get_words("succeeding") and (verb_phrase != "follow" or syntax.is_passive(frame.head)):
        predecessors = [f for f in get_slot_fillers(frame, "obj", "from", "for") if f.entity.kinds["person"] > 0.3]
        position = find_position(predecessors)
        if not predecessors and frame.head.tag == "VBG":  # "adopted Vitest, replacing Jest"
            adoptions = [
                candidate
                for candidate in previous_candidates
                if candidate.frame.head in frame.head.iter_ancestors() and not candidate.is_ending
            ]
            yield from _end_replaced_tools(state, frame, adoptions[:1])
        if (
            not position and predecessors and positions and frame.head.dep in ("advcl", "acl", "xcomp")
        ):  # ", replacing Tom"
            yield from (
                copy_position(positions[0], filler, True) for filler in predecessors if not positions[0].is_ending
            )
        elif position := position or (
            find_position(agents)
            if predecessors
            else next((position for position in positions if position.is_ending), None)
        ):
            successors = [
                f for f in agents if f.entity.name != position.subject.name and f.entity.kinds["person"] > 0.3
            ]
            yield from (
                copy_position(position, filler, filler in predecessors) for filler in (*successors, *predecessors)
            )
    is_departure = (
        verb_phrase in lexicon.get_words("leaving")
        and verb_phrase not in ("finish", "stop", "hand")
        and not get_slot_fillers(frame, "obj")
    )
    if is_departure and (position := find_position(agents)):
        yield copy_position(position, agents[0], True)


def _end_replaced_tools(
    state: PipelineState, frame: PredicateFrame, adoptions: list[CandidateFact]
) -> Iterator[CandidateFact]:
    uses_predicate = get_pattern_index(state.ontology).find_predicate("uses")
    for adoption in adoptions:
        if (
            uses_predicate
            and not state.ontology.predicates[adoption.predicate].range
            and isinstance(adoption.object, Entity)
        ):
            for old_tool in get_slot_fillers(frame, "obj"):
                argument_words = adoption.argument_words[0], old_tool.word
                yield CandidateFact(
                    adoption.subject,
                    uses_predicate.key,
                    old_tool.entity,
                    argument_words,
                    frame,
                    "replacing",
                    "change",
                    is_ending=True,
                )


def _is_position(state: PipelineState, candidate: CandidateFact) -> bool:
    has_valid_object = isinstance(candidate.object, Entity) and candidate.object.kind in ("organization", "thing")
    is_state = state.ontology.predicates[candidate.predicate].temporal == "state"
    return has_valid_object and is_state and candidate.subject.kind == "person"
