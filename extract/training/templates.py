"""Synthetic sentences about invented predicates, with near misses, from `data/templates.toml`."""

import random
import re
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

from extract.training.alignment import build_examples
from extract.training.encoder.examples import Example
from extract.training.labels import DATA_DIRECTORY, Label, LabelledText
from extract.training.public_sets import get_relation_key

SENTENCE_COUNT = 5000
_MATERIAL = tomllib.loads((DATA_DIRECTORY / "templates.toml").read_text("utf-8"))


class _Relation(NamedTuple):
    labels: list[str]
    """Wordings from subject to object. `~` marks those that read the other way."""
    statements: list[str]
    non_statements: list[str]
    values: list[str]


def _list_entries(name: str) -> list[str]:
    return re.split(r"; |\n", _MATERIAL[name].strip())


def _describe_role(noun: str) -> tuple[list[str], list[str]]:
    statements = ["{s} is the @ of {o}", "{s} is {o}'s @", "{o}'s @ is {s}", "{o} has {s} as @", "{o} @: {s}"]
    statements += ["{s}, the @ of {o}, called", "{s} became @ for {o}"]
    return [f"{noun} of", f"is {noun} of", f"~{noun}", f"~has {noun}"], [s.replace("@", noun) for s in statements]


def _list_relations() -> Iterator[_Relation]:
    for infinitive, present, participle, *nouns in map(str.split, _list_entries("verbs")):
        labels, statements = _describe_role(nouns[0]) if nouns else ([], [])
        statements += [f"{{s}} {form} {{o}}" for form in (present, present, f"has {participle}", f"now {present}")]
        statements += [f"{{o}} {verb} {participle} by {{s}}" for verb in ("is", "was", "has been")]
        statements += [f"{{s}}, which {present} {{o}}, replied", f"{{o}} ({participle} by {{s}}) is on the list"]
        doubts = [f"{{s}} {verb} {infinitive} {{o}}" for verb in ("does not", "might", "wants to", "refused to")]
        yield _Relation([present, participle, f"~{participle} by", *labels], statements, doubts, [])
    for phrase in _list_entries("prepositional_verbs"):
        statements = [f"{{s}} {adverb}{phrase} {{o}}" for adverb in ("", "", "also ", "regularly ")]
        yield _Relation([phrase], statements, [f"{{s}} never {phrase} {{o}}", f"ask if {{s}} {phrase} {{o}}"], [])
    for noun in _list_entries("role_nouns"):
        yield _Relation(*_describe_role(noun), [f"{{s}} could be the next {noun} of {{o}}"], [])
    for datatype in ("number", "date", "text"):
        for noun in _list_entries(f"{datatype}_attributes"):
            statements = ["{s} has a @ of {o}", "the @ of {s} is {o}", "{s}'s @ is {o}", "{s} @: {o}", "{s} (@ {o})"]
            statements = [statement.replace("@", noun) for statement in statements]
            doubts = [f"should the {noun} of {{s}} be {{o}}"]
            yield _Relation([noun, f"has {noun}"], statements, doubts, _MATERIAL[f"{datatype}s"])


def build_template_examples(names: list[tuple[str, str]]) -> Iterator[Example]:
    """Yield sentences of one or two clauses. `names` holds the (name, class) pairs that fill them."""
    rng, relations = random.Random(0), list(_list_relations())
    for number in range(SENTENCE_COUNT):
        clauses, labels = [], []
        subject = rng.choice(names)
        for relation in rng.sample(relations, rng.choice((1, 1, 2))):
            subject = rng.choice((subject, rng.choice(names)))
            target = (rng.choice(relation.values), "value") if relation.values else rng.choice(names)
            is_stated = rng.random() < 0.88
            template = rng.choice(relation.statements if is_stated else relation.non_statements)
            clauses.append(template.format(s=subject[0], o=target[0]))
            for label in relation.labels if is_stated else ():
                first, second = (target, subject) if label.startswith("~") else (subject, target)
                labels.append(Label(first[0], get_relation_key(label.lstrip("~")), second[0], first[1], second[1]))
        text = rng.choice((", and ", "; ", ". ", ", while ")).join(clauses)
        text = rng.choice(_MATERIAL["prefixes"]) + text + rng.choice(_MATERIAL["suffixes"])
        labelled = LabelledText(f"template:{number}", "templates", text, labels)
        for example in build_examples(labelled, "templates", ["templates", "starter"]):
            # One label of a relation is enough for a step. The others stay in `ignored`.
            example.facts = rng.sample(example.facts, min(len(example.facts), 2))
            yield example
