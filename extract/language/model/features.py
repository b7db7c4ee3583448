"""Turn a window or a predicate into the encoder's integer inputs. Training and inference share this module."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from extract.language.model.windows import ROLES, Window

MAX_TOKEN_COUNT = 448
MAX_PREDICATE_TOKEN_COUNT = 32
MAX_PHRASE_COUNT = 3
MIN_MENTION_LOGIT = -3.5
"""A span with a lower logit is not paired with any other."""

CLASSES = (
    *("person", "organization", "team", "software", "product", "project", "place", "event", "incident", "decision"),
    *("topic", "value"),
)
"""The labels of the mention classifier: the starter classes, and `value` for the object of an attribute."""

TOKEN_ID, SHAPE, ROLE, SEGMENT, IS_WORD_START, IS_WORD_END = range(6)
"""The columns of `Features.columns`."""
SHAPE_COUNT = 16
ROLE_COUNT = 2 * len(ROLES) + 1


@dataclass(frozen=True)
class Features:
    columns: NDArray[np.int64]
    """One row for each token. Shape and role 0 belong to special tokens and to a predicate's description."""
    offsets: list[tuple[int, int]]
    """Each token's span in the window's text."""


def encode_window(tokenizer: Tokenizer, window: Window) -> Features:
    encoding = tokenizer.encode(window.text)
    token_ids, offsets = encoding.ids, encoding.offsets
    offsets = offsets[: min(len(offsets), MAX_TOKEN_COUNT) - 1]
    text, rows, segment_index = f"{window.text}\n", [(token_ids[0], 0, 0, 0, 0, 0)], 0
    for token_id, (start, end) in zip(token_ids[1:], offsets[1:], strict=False):
        while segment_index + 1 < len(window.segments) and window.segments[segment_index + 1].start <= start:
            segment_index += 1
        segment = window.segments[segment_index]
        is_word_start = start < end and not (text[start - 1].isalnum() and text[start].isalnum())
        is_word_end = start < end and not (text[end - 1].isalnum() and text[end].isalnum())
        role = 1 + 2 * segment.role + segment.is_context
        rows.append((token_id, _get_shape(text, start, end), role, segment_index, is_word_start, is_word_end))
    rows.append((token_ids[-1], 0, 0, segment_index, 0, 0))
    return Features(np.array(rows, np.int64), [*offsets, (0, 0)])


def _get_shape(text: str, start: int, end: int) -> int:
    """Encode the letter case and the preceding whitespace, both of which the tokenizer discards."""
    token = text[start:end]
    if token.islower():
        letter_case = 0
    elif token.isupper():
        letter_case = 1
    elif token.istitle():
        letter_case = 2
    else:
        letter_case = 3 if token != token.lower() else 4
    spacing = 0 if text[start - 1] == "\n" else 1 if text[start - 1].isspace() else 2
    return 1 + 3 * letter_case + spacing


def describe_predicate(label: str, phrases: Sequence[str]) -> str:
    """Return the text from which the encoder computes a predicate's vector."""
    return "; ".join([label, *[phrase for phrase in phrases if phrase != label][:MAX_PHRASE_COUNT]])


def encode_predicate(tokenizer: Tokenizer, description: str) -> NDArray[np.int64]:
    token_ids = tokenizer.encode(description).ids
    token_ids = [*token_ids[:-1][: MAX_PREDICATE_TOKEN_COUNT - 1], token_ids[-1]]
    columns = np.zeros((len(token_ids), IS_WORD_END + 1), np.int64)
    columns[:, TOKEN_ID] = token_ids
    return columns


def load_tokenizer(path: str) -> Tokenizer:
    """Load a `tokenizer.json`, without the padding and the truncation that it may configure."""
    tokenizer: Tokenizer = Tokenizer.from_file(path)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
