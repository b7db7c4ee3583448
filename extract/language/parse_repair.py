"""Repair the dependency parser's recurring errors on notes."""

from extract.language import english, syntax
from extract.language.placeholders import is_coined_name
from extract.language.state import PipelineState, Word
from extract.language.titles import is_job


def repair_parse(state: PipelineState) -> None:
    for sentence in state.sentences:
        for word in sentence.words:
            _repair_participle_after_copula(word)
            _repair_gerund_noun(word)
            if word.is_verb:
                _repair_coordinated_subject(word)
                _repair_fronted_phrase(word)
                _repair_participle_in_list(word)
                _repair_participle_in_brackets(word)
                _repair_main_verb_object(word)
            elif word.is_noun:
                _repair_list_item(word)
                _repair_first_conjunct(word)
                _repair_object_parsed_as_adverb(word)
                _repair_title_apposition(word)
                _repair_subject_before_apposition(word)


def _attach_word(word: Word, head: Word | None, dep: str) -> None:
    if head and (head is word or word in head.iter_ancestors()):
        return
    if word.head:
        word.head.children.remove(word)
    word.head, word.dep = head, dep
    if head:
        head.children = sorted([*head.children, word], key=lambda child: child.i)


def _repair_participle_after_copula(word: Word) -> None:
    """Make the participle the main verb, as "married" in "is married to"."""
    copula = word.head
    if not (copula and word.dep == "acomp" and copula.lemma == "be" and word.get_children("prep")):
        return
    if english.is_past_form(word.lower) and not copula.get_children("attr"):
        word.set_tag("VBN")
        word.lemma = english.lemmatize_verb(word.lower)
        _attach_word(word, copula.head, copula.dep)
        for child in [*copula.children, copula]:
            _attach_word(
                child, word, "auxpass" if child is copula else "nsubjpass" if child.dep == "nsubj" else child.dep
            )


def _repair_gerund_noun(word: Word) -> None:
    """Retag a gerund as a noun, as "pooling" in "use connection pooling"."""
    if word.tag == "VBG" and word.dep in ("dobj", "pobj") and word.get_children("compound"):
        word.set_tag("NN")
        word.lemma = word.lower


def _repair_coordinated_subject(verb: Word) -> None:
    """Make C a subject instead of a conjunct of B in "A runs on B and C runs on D"."""
    noun = verb.previous
    is_coordinated = (
        noun
        and noun.dep in ("conj", "compound")
        and noun.is_noun
        and syntax.get_phrase_start(noun).follows("and", "but", ",")
    )
    if (
        noun
        and is_coordinated
        and verb.dep == "conj"
        and verb.tag in ("VBZ", "VBP", "VBD")
        and not verb.get_children("nsubj")
    ):
        _attach_word(noun, verb, "nsubj")


def _repair_fronted_phrase(verb: Word) -> None:
    """Make `verb` the root in "For retries we settled on tenacity"."""
    preposition = verb.head.head if verb.head and verb.dep == "relcl" else None
    if preposition and preposition.dep == "ROOT" and preposition.tag == "IN" and verb.get_children("nsubj"):
        _attach_word(verb, None, "ROOT")
        _attach_word(preposition, verb, "prep")


def _repair_participle_in_list(verb: Word) -> None:
    """Attach the participle to the first name in "Acme - 40 staff, HQ Lima, owned by Beta"."""
    root = next(reversed([verb, *verb.iter_ancestors()]))
    is_heading = root.category == "name" and root.i == 0 and root.segment != verb.segment
    if is_heading and verb.dep == "acl" and verb.follows(",") and not syntax.get_clause_verb(verb):
        _attach_word(verb, root, "acl")


def _repair_participle_in_brackets(verb: Word) -> None:
    """Attach the participle to Almhaus instead of Vienna in "Almhaus (Vienna, established 2017)"."""
    host = next((word for word in verb.iter_ancestors() if word.precedes("(") and word.i < verb.i), None)
    if host and verb.dep == "acl" and verb.tag in ("VBD", "VBN") and verb.follows(",") and host.segment != verb.segment:
        _attach_word(verb, host, "acl")
        verb.set_tag("VBN")
        for child in verb.get_children("nsubj"):
            _attach_word(child, host, "npadvmod")


def _repair_main_verb_object(verb: Word) -> None:
    """Make Tom in "let Tom go", and Redis in "use Redis to cache pages", objects instead of subjects."""
    main_verb = verb.head
    if not main_verb or verb.dep not in ("ccomp", "xcomp"):
        return
    is_let_go = (main_verb.lemma, verb.lemma) == ("let", "go") and not verb.precedes("to", "with", "for")
    if is_let_go or (verb.follows("to") and main_verb.lemma in ("use", "choose", "pick", "adopt")):
        for child in verb.get_children("nsubj", *(("prep", "npadvmod") if is_let_go else ())):
            _attach_word(child, main_verb, "dobj" if child.dep == "nsubj" else child.dep)


def _repair_list_item(word: Word) -> None:
    """Coordinate two names of the same kind that only a comma separates."""
    previous_item = word.previous.previous if word.previous and word.previous.text == "," else None
    if (
        not previous_item
        or word.dep in ("conj", "compound", "poss", "nsubj", "nsubjpass")
        or previous_item.segment != word.segment
    ):
        return
    continues_list = (
        not word.next or word.precedes(",", "and", ".") or (word.next.text == "(" and previous_item.dep == "conj")
    )
    kinds = [
        item.entity.kind if item.entity else "thing" if is_coined_name(item) else "" for item in (previous_item, word)
    ]
    if continues_list and kinds[0] == kinds[1] and kinds[0] in ("person", "thing"):
        _attach_word(word, previous_item, "conj")


def _repair_first_conjunct(word: Word) -> None:
    """Make "mode" a conjunct instead of a modifier in "dark mode and short answers"."""
    second = word.head
    if second and word.dep == "nmod" and word.category == "word" and word.precedes("and") and word.get_children("amod"):
        _attach_word(word, second.head, second.dep)
        _attach_word(second, word, "conj")


def _repair_object_parsed_as_adverb(word: Word) -> None:
    verb = word.previous
    if verb and verb is word.head and verb.is_verb and word.dep in ("npadvmod", "appos") and word.tag == "NNP":
        word.dep = "dobj"


def _repair_title_apposition(name: Word) -> None:
    """Attach Ana to "CEO" instead of Acme in "the CEO of Acme, Ana,"."""
    owner = name.head
    if not (owner and name.dep == "appos" and owner.dep == "pobj" and name.entity and owner.entity):
        return
    title = owner.head.head if owner.head else None
    if title and is_job(title) and name.entity.kind == "person" != owner.entity.kind:
        _attach_word(name, title, "appos")


def _repair_subject_before_apposition(name: Word) -> None:
    """Make Acme the subject of "Acme, now part of Beta, was founded"."""
    verb = name.head
    if verb and name.category == "name" and name.dep == "npadvmod" and name.i < verb.i and name.precedes(","):
        for apposition in verb.get_children("nsubj", "nsubjpass"):
            if (
                apposition.category != "name"
                and apposition.is_noun
                and any(w.text == "," and w.i > apposition.i for w in verb.iter_preceding())
            ):
                _attach_word(name, verb, apposition.dep)
                _attach_word(apposition, name, "appos")
