"""Sample the examples of each step, and turn them into padded tensors."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor
from torch.utils.data import Dataset

from extract.language.model import features
from extract.language.model.windows import Window
from extract.training.encoder.augmentation import NameReplacer
from extract.training.encoder.examples import NO_CLASS, Example, TrainingSet

SOURCE_RATES = {
    "documents": 1.0, "notes": 1.0, "knowledgenet": 0.6, "redocred": 0.4, "tekgen": 0.35, "core": 0.25, "fewrel": 0.15,
    "templates": 0.3,
}  # fmt: skip
"""The share of each source that an epoch samples."""
FULLY_ANNOTATED_SOURCES = ("documents", "notes", "redocred", "templates")
SPARSELY_LABELLED_SOURCES = ("tekgen", "core", "fewrel")
MAX_BATCH_CHARACTERS = 20_000
MAX_BATCH_SIZE = 96
SAMPLED_PREDICATE_COUNT = 32

type Batch = dict[str, Tensor]


def plan_batches(examples: list[Example], epoch_count: int, seed: int) -> list[list[int]]:
    """Return the example indexes of every step. A batch holds windows of similar length."""
    rng, plan = random.Random(seed), []
    for epoch in range(epoch_count):
        # The last epochs favour the project's own labels, whose conventions the others do not quite share.
        public_rate = 1.0 if epoch < 0.75 * epoch_count else 0.5
        rates = {source: rate if rate == 1 else rate * public_rate for source, rate in SOURCE_RATES.items()}
        sampled = [index for index, example in enumerate(examples) if rng.random() < rates[example.source]]
        sampled.sort(key=lambda index: len(examples[index].window.text) * rng.uniform(0.85, 1.15))
        batches: list[list[int]] = [[]]
        for index in sampled:
            size = len(batches[-1])
            if size == MAX_BATCH_SIZE or size * len(examples[index].window.text) > MAX_BATCH_CHARACTERS:
                batches.append([])
            batches[-1].append(index)
        rng.shuffle(batches)
        plan += batches
    return plan


def pad_arrays(arrays: Sequence[NDArray[np.int64]], fill: int = 0) -> tuple[Tensor, Tensor]:
    """Stack `arrays` of different lengths. Return them and the mask of their real rows."""
    lengths = np.array([len(array) for array in arrays])
    padded = np.full((len(arrays), lengths.max(), *arrays[0].shape[1:]), fill, np.int64)
    for index, array in enumerate(arrays):
        padded[index, : len(array)] = array
    return torch.from_numpy(padded), torch.from_numpy(np.arange(lengths.max()) < lengths[:, None])


class BatchDataset(Dataset[Batch]):
    """The batches of a plan. Each depends only on its step, so a resumed run sees the same data."""

    def __init__(self, training_set: TrainingSet, tokenizer: Tokenizer, plan: list[list[int]], seed: int) -> None:
        self.training_set, self.tokenizer, self.plan, self.seed = training_set, tokenizer, plan, seed
        self.replacer = NameReplacer(training_set.examples)

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, step: int) -> Batch:
        rng = random.Random(self.seed * 1_000_003 + step)
        examples = [self._augment(self.training_set.examples[index], rng) for index in self.plan[step]]
        keys = {*self.training_set.groups["starter"], *(fact.predicate for e in examples for fact in e.facts)}
        keys |= set(rng.sample(sorted(self.training_set.wordings), SAMPLED_PREDICATE_COUNT))
        predicates = {key: index for index, key in enumerate(sorted(keys))}
        encoded = [features.encode_window(self.tokenizer, example.window) for example in examples]
        spans = [_align_mentions(example, window) for example, window in zip(examples, encoded, strict=True)]
        classes = [np.array([mention.class_index for mention in example.mentions]) for example in examples]
        descriptions = [features.encode_predicate(self.tokenizer, self._describe(key, rng)) for key in predicates]
        batch = self._build_targets(examples, predicates)
        batch["columns"], batch["mask"] = pad_arrays([window.columns for window in encoded])
        batch["predicate_columns"], batch["predicate_mask"] = pad_arrays(descriptions)
        batch["spans"], batch["classes"] = pad_arrays(spans)[0], pad_arrays(classes, NO_CLASS)[0]
        weights = [1.0 if example.source in FULLY_ANNOTATED_SOURCES else 0.15 for example in examples]
        return batch | {"non_mention_weights": torch.tensor(weights)}

    def _augment(self, example: Example, rng: random.Random) -> Example:
        if rng.random() < (1.0 if example.source == "templates" else 0.6):
            example = self.replacer.replace_names(example, rng)
        text = example.window.text
        if example.source == "notes" and text.isascii() and rng.random() < 0.04:
            return replace(example, window=Window(text.lower(), example.window.segments))
        return example

    def _describe(self, key: str, rng: random.Random) -> str:
        """Describe a predicate as inference does, or by other wordings, as a user's ontology might."""
        label, *phrases = self.training_set.wordings[key]
        if rng.random() < 0.65 or not phrases:
            return features.describe_predicate(label, phrases)
        others = rng.sample(phrases, min(rng.randrange(3), len(phrases)))
        return features.describe_predicate(label if rng.random() < 0.6 else rng.choice(phrases[:6]), others)

    def _build_targets(self, examples: list[Example], predicates: dict[str, int]) -> Batch:
        """List the cells (example, subject, object, predicate) whose target or weight is not the example's default."""

        def expand(names: list[str]) -> list[int]:
            keys = (key for name in names for key in self.training_set.groups.get(name, [name]))
            return [predicates[key] for key in keys if key in predicates]

        default_weights = np.zeros((len(examples), len(predicates)), np.float32)
        cells: dict[tuple[int, int, int, int], tuple[float, float, float]] = {}
        for row, example in enumerate(examples):
            default_weights[row, expand(example.exhaustive)] = 0.3 if example.source in SPARSELY_LABELLED_SOURCES else 1
            for fact in example.facts:
                for column in expand(example.contrasted):
                    cells[row, fact.subject, fact.object, column] = (0, 0.5, -1)
                    cells[row, fact.object, fact.subject, column] = (0, 0.5, -1)
            mention_indexes = defaultdict(list)
            for index, mention in enumerate(example.mentions):
                mention_indexes[mention.entity].append(index)
            for subject, key, target in example.ignored:
                pairs = ((s, o) for s in mention_indexes[subject] for o in mention_indexes[target])
                cells.update({(row, s, o, column): (0, 0, -1) for s, o in pairs for column in expand([key])})
            for fact in example.facts:
                ended = -1 if fact.is_ended is None else fact.is_ended
                if fact.weight:
                    cells[row, fact.subject, fact.object, predicates[fact.predicate]] = (1, fact.weight, ended)
        return {
            "default_weights": torch.from_numpy(default_weights),
            "cell_indexes": torch.tensor(list(cells), dtype=torch.int64).reshape(-1, 4),
            "cell_values": torch.tensor(list(cells.values()), dtype=torch.float32).reshape(-1, 3),
        }


def _align_mentions(example: Example, encoded: features.Features) -> NDArray[np.int64]:
    """Return each mention's first and last token, or (0, 0) if it is not on token boundaries."""
    tokens = [(index, start, end) for index, (start, end) in enumerate(encoded.offsets) if start < end]
    first_tokens = {start: index for index, start, _ in reversed(tokens)}
    last_tokens = {end: index for index, _, end in tokens}
    spans = [(first_tokens.get(mention.start), last_tokens.get(mention.end)) for mention in example.mentions]
    return np.array([(first, last) if first and last else (0, 0) for first, last in spans], np.int64)
