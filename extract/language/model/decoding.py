"""Turn the network's logits for one window into mentions and scored pairs. Training and inference share this module."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extract.language.markdown.plain_text import Span
from extract.language.model import features
from extract.language.model.features import Features
from extract.language.model.windows import Window

type FloatArray = NDArray[np.float32]

MAX_MENTION_COUNT = 56
MIN_PAIR_LOGIT = -4.6
MAX_PAIR_COUNT = 200
OWN_ENTITY_TOKEN = 1


class Mention(NamedTuple):
    span: Span | None
    """Offsets into the plain text, or None for the implied "we"."""
    logit: float
    class_probabilities: Sequence[float]
    """In the order of `features.CLASSES`."""


class ScoredPair(NamedTuple):
    subject: int
    """An index into `WindowPrediction.mentions`, as is `object`."""
    predicate: str
    object: int
    logit: float
    ended_logit: float


class WindowPrediction(NamedTuple):
    mentions: list[Mention]
    pairs: list[ScoredPair]


def select_spans(span_logits: FloatArray) -> NDArray[np.int64]:
    """Return the first and last token of the likeliest mentions. The first row is the implied "we"."""
    spans = np.argwhere(span_logits > features.MIN_MENTION_LOGIT)
    spans = spans[spans[:, 0] > OWN_ENTITY_TOKEN]
    likeliest = np.argsort(-span_logits[spans[:, 0], spans[:, 1]], kind="stable")[: MAX_MENTION_COUNT - 1]
    return np.concatenate([[[OWN_ENTITY_TOKEN, OWN_ENTITY_TOKEN]], spans[likeliest]]).astype(np.int64)


def get_readable_pairs(columns: NDArray[np.int64], spans: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the pairs of `spans` that do not overlap and are not both in the window's context."""
    is_context = columns[spans[:, 0], features.ROLE] % 2 == 0
    precedes = spans[:, None, 1] < spans[None, :, 0]
    is_readable: NDArray[np.bool_] = (precedes | precedes.T) & ~(is_context[:, None] & is_context[None, :])
    return is_readable


def decode_window(
    window: Window,
    encoded: Features,
    span_logits: FloatArray,
    spans: NDArray[np.int64],
    pair_outputs: Sequence[FloatArray],
    predicates: Sequence[str],
) -> WindowPrediction:
    """Decode `pair_outputs`: the class, "stated" and "ended" logits that the pair head gave for `spans`."""
    class_logits, stated, ended = pair_outputs
    odds = np.exp(class_logits - class_logits.max(-1, keepdims=True))
    probabilities = (odds / odds.sum(-1, keepdims=True)).astype(float).round(2).tolist()
    mentions = [
        Mention(
            window.to_text_span((encoded.offsets[first][0], encoded.offsets[last][1])),
            round(float(span_logits[first, last]), 2),
            class_probabilities,
        )
        for (first, last), class_probabilities in zip(spans.tolist(), probabilities, strict=True)
    ]
    cells = np.argwhere((stated > MIN_PAIR_LOGIT) & get_readable_pairs(encoded.columns, spans)[..., None])
    cells = cells[np.argsort(-stated[tuple(cells.T)], kind="stable")[:MAX_PAIR_COUNT]]
    pairs = [
        ScoredPair(s, predicates[p], o, round(float(stated[s, o, p]), 2), round(float(ended[s, o, p]), 2))
        for s, o, p in cells.tolist()
    ]
    return WindowPrediction(mentions, pairs)
