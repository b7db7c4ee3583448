"""Align labels, which give names, with the mentions of each window."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from extract.language.implications import list_implied
from extract.language.markdown.parser import parse_markdown
from extract.language.markdown.plain_text import Span
from extract.language.model.features import CLASSES
from extract.language.model.windows import OWN_ENTITY, OWN_ENTITY_SPAN, OWN_ENTITY_WORDS, Window, build_windows
from extract.training.encoder.examples import NO_CLASS, Example, GoldFact, GoldMention
from extract.training.labels import Label, LabelledText
from graph.model.starter_ontology import STARTER_ONTOLOGY

OPTIONAL_WEIGHTS = {"documents": 0.5}
"""The weight of an optional label as a positive. In other sources it is neither a positive nor a negative."""
MAX_LOOKAHEAD = 150
"""How far after the labelled span an argument may stand, as it does in a sentence that was wrapped."""

_PRONOUNS = {OWN_ENTITY: "|".join(OWN_ENTITY_WORDS), "I": "I|me|my|mine"}


class _NameMatch(NamedTuple):
    mention: GoldMention
    name: str
    is_doubtful: bool
    """Whether it may be something else, like the `scheduler` in `kube-scheduler`. Such a mention needs a fact."""


def build_examples(labelled: LabelledText, source: str, exhaustive: list[str]) -> Iterator[Example]:
    """Yield an example for each window of `labelled`, with every fact on the likeliest pair of mentions."""
    plain = parse_markdown(labelled.text, labelled.title)
    entities = number_entities(labelled)
    classes = _get_classes(labelled.labels, entities)
    triples = [(entities[label.subject], label.predicate, entities[label.object]) for label in labelled.labels]
    implied = {implication for triple in triples for implication in list_implied(*triple)}
    ignored = {*triples, *implied, *((o, p, s) for s, p, o in triples if _is_symmetric(p))}
    for window in build_windows(plain):
        name_matches = _find_name_matches(window, entities, classes)
        mentions = list(dict.fromkeys(found.mention for found in name_matches if not found.is_doubtful))
        facts = []
        for label, triple in zip(labelled.labels, triples, strict=True):
            span = plain.from_source_span(label.span) if label.span else None
            weight = 0.0 if triple in implied else OPTIONAL_WEIGHTS.get(source, 0.0)
            weight = weight if label.is_optional else 1.0
            if weight and (pair := _choose_pair(window, name_matches, label, triple, span)):
                mentions += [mention for mention in pair if mention not in mentions]
                subject, target = map(mentions.index, pair)
                facts.append(GoldFact(subject, label.predicate, target, weight, _is_ended(label)))
                if _is_symmetric(label.predicate):
                    facts.append(facts[-1]._replace(subject=target, object=subject))
        present = {mention.entity for mention in mentions}
        own_ignored = sorted(triple for triple in ignored if {triple[0], triple[2]} <= present)
        yield Example(source, labelled.id, labelled.fold, window, mentions, facts, own_ignored, exhaustive)


def number_entities(labelled: LabelledText) -> dict[str, int]:
    """Give each name a number, which its aliases share."""
    groups = [[OWN_ENTITY], *labelled.aliases]
    groups += [[name] for label in labelled.labels for name in (label.subject, label.object)]
    entities: dict[str, int] = {}
    for number, names in enumerate(groups):
        entity = min((entities[name] for name in names if name in entities), default=number)
        entities |= dict.fromkeys(names, entity)
    return entities


def _is_symmetric(key: str) -> bool:
    return key in STARTER_ONTOLOGY.predicates and STARTER_ONTOLOGY.predicates[key].symmetric


def _is_ended(label: Label) -> bool | None:
    is_state = (
        label.predicate in STARTER_ONTOLOGY.predicates
        and STARTER_ONTOLOGY.predicates[label.predicate].temporal == "state"
    )
    return (label.is_end or label.valid_to is not None) if is_state else None


def _get_classes(labels: list[Label], entities: dict[str, int]) -> dict[int, int]:
    classes = {}
    for label in labels:
        is_value = (
            label.predicate in STARTER_ONTOLOGY.predicates and STARTER_ONTOLOGY.predicates[label.predicate].datatype
        )
        for name, key in (
            (label.subject, label.subject_class),
            (label.object, "value" if is_value else label.object_class),
        ):
            if key:
                classes[entities[name]] = CLASSES.index(key)
    return classes


@lru_cache(maxsize=4096)
def compile_name(name: str) -> re.Pattern[str]:
    """Match `name` as whole words in any letter case, whatever whitespace and backticks it contains."""
    body = _PRONOUNS.get(name) or r"`?\s*`?".join(map(re.escape, re.findall(r"\w+|[^\w\s`]", name)))
    start, end = (r"(?<![^\W_])" if name[0].isalnum() else ""), (r"(?![^\W_])" if name[-1].isalnum() else "")
    return re.compile(f"{start}(?:{body}){end}", re.IGNORECASE)


def _find_name_matches(window: Window, entities: dict[str, int], classes: dict[int, int]) -> list[_NameMatch]:
    text = window.text
    matches = [(match, name) for name in entities for match in compile_name(name).finditer(text)]
    name_matches = []
    for match, name in matches:
        start, end = match.span()
        if window.get_segment(start).end < end or match[0] == "US" != name:
            continue
        class_index = classes.get(entities[name], NO_CLASS)
        is_doubtful = match.span() != OWN_ENTITY_SPAN and (
            class_index == CLASSES.index("value")
            or (name not in _PRONOUNS and match[0] != name and match[0].lower() == name.lower())
            or bool(re.search(r"\w[-./_]$", text[max(start - 2, 0) : start]) or re.match(r"[-./_]\w", text[end:]))
            or any(m.start() <= start and end <= m.end() and m.span() != match.span() for m, _ in matches)
        )
        name_matches.append(_NameMatch(GoldMention(start, end, entities[name], class_index), name, is_doubtful))
    return name_matches


def _choose_pair(
    window: Window, name_matches: list[_NameMatch], label: Label, triple: tuple[int, str, int], span: Span | None
) -> tuple[GoldMention, GoldMention] | None:
    body = [segment for segment in window.segments if not segment.is_context]
    if span and not any(s.text_start < span[1] and span[0] < s.text_start + s.end - s.start for s in body):
        return None

    def list_costs(entity: int, name: str) -> list[tuple[float, GoldMention]]:
        own = (found for found in name_matches if found.mention.entity == entity)
        return [(cost, found.mention) for found in own if (cost := _get_cost(window, found, name, span)) is not None]

    pairs = []
    for (subject_cost, subject), (object_cost, target) in product(
        list_costs(triple[0], label.subject), list_costs(triple[2], label.object)
    ):
        first, second = sorted((subject, target))
        segment = window.get_segment(second.start)
        if first.end <= second.start and not segment.is_context:
            gap = 0.1 * (second.start - first.end) + (30 if first.start < segment.start else 0)
            pairs.append((subject_cost + object_cost + gap, subject, target))
    return min(pairs)[1:] if pairs else None


def _get_cost(window: Window, found: _NameMatch, name: str, span: Span | None) -> float | None:
    """Prefer a mention in `span`, then the nearest before it. A label of "we" prefers "we" to an earlier name."""
    position = window.to_text_span(found.mention[:2])
    cost = 200 * found.is_doubtful + 5 * (found.name != name)
    if found.name == OWN_ENTITY:
        cost += 0 if name == OWN_ENTITY else 4000
        if position is None:
            return cost + (900 if span else 20)
    assert position
    if span is None or (span[0] < position[1] and position[0] < span[1]):
        return cost
    if position[0] >= span[1]:
        return cost + 1000 + 4 * (position[0] - span[1]) if position[0] - span[1] < MAX_LOOKAHEAD else None
    distance = span[0] - position[1]
    return None if found.name == OWN_ENTITY and distance > 60 else cost + 1000 + min(distance, 2500)
