"""Dependency parse queries: subjects, objects, conjuncts and referents."""

from collections.abc import Iterator

from extract.language import lexicon
from extract.language.state import Word

RELATIVE_PRONOUNS = ("who", "whom", "which", "that", "whose")
_NAMING_VERBS = ("call", "name", "know", "dub", "codename")


def get_conjuncts(word: Word) -> list[Word]:
    """Return `word` and its conjuncts, without excluded ones ("A, not B"). A disjunction ("A or B") returns none."""
    if word.follows("neither"):
        return []
    members = [word]
    for member in members:
        members += [
            child
            for child in member.children
            if (child.dep == "conj" and not starts_gapped_clause(child))
            or (child.dep in ("appos", "npadvmod") and _continues_list(member, child))
        ]
    members += [other_word for other_word in _iter_parallel_conjuncts(members[-1]) if other_word not in members]
    members = [member for member in members if member.is_verb == word.is_verb]
    if any(member.follows("or") and member.entity for member in members[1:]) and not word.is_verb:
        return []
    return [member for member in members if not is_excluded(member)]


def starts_gapped_clause(word: Word) -> bool:
    """Return whether `word` is like "frontend" in "is written in Go and the frontend in TypeScript"."""
    preposition = word.head.head if word.head and word.head.dep == "pobj" else None
    return bool(
        preposition
        and preposition.previous
        and preposition.previous.is_verb
        and word.precedes(preposition.lower)
        and word.get_children("det")
    )


def _iter_parallel_conjuncts(word: Word) -> Iterator[Word]:
    """Yield Sentry in "Actions for CI and Sentry for errors", which parsers attach to CI."""
    preposition = word.next
    if word.dep in ("dobj", "pobj", "appos") and preposition and preposition.lower in ("for", "as", "in", "on"):
        yield from (other_word for other_word in word.get_children("appos") if other_word.precedes(preposition.lower))
        for target in preposition.get_children("pobj"):
            yield from (
                other_word for other_word in get_conjuncts(target)[1:] if other_word.precedes(preposition.lower)
            )


def _continues_list(member: Word, child: Word) -> bool:
    """Return whether `child` is a list item. The parser often labels B in "A, B and C" an apposition."""
    is_similar = (
        member.entity and child.entity and member.category == child.category and child.segment == member.segment
    )
    if not (is_similar and member.entity and child.entity and member.entity.kind != "place"):
        return False
    return bool(child.get_children("conj")) or (
        member.entity.kind == child.entity.kind == "person" and member.dep == "ROOT"
    )


def is_excluded(word: Word) -> bool:
    first = get_phrase_start(word)
    previous_word = first.previous
    is_contrast = previous_word and (previous_word.lower, previous_word.previous and previous_word.previous.lower) in (
        ("of", "instead"),
        ("than", "rather"),
    )
    is_negated = (
        previous_word
        and previous_word.lower == "not"
        and (previous_word.follows(",", "and", "but", "(") or word.precedes("but"))
    )
    return bool(is_contrast or is_negated) and not word.is_verb


def get_phrase_start(word: Word) -> Word:
    while left_modifiers := [
        child for child in word.get_children("det", "compound", "amod", "poss", "nmod", "nummod") if child.i < word.i
    ]:
        word = left_modifiers[0]
    return word


def get_subtree(word: Word) -> list[Word]:
    members = [word]
    for member in members:
        members += member.children
    return sorted(members, key=lambda member: member.i)


def get_phrasal_lemma(verb: Word) -> str:
    """Return the lemma of `verb` with its particle: "step down"."""
    particles = [
        c.lower
        for c in verb.children
        if c.i > verb.i and c.lower in ("down", "aside", "over", "off", "out", "up", "back", "go")
    ]
    particles += [child.lower for child in verb.get_children("prt")]
    return " ".join([verb.lemma, *particles[:1]])


