"""Parse one period with the registered rules.

A prefix rule applies to the period after it: "the end of" "next month".
"""

import re
from collections.abc import Callable

from extract.temporal.periods import Anchor, Period

type Match = re.Match[str]
type PeriodRule = Callable[[Match, Anchor], Period | None]
type PrefixRule = Callable[[Match, Period, Anchor], Period | None]

_PERIOD_RULES: list[tuple[re.Pattern[str], PeriodRule]] = []
_PREFIX_RULES: list[tuple[re.Pattern[str], PrefixRule]] = []
MAX_DEPTH = 3


def parse_period_at(text: str, offset: int, anchor: Anchor, depth: int = 0) -> tuple[Period, int] | None:
    """Return the longest period that starts at `offset` in the lowercase `text`, and its end offset."""
    candidates: list[tuple[Period | None, int]] = []
    for pattern, period_rule in _PERIOD_RULES:
        if match := pattern.match(text, offset):
            candidates.append((_try_build_period(period_rule, match, anchor), match.end()))
    if depth < MAX_DEPTH:
        for pattern, prefix_rule in _PREFIX_RULES:
            match = pattern.match(text, offset)
            if match and (inner_result := parse_period_at(text, match.end(), anchor, depth + 1)):
                candidates.append((_try_build_period(prefix_rule, match, inner_result[0], anchor), inner_result[1]))
    return max(((period, end) for period, end in candidates if period), key=lambda pair: pair[1], default=None)


def _try_build_period(build: Callable[..., Period | None], *arguments: object) -> Period | None:
    try:
        return build(*arguments)
    except ValueError, OverflowError:  # 31 April, month 32, or past the year 9999
        return None


def register_period_rule(*patterns: str) -> Callable[[PeriodRule], PeriodRule]:
    def register_rule(build: PeriodRule) -> PeriodRule:
        _PERIOD_RULES.extend((re.compile(pattern + r"(?!\w)", re.ASCII), build) for pattern in patterns)
        return build

    return register_rule


def register_prefix_rule(pattern: str) -> Callable[[PrefixRule], PrefixRule]:
    def register_rule(build: PrefixRule) -> PrefixRule:
        _PREFIX_RULES.append((re.compile(pattern, re.ASCII), build))
        return build

    return register_rule
