"""Coreference resolution: map each noun phrase, pronoun and short name to an entity."""

from dataclasses import replace

from extract.language import english, kinds, lexicon, syntax
from extract.language.model.windows import OWN_ENTITY_WORDS
from extract.language.placeholders import is_coined_name
from extract.language.state import Entity, EntityForm, PipelineState, Word
from extract.language.wordings import get_pattern_index
from graph.text import fold_text

_MASCULINE_PRONOUNS, _FEMININE_PRONOUNS = {"he", "him", "his", "himself"}, {"she", "her", "hers", "herself"}
_NEUTER_PRONOUNS = {"it", "its", "itself"}
_PLURAL_PRONOUNS = {"they", "them", "their"}
FIRST_PERSON_SINGULAR = {"i", "me", "my", "myself"}
_MAX_ANTECEDENTS = 12
_NOT_PART_OF_A_NAME = {"new", "old", "whole", "entire", "own", "current", "existing", "same", "other", "main"}


def resolve_references(state: PipelineState) -> None:
    earlier_mentions: list[Word] = []
    for sentence in state.sentences:
        sentence_mentions: list[Word] = []
        for word in sentence.words:
            antecedents = (
                [*_sort_by_salience(sentence_mentions, False), *earlier_mentions]
                if word.tag.startswith("PRP")
                else [*sentence_mentions[::-1], *earlier_mentions]
            )
            word.entity = _resolve_referent(state, word, antecedents)
            if (
                word.entity and word.entity.form not in ("people", "indefinite") and word.dep != "compound"
            ) or word.category == "name":
                sentence_mentions.append(word)
        _resolve_cataphora(sentence_mentions)
        earlier_mentions = [*_sort_by_salience(sentence_mentions, True), *earlier_mentions][:_MAX_ANTECEDENTS]


def _sort_by_salience(words: list[Word], is_sentence_complete: bool) -> list[Word]:
    """Sort `words` with names first, then subjects (the main clause's before others), then the most recent."""

    def get_sort_key(word: Word) -> tuple[bool, bool, int]:
        is_subject = word.dep.startswith("nsubj") or word.dep == "ROOT"
        is_named = word.entity is not None and word.entity.form in ("name", "coined", "unresolved")
        return not is_named, not is_subject, word.i if is_subject and is_sentence_complete else -word.i

    return sorted(words, key=get_sort_key)


def _resolve_cataphora(words: list[Word]) -> None:
    """Resolve pronouns that precede the subject: "Before her promotion, Ana ..."."""
    subject = next((w for w in words if w.dep.startswith("nsubj") and w.head and w.head.dep == "ROOT"), None)
    if not subject or subject.category != "name" or not subject.entity:
        return
    for word in words:
        precedes_subject = word.i < subject.i and subject not in word.iter_ancestors()
        is_same_kind = word.entity and (subject.entity.kind == "person") == (word.entity.kind == "person")
        if precedes_subject and is_same_kind and word.entity and word.entity.form == "unresolved":
            word.entity = subject.entity


def _resolve_referent(state: PipelineState, word: Word, antecedents: list[Word]) -> Entity | None:
    if word.entity:
        return _expand_abbreviation(word) or _expand_short_name(word.entity, antecedents)
    if word.category != "word" or word.lower in ("mr", "mr.", "mrs", "mrs."):
        return None
    if not word.text:
        topic = next((w.entity for w in antecedents if w.entity and w.entity.form in ("name", "coined", "self")), None)
        return topic or get_own_entity(state)
    if word.lower in FIRST_PERSON_SINGULAR:
        return get_speaker_entity(state)
    if word.lower in OWN_ENTITY_WORDS:
        return _find_named_group(word) or get_own_entity(state)
    if (
        word.lower == "user"
        and word.dep != "compound"
        and not word.get_children("compound", "amod")
        and not word.follows("a")
    ):
        return Entity(
            word.text, word.span, "name", kinds.make_certain_kind("person")
        )  # agents call their account's owner "the user"
    if word.lower in _MASCULINE_PRONOUNS | _FEMININE_PRONOUNS | _NEUTER_PRONOUNS | _PLURAL_PRONOUNS:
        return _resolve_pronoun(word, antecedents)
    if not (word.is_noun or is_coined_name(word)) or (
        word.dep == "compound" and not is_coined_name(word) and not word.precedes("and", ",")
    ):
        return None
    return _resolve_definite_description(state, word, antecedents) or _build_noun_phrase_entity(state, word)


def _find_named_group(pronoun: Word) -> Entity | None:
    """Return whom "we" stands for in "we at Acme", or inside a quotation that follows a name."""
    if pronoun.lower == "we" and pronoun.next and pronoun.precedes("at") and pronoun.next.next:
        return pronoun.next.next.entity
    preceding = list(pronoun.iter_preceding())
    quotes = [index for index, word in enumerate(preceding) if word.text in ('"', "“", "”")]
    names = [word.entity for word in preceding[quotes[0] :] if word.category == "name"] if len(quotes) % 2 else []
    return next((name for name in reversed(names) if name and name.kind != "place"), None)


