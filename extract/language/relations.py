"""Match frames against the ontology's phrase patterns, to extract relations between entities."""

from collections.abc import Iterator
from itertools import groupby

from extract.language import kinds, lexicon, syntax
from extract.language.glossary import augment_ontology
from extract.language.references import get_own_entity, get_speaker_entity
from extract.language.slots import (
    MIN_FIT,
    SlotFiller,
    find_topic,
    get_argument_fillers,
    get_fillers,
    is_plausible_entity,
    is_specific_entity,
    resolve_slot_path,
)
from extract.language.state import CandidateFact, Entity, PipelineState, PredicateFrame, Sentence, Word
from extract.language.titles import is_job
from extract.language.wordings import FALLBACK_RANK, PatternIndex, PhrasePattern, get_pattern_index
from graph.model.literals import Value
from graph.model.ontology import Predicate

_UNCONSTRAINED_ARGUMENT_WEIGHT = 0.45
"""The weight of an argument with no class constraint, relative to one whose constraint is satisfied."""
_GENERIC_JOB_RANK = 140
"""The rank of interpreting a title as "works at". Any pattern specific to the title outranks it."""


def extract_relations(state: PipelineState) -> None:
    pattern_index = get_pattern_index(state.ontology)
    for sentence in state.sentences:
        for _, frames in groupby(sentence.frames, key=lambda frame: (frame.head, frame.is_nominal)):
            for _, same_shape_frames in groupby(frames, key=lambda frame: frame.shape):
                if candidates := [
                    c
                    for frame in same_shape_frames
                    for c in match_patterns(state, sentence, frame, get_frame_patterns(pattern_index, frame))
                ]:
                    sentence.candidates += candidates
                    break
        sentence.candidates = [
            candidate for candidate in sentence.candidates if not _is_mismatched_pair(candidate, sentence.candidates)
        ]
        heads = {
            candidate.frame.head for candidate in sentence.candidates if candidate.frame.is_nominal
        }  # these cannot also be entities
        sentence.candidates = [
            c for c in sentence.candidates if heads.isdisjoint(set(c.argument_words) - {c.frame.head})
        ]


def _is_mismatched_pair(candidate: CandidateFact, candidates: list[CandidateFact]) -> bool:
    """Return whether `candidate` pairs two lists in the wrong order: in "Ana and Ben are the CEO and CFO", Ana is not
    the CFO.
    """
    if not (candidate.frame.is_nominal and candidate.frame.clause and candidate.frame.head.category == "title"):
        return False
    positions = [
        c
        for c in candidates
        if c.frame.is_nominal and c.frame.clause is candidate.frame.clause and c.is_ending == candidate.is_ending
    ]
    title_indexes, subject_indexes = (
        sorted({c.frame.head.i for c in positions}),
        sorted({c.argument_words[0].i for c in positions}),
    )
    is_cross_product = (
        len({(c.frame.head, c.argument_words[0]) for c in positions})
        == len(title_indexes) ** 2
        == len(subject_indexes) ** 2
    )
    return is_cross_product and title_indexes.index(candidate.frame.head.i) != subject_indexes.index(
        candidate.argument_words[0].i
    )


def get_frame_patterns(pattern_index: PatternIndex, frame: PredicateFrame) -> list[PhrasePattern]:
    """Return the patterns with the head of `frame`.

    For a noun, only the most specific: "board member" excludes "member".
    """
    if not frame.is_nominal:
        return pattern_index.verbs.get(frame.lemma, [])
    patterns = [w for w in pattern_index.nouns.get(frame.lemma, ()) if w.modifiers <= frame.modifiers]
    subordinate_modifiers, max_modifier_count = (
        frame.modifiers & lexicon.get_words("lesser"),
        max((len(w.modifiers) for w in patterns), default=0),
    )
    field = frame.head.next.next if frame.head.next and frame.head.precedes("of") else None
    has_field = field and field.entity and field.entity.form == "bare" and " " not in field.entity.name
    if (has_field or " " in frame.head.text) and frame.lemma in lexicon.get_words("narrowed"):
        max_modifier_count = max(max_modifier_count, 1)
    patterns = [w for w in patterns if subordinate_modifiers <= w.modifiers and len(w.modifiers) == max_modifier_count]
    if is_job(frame.head) and (works_at := pattern_index.find_predicate("works at")):
        patterns.append(
            PhrasePattern(
                works_at, f"is {frame.lemma} at", frame.lemma, ("self",), ("of",), True, rank=_GENERIC_JOB_RANK
            )
        )
    return patterns


