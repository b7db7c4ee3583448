"""Facts that the calling agent supplies with a note, or quotes from a document."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from extract.extractors.quotes import locate_quote, shift_spans
from graph.errors import HithertoError, InvalidInputError
from graph.model.extraction import EntityMention, ExtractedFact, LiteralMention, ProposalAction, Span, validate_action
from graph.model.literals import Datatype, Value, parse_value
from graph.model.ontology import Ontology, Predicate, get_class, validate_new_key, validate_observation
from graph.model.own_entity import resolve_own_pronoun
from graph.model.time_values import UNKNOWN, parse_end_time, parse_optional_time
from graph.text import fold_text, validate_entity_name

MAX_AGENT_FACTS = 50
AGENT_FACT_CONFIDENCE = 0.8

_OWN_PRONOUN_PATTERN = re.compile(r"\b(?:[Ww]e|[Oo]urs?|us|ourselves)\b")
_UNSPACED_SCRIPT_PATTERN = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
"""Thai, Lao, Japanese, Chinese and Korean, in which a name need not end at a word boundary."""


@dataclass(frozen=True)
class AgentFact:
    subject: str
    predicate: str
    action: ProposalAction = "add"
    object: str | None = None
    value: str | None = None
    unit: str | None = None
    subject_type: str | None = None
    object_type: str | None = None
    qualifiers: Mapping[str, str] = field(default_factory=dict)
    valid_from: str | None = None
    valid_to: str | None = None
    quote: str | None = None
    """The part of the text that states the fact. None for the full text."""


def convert_agent_facts(
    facts: Sequence[AgentFact], text: str, ontology: Ontology, own_entity: str | None = None
) -> list[ExtractedFact]:
    if len(facts) > MAX_AGENT_FACTS:
        raise InvalidInputError(f"facts has {len(facts)} items; the limit for one call is {MAX_AGENT_FACTS}.")
    extracted_facts = []
    for index, fact in enumerate(facts):
        try:
            extracted_facts.append(convert_agent_fact(fact, text, ontology, own_entity))
        except HithertoError as error:
            raise InvalidInputError(f"facts[{index}]: {error} Nothing was recorded.") from None
    return extracted_facts


def merge_agent_facts(agent_facts: list[ExtractedFact], pipeline_facts: list[ExtractedFact]) -> list[ExtractedFact]:
    """Return `agent_facts`, and the `pipeline_facts` that involve an entity which the agent did not mention.

    For a shared triple the agent's values take precedence, and the pipeline's fill in missing fields.
    """
    pipeline_by_triple = {_get_triple_key(fact): fact for fact in pipeline_facts}
    merged_facts = []
    for fact in agent_facts:
        if pipeline_fact := pipeline_by_triple.get(_get_triple_key(fact)):
            time_source = fact if fact.valid_from or fact.valid_to not in (None, UNKNOWN) else pipeline_fact
            action = "correct" if pipeline_fact.action == "correct" else fact.action
            if interpretation := time_source.day_first_interpretation:
                interpretation = interpretation._replace(
                    action=action, valid_to=interpretation.valid_to or fact.valid_to
                )
            fact = replace(
                pipeline_fact,
                action=action,
                subject=_merge_argument(fact.subject, pipeline_fact.subject),
                object=_merge_argument(fact.object, pipeline_fact.object),
                qualifiers={**pipeline_fact.qualifiers, **fact.qualifiers},
                valid_from=time_source.valid_from,
                valid_to=time_source.valid_to or fact.valid_to,
                confidence=max(pipeline_fact.confidence, fact.confidence),
                by_agent=True,
                day_first_interpretation=interpretation,
            )
        merged_facts.append(fact)
    agent_mentions = [mention for fact in agent_facts for mention in _list_mentions(fact)]
    agent_names = {mention.name for mention in agent_mentions}
    for fact in pipeline_facts:
        fact = replace(fact, subject=_apply_agent_name(fact.subject, agent_mentions))
        if isinstance(fact.object, EntityMention):
            fact = replace(fact, object=_apply_agent_name(fact.object, agent_mentions))
        has_other_entity = any(mention.name not in agent_names for mention in _list_mentions(fact))
        if has_other_entity and not any(_is_restated_by(fact, agent_fact) for agent_fact in agent_facts):
            merged_facts.append(fact)
    return merged_facts


def convert_agent_fact(fact: AgentFact, text: str, ontology: Ontology, own_entity: str | None = None) -> ExtractedFact:
    """Validate `fact` and locate it in `text`. `own_entity` is the referent of "we"."""
    if fact.quote is not None:
        start, end = locate_quote(fact.quote, text)
        return shift_spans(convert_agent_fact(replace(fact, quote=None), text[start:end], ontology, own_entity), start)
    if (fact.object is None) == (fact.value is None):
        raise InvalidInputError("Give either an object (an entity's name) or a value.")
    existing_predicate = ontology.find_predicate(fact.predicate)
    predicate = (
        ontology.get_canonical_predicate(existing_predicate.key)
        if existing_predicate
        else Predicate(validate_new_key(fact.predicate), "", accepted=False)
    )
    validate_action(fact.action, predicate)
    raw_text = fact.value if fact.object is None else fact.object
    assert raw_text is not None
    object: EntityMention | LiteralMention
    if predicate.datatype or fact.value is not None:
        object = LiteralMention(
            _parse_literal(raw_text, predicate.datatype, fact.unit or predicate.unit),
            raw_text,
            find_span(raw_text, text),
        )
    else:
        object = _build_mention(raw_text, fact.object_type, text, ontology, own_entity)
    valid_from = parse_optional_time(fact.valid_from, "valid_from")
    valid_to = parse_end_time(fact.valid_to, "valid_to")
    validate_observation(
        predicate, object.value if isinstance(object, LiteralMention) else object, valid_from, valid_to
    )
    qualifiers = {validate_new_key(key): raw_text for key, raw_text in fact.qualifiers.items() if raw_text.strip()}
    return ExtractedFact(
        fact.action,
        _build_mention(fact.subject, fact.subject_type, text, ontology, own_entity),
        predicate.key,
        object,
        sentence=(0, len(text)),
        confidence=AGENT_FACT_CONFIDENCE,
        inferred=not predicate.accepted,
        qualifiers={
            key: _parse_literal(raw_text, predicate.qualifiers.get(key)) for key, raw_text in qualifiers.items()
        },
        valid_from=valid_from,
        valid_to=valid_to or (UNKNOWN if fact.action == "end" else None),
        by_agent=True,
    )


def _list_mentions(fact: ExtractedFact) -> list[EntityMention]:
    return [argument for argument in (fact.subject, fact.object) if isinstance(argument, EntityMention)]


def _apply_agent_name(mention: EntityMention, agent_mentions: list[EntityMention]) -> EntityMention:
    """Return `mention` under the agent's name for it, such as "Halden Works AB" for the text's "Halden"."""
    words = set(fold_text(mention.name).split())
    for agent_mention in sorted(agent_mentions, key=lambda other: fold_text(other.name) != fold_text(mention.name)):
        agent_words, span, agent_span = set(fold_text(agent_mention.name).split()), mention.span, agent_mention.span
        is_separate_mention = span and agent_span and (span[1] <= agent_span[0] or agent_span[1] <= span[0])
        if words == agent_words or ((words < agent_words or agent_words < words) and not is_separate_mention):
            return replace(mention, name=agent_mention.name)
    return mention


def _is_restated_by(fact: ExtractedFact, agent_fact: ExtractedFact) -> bool:
    """Return whether `agent_fact` is `fact` with one argument replaced by a name that is not in the text."""
    agent_mentions, names = _list_mentions(agent_fact), {mention.name for mention in _list_mentions(fact)}
    return (
        fact.predicate == agent_fact.predicate
        and any(mention.name in names for mention in agent_mentions)
        and any(mention.span is None and mention.name not in names for mention in agent_mentions)
    )


def _merge_argument[Argument: EntityMention | LiteralMention](
    agent_argument: Argument, pipeline_argument: Argument
) -> Argument:
    """Return `pipeline_argument` with the class or unit of `agent_argument`."""
    if pipeline_argument.span is None:
        pipeline_argument = replace(pipeline_argument, span=agent_argument.span)
    if (
        isinstance(agent_argument, EntityMention)
        and isinstance(pipeline_argument, EntityMention)
        and agent_argument.class_key
    ):
        return cast(Argument, replace(pipeline_argument, class_key=agent_argument.class_key))
    if (
        isinstance(agent_argument, LiteralMention)
        and isinstance(pipeline_argument, LiteralMention)
        and agent_argument.value.unit
    ):
        return cast(Argument, replace(pipeline_argument, value=agent_argument.value))
    return pipeline_argument


def _parse_literal(raw_text: str, datatype: Datatype | None, unit: str | None = None) -> Value:
    """Parse `raw_text`.

    A number may include its unit ("40000000 USD"). Without `datatype`, anything but a plain number is text.
    """
    number = re.fullmatch(r"\s*(-?(?:0|[1-9]\d*)(?:\.\d+)?)(?: +([A-Z]{3}|%))?\s*", raw_text)
    if number and datatype in (None, "number"):
        value = parse_value(number[1], "number", number[2] or unit)
        if datatype or value.unit or value.text == number[1]:  # version 3.10 is not 3.1
            return value
    return parse_value(raw_text, datatype or "text", unit)


def _build_mention(
    name: str, class_name: str | None, text: str, ontology: Ontology, own_entity: str | None
) -> EntityMention:
    name = resolve_own_pronoun(validate_entity_name(name), own_entity)
    span = find_span(name, text)
    if span is None and name == own_entity and (pronoun := _OWN_PRONOUN_PATTERN.search(text)):
        span = pronoun.span()
    return EntityMention(name, get_class(ontology, class_name).key if class_name else None, span)


def find_span(raw_text: str, text: str) -> Span | None:
    pattern = r"\s+".join(map(re.escape, raw_text.split()))
    if not _UNSPACED_SCRIPT_PATTERN.search(text):
        pattern = rf"(?<!\w){pattern}(?!\w)"
    match = re.search(pattern, text, re.IGNORECASE) if raw_text.strip() else None
    return match.span() if match else None


def _get_triple_key(fact: ExtractedFact) -> tuple[object, ...]:
    object = fact.object.value.text if isinstance(fact.object, LiteralMention) else fold_text(fact.object.name)
    return fact.action == "end", fold_text(fact.subject.name), fact.predicate, object