def get_own_entity(state: PipelineState) -> Entity:
    return _make_first_person_entity(state.context.own_entity, "we", "organization")


def get_speaker_entity(state: PipelineState) -> Entity:
    return _make_first_person_entity(state.context.speaker, "I", "person")


def _make_first_person_entity(name: str | None, pronoun: str, kind: str) -> Entity:
    return Entity(name or pronoun, None, "name" if name else "self", kinds.make_certain_kind(kind))


def _expand_abbreviation(word: Word) -> Entity | None:
    """Return the entity of the full name for the abbreviation in "Harbour Rowing Club (HRC)"."""
    full_name = word.previous.previous if word.previous and word.previous.text == "(" else None
    if not (
        full_name
        and full_name.entity
        and full_name.category == "name"
        and word.text.isupper()
        and word.text[0] == full_name.text[0]
    ):
        return None
    return replace(full_name.entity, span=word.span)


def _expand_short_name(entity: Entity, antecedents: list[Word]) -> Entity:
    """Resolve "Priya" to an earlier "Priya Natarajan", and "Northwind" to "Northwind Labs"."""
    if entity.is_known or entity.form != "name":
        return entity
    short_parts = entity.name.split()
    longer_entities = {
        other_mention.name: other_mention
        for word in antecedents
        if (other_mention := word.entity)
        and other_mention.form == "name"
        and len(parts := other_mention.name.split()) > len(short_parts)
        if "".join(part[0] for part in parts if part[0].isupper()) == entity.name
        or (
            parts[: len(short_parts)] == short_parts
            and other_mention.kind in ("person", "organization")
            and _is_full_name(other_mention, parts)
        )
        or (
            parts[-len(short_parts) :] == short_parts
            and (other_mention.kind == "person" or other_mention.class_key == "project")
        )
    }
    if len(longer_entities) != 1 or entity.kinds["place"] > 0.8:
        return entity
    return replace(next(iter(longer_entities.values())), span=entity.span)


def _is_full_name(entity: Entity, parts: list[str]) -> bool:
    """Return whether the first of `parts` is short for all: Corvane for Corvane Foods, but not for Corvane Sync."""
    last = parts[-1].lower()
    is_company = last in lexicon.get_words("trades", "name_tails", "institutions")
    return is_company or (entity.kind == "person" and not last.isdigit() and not english.is_noun(last))


def _resolve_pronoun(word: Word, antecedents: list[Word]) -> Entity:
    is_personal = word.lower in _MASCULINE_PRONOUNS | _FEMININE_PRONOUNS
    clause = syntax.get_clause_verb(word)
    clause_subjects = (
        syntax.get_subjects(clause) if clause and word.dep in ("dobj", "pobj") and "self" not in word.lower else []
    )
    excluded_entities = [
        other_mention.entity
        for subject in clause_subjects
        for other_mention in syntax.get_conjuncts(subject)
        if clause and (is_personal or clause.dep != "advcl" or clause.tag != "VBG")
    ]
    if word.lower == "its" and clause and word.head and not word.head.dep.startswith("nsubj"):
        owners = [s.entity for s in syntax.get_subjects(clause) if s.category == "name" and s.entity and s.i < word.i]
        if owners and owners[0].kinds["person"] < 0.9:
            return owners[0]
    if word.dep == "dobj" and not is_personal:  # an object pronoun usually refers to an earlier object
        antecedents = sorted(
            antecedents,
            key=lambda other_mention: (
                not (other_mention.dep in ("dobj", "nsubjpass") and other_mention.category == "name")
            ),
        )
    for candidate in antecedents:
        entity = candidate.entity
        if not entity or entity in excluded_entities or entity.span is None or entity.form == "people":
            continue
        if is_personal and entity.kinds["person"] > 0.3 and not _has_gender_mismatch(word, entity):
            return entity
        if word.lower in _PLURAL_PRONOUNS and entity.name.lower() == "user":
            return entity
        if (
            not is_personal
            and entity.kind not in ("person", "place")
            and (word.lower in _NEUTER_PRONOUNS or entity.form == "name")
        ):
            return entity
    return Entity(
        word.text, word.span, "unresolved", kinds.make_certain_kind("person" if is_personal else "organization")
    )


def _has_gender_mismatch(pronoun: Word, entity: Entity) -> bool:
    """Return whether the first name clearly disagrees with the gender of `pronoun`. Most names are inconclusive."""
    name = entity.name.split()[0].lower()
    if entity.form == "unresolved":
        return (name in _FEMININE_PRONOUNS) != (pronoun.lower in _FEMININE_PRONOUNS)
    gender_score = float(
        english.get_word_vector(name) @ (english.get_word_vector("she") - english.get_word_vector("he"))
    )
    return " " in entity.name and gender_score * (1 if pronoun.lower in _MASCULINE_PRONOUNS else -1) > 0.12


