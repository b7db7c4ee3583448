"""The premises and conclusions of rules. This module does not access the database."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from graph.model.facts import ALWAYS, UNDATED, TimeRange, Triple
from graph.model.time_values import EARLIEST, LATEST, UNKNOWN, parse_time_value

DEFAULT_MAX_CONCLUSIONS = 100_000
"""The conclusion limit of each rule, unless a user changes it. Only this value grows with the knowledge base."""
DEFAULT_CONCLUSIONS_PER_FACT = 32
"""The growth of the default limit. The closure of a hierarchy with this average depth is within it at any size."""


class RuleVersion(NamedTuple):
    """One version of one rule."""

    id: int
    number: int
    name: str
    max_conclusions: int


class RuleLimitError(Exception):
    """A rule exceeded a limit and must be stopped. The message is shown to users."""


@dataclass(slots=True, eq=False)
class Statement:
    """A fact, a derivation, or an entity's asserted class. The last has the entity's id."""

    id: int
    triple: Triple
    holds: TimeRange = ALWAYS
    valid_from: str | None = None
    valid_to: str | None = None
    confidence: float = 1.0
    rule_id: int = 0
    """0 unless the statement is a derivation."""
    rule_version: int = 0
    depth: int = 0
    premise_ids: tuple[int, ...] = ()
    premises: Sequence[Statement] = ()
    """Set only on a derivation that is not stored yet."""
    is_current: bool = True

    @property
    def proof_key(self) -> tuple[Any, ...]:
        """Return the identity of a derivation: two with equal keys are the same derivation."""
        return self.rule_id, self.rule_version, self.triple, self.premise_ids


def build_derivation(rule: RuleVersion, triple: Triple, premises: Sequence[Statement]) -> Statement | None:
    """Derive `triple` over the premises' common range, with their lowest confidence; None if the range is empty."""
    (since, until), confidence, depth, has_undated_premise = ALWAYS, inf, 0, False
    for premise in premises:
        confidence, depth = min(confidence, premise.confidence), max(depth, premise.depth)
        if premise.holds == UNDATED:
            has_undated_premise = True
        else:
            since, until = max(since, premise.holds[0]), min(until, premise.holds[1])
    if since >= until:
        return None
    if len(premises) == 1:
        holds, valid_from, valid_to = premises[0].holds, premises[0].valid_from, premises[0].valid_to
    elif has_undated_premise:
        holds, valid_from, valid_to = UNDATED, None, UNKNOWN if any(p.valid_to == UNKNOWN for p in premises) else None
    else:
        holds = since, until
        valid_from = (
            _select_finest_time([p.valid_from for p in premises if p.holds[0] == since]) if since > EARLIEST else None
        )
        valid_to = (
            _select_finest_time([p.valid_to for p in premises if p.holds[1] == until]) if until < LATEST else None
        )
    premise_ids = tuple([premise.id for premise in premises])
    return Statement(
        0, triple, holds, valid_from, valid_to, confidence, rule.id, rule.number, depth + 1, premise_ids, premises
    )


def is_subrange(inner: TimeRange, outer: TimeRange) -> bool:
    return inner == UNDATED or (outer[0] <= inner[0] and inner[1] <= outer[1])


def is_range_covered(holds: TimeRange, ranges: Iterable[TimeRange]) -> bool:
    """Return whether the union of `ranges` contains `holds`. Any range covers an undated `holds`."""
    covered_until = holds[0]
    for since, until in sorted(ranges):
        if holds == UNDATED or since <= covered_until < until:
            covered_until = max(covered_until, until)
            if covered_until >= holds[1]:
                return True
    return False


def _select_finest_time(times: list[str | None]) -> str | None:
    if len(times) == 1:
        return times[0]
    return max(
        filter(None, times),
        key=lambda time: (-1 if time == UNKNOWN else parse_time_value(time).precision_rank, time),
        default=None,
    )
