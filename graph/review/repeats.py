"""Folding proposals that repeat one statement, with equal or less detail, into one review item."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from graph.model.time_values import serialize_time
from graph.review.proposals import EntityReference, Proposal, Statement
from graph.text import fold_text


@dataclass(frozen=True)
class ReviewItem:
    """One card. A decision applies to `proposal` and its `repeats`, and each keeps its own dates and quotes."""

    proposal: Proposal
    repeats: list[Proposal] = field(default_factory=list)

    @property
    def proposals(self) -> list[Proposal]:
        return [self.proposal, *self.repeats]


def fold_repeats(proposals: Iterable[Proposal]) -> list[ReviewItem]:
    """Group `proposals` under the most detailed statement that implies them, in order of first occurrence."""
    indexes = {proposal.id: (index, proposal) for index, proposal in enumerate(proposals)}
    items_by_key: dict[object, list[ReviewItem]] = {}
    for _, proposal in sorted(indexes.values(), key=lambda pair: (-_measure_detail(pair[1].statement), pair[1].id)):
        items = items_by_key.setdefault(_get_fold_key(proposal), [])
        if item := next((item for item in items if _implies(item.proposal.statement, proposal.statement)), None):
            item.repeats.append(proposal)
        else:
            items.append(ReviewItem(proposal))
    all_items = [item for items in items_by_key.values() for item in items]
    return sorted(all_items, key=lambda item: min(indexes[proposal.id][0] for proposal in item.proposals))


def _get_fold_key(proposal: Proposal) -> object:
    statement = proposal.statement
    # Each correction retracts a fact, and each ambiguous date needs its own choice.
    if statement.action == "correct" or statement.day_first_interpretation:
        return proposal.id
    subject, object = (
        (fold_text(argument.name), argument.entity_id) if isinstance(argument, EntityReference) else argument.value
        for argument in (statement.subject, statement.object)
    )
    return proposal.status, statement.action, subject, statement.predicate, object


def _get_times(statement: Statement) -> tuple[str, str]:
    return serialize_time(statement.valid_from) or "", serialize_time(statement.valid_to) or ""


def _measure_detail(statement: Statement) -> int:
    return len("".join(_get_times(statement))) + len(statement.qualifiers)


def _implies(statement: Statement, other: Statement) -> bool:
    """Return whether `other` states nothing beyond `statement`, given that their triples are equal."""
    (start, end), (other_start, other_end) = _get_times(statement), _get_times(other)
    return (
        start.startswith(other_start)
        and end.startswith(other_end)
        and bool(end) == bool(other_end)  # a statement without an end claims that the fact still holds
        and other.qualifiers.items() <= statement.qualifiers.items()
    )
