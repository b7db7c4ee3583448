"""Training examples from the public relation sets. Their many relations teach the network to read a label."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from extract.language.implications import orient_triple
from extract.language.model.features import CLASSES
from extract.language.model.windows import OWN_ENTITY_SPAN, build_sentence_window
from extract.training.alignment import build_examples, compile_name
from extract.training.encoder.examples import NO_CLASS, NO_FOLD, Example, GoldFact, GoldMention
from extract.training.labels import DATA_DIRECTORY, Label, LabelledText, Row, get_fold, read_rows
from graph.model.starter_ontology import STARTER_ONTOLOGY

RELATIONS = tomllib.loads((DATA_DIRECTORY / "public_relations.toml").read_text("utf-8"))
PRONOUN = re.compile(
    r"(?!US$)(?i:s?he|its?|they|i|we|you|his|hers?|their|my|y?our|him|them|me|us|who|whom|whose|which|that|t?here|where"
    r"|this|\w+sel(?:f|ves))"
)

_REDOCRED_CLASSES = {"PER": "person", "ORG": "organization", "LOC": "place", "TIME": "value", "NUM": "value"}
_MEMBERSHIP_CUE = re.compile(r"(?i)\b(member|play|team|band|club|fellow|elected|season|sign|join\w* the)")
_FINER_CUE = re.compile(r"(?i)\b(chief|C[EFTO]O|chair|board|director|trustee)")


def get_relation_key(label: str) -> str:
    """Return a key for a relation outside the starter ontology."""
    return f"other:{label.strip().lower().replace('_', ' ')}"


def get_class_key(key: str, side: int) -> str | None:
    """Return the class of a starter predicate's subject (`side` 0) or object (1), if it allows only one."""
    predicate = STARTER_ONTOLOGY.predicates.get(key)
    if predicate is None:
        return None
    allowed = predicate.domain if side == 0 else ("value",) if predicate.datatype else predicate.range
    return allowed[0] if len(allowed) == 1 else None


class _SentenceBuilder:
    def __init__(self, source: str, row: Row, fold: int = NO_FOLD) -> None:
        own_entity = GoldMention(*OWN_ENTITY_SPAN, 0, NO_CLASS)
        self.example = Example(source, row["id"], fold, build_sentence_window(row["text"]), [own_entity], [])

    def add_fact(self, subject: list[int], key: str, target: list[int], weight: float = 1.0) -> None:
        """Add a fact between two spans of the sentence. With `weight` 0 it is only kept from being a negative."""
        subject, key, target = orient_triple(subject, key, target)
        first, second = self._add_mention(subject, key, 0), self._add_mention(target, key, 1)
        is_symmetric = key in STARTER_ONTOLOGY.predicates and STARTER_ONTOLOGY.predicates[key].symmetric
        for pair in [(first, second), (second, first)] if is_symmetric else [(first, second)]:
            self.example.ignored.append((pair[0], key, pair[1]))
            if weight:
                self.example.facts.append(GoldFact(pair[0], key, pair[1], weight, None))

    def _add_mention(self, span: list[int], key: str, side: int) -> int:
        mentions, shift = self.example.mentions, self.example.window.segments[1].start
        start, end = span[0] + shift, span[1] + shift
        index = next((i for i, mention in enumerate(mentions) if mention[:2] == (start, end)), len(mentions))
        if index == len(mentions):
            class_key = get_class_key(key, side)
            mentions.append(GoldMention(start, end, index, CLASSES.index(class_key) if class_key else NO_CLASS))
        return index


def read_knowledgenet(data_directory: Path) -> Iterator[Example]:
    """Only a row's annotated relations are supervised."""
    for row in read_rows(data_directory / "knowledgenet" / "train.jsonl"):
        builder = _SentenceBuilder("knowledgenet", row, get_fold(row["doc"]))
        for triple in row["triples"]:
            if not any(PRONOUN.fullmatch(triple[side]) for side in "so"):
                keys = RELATIONS["knowledgenet"][triple["p"]]
                positive = _choose_positive(keys[0], row["text"])
                for key in keys:
                    builder.add_fact(triple["s_span"], key, triple["o_span"], float(key == positive))
        annotated = {key.lstrip("~") for name in row["annotated"] for key in RELATIONS["knowledgenet"][name]}
        yield replace(builder.example, exhaustive=sorted(annotated))


