"""Find the owner of a relational noun: Acme in "the CFO of Acme", "Acme's CFO" and "Acme CFO"."""

from collections import defaultdict

from extract.language import lexicon, syntax
from extract.language.clauses import Slots
from extract.language.state import Word
from extract.language.titles import is_job

_OWNER_PREPOSITIONS = ("of", "at", "for", "with", "on", "to", "in", "from")


def get_noun_slots(noun: Word) -> Slots:
    """Return the prepositional slots of `noun`, with every possible owner under `of`."""
    slots: Slots = defaultdict(list)
    group = get_noun_group(noun)
    remaining_members = group[group.index(noun) :]
    for member in remaining_members:
        for preposition, target in syntax.iter_prepositional_objects(member, include_nested=False):
            slots[preposition].append(target)
        if member.precedes(*_OWNER_PREPOSITIONS) and member.next and (name := _get_following_name(member.next)):
            slots[member.next.lower].append(name)
        if any(
            word.category == "name" or word.lemma in lexicon.get_words("organs")
            for words in slots.values()
            for word in words
        ):
            break
    owners = [word for member in (noun, group[0]) for word in _find_possessors(member)]
    if noun.lemma == "choice":  # in "choice of editor", "of" marks the object, not the owner
        slots.pop("of", None)
    linked_words = [word for preposition in _OWNER_PREPOSITIONS for word in slots.get(preposition, ())]
    for word in [*slots.get("of", ()), *owners, *linked_words]:
        slots["of"].append(word)
        if word.category == "word" and word.lemma in lexicon.get_words("organs", "fields") | {"team"}:
            slots["of"] += get_noun_slots(word).get("of", []) if word.i > noun.i else _find_possessors(word)
    slots["of"] = list(dict.fromkeys(slots["of"]))
    return dict(slots)


def _get_following_name(preposition: Word) -> Word | None:
    word = preposition.next.next if preposition.next and preposition.next.lower == "the" else preposition.next
    return word if word and word.category == "name" and word.dep not in ("compound", "poss") else None


def get_noun_group(noun: Word) -> list[Word]:
    """Return the nouns that share an argument and an owner with `noun`: "founder and CEO", "the role of CFO"."""
    group_head = noun
    while (
        group_head.dep == "conj"
        and group_head.head
        and group_head.head.category in ("word", "title")
        and not group_head.head.is_verb
    ):
        group_head = group_head.head
    group = [word for word in syntax.get_conjuncts(group_head) if word.category in ("word", "title")]
    if noun not in group:
        group = [noun]
    while (last := group[-1]).precedes("and", "&", "/") and last.next and last.next.next and is_job(last.next.next):
        group.append(last.next.next)
    role_noun = (
        group_head.head if group_head.dep in ("compound", "nmod", "amod") else group_head.head and group_head.head.head
    )
    modifies_role_noun = (
        group_head.dep in ("compound", "nmod", "amod")
        and role_noun
        and role_noun.lemma in lexicon.get_words("carriers")
        and role_noun.category == "word"
    )
    if role_noun and (
        modifies_role_noun
        or role_noun.lemma in lexicon.get_words("posts")
        or (role_noun.lower == "one" and group_head.dep == "pobj")
    ):
        return [role_noun, *group] if role_noun.i < noun.i else [*group, role_noun]
    return group


def _find_possessors(noun: Word) -> list[Word]:
    word = noun.previous
    while (
        word
        and word.category in ("word", "time", "amount")
        and word.dep in ("amod", "compound", "advmod", "nummod", "nmod")
        and not word.entity
    ):
        word = word.previous
    if word and word.lower in ("'s", "'"):
        word = word.previous
    elif word and not (word.category == "name" or word.dep in ("poss", "compound")):
        word = None
    possessors = [word] if word and (word.category == "name" or not word.follows("-")) else []
    return possessors + [
        child for child in noun.get_children("poss", "compound", "nmod") if child.entity or child.lower == "whose"
    ]