def match_patterns(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, patterns: list[PhrasePattern]
) -> list[CandidateFact]:
    """Return the candidate with the best class fit for each pair of entities that one of `patterns` relates."""
    best: dict[frozenset[Word], tuple[float, CandidateFact]] = {}
    for pattern in patterns:
        if pattern.predicate.datatype or not (frame.is_nominal or _is_applicable(frame, pattern)):
            continue
        for subject, target in _iter_argument_pairs(state, sentence, frame, pattern):
            candidate = _build_candidate(state, frame, pattern, subject, target)
            score = candidate.fit * _compute_specificity(pattern, target.entity)
            if candidate.fit >= MIN_FIT and score > best.get(pair := frozenset(candidate.argument_words), (0, None))[0]:
                best[pair] = score, candidate
    return _keep_nearest_patterns([candidate for _, candidate in best.values()])


def _keep_nearest_patterns(candidates: list[CandidateFact]) -> list[CandidateFact]:
    """Drop competing matches: "went with A for B" does not also match "went for", and in "we removed A from B" the
    subject is B.
    """
    nearest_phrases: dict[tuple[str, bool], str] = {}
    for candidate in sorted(
        candidates, key=lambda candidate: abs(candidate.argument_words[1].i - candidate.frame.head.i)
    ):
        nearest_phrases.setdefault((candidate.predicate, candidate.is_ending), candidate.phrase)
    nearest = [
        c
        for c in candidates
        if c.phrase == nearest_phrases[c.predicate, c.is_ending] or c.argument_words[1].follows("and", "onto")
    ]
    changes = [
        c
        for c in candidates
        if not c.frame.is_nominal and syntax.get_phrase_start(c.argument_words[0]).follows("from", "to")
    ]
    changed_keys = [(c.predicate, c.object, c.is_ending) for c in changes]
    return [*changes, *(c for c in nearest if (c.predicate, c.object, c.is_ending) not in changed_keys)]


def _compute_specificity(pattern: PhrasePattern, target: Entity) -> float:
    predicate = pattern.predicate
    if (
        not predicate.phrases and not predicate.iri and pattern.rank < FALLBACK_RANK
    ):  # a user created the predicate with this exact word
        return 1.0
    score = (1 if predicate.domain else _UNCONSTRAINED_ARGUMENT_WEIGHT) * (
        1 if predicate.range else _UNCONSTRAINED_ARGUMENT_WEIGHT
    )
    if len(predicate.range) > 1 and target.class_key != "project":
        is_tool = target.form in ("coined", "bare") and pattern.head in lexicon.get_words("moving") | {"be"}
        score *= 0.5 if pattern.rank < FALLBACK_RANK and not is_tool else 0.15
        if target.form == "coined" and pattern.head in ("take", "hand"):  # a service changes owner, not leader
            score *= 0.2
    return score * (1 - min(pattern.rank, _GENERIC_JOB_RANK) / 200) * (1 + len(pattern.object) / 10)


def _is_applicable(frame: PredicateFrame, pattern: PhrasePattern) -> bool:
    """Return False if a particle or object that `pattern` lacks changes the verb's meaning: "ran out", "moved a desk
    to".
    """
    step, objects = pattern.object[0], frame.slots.get("obj", ())
    by_preposition = step in lexicon.get_words("prepositions") and step not in frame.modifiers
    if by_preposition and step not in frame.slots and not pattern.predicate.symmetric:
        return False
    if pattern.rank == FALLBACK_RANK and pattern.phrase.endswith(" by") and not pattern.predicate.range:
        return syntax.is_passive(frame.head)  # "is handled by" is more specific than "handles"
    if pattern.is_ending and frame.lemma == "sell" and (frame.head.tag == "VBZ" or _is_present_passive(frame.head)):
        return False
    particles = (child.lower for child in frame.head.get_children("prt") if not child.get_children("pobj"))
    if any(particle not in (*pattern.object, "back", "over") for particle in particles):
        return False
    if (pattern.subject, pattern.object) == (("to",), ("subj",)):  # "sells to", but not "sold Beta to"
        return not any(syntax.get_referent(word).category == "name" for word in objects)
    if by_preposition and frame.lemma == "leave":  # "left Acme for Beta", but not "left a message for Ben"
        return all(word.category != "word" or word.lemma in lexicon.get_words("posts") for word in objects)
    if by_preposition and pattern.subject == ("subj",) and frame.lemma in lexicon.get_words("moving", "objectless"):
        neutral_nouns = lexicon.get_words("posts", "vague")
        return not any(word.is_noun and word.category != "time" and word.lemma not in neutral_nouns for word in objects)
    return True


