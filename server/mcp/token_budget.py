"""Token budgets, and the search for the fullest result that fits one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import orjson

from server.mcp.results import Json

BYTES_PER_TOKEN = 8
MAX_REPLY_TOKENS = 20_000
"""The budget of a tool that has no smaller default. Clients truncate a reply at 25,000 tokens."""
_MAX_INTERPOLATIONS = 5
_SEGMENT_BOUNDARY = re.compile(rb',"(?=[a-z])')
"""The start of a JSON key. The tokenizer's pre-tokenization always splits there, so segments' counts add up exactly."""


def encode_json(value: Any) -> bytes:
    """Serialize `value` as it is sent to the client."""
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)


def count_tokens(text: str) -> int:
    return len(_load_tokenizer().encode_ordinary(text))


def bound_json_tokens(payload: bytes, limit: int) -> int:
    """Return the token count of `payload`, or an upper bound on it that is at most `limit`.

    Rows repeat most of their keys and values, so each distinct segment is tokenized once. The segments that occur once
    are not tokenized at all if they fit at one token a byte.
    """
    segments_by_frequency = defaultdict(list)
    *segments, last_segment = _SEGMENT_BOUNDARY.split(payload)
    for segment, frequency in Counter(segments[1:]).items():
        segments_by_frequency[frequency].append(segment)
    unique_text = b',"'.join([*segments[:1], *segments_by_frequency.pop(1, ()), last_segment])
    repeated_token_count = sum(
        frequency * count_tokens(b',"'.join([*group, b""]).decode())
        for frequency, group in segments_by_frequency.items()
    )
    if repeated_token_count + len(unique_text) <= limit:
        return repeated_token_count + len(unique_text)
    return repeated_token_count + count_tokens(unique_text.decode())


@dataclass(frozen=True, slots=True)
class TokenBudget:
    max_tokens: int
    envelope: Json
    """Fields that the protocol adds to every result. They count against the budget."""

    def measure_usage(self, result: Json) -> float:
        """Return the fraction of the budget that `result` uses, estimated from bytes if they show whether it fits."""
        payload = encode_json(self.envelope | result)
        if len(payload) > self.max_tokens * BYTES_PER_TOKEN:
            return len(payload) / (self.max_tokens * BYTES_PER_TOKEN)
        if len(payload) <= self.max_tokens:
            return len(payload) / self.max_tokens
        return bound_json_tokens(payload, self.max_tokens) / self.max_tokens

    def fit_result(self, build_result: Callable[[int], Json], min_count: int, max_count: int) -> Json | None:
        """Return the result for the highest count that fits, or None if `min_count` does not fit.

        Counting tokens can take longer than the query. Rows are usually of similar size, so the first attempts
        interpolate, and only later ones bisect.
        """
        best, attempt_count = None, 0
        # The last page needs no cursor, so it may fit where a shorter one would not, and is tried first.
        count = max_count = min(max_count, self.max_tokens * BYTES_PER_TOKEN)
        while min_count <= max_count:
            result = build_result(count)
            usage = self.measure_usage(result)
            if usage <= 1:
                best, min_count = result, count + 1
            else:
                max_count = count - 1
            attempt_count += 1
            if attempt_count <= _MAX_INTERPOLATIONS:
                count = max(min_count, min(int(count / usage), max_count))
            else:
                count = (min_count + max_count) // 2
        return best


@cache
def _load_tokenizer() -> Any:
    return import_module("bpe_openai").get_encoding("o200k_base")  # 140 MB, so loaded lazily