def is_passive(verb: Word) -> bool:
    if verb.get_children("nsubjpass", "auxpass", "agent"):
        return True
    if verb.tag not in ("VBN", "VBD") or any(aux.lemma == "have" for aux in verb.get_children("aux")):
        return False
    if verb.lower in ("born", "based", "headquartered", "located"):
        return True
    has_object = any(child.category != "time" for child in verb.get_children("dobj"))
    has_agent = any(
        preposition.lower == "by" and preposition.next and preposition.next.category == "name"
        for preposition in verb.get_children("prep")
    )
    if has_agent and not has_object:  # "founded 2019 by Ana"
        return True
    if has_object or verb.get_children("nsubj") or verb.lemma in ("be", "die"):
        return False
    if verb.dep == "conj" and verb.head:
        return (verb.tag == "VBN" or verb.lower in ("put", "set")) and (
            is_passive(verb.head) or verb.head.lemma == "be"
        )
    return verb.tag == "VBN" or verb.dep in ("acl", "amod")


def get_subjects(verb: Word) -> list[Word]:
    """Return the grammatical subjects of `verb`, inherited from another clause if it has none."""
    if direct_subjects := verb.get_children("nsubj", "nsubjpass"):
        return [word for word in direct_subjects if word.category != "time"][-1:] or direct_subjects
    if clausal_subjects := verb.get_children("csubj"):  # "building the docs requires"
        return clausal_subjects[0].get_children("dobj")
    head = verb.head
    if (not head and verb.previous and verb.previous.segment != verb.segment) or (
        not head and verb.previous and verb.previous.text in "-–—|"
    ):
        return [word for word in verb.iter_preceding() if word.dep == "ROOT" and word.segment == 0 and word.entity][
            :1
        ] or [word for word in verb.iter_preceding() if word.i == 0 and word.category == "name"]
    if not head:
        return [root for root in verb.get_children("dep", "npadvmod") if root.entity and root.i < verb.i]
    if verb.dep in ("acl", "relcl", "amod") or (head.is_noun and verb.dep != "conj"):
        return [find_antecedent(head, expects_person=verb.lemma in ("bear", "die", "live", "marry", "work"))]
    if verb.dep == "pcomp" or head.is_noun or not head.is_verb:
        governor = next((word for word in verb.iter_ancestors() if word.is_verb), None)
        addressees = [
            word for word in head.iter_preceding() if word.category == "name" and word.follows("to")
        ]  # "congrats to"
        return get_subjects(governor) if governor else addressees[:1]
    if verb.dep != "conj" and head.lemma in lexicon.get_words("appointing") and verb.follows("to"):
        return head.get_children("dobj") or get_subjects(head)
    return get_subjects(head)


def find_antecedent(nearest: Word, expects_person: bool) -> Word:
    """Return the noun that a clause modifies: `nearest`, or a noun that `nearest` modifies."""
    chain = [nearest]
    for word in nearest.iter_ancestors():
        if word.is_verb:
            break
        if word.is_noun:
            chain.append(word)
    for word in chain:
        entity = get_referent(word).entity
        kind = entity.kind if entity else None
        if word.category not in ("time", "amount") and (
            kind == "person" if expects_person else kind != "place" or word.dep != "pobj"
        ):
            return word
    return nearest


