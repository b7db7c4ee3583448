"""Turn a span of the text, as the encoder or a field gives it, into an entity or a literal."""

import re
from dataclasses import replace

from extract.language import kinds, lexicon
from extract.language.model.decoding import Mention
from extract.language.model.features import CLASSES
from extract.language.model.windows import OWN_ENTITY_WORDS
from extract.language.references import FIRST_PERSON_SINGULAR, get_own_entity, get_speaker_entity
from extract.language.state import Entity, PipelineState, Word
from graph.model.extraction import LiteralMention, Span
from graph.model.literals import Value, parse_value
from graph.model.name_similarity import LEADING_LEGAL_FORMS
from graph.model.ontology import Predicate
from graph.text import MAX_NAME_LENGTH, fold_text

MIN_CLASS_PROBABILITY = 0.8
_KINDS_BY_CLASS = {"person": "person", "organization": "organization", "team": "organization", "place": "place"}
_PRECEDING_WORD = re.compile(r"\b(\w+) [«“]?$")


def get_span_text(state: PipelineState, span: Span) -> str:
    return " ".join(state.text[slice(*span)].replace("`", "").split())


def build_entity(state: PipelineState, span: Span | None) -> Entity | None:
    """Return the entity that `span` names, or None if it is not a name. Without `span` it is "we"."""
    name = get_span_text(state, span) if span else ""
    folded = fold_text(name)
    if span is None or (folded in OWN_ENTITY_WORDS and name != "US"):
        return get_own_entity(state)
    if folded in FIRST_PERSON_SINGULAR:
        return get_speaker_entity(state)
    is_reference = folded in lexicon.get_words("references") and not name.isupper()
    if is_reference or len(name) > MAX_NAME_LENGTH or not any(map(str.isalpha, name)):
        return None
    entity = kinds.build_named_entity(state, name, [Word(name, span, "name")])
    mention = state.mentions.get(span)
    return (
        _apply_classes(state, entity, mention) if mention and entity.form == "name" and not entity.class_key else entity
    )


def _apply_classes(state: PipelineState, entity: Entity, mention: Mention) -> Entity:
    """Average the kinds of `entity` with the encoder's, and take the encoder's class if it is sure."""
    averaged = {kind: probability / 2 for kind, probability in entity.kinds.items()}
    for key, probability in zip(CLASSES, mention.class_probabilities, strict=True):
        averaged[_KINDS_BY_CLASS.get(key, "thing")] += probability / 2
    probability, key = max(zip(mention.class_probabilities, CLASSES, strict=True))
    is_classified = probability >= MIN_CLASS_PROBABILITY and key in state.ontology.classes
    return replace(entity, kinds=averaged, class_key=key if is_classified else None)


def include_legal_form(state: PipelineState, entity: Entity) -> Entity:
    """Extend a name over a legal form before it, as in "PT Bank Mandiri"."""
    start, end = entity.span or (0, 0)
    previous = _PRECEDING_WORD.search(state.text, max(start - 8, 0), start)
    if not previous or entity.is_known or entity.name != get_span_text(state, (start, end)):
        return entity
    if previous[1][0].islower() or fold_text(previous[1]) not in LEADING_LEGAL_FORMS:
        return entity
    return replace(entity, name=f"{previous[1]} {entity.name}", span=(previous.start(), end))


def build_entities(state: PipelineState) -> dict[Span | None, Entity]:
    """Return the entity of each encoder mention. A short name gets the one fuller name of its kind before it."""
    entities: dict[Span | None, Entity] = {}
    full_names: dict[str, dict[str, Entity]] = {}
    for mention in sorted(state.mentions.values(), key=lambda mention: mention.span or (0, 0)):
        if not (entity := build_entity(state, mention.span)):
            continue
        earlier = [
            full
            for full in full_names.get(entity.name, {}).values()
            if full.kind == entity.kind and full.span and entity.span and full.span[1] <= entity.span[0]
        ]
        if len(earlier) == 1 and not entity.is_known:
            entity = replace(earlier[0], span=entity.span)
        elif mention.logit > 0:
            for short_name in _list_short_names(entity):
                full_names.setdefault(short_name, {})[entity.name] = entity
        entities[mention.span] = entity
    return entities


def _list_short_names(entity: Entity) -> list[str]:
    words = entity.name.split()
    if len(words) < 2 or not words[0][0].isupper():
        return []
    if entity.kind == "person":
        return [words[0], words[-1], f"{words[0]} {words[-1]}"] if len(words) > 2 else words
    if entity.class_key == "organization" and words[-1].lower() in lexicon.get_words("trades", "name_tails"):
        return [" ".join(words[:-1]).rstrip(",")]
    return [" ".join(words[1:])] if words[0] == "Project" else []


def build_literal(state: PipelineState, predicate: Predicate, span: Span, word: Word) -> LiteralMention | None:
    """Parse `span` as a value of `predicate`. `word` is the first word that overlaps it."""
    text = get_span_text(state, span)
    if predicate.datatype == "text":
        return LiteralMention(Value(text), text, span) if text else None
    for inner in word.iter_forward():
        if inner.span[0] >= span[1]:
            break
        if predicate.datatype == "date" and inner.time_expression:
            return _build_date(state, predicate, span, inner)
        if predicate.datatype == "number" and (inner.value or inner.text.isdecimal()):
            value = inner.value or parse_value(inner.text, "number")
            return LiteralMention(value._replace(unit=value.unit or predicate.unit), inner.text, inner.span)
    return None


def _build_date(state: PipelineState, predicate: Predicate, span: Span, word: Word) -> LiteralMention | None:
    """Read the endpoint that `span` covers if `word` is a range, as in "moved from 3 May to 21 June"."""
    is_deadline = predicate.temporal == "state"
    expression = word.future_time_expression if is_deadline else word.time_expression
    assert expression
    period, own_span = expression.first, expression.span
    if endpoints := expression.endpoint_spans:
        period, own_span = (expression.last, endpoints[1]) if span[0] >= endpoints[0][1] else (period, endpoints[0])
    if period and (time := period.end_time_value if is_deadline else period.time_value):
        return LiteralMention(parse_value(time.text, "date"), get_span_text(state, own_span), own_span)
    return None
