"""Facts that structure states: "Key: value" lines under a heading, and the cells of a table row."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from extract.language import lexicon, mentions
from extract.language.glossary import augment_ontology, normalize_label
from extract.language.implications import orient_triple
from extract.language.markdown.plain_text import Block
from extract.language.state import CandidateFact, Entity, PipelineState, PredicateFrame
from graph.model.extraction import LiteralMention, Span

MAX_VALUE_LENGTH = 120
MAX_NAME_WORDS = 6
FIELD_LOGIT = 2.0
"""Stands in for the rules' own score, whose model was trained on prose."""

_FIELD = re.compile(r"(?m)(?:^|(?<= \| ))(?:(?P<key>[^\W\d][\w /()-]{0,39}): +)?(?P<value>[^\n|]*[^\s|.])")
_LIST_ITEM = re.compile(r"(?:^|, (?:and )?|; | and | \+ )[`@]*(?P<name>.+?)`?(?: \([^()]*\))?(?=$|, |; | and | \+ )")
_NAMING_LINE = re.compile(r"(?i)(?:notes on|about|summary of) `?(?P<name>[\w .-]{1,60}?)`?[.:]?(?=\n|$)")
_NUMBERING = re.compile(r"\d+(?:\.\d+)*\.? +")


class _Field(NamedTuple):
    key: str
    value: Span


def extract_fields(state: PipelineState) -> None:
    named: dict[tuple[int, ...], Span] = {}  # the subject that a "Name: ..." line gives to the rest of its section
    for block in state.plain.blocks:
        if block.kind in ("title", "heading"):
            continue
        if opening := _NAMING_LINE.match(state.text, *block.span):
            named[block.parents] = opening.span("name")
        fields = [
            _Field(normalize_label(m["key"] or ""), m.span("value")) for m in _FIELD.finditer(state.text, *block.span)
        ]
        subject = None
        if block.kind == "table_row" and fields:
            subject = fields.pop(0).value
        for field in fields:
            if field.key in lexicon.get_words("naming_keys") and block.kind != "table_row":
                named[block.parents] = field.value
            elif field.key and (
                own_subject := subject or named.get(block.parents) or _find_heading_subject(state, block)
            ):
                _add_candidates(state, own_subject, field)


def _find_heading_subject(state: PipelineState, block: Block) -> Span | None:
    """Return the nearest heading that names something, unlike "Overview" or "Contacts"."""
    for index in reversed(block.parents):
        parent = state.plain.blocks[index]
        start, end = parent.span
        if parent.kind in ("title", "heading"):
            numbering = _NUMBERING.match(state.text, start, end)
            start = numbering.end() if numbering else start
            if normalize_label(state.text[start:end]) not in lexicon.get_words("section_headings"):
                return start, end
    return None


def _add_candidates(state: PipelineState, subject_span: Span, field: _Field) -> None:
    key = _resolve_key(state, field.key)
    subject, located = mentions.build_entity(state, subject_span), state.find_word(field.value)
    if not (key and subject and located) or subject.name.count(" ") >= MAX_NAME_WORDS:
        return
    if field.value[1] - field.value[0] > MAX_VALUE_LENGTH:
        return
    sentence, word = located
    predicate = state.ontology.get_canonical_predicate(key.lstrip("~"))
    targets: list[Entity | LiteralMention | None] = (
        [mentions.build_literal(state, predicate, field.value, word)]
        if predicate.datatype
        else [mentions.build_entity(state, span) for span in _split_names(state, field.value)]
    )
    # The prose rules read such a line too, with the last name before it as the subject.
    others = (other for other in sentence.candidates if other.source == "field" or word not in other.argument_words)
    sentence.candidates = list(others)
    for target in filter(None, targets):
        first, _, second = orient_triple(subject, key, target)
        if isinstance(first, Entity) and not (isinstance(target, Entity) and target.name == subject.name):
            frame = PredicateFrame(word, field.key, {}, True, shape="field")
            candidate = CandidateFact(first, predicate.key, second, (word, word), frame, f"{field.key}:", "field")
            candidate.rule_logit = FIELD_LOGIT
            sentence.candidates.append(candidate)


def _resolve_key(state: PipelineState, key: str) -> str | None:
    """Return the predicate that `key` names, after a `~` if the value is its subject."""
    predicate = state.ontology.find_predicate(key)
    listed = lexicon.get_inverted_table("field_keys").get(key, "")
    keys_by_starter_key = augment_ontology(state.context.ontology).keys_by_starter_key
    if predicate and predicate.accepted and not (listed and predicate.key in keys_by_starter_key.values()):
        return predicate.key
    own_key = keys_by_starter_key.get(listed.lstrip("~"))
    return own_key and (f"~{own_key}" if listed.startswith("~") else own_key)


def _split_names(state: PipelineState, span: Span) -> Iterator[Span]:
    for item in _LIST_ITEM.finditer(state.text[slice(*span)]):
        if item["name"].count(" ") < MAX_NAME_WORDS and item["name"].lower() not in lexicon.get_words("empty_values"):
            yield span[0] + item.start("name"), span[0] + item.end("name")
