"""Find the argument of a relational noun: Ana in "Ana is CFO", "CFO Ana", "Ana, the CFO" and "named Ana CFO"."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from extract.language import lexicon, syntax
from extract.language.clauses import get_verb_slots
from extract.language.owners import get_noun_group, get_noun_slots
from extract.language.state import Word
from extract.language.titles import is_job

_EXPIRY_VERBS = ("end", "expire", "finish", "terminate", "lapse")
_PARENTHETICAL_ADVERBS = (
    "now",
    "currently",
    "formerly",
    "previously",
    "until",
    "recently",
    "once",
    "still",
    "then",
    "also",
)


@dataclass
class ArgumentBinding:
    shape: str
    arguments: list[Word]
    clause: Word | None = None
    is_ending: bool = False
    owners: list[Word] = field(default_factory=list)
    is_successor: bool = False
    """The arguments succeed the person whom the noun describes, so a modifier such as "outgoing" does not apply to
    them.
    """


def iter_argument_bindings(noun: Word) -> Iterator[ArgumentBinding]:
    group = get_noun_group(noun)
    group_head = next((word for word in group if word.head not in group and word.dep != "pobj"), group[0])
    if group[0].lemma in lexicon.get_words("posts") or group[0].lower == "one":
        group_head = group[0]
    if (name := group[-1].next) and name.category == "name" and not name.precedes("'s", "-"):
        yield from _apply_governing_verb(ArgumentBinding("title", [name]), group_head)
    yield from _bind_through_verb(group_head)
    referent = syntax.get_referent(group_head)
    if (
        referent is not group_head
        and group_head.dep != "attr"
        and not (group_head.head and group_head.head.dep == "attr")
    ):
        yield from _apply_governing_verb(ArgumentBinding("apposition", [referent]), group_head)
    previous_word = next(
        (w for w in syntax.get_phrase_start(group[0]).iter_preceding() if w.lower not in _PARENTHETICAL_ADVERBS), None
    )
    if previous_word and previous_word.text in (",", "(", "-", "–", "—", ":") and (name := previous_word.previous):
        while name.previous and (
            (name.segment != group_head.segment and previous_word.text == ",") or name.text == ")"
        ):
            name = name.previous
        yield from _apply_governing_verb(
            ArgumentBinding("beside", [name] if name.category == "name" else []), group_head
        )
    last = max(
        (word for word in syntax.get_subtree(group_head) if word.segment == group_head.segment and word.dep != "punct"),
        key=lambda w: w.i,
        default=group_head,
    )
    last = group_head if group_head.precedes(":") else last
    if values := [
        word
        for word in group_head.get_children("appos")
        if word.category == "word" and syntax.get_phrase_start(word).follows(":")
    ]:
        yield ArgumentBinding("label", values)
    if last.precedes(",", ":") and last.next and (name := last.next.next) and name.category == "name":
        yield ArgumentBinding("beside", [name])
    yield from (
        ArgumentBinding("beside", [w])
        for w in syntax.get_subtree(group_head)
        if w.category == "name" and w.follows(",", ":") and w.i > group_head.i
    )


def _apply_governing_verb(binding: ArgumentBinding, noun: Word) -> Iterator[ArgumentBinding]:
    """Yield `binding`, ended if the governor ends it: "Acme's CFO Tom resigned", "Priya replaced Acme CFO Tom"."""
    group_head = next(
        (word for word in (noun, *noun.iter_ancestors()) if word.dep not in ("compound", "appos", "nmod")), noun
    )
    verb = group_head.head
    if verb and verb.lower == "of" and verb.head and verb.head.lemma in lexicon.get_words("departures"):
        binding.is_ending = True
    elif verb and verb.is_verb:
        verb_phrase, slots = syntax.get_phrasal_lemma(verb), get_verb_slots(verb)
        is_object = group_head in slots.get("obj", ())
        is_object = is_object and (is_job(noun) or verb_phrase != "take over")
        if is_object and verb_phrase in lexicon.get_words("succeeding"):
            yield ArgumentBinding(binding.shape, slots.get("with") or slots.get("subj", []), verb, is_successor=True)
        is_departure = verb_phrase in lexicon.get_words("leaving") and group_head in slots.get("subj", ())
        is_departure = (
            is_departure
            and is_job(noun)
            and all(
                word.lemma == "company" or word.lemma in lexicon.get_words("posts") for word in slots.get("obj", ())
            )
        )
        if is_departure and (successors := [word for word in slots.get("to", ()) if _is_person(word)]):
            yield ArgumentBinding(binding.shape, successors, verb, is_successor=True)
        if is_departure or (is_object and verb_phrase in lexicon.get_words("dismissing", "succeeding")):
            binding.clause, binding.is_ending = verb, True
        elif verb_phrase in lexicon.get_words("appointing") and is_object and noun.follows("new"):
            binding.clause = verb
    yield binding


def _bind_through_verb(noun: Word) -> Iterator[ArgumentBinding]:
    preposition = noun.head.lower if noun.dep == "pobj" and noun.head else ""
    verb = syntax.get_clause_verb(noun) if preposition in ("as", "to", "from", "into", "among") else noun.head
    if (
        preposition in ("as", "to")
        and noun.head
        and (term := noun.head.head)
        and term.lemma in lexicon.get_words("terms")
    ):
        yield _bind_through_noun(term)
    if preposition == "with" and noun.head and (host := noun.head.head) and not host.get_children("auxpass"):
        yield ArgumentBinding("had", [], owners=syntax.get_subjects(host) if host.is_verb else [host])
    if not verb or not verb.is_verb or noun.dep in ("conj", "compound", "appos"):
        return
    verb_phrase, slots = syntax.get_phrasal_lemma(verb), get_verb_slots(verb)
    agents = slots.get("subj", [])
    objects = (
        [word for word in slots.get("obj", ()) if word is not noun]
        or noun.get_children("nsubj")
        or verb.get_children("dative")
    )
    oblique_words = [
        word
        for name in ("at", "for", "with", "of", "from", "to", "in")
        for word in slots.get(name, ())
        if word is not noun
    ]
    oblique_words += [owner for word in oblique_words if is_job(word) for owner in get_noun_slots(word).get("of", ())]
    if noun.dep.startswith("nsubj"):
        if verb.lemma in lexicon.get_words("being") or verb.lemma in ("include", "comprise", "consist"):
            yield ArgumentBinding("equation", verb.get_children("attr", "acomp", "dobj") or slots.get("of", []), verb)
        yield ArgumentBinding("had", [], verb, verb.lemma in _EXPIRY_VERBS)
    elif verb_phrase in lexicon.get_words("succeeding") and (
        objects or "from" in slots or preposition == "as" or noun.dep == "dobj"
    ):
        predecessors = [word for word in (*objects, *slots.get("from", ()), *slots.get("for", ())) if _is_person(word)]
        owners = [word for word in (*objects, *oblique_words, *agents) if not _is_person(word)]
        yield ArgumentBinding("role", slots.get("with") or agents, verb, owners=owners)
        yield ArgumentBinding("role", predecessors, verb, True, owners)
    elif verb_phrase in lexicon.get_words("leaving"):
        successors = [word for word in slots.get("to", ()) if _is_person(word)]
        yield ArgumentBinding("role", agents or objects, verb, True, [*objects, *oblique_words])
        yield ArgumentBinding("role", successors, verb, owners=oblique_words)
    elif verb_phrase in lexicon.get_words("dismissing"):
        yield ArgumentBinding("role", objects or agents, verb, True, [*oblique_words, *agents])
    elif (
        verb_phrase in lexicon.get_words("appointing")
        and objects
        and (preposition or noun.dep in ("oprd", "dobj", "attr", "ccomp", "xcomp", "npadvmod"))
    ):
        yield ArgumentBinding("role", objects, verb, preposition == "from", [*agents, *oblique_words])
    elif (
        preposition == "as"
        or (verb_phrase in lexicon.get_words("being") and not preposition)
        or (preposition and verb.lemma in ("rise", "move", "step", "go"))
    ):
        yield ArgumentBinding("role", agents or objects, verb, preposition == "from", [*objects, *oblique_words])
    elif noun.dep == "dobj" and (
        verb.lemma in lexicon.get_words("holding") or verb_phrase in lexicon.get_words("holding")
    ):
        if noun.lemma in lexicon.get_words("posts"):
            yield ArgumentBinding("role", agents, verb, owners=oblique_words)
        else:
            referent = syntax.get_referent(noun)
            demonyms = [word for word in noun.get_children("amod") if word.entity and word.entity.form == "people"]
            yield ArgumentBinding("had", [referent] if referent is not noun else demonyms, verb, owners=agents)


def _bind_through_noun(term: Word) -> ArgumentBinding:
    """Bind the argument in "Ana's term as CFO", "the appointment of Ana as CFO" or "her predecessor as CFO was Ben"."""
    verb = syntax.get_clause_verb(term)
    owners = (
        [word for word in syntax.get_subjects(verb) if word.category == "name"] if verb and term.dep == "dobj" else []
    )
    if term.lemma in ("successor", "predecessor"):
        return ArgumentBinding("role", verb.get_children("attr") if verb else [], verb, term.lemma == "predecessor")
    arguments = [
        word
        for preposition, word in syntax.iter_prepositional_objects(term, include_nested=False)
        if preposition == "of"
    ] or term.get_children("poss")
    is_ended = term.follows("last", "final") or term.lemma in lexicon.get_words("departures")
    return ArgumentBinding(
        "role", arguments, verb, is_ended or bool(verb and verb.lemma in (*_EXPIRY_VERBS, "come")), owners
    )


def _is_person(word: Word) -> bool:
    entity = syntax.get_referent(word).entity
    return entity is not None and entity.kinds["person"] > 0.3
