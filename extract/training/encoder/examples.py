"""The training set as the encoder sees it, and its file format."""

import json
import lzma
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from extract.language.model.windows import Segment, Window

FOLD_COUNT = 4
NO_FOLD = -1
"""The fold of an example that every model trains on."""
NO_CLASS = -100


class GoldMention(NamedTuple):
    start: int
    end: int
    entity: int
    """Mentions of one entity share this number."""
    class_index: int


class GoldFact(NamedTuple):
    subject: int
    """An index into `Example.mentions`, as is `object`."""
    predicate: str
    object: int
    weight: float
    is_ended: bool | None


@dataclass
class Example:
    source: str
    text_id: str
    fold: int
    window: Window
    mentions: list[GoldMention]
    """The first is the implied "we"."""
    facts: list[GoldFact]
    ignored: list[tuple[int, str, int]] = field(default_factory=list)
    """(entity, predicate, entity): true, so no other pair of their mentions is a negative."""
    exhaustive: list[str] = field(default_factory=list)
    """The predicates, or groups of them, for which every unlabelled pair is a negative."""
    contrasted: list[str] = field(default_factory=list)
    """Those for which only the pairs in `facts` are negatives, in either order."""


@dataclass
class TrainingSet:
    examples: list[Example]
    wordings: dict[str, list[str]]
    """Each predicate's label, followed by its phrases."""
    groups: dict[str, list[str]]
    """Named lists of predicates. Predictions are made for the group `starter`."""


def write_training_set(training_set: TrainingSet, path: Path) -> None:
    path.write_bytes(lzma.compress(json.dumps(asdict(training_set)).encode(), preset=2))


def read_training_set(path: Path) -> TrainingSet:
    stored = json.loads(lzma.decompress(path.read_bytes()))
    return TrainingSet([_parse_example(row) for row in stored["examples"]], stored["wordings"], stored["groups"])


def _parse_example(row: dict[str, Any]) -> Example:
    row["window"] = Window(row["window"]["text"], [Segment(*segment) for segment in row["window"]["segments"]])
    row["mentions"] = [GoldMention(*mention) for mention in row["mentions"]]
    row["facts"] = [GoldFact(*fact) for fact in row["facts"]]
    return Example(**row)