def _choose_positive(key: str, text: str) -> str | None:
    """KnowledgeNet has one relation for every kind of job and membership, and counts a birthplace as a residence."""
    if key == "works_at":
        return None if _FINER_CUE.search(text) else "member_of" if _MEMBERSHIP_CUE.search(text) else key
    return None if key == "lives_in" and re.search(r"(?i)\bborn\b", text) else key


def read_single_pairs(data_directory: Path, source: str) -> Iterator[Example]:
    """Read FewRel or CORE, which label one pair of each sentence."""
    starter_keys = RELATIONS["core" if source == "core" else "wikidata"]
    for row in read_rows(data_directory / source / "all.jsonl.gz"):
        builder, triple = _SentenceBuilder(source, row), row["triples"][0]
        if triple["p"] not in RELATIONS["held_out"]:
            keys = [starter_keys[triple["p"]]] if triple["p"] in starter_keys else []
            for key in (*keys, get_relation_key(triple["p"])):
                builder.add_fact(triple["s_span"], key, triple["o_span"], 0.5 if key in keys else 1.0)
            contrasted = [source, *(_CORE_CONTRASTS if source == "core" else ())]
            yield replace(builder.example, exhaustive=[get_relation_key(triple["p"])], contrasted=contrasted)


_CORE_CONTRASTS = ("acquired", "partner_of", "competitor_of")


def read_tekgen(data_directory: Path) -> Iterator[Example]:
    """TekGen's labels were aligned by machine. Only those whose names the sentence contains are used."""
    for row in read_rows(data_directory / "text2kg-tekgen" / "train.jsonl"):
        builder = _SentenceBuilder("tekgen", row)
        for triple in row["triples"]:
            names = (re.sub(r" \(.*\)$|-\d\d-\d\d$|^01 January ", "", triple[side]).strip() for side in "so")
            subject, target = (compile_name(name).search(row["text"]) if name else None for name in names)
            if subject and target and subject.span() != target.span():
                builder.add_fact(list(subject.span()), get_relation_key(triple["p"]), list(target.span()))
        if keys := sorted({fact.predicate for fact in builder.example.facts}):
            yield replace(builder.example, exhaustive=keys, contrasted=["tekgen"])


def read_redocred(data_directory: Path) -> Iterator[Example]:
    """Read the test split, which is not used to measure. Facts across sentences count only for its first entity."""
    for row in read_rows(data_directory / "redocred" / "test.jsonl.gz"):
        aliases = [[_detokenize(name) for name in entity["names"]] for entity in row["entities"]]
        classes = [_REDOCRED_CLASSES.get(entity["type"]) for entity in row["entities"]]
        labels = []
        for triple in row["triples"]:
            ends = triple["s_entity"], triple["o_entity"]
            is_optional = not triple["same_sentence"] and 0 not in ends
            for key in filter(None, (get_relation_key(triple["p"]), RELATIONS["wikidata"].get(triple["p"]))):
                s, key, o = orient_triple(ends[0], key, ends[1])
                labels.append(Label(aliases[s][0], key, aliases[o][0], classes[s], classes[o], is_optional))
        text = LabelledText(row["id"], "redocred", _detokenize(row["text"]), labels, aliases=aliases)
        for example in build_examples(text, "redocred", ["redocred", *_REDOCRED_EXHAUSTIVE]):
            yield replace(example, facts=[fact._replace(weight=0.5, is_ended=None) for fact in example.facts])


_REDOCRED_EXHAUSTIVE = (
    *("born_in", "died_in", "birth_date", "death_date", "spouse_of", "child_of", "studied_at", "founded"),
    *("headquartered_in", "affiliated_with", "subsidiary_of"),
)


def _detokenize(text: str) -> str:
    return re.sub(r" (?=[,.;:)%]|'s\b)|(?<=[($]) | (?=- )|(?<= -) ", "", text.replace("\n", " "))
