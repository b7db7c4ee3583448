"""Find the entities in a frame's slots, or in the rest of the note when a slot is implicit."""

from dataclasses import dataclass

from extract.language import kinds, lexicon, syntax
from extract.language.clauses import get_verb_slots
from extract.language.owners import get_noun_slots
from extract.language.placeholders import is_coined_name
from extract.language.state import Entity, PipelineState, PredicateFrame, Sentence, Word
from extract.language.titles import is_job
from extract.language.wordings import FALLBACK_RANK, PhrasePattern, SlotPath

MIN_FIT = 0.04
LIKELY_FIT = 0.3
_TOPIC_WINDOW_SENTENCES = 3
_DECISION_VERBS = ("choose", "decide", "opt", "prefer", "settle")
_MAX_SHORT_SENTENCE_WORDS = 16
MAX_NOTE_SENTENCE_WORDS = 26
"""In a longer sentence, a common noun is rarely an entity."""


@dataclass(frozen=True)
class SlotFiller:
    word: Word
    entity: Entity


def resolve_slot_path(frame: PredicateFrame, path: SlotPath) -> list[Word]:
    """Return the words at the end of `path`, a sequence of prepositions and nouns."""
    slots, current_words, prepositions = frame.slots, [frame.head], lexicon.get_words("prepositions")
    for n, step in enumerate(path):
        is_last = n == len(path) - 1
        if step in slots and (is_last or path[n + 1] not in slots or step not in prepositions):
            current_words = slots[step]
        elif step in slots or (step in frame.modifiers and step != "home"):  # a particle
            current_words = slots.get("obj", []) if is_last else current_words
        elif is_last or step in prepositions:
            return []
        else:
            if current_words == [frame.head]:
                current_words = [*slots.get("obj", ()), *frame.head.get_children("xcomp", "acomp", "attr", "oprd")]
            step_word = next((word for word in current_words if word.lemma == step), None)
            if not step_word or step_word.get_children("neg"):
                return []
            inner_slots = get_verb_slots(step_word) if step_word.is_verb else get_noun_slots(step_word)
            slots, current_words = (
                {preposition: words for preposition, words in slots.items() if preposition not in path[:n]}
                | inner_slots,
                [step_word],
            )
    return current_words


def get_fillers(word: Word) -> list[SlotFiller]:
    """Return the entities that `word` and its conjuncts refer to."""
    referent = syntax.get_referent(word)
    if word.dep in ("compound", "poss", "nmod") and not word.precedes("and"):
        referents = [referent]
    else:
        referents = [syntax.get_referent(member) for member in syntax.get_conjuncts(word)]
    if referent is not word and (referent.i > word.i or word.dep.startswith("nsubj")):
        referents += syntax.get_conjuncts(referent)
    return [
        SlotFiller(member_word, member_word.entity) for member_word in dict.fromkeys(referents) if member_word.entity
    ]


def get_slot_fillers(frame: PredicateFrame, *slots: str) -> list[SlotFiller]:
    return [filler for slot in slots for word in frame.slots.get(slot, ()) for filler in get_fillers(word)]


def get_argument_fillers(
    state: PipelineState,
    frame: PredicateFrame,
    path: SlotPath,
    allowed_classes: tuple[str, ...],
    fallback_slot: str = "",
) -> list[SlotFiller]:
    """Return the fillers of one pattern argument. A noun's fillers are alternatives; all of a verb's are used.

    A noun without its preposition uses `fallback_slot`: "Acme investor", "HQ: Pune".
    """
    words = resolve_slot_path(frame, path)
    if frame.is_nominal and not words and path[0] in ("in", "at", "for", "to", "with", "on", "from"):
        words = frame.slots.get(fallback_slot, [])
    groups = [
        [filler for filler in get_fillers(word) if _is_compatible_filler(state, frame, filler, allowed_classes)]
        for word in words
    ]
    if path == ("self",) and frame.shape in ("title", "apposition", "beside") and _is_singular_job(frame.head):
        groups = [group[:1] for group in groups]
    if not frame.is_nominal and len(path) == 1:
        groups = [group for group in groups if group]
        if not allowed_classes and path[0] == "for":  # "went for yaml for the config"
            groups = groups[:1]
        return [filler for group in groups for filler in group]
    ontology = state.ontology
    likely_groups = [
        group
        for group in groups
        if any(kinds.compute_class_fit(ontology, f.entity, allowed_classes) > LIKELY_FIT for f in group)
    ]
    return next(iter(likely_groups or filter(None, groups)), [])


def _is_singular_job(noun: Word) -> bool:
    return is_job(noun) and not noun.lower.endswith("s")


def _is_compatible_filler(
    state: PipelineState, frame: PredicateFrame, filler: SlotFiller, allowed_classes: tuple[str, ...]
) -> bool:
    entity = filler.entity
    if entity.form == "people" and (allowed_classes or filler.word.dep != "dobj"):  # but allow "speak Dutch"
        return frame.lemma in lexicon.get_words("citizenship")
    if (
        allowed_classes and entity.form == "name" and filler.word.dep == "dobj" and filler.word.follows("a", "an")
    ):  # a Volvo
        return False
    if not allowed_classes:
        return entity.form != "indefinite" or frame.lemma in lexicon.get_words("choosing")
    return kinds.compute_class_fit(state.ontology, entity, allowed_classes) >= MIN_FIT