def _is_present_passive(verb: Word) -> bool:
    verbs = (verb, verb.head) if verb.dep == "conj" and verb.head else (verb,)
    return any(aux.lower in ("is", "are") for conjunct in verbs for aux in conjunct.get_children("auxpass"))


def _iter_argument_pairs(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, pattern: PhrasePattern
) -> Iterator[tuple[SlotFiller, SlotFiller]]:
    predicate, is_possessive = pattern.predicate, pattern.subject == ("of",)
    targets = get_argument_fillers(state, frame, pattern.object, predicate.range, "self" if is_possessive else "of")
    targets = [t for t in targets if t.word is not frame.head and is_plausible_entity(sentence, pattern, t.entity)]
    if not frame.is_nominal:
        is_polysemous = pattern.is_ending or pattern.rank == FALLBACK_RANK or frame.lemma in lexicon.get_words("moving")
        targets = [target for target in targets if is_specific_entity(sentence, frame, target, is_polysemous)]
    if not targets and (reciprocal_pair := _match_reciprocal(frame, pattern)):
        yield reciprocal_pair
    elif targets or frame.is_nominal:
        subjects = get_argument_fillers(state, frame, pattern.subject, predicate.domain)
        if subjects and not (subjects := [s for s in subjects if is_plausible_entity(sentence, pattern, s.entity)]):
            return
        if targets and not subjects:
            subjects = _infer_implicit_subject(state, sentence, frame, pattern, targets)
        elif subjects and not targets and pattern.object == ("of",) and _has_no_owner(frame):
            targets = find_topic(state, sentence, frame.head, predicate.range, subjects) or _infer_own_organization(
                state, frame, pattern
            )
        yield from ((s, target) for s in subjects for target in targets if target.entity.name != s.entity.name)


def _match_reciprocal(frame: PredicateFrame, pattern: PhrasePattern) -> tuple[SlotFiller, SlotFiller] | None:
    """Return the two arguments of "A and B are rivals" or "A and B parted ways"."""
    is_mutual = pattern.predicate.symmetric and len(pattern.object) == 1 and frame.lemma != "be"
    has_object = pattern.object == ("obj",) and "obj" in frame.slots
    if not (is_mutual or pattern.object == ("way", "with")) or has_object or pattern.rank == FALLBACK_RANK:
        return None
    conjunct_fillers = [
        filler for word in resolve_slot_path(frame, pattern.subject)[:1] for filler in get_fillers(word)
    ]
    return (conjunct_fillers[0], conjunct_fillers[1]) if len(conjunct_fillers) == 2 else None


def _infer_implicit_subject(
    state: PipelineState, sentence: Sentence, frame: PredicateFrame, pattern: PhrasePattern, targets: list[SlotFiller]
) -> list[SlotFiller]:
    """Infer the subject: "we" for "Postgres was chosen", and the note's topic for "HQ Pune"."""
    head, own_fillers = frame.head, [SlotFiller(frame.head, get_own_entity(state))]
    if not frame.is_nominal:
        if pattern.subject != ("subj",):
            return []
        if any(word.lemma in lexicon.get_words("verdicts") for word in frame.slots.get("subj", ())):
            return own_fillers  # "the decision is to use Redis"
        is_terse = len(sentence.words) < 12 and all(target.entity.form in ("name", "coined") for target in targets)
        implies_own_entity = frame.lemma in ("choose", "pick", "select") or (
            is_terse and frame.lemma in ("use", "adopt")
        )
        return own_fillers if implies_own_entity and syntax.is_passive(head) and "subj" not in frame.slots else []
    owners = [w for w in frame.slots["of"] if w.entity and w not in frame.slots.get("self", ()) and not w.follows("in")]
    if pattern.subject != ("of",) or owners or frame.shape == "had":
        return []
    if frame.lemma in ("decision", "choice", "stack", "winner", "verdict") and head.dep in ("nsubj", "ROOT"):
        return own_fillers
    pattern_index = get_pattern_index(state.ontology)
    if pattern.predicate is pattern_index.find_predicate("prefers") and head.precedes(":"):
        return find_topic(state, sentence, head, ("person",), targets) or [SlotFiller(head, get_speaker_entity(state))]
    if pattern.predicate in (pattern_index.find_predicate("uses"), pattern_index.find_predicate("depends on")):
        implies_own_entity = head.dep == "nsubj" or not frame.modifiers.isdisjoint(
            ("primary", "main", "default", "standard")
        )
        has_label = head.precedes(":") or (implies_own_entity and targets[0].entity.form in ("name", "coined"))
        return find_topic(state, sentence, head, (), targets) or own_fillers if has_label else []
    is_label = not frame.clause and (pattern.rank < FALLBACK_RANK or head.precedes(":"))
    return find_topic(state, sentence, head, pattern.predicate.domain, targets) if is_label else []


