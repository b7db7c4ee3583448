"""Build a predicate frame for each verb and nominalization. Passive voice is normalized to active."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from extract.language import lexicon, syntax
from extract.language.state import PipelineState, PredicateFrame, Word

Slots = dict[str, list[Word]]


def build_clause_frames(state: PipelineState) -> None:
    for sentence in state.sentences:
        for word in sentence.words:
            if frame := _build_hyphenated_frame(word) or _build_verb_frame(word) or _build_nominalization_frame(word):
                sentence.frames += [frame, *_iter_gapped_frames(frame)]


def get_verb_slots(verb: Word) -> Slots:
    slots: Slots = defaultdict(list)
    is_passive = syntax.is_passive(verb)
    slots["obj" if is_passive else "subj"] += syntax.get_subjects(verb)
    source = verb
    while (
        source.precedes("and", "&")
        and (coordinated_verbs := source.get_children("conj"))
        and not source.get_children("dobj")
    ):  # "founded and runs Acme"
        source = coordinated_verbs[0]
    slots["obj"] += [word for word in source.get_children("dobj") if not is_passive and word.category != "time"]
    for preposition, target in syntax.iter_prepositional_objects(source):
        slots[
            "subj" if preposition == "by" and is_passive and target.category not in ("time", "amount") else preposition
        ].append(target)
    for particle in verb.get_children("prt") if is_passive else ():  # "was taken off Project Tern"
        slots[particle.lower] += verb.get_children("dobj")
    _add_adjacent_name(verb, slots, is_passive)
    is_collaboration = verb.lemma == "work" and ("on" in slots or "at" in slots)
    if (is_collaboration or verb.lemma in ("found", "start", "establish", "launch", "set", "form")) and not is_passive:
        slots["subj"] += [
            word
            for word in slots["with"]
            if word.category in ("name", "word", "title") and syntax.get_referent(word).category == "name"
        ]
    if verb.dep == "relcl" and verb.head and verb.get_children("nsubj"):
        if any(child.lower == "where" for child in verb.children):
            slots["at"].append(verb.head)
            slots["in"].append(verb.head)
        elif not slots["obj"] and verb.get_children("nsubj")[-1].lower not in syntax.RELATIVE_PRONOUNS:
            stranded_prepositions = [
                preposition.lower for preposition in verb.get_children("prep") if not preposition.children
            ]
            slots[stranded_prepositions[0] if stranded_prepositions else "obj"].append(verb.head)
    return {name: words for name, words in slots.items() if words}


def _add_adjacent_name(verb: Word, slots: Slots, is_passive: bool) -> None:
    """Put a name that directly follows `verb` or its preposition in that slot, regardless of the parse."""
    word, slot, prepositions = verb.next, "" if is_passive else "obj", lexicon.get_words("prepositions")
    while word and (word.tag in ("RB", "RP", "DT") or (word.lower in prepositions and slot in ("obj", ""))):
        if word.lower in prepositions and word.dep != "prt":
            slot = "subj" if word.lower == "by" and is_passive else word.lower
        word = word.next
    if not word or word.category != "name" or word.segment != verb.segment or not slot or slots[slot]:
        return
    is_modifier = word.precedes("'s", "'", "-") or word.dep in ("compound", "nmod")
    starts_clause = slot == "obj" and word.dep.startswith("nsubj") and word.head and word.head.dep == "ccomp"
    if not is_modifier and not starts_clause:
        slots[slot].append(word)


def _build_verb_frame(word: Word) -> PredicateFrame | None:
    if not word.is_verb or word.dep in ("aux", "auxpass"):
        return None
    slots = get_verb_slots(word)
    if word.follows("rather") and word.previous and word.previous.follows("would", "'d"):
        return PredicateFrame(word, "prefer", {side: slots[side] for side in ("subj", "obj") if side in slots})
    if word.lemma == "be" and any(
        child.lower not in ("back", "over", "off", "out", "around") for child in word.get_children("attr", "acomp")
    ):
        slots = {"subj": slots.get("subj", [])}
    modifier_words = [
        child for child in word.get_children("prt", "advmod", "prep", "acomp", "oprd") if not child.get_children("pobj")
    ]
    return PredicateFrame(
        word, word.lemma, slots, modifiers=frozenset(child.lower for child in modifier_words), clause=word
    )


def _iter_gapped_frames(frame: PredicateFrame) -> Iterator[PredicateFrame]:
    """Yield the gapped second clause of "the backend is written in Go and the frontend in TypeScript"."""
    preposition = frame.head.next
    for target in frame.slots.get(preposition.lower, [])[:1] if preposition and frame.shape == "clause" else ():
        for subject in filter(syntax.starts_gapped_clause, target.get_children("conj")):
            assert preposition and subject.next
            side = "obj" if syntax.is_passive(frame.head) else "subj"
            yield replace(frame, slots={side: [subject], preposition.lower: subject.next.get_children("pobj")})


def _build_hyphenated_frame(word: Word) -> PredicateFrame | None:
    """Build the frame of "Melbourne-based Voltessa" or "Acme-owned Beta"."""
    name = word.previous.previous if word.previous and word.previous.text == "-" else None
    if not name or name.category != "name" or word.lower not in lexicon.get_words("participle_tails"):
        return None
    modified_word = word.next
    while (
        modified_word
        and modified_word.category != "name"
        and modified_word.next
        and not modified_word.precedes(",", ".")
        and (modified_word.next.is_noun or not modified_word.is_noun)
    ):
        modified_word = modified_word.next
    if not modified_word or not modified_word.is_noun:
        modified_word = next(iter(syntax.get_subjects(word)), None)
    slots = {"obj": [modified_word] if modified_word else [], "in": [name], "at": [name], "subj": [name]}
    return PredicateFrame(word, "bear" if word.lower == "born" else word.lemma, slots, shape="hyphen")


def _build_nominalization_frame(noun: Word) -> PredicateFrame | None:
    """Build the frame of "Acme's purchase of Beta" as that of "Acme purchased Beta"."""
    verb = lexicon.get_inverted_table("deeds").get(noun.lemma)
    if not verb or not noun.is_noun or noun.category != "word" or noun.dep == "compound":
        return None
    slots: Slots = defaultdict(list)
    for preposition, target in syntax.iter_prepositional_objects(noun):
        slots[{"of": "obj", "by": "subj", "between": "subj"}.get(preposition, preposition)].append(target)
    governor = _find_governor(noun)
    governor_lemmas = {governor.lemma, syntax.get_phrasal_lemma(governor)} if governor else set()
    if (
        governor
        and noun.dep in ("dobj", "pobj")
        and governor_lemmas & (lexicon.get_words("holding", "dismissing") | {"be"})
    ):
        governor_slots = get_verb_slots(governor)  # "signed a partnership with" supplies its subject and prepositions
        for preposition in ("subj", "with", "in", "on", "to", "for"):
            slots[preposition] = slots[preposition] or governor_slots.get(preposition, [])
        if verb == "depend":  # "dropped the dependency on A from B"
            slots["subj"] = slots.pop("from", []) or governor_slots.get("from") or slots.pop("to") or slots["subj"]
    for owner in noun.get_children("poss"):
        if not owner.tag.startswith("PRP") or not slots["subj"] or noun.precedes("by"):
            slots["obj" if (slots["subj"] or verb == "found") and not slots["obj"] else "subj"].append(owner)
    slots["obj"] = slots["obj"] or [word for word in noun.get_children("compound") if word.category == "name"]
    if verb in ("prefer", "choose") and governor and governor.lemma == "be" and noun.dep == "nsubj":
        slots["obj"] = governor.get_children("attr")
    if verb == "prefer":
        slots["obj"] = slots["obj"] or slots["for"]
    if verb in ("die", "marry") and not slots["subj"]:
        slots["subj"] = slots.pop("obj")
    filled_slots = {name: words for name, words in slots.items() if words}
    return PredicateFrame(
        noun,
        verb,
        filled_slots,
        clause=governor,
        is_ending=bool(governor_lemmas & lexicon.get_words("dismissing")),
        shape="deed",
    )


def _find_governor(noun: Word) -> Word | None:
    """Return the verb that has `noun` as its subject, its object, or the object of "into"."""
    if noun.dep == "pobj" and noun.head and noun.head.lower in ("into", "in"):
        return noun.head.head if noun.head.head and noun.head.head.is_verb else None
    return noun.head if noun.dep in ("dobj", "nsubj", "nsubjpass", "attr") else None