def _resolve_definite_description(state: PipelineState, word: Word, antecedents: list[Word]) -> Entity | None:
    """Resolve "the company" or "the project" to the most recently named entity of that kind."""
    kind = (
        "thing"
        if word.lemma in lexicon.get_words("works")
        else lexicon.get_inverted_table("kind_words").get(word.lemma)
    )
    determiners = {child.lower for child in word.get_children("det", "poss")}
    if not kind or word.get_children("compound", "appos") or word.dep in ("attr", "appos") or word.precedes("of"):
        return None
    if word.lemma in ("team", "company") and "our" in determiners and state.context.own_entity:
        return get_own_entity(state)
    if determiners.isdisjoint(("the", "this", "that")) or word.lemma in ("team", "agent"):
        return None
    if kind == "thing" and not word.dep.startswith("nsubj"):  # in "we use Go for the backend", the backend is not Go
        sentence_mentions = set(word.iter_preceding())
        antecedents = [other_mention for other_mention in antecedents if other_mention not in sentence_mentions]
    named_entities = [
        other_mention.entity
        for other_mention in antecedents
        if other_mention.entity and other_mention.entity.form == "name" and other_mention.entity.span
    ]
    antecedent = next((entity for entity in named_entities if entity.kinds[kind] > 0.2), None)
    if antecedent or (kind == "thing" and word.lemma not in lexicon.get_words("works")):
        return antecedent
    return Entity(word.text, word.span, "unresolved", kinds.make_certain_kind(kind))


def _build_noun_phrase_entity(state: PipelineState, head: Word) -> Entity | None:
    parts = [head]
    while (previous_word := parts[0].previous) and _is_part_of_name(previous_word, head):
        parts.insert(0, previous_word)
    if head.next and head.next.category == "amount" and head.next.head is head and head.next.text[0].isdigit():
        parts.append(head.next)
    is_own_staff = head.tag == "NNS" and head.lemma in lexicon.get_words("jobs") and head.follows("our")
    if (
        len(parts) == 1
        and head.lemma in lexicon.get_words("vague", "jobs", "function_words", "not_names")
        and not is_own_staff
    ):
        return None
    is_measure = head.lemma in lexicon.get_words("measures") and head.previous and head.previous.category == "amount"
    if is_measure or parts[0].lower in ("much", "more", "less", "enough", "bad", "wrong", "good", "right"):
        return None
    if head.lemma in ("board", "seat", "series", "round", "subscription", "contract", "call", "meeting"):
        return None
    first = parts[0]
    if (
        len(parts) == 2
        and first.entity
        and first.category == "name"
        and (designated_class := lexicon.get_inverted_table("designators").get(head.lemma))
    ):
        return replace(
            first.entity, kinds=kinds.make_certain_kind("thing"), class_key=first.entity.class_key or designated_class
        )
    span = first.span[0], parts[-1].span[1]
    name = " ".join(state.text[slice(*span)].replace("`", "").split())
    determiners = {child.lower for child in head.get_children("det", "poss", "nummod") if child.i < head.i}
    is_agent = head.dep.startswith("nsubj") and head.head is not None and head.head.tag != "VBP"
    is_unmarked_name = (
        head.text[0].isupper()
        and is_agent
        and head.lemma not in get_pattern_index(state.ontology).nouns
        and head.lemma not in lexicon.get_inverted_table("kind_words")
    ) or (state.text.islower() and head.tag != "NNS")
    if state.known_classes.get(fold_text(name)) or (
        not determiners
        and (is_coined_name(head) or is_unmarked_name or (is_coined_name(first) and state.text.islower()))
    ):
        entity = kinds.build_named_entity(state, name, [state.merge_words(parts, "name") if len(parts) > 1 else head])
        return replace(entity, span=span, form="name" if entity.is_known else "coined")
    form: EntityForm = (
        "bare"
        if not determiners
        else "definite"
        if head.get_children("poss") or determiners & {"the", "this"}
        else "indefinite"
    )
    is_team = head.lemma in ("team", "squad", "committee", "department") and len(parts) > 1
    return Entity(
        name,
        span,
        form,
        kinds.make_certain_kind("organization" if is_team else "thing"),
        is_known=fold_text(name) in state.known_classes,
    )


def _is_part_of_name(word: Word, head: Word) -> bool:
    if word.lower in ("end", "meantime") and word.follows("the"):
        return False
    if word.text == "-" or word.precedes("-") or word.follows("-"):  # trunk-based, but not Berlin-based
        first_part = (
            word
            if word.precedes("-")
            else word.previous
            if word.text == "-"
            else word.previous and word.previous.previous
        )
        return (
            first_part is not None
            and first_part.category == "word"
            and first_part.lower != "ex"
            and first_part.segment == head.segment
        )
    is_attached = (
        head in word.iter_ancestors()
        and word.dep in ("compound", "amod", "nmod")
        and word.category in ("word", "name", "title")
    )
    return is_attached and word.lower not in _NOT_PART_OF_A_NAME and word.tag not in ("JJS", "JJR")