def _has_no_owner(frame: PredicateFrame) -> bool:
    """Return whether a title has no owner, as in "is the COO" or "lead: Ana"."""
    head = frame.head
    is_title = head.category == "title" or (is_job(head) and frame.lemma in ("chair", "founder"))
    is_indefinite = any(child.lower in ("a", "an") for child in head.get_children("det"))
    return head.precedes(":") or (is_title and not is_indefinite and not head.precedes("of", "at", "for", "with"))


def _infer_own_organization(state: PipelineState, frame: PredicateFrame, pattern: PhrasePattern) -> list[SlotFiller]:
    """Return the knowledge base's own entity for a change of position that names no organization."""
    verb = frame.clause
    is_change = verb and frame.shape == "role" and verb.lemma not in ("be", "serve", "work")
    return (
        [SlotFiller(verb, get_own_entity(state))] if verb and is_change and pattern.predicate.inverse_functional else []
    )


def _compute_fit(
    state: PipelineState, frame: PredicateFrame, pattern: PhrasePattern, subject: Entity, target: Entity
) -> float:
    """Score how well `subject` and `target` fit the predicate's classes and the sense of `pattern`."""
    ontology, predicate = state.ontology, pattern.predicate
    fit = kinds.compute_class_fit(ontology, subject, predicate.domain) * kinds.compute_class_fit(
        ontology, target, predicate.range
    )
    expects_thing = (
        not predicate.range and predicate.key in augment_ontology(state.context.ontology).keys_by_starter_key.values()
    )
    if (
        expects_thing
        and pattern.rank
        and (frame.lemma in lexicon.get_words("loose", "moving") or frame.lemma == "pick")
    ):
        fit *= 1 - 0.98 * (target.kinds["place"] + target.kinds["person"])
    if pattern.rank == FALLBACK_RANK and predicate is get_pattern_index(ontology).find_predicate(
        "depends on"
    ):  # "calls" has this sense only for software
        fit *= subject.kinds["thing"]
    if not predicate.domain and predicate.range and frame.lemma == "be":  # "Ana is in Berlin" is not a residence
        fit *= (1 - subject.kinds["person"]) * (subject.form == "coined" or not subject.name.islower())
    if (
        frame.is_nominal
        and frame.lemma in ("lead", "leader")
        and " " in frame.head.text
        and pattern.rank < _GENERIC_JOB_RANK
    ):
        fit *= target.kind != "organization"  # a company's engineering lead does not lead the company
    return fit


def _build_candidate(
    state: PipelineState, frame: PredicateFrame, pattern: PhrasePattern, subject: SlotFiller, target: SlotFiller
) -> CandidateFact:
    fit = _compute_fit(state, frame, pattern, subject.entity, target.entity)
    predicate = _specialize_by_organization(get_pattern_index(state.ontology), pattern.predicate, frame, target.entity)
    argument_words, ends = (subject.word, target.word), pattern.is_ending or frame.is_ending
    candidate = CandidateFact(
        subject.entity, predicate.key, target.entity, argument_words, frame, pattern.phrase, "wording", fit, ends
    )
    if is_job(frame.head) and "role" in predicate.qualifiers and frame.lemma not in ("employee", "staffer", "hire"):
        candidate.qualifiers["role"] = Value(state.text[_get_title_start(frame.head) : frame.head.span[1]])
    return candidate


def _get_title_start(job: Word) -> int:
    while (
        job.previous and job.previous.dep == "compound" and job.previous.category == "word" and not job.previous.entity
    ):
        job = job.previous
    return job.span[0]


def _specialize_by_organization(
    pattern_index: PatternIndex, predicate: Predicate, frame: PredicateFrame, organization: Entity
) -> Predicate:
    """Choose membership or study instead of employment when `organization` is a party, a guild or a college."""
    parts = organization.name.lower().split()
    phrase = lexicon.get_inverted_table("belonging").get(parts[parts.index("of") - 1 if "of" in parts else -1])
    if frame.lemma == "go" and not {"university", "college", "school"}.isdisjoint(parts):
        phrase = "studied at"
    is_joining = not frame.is_nominal and frame.lemma not in ("work", "employ", "hire")
    if phrase and (
        (is_joining and predicate is pattern_index.find_predicate("works at"))
        or predicate is pattern_index.find_predicate("is a member of")
    ):
        return pattern_index.find_predicate(phrase) or predicate
    return predicate