def get_referent(word: Word) -> Word:
    """Return the word that names what `word` only describes: "who", "a startup", "its subsidiary"."""
    if word.lower in RELATIVE_PRONOUNS and word.category == "word":
        nearest = word.previous
        while (nearest and not (nearest.is_noun or nearest.tag == "PRP")) or (
            nearest and nearest.segment != word.segment
        ):
            nearest = nearest.previous if nearest else None
        return get_referent(find_antecedent(nearest, word.lower in ("who", "whom"))) if nearest else word
    if word.lower == "what" and word.head and word.head.head and word.head.head.lemma == "be":
        return next(iter(word.head.head.get_children("nsubj")), word)
    if word.value and word.value.unit == "%" and float(word.value.text) > 50 and word.precedes("of"):  # a majority
        return next((name for _, name in iter_prepositional_objects(word) if name.category == "name"), word)
    if word.category not in ("word", "title") or (word.entity and word.entity.form == "coined"):
        return word
    if (
        word.category == "title"
        and word.next
        and word.next.category == "name"
        and word.next.entity
        and word.next.entity.kind == "person"
    ):
        return word.next
    if name := _find_attached_name(word):
        return name
    head = word.head
    if head and word.dep == "appos" and head.category == "name":
        return head
    if head and word.dep == "attr" and head.lemma in ("be", "become", "remain"):
        named_subjects = (
            s
            for s in head.get_children("nsubj")
            if s.lower not in RELATIVE_PRONOUNS and s.entity and not s.get_children("poss")
        )
        return next(named_subjects, word)
    if (
        head and word.dep == "nsubj" and head.lemma == "be" and word.get_children("relcl")
    ):  # "the one who leads it is Ana"
        return next((name for name in head.get_children("attr") if name.category == "name"), word)
    if head and word.dep == "conj" and head.dep in ("attr", "appos") and head.category != "name":
        return get_referent(head)
    return word


def _find_attached_name(word: Word) -> Word | None:
    for child in word.children:
        is_coined = (
            child.entity and child.entity.form == "coined" and word.precedes(",") and not child.get_children("conj")
        )
        if (
            child.i > word.i
            and child.dep == "appos"
            and (child.category == "name" or (is_coined and word.get_children("det")))
        ):
            return child
        if child.dep == "acl" and child.lemma in _NAMING_VERBS:
            return next((name for name in get_subtree(child) if name.category == "name"), None)
    first_item = (
        word.next.next
        if word.next and word.tag == "NNS" and word.get_children("nummod") and word.precedes(",", ":")
        else None
    )
    if (
        word.tag == "NNS" and word.get_children("nummod") and not first_item
    ):  # "three people report to Ana: Ben, Cy and Di"
        first_item = next((next_word for next_word in word.iter_forward() if next_word.follows(":")), None)
    if first_item and first_item.category == "name":  # two sisters, Ana and Bea
        return first_item
    if word.lemma in (
        "city",
        "town",
        "village",
        "state",
        "province",
        "suburb",
        "version",
        "fork",
        "release",
        "ownership",
        "leadership",
    ) and word.precedes("of"):
        return next((name for _, name in iter_prepositional_objects(word) if name.category == "name"), None)
    return None


def iter_prepositional_objects(word: Word, include_nested: bool = True) -> Iterator[tuple[str, Word]]:
    """Yield each preposition under `word` with its object.

    Parsers misattach them, so nested ones count if `include_nested`.
    """
    for child in word.children:
        if child.dep in ("prep", "agent", "dative", "prt", "advmod", "pcomp") and not child.is_verb:
            for preposition in (child, *(c for c in child.get_children("conj") if c.tag == "IN")):
                for target in preposition.get_children("pobj"):
                    yield preposition.lower, target
                    yield from _iter_nested_prepositional_objects(target) if include_nested else ()
                yield from iter_prepositional_objects(preposition, include_nested)
        elif child.dep in ("dobj", "npadvmod", "oprd") and include_nested and word.is_verb:
            yield from _iter_nested_prepositional_objects(child)


def _iter_nested_prepositional_objects(noun: Word) -> Iterator[tuple[str, Word]]:
    for head_noun in (
        noun,
        *(child for child in noun.get_children("appos", "conj") if child.category == "name" == noun.category),
    ):
        of_objects = [
            target for preposition, target in iter_prepositional_objects(head_noun, False) if preposition == "of"
        ]
        yield from (
            (preposition, target)
            for preposition, target in iter_prepositional_objects(head_noun)
            if target not in of_objects
        )


def get_clause_verb(word: Word) -> Word | None:
    return next((ancestor for ancestor in word.iter_ancestors() if ancestor.is_verb), None)