def is_specific_entity(sentence: Sentence, frame: PredicateFrame, target: SlotFiller, is_polysemous: bool) -> bool:
    """Return whether a verb's object is an entity, and not an incidental common noun.

    `is_polysemous` marks a pattern with many other senses: "dropped the ball", "installed the update".
    """
    entity, word, verb = target.entity, target.word, frame.head
    is_incidental = frame.lemma == "use" and verb.tag == "VBG" and verb.dep != "xcomp" and not verb.get_children("aux")
    is_fronted = word.i < verb.i and word.dep == "pobj" and verb.dep != "relcl"
    if is_incidental or is_fronted:  # "measured using ultrasound", "for search, we opted ..."
        return False
    if entity.form == "name" or entity.is_known or lexicon.get_inverted_table("kind_words").get(word.lemma) == "thing":
        return True
    if (sentence.length > MAX_NOTE_SENTENCE_WORDS and frame.lemma not in _DECISION_VERBS) or (
        frame.lemma == "use" and verb.tag in ("VBD", "VBN")
    ):
        return entity.form == "coined" and " " not in entity.name
    if entity.name in lexicon.get_words("fields") and word.precedes("at", "for"):  # "runs finance at Acme"
        return False
    has_name_shape = (
        not entity.name.islower() or entity.name[-1].isdigit() or ("-" in entity.name and " " in entity.name)
    )
    if entity.form == "coined" or has_name_shape or is_coined_name(word):
        return True
    is_idiomatic = is_polysemous and entity.form != "bare" and " " not in entity.name
    if (is_idiomatic or word.lemma in lexicon.get_inverted_table("deeds")) and frame.lemma not in lexicon.get_words(
        "choosing"
    ):
        return False
    if entity.form == "bare" and any(
        is_software(other_filler) for other_filler in get_slot_fillers(frame, "subj", "obj") if other_filler != target
    ):
        return True
    if frame.lemma in lexicon.get_words("moving") and any(
        f.entity.form == "coined" for f in get_slot_fillers(frame, "from", "to")
    ):
        return word.follows("from", "to")
    if entity.form == "bare" and frame.lemma in lexicon.get_words("making"):
        return word.tag == "NNS" and any(maker.entity.form == "name" for maker in get_slot_fillers(frame, "subj"))
    if entity.form == "bare" and frame.lemma in ("like", "love"):
        return verb.tag in ("VBZ", "VBP")
    is_deliberate = entity.form != "indefinite" or word.precedes("instead", "over", "rather", "because")
    return frame.lemma not in lexicon.get_words("loose") or (frame.lemma == "go" and is_deliberate)


def is_plausible_entity(sentence: Sentence, pattern: PhrasePattern, entity: Entity) -> bool:
    """Return whether `entity` is plausible. A common noun is less so in a longer sentence or with a rarer pattern."""
    if entity.form not in ("bare", "definite", "indefinite") or entity.is_known or pattern.head in _DECISION_VERBS:
        return True
    max_length = _MAX_SHORT_SENTENCE_WORDS if pattern.rank == FALLBACK_RANK else MAX_NOTE_SENTENCE_WORDS
    return (
        sentence.length <= max_length
        or lexicon.get_inverted_table("kind_words").get(entity.name.split()[-1]) == "thing"
    )


def is_software(filler: SlotFiller) -> bool:
    lemma = filler.word.lemma
    is_in_lexicon = lemma in lexicon.get_words("jargon", "acronyms", "programs")
    return filler.word.dep.startswith("nsubj") and (
        is_in_lexicon or (filler.entity.form == "coined" and "-" in filler.entity.name)
    )


def find_topic(
    state: PipelineState,
    sentence: Sentence,
    anchor_word: Word,
    allowed_classes: tuple[str, ...],
    excluded: list[SlotFiller],
) -> list[SlotFiller]:
    """Return the note's topic entity, as the implicit argument of `anchor_word`."""
    sentence_index = state.sentences.index(sentence)
    preceding_words = [
        word
        for earlier_sentence in state.sentences[max(sentence_index - _TOPIC_WINDOW_SENTENCES, 0) : sentence_index][::-1]
        for word in earlier_sentence.words
    ]
    later_subjects = [
        word
        for word in sentence.words[anchor_word.i :]
        if word.dep == "nsubj" and word.head and word.head.dep == "ROOT"
    ]
    for word in [*sentence.words[: anchor_word.i], *later_subjects, *preceding_words]:
        entity = word.entity
        if not entity or entity.form not in ("name", "coined") or any(entity.name == f.entity.name for f in excluded):
            continue
        is_compatible = kinds.compute_class_fit(state.ontology, entity, allowed_classes) > LIKELY_FIT
        if is_compatible and (allowed_classes or entity.kind not in ("person", "place")):
            return [SlotFiller(word, entity)]
    return []
