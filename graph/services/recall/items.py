"""The request and the results of a recall."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from graph.documents.passages import Passage
from graph.documents.queries import DocumentInfo
from graph.ledger.entities import Entity
from graph.model.ids import IdCodec
from graph.model.literals import Qualifiers
from graph.model.ontology import Predicate
from graph.model.question_time import QuestionTime
from graph.model.time_values import (
    TimeValue,
    format_valid_time,
    parse_optional_time,
    serialize_time,
    serialize_valid_time,
)
from graph.query.facts import Fact
from graph.review.proposals import EntityReference, Proposal

type FactStatus = Literal["current", "ended", "upcoming", "disputed", "unreviewed"]
type PeriodFinder = Callable[[str, TimeValue | None], list[tuple[datetime | None, datetime | None]]]
"""Returns the intervals that a text mentions, given the date of its document."""

DEFAULT_TOKEN_BUDGET = 2_000
SECTION_TITLES = {
    "conflicts": "Open conflicts",
    "deadlines": "Deadlines",
    "decisions": "Decisions",
    "changes": "Changes",
    "notes": "Notes and documents",
}
"""The sections of a briefing, in order."""
_TOKENS_PER_ITEM = 120


@dataclass(frozen=True)
class RecallRequest:
    text: str
    """The question, without its time expression. Empty for a briefing."""
    time: QuestionTime
    now: datetime
    """The valid time at which a fact is current."""
    find_periods: PeriodFinder
    entities: Sequence[Entity] = ()
    tags: Sequence[str] = ()
    category: str | None = None
    token_budget: int = DEFAULT_TOKEN_BUDGET
    """The approximate size of the reply, to which the number of candidates is proportional."""


@dataclass(eq=False, kw_only=True)
class AbstractItem:
    relevance: float = 0.0
    """Compares the items of one recall. It is not a probability."""
    logit: float | None = None
    """The cross-encoder's score, if the item was reranked."""
    display_index: int = 0
    """The position in reading order, which differs from the order in which items are selected."""
    section: str | None = None
    """The part of a briefing."""


@dataclass(eq=False, kw_only=True)
class RecalledFact(AbstractItem):
    """A fact, or a pending proposal if `status` is "unreviewed"."""

    id: int
    subject: str
    predicate: Predicate
    object: str
    qualifiers: Qualifiers
    valid_from: str | None
    valid_to: str | None
    status: FactStatus
    fact: Fact | None = None
    action: str = "add"
    document_id: int | None = None
    """The latest document that states it."""
    date: str | None = None
    """The date of that document or, without one, of the evidence."""
    ambiguous_time: str | None = None
    """Both readings of the valid time, if the proposal has a date such as 6/3/2024."""

    @classmethod
    def from_fact(cls, fact: Fact, now: datetime) -> RecalledFact:
        status: FactStatus = "disputed" if fact.conflicting_fact_ids else "current"
        if status == "current" and _is_upcoming(fact, now):
            status = "upcoming"
        return cls(
            id=fact.id, subject=fact.subject_name, predicate=fact.predicate, object=fact.object_text,
            qualifiers=fact.qualifiers, valid_from=fact.valid_from, valid_to=fact.valid_to,
            status="ended" if has_ended(fact, now) else status, fact=fact,
        )  # fmt: skip

    @classmethod
    def from_proposal(cls, proposal: Proposal, predicate: Predicate, document: DocumentInfo) -> RecalledFact:
        statement = proposal.statement
        objects = (
            each.object.name if isinstance(each.object, EntityReference) else str(each.object.value)
            for each in statement.date_interpretations.values() or [statement]
        )
        object = " or ".join(dict.fromkeys(objects))
        ambiguous_time = statement.format_valid_time(predicate.temporal) if statement.date_interpretations else None
        return cls(
            id=proposal.id, subject=statement.subject.name, predicate=predicate, object=object,
            qualifiers=statement.qualifiers, valid_from=serialize_time(statement.valid_from),
            valid_to=serialize_time(statement.valid_to), ambiguous_time=ambiguous_time,
            status="unreviewed", action=statement.action, document_id=document.id, date=document.document_date,
        )  # fmt: skip

    @property
    def id_kind(self) -> Literal["fact", "proposal"]:
        return "fact" if self.fact else "proposal"

    @property
    def time(self) -> TimeValue | None:
        """Return the latest time at which the fact was stated or began."""
        return max(filter(None, map(parse_optional_time, (self.date, self.valid_from))), default=None)

    @property
    def details_text(self) -> str:
        valid_time_text = self.ambiguous_time or format_valid_time(
            self.valid_from, self.valid_to, self.predicate.temporal
        )
        return "; ".join(
            filter(None, [*(f"{key}: {value}" for key, value in self.qualifiers.items()), valid_time_text])
        )

    def to_json(self, ids: IdCodec) -> dict[str, Any]:
        optional_fields = {
            "qualifiers": {key: str(value) for key, value in self.qualifiers.items()},
            "action": self.action != "add" and self.action,
            "ambiguous_date": self.ambiguous_time is not None,
            "document_id": ids.encode_optional("document", self.document_id),
            "date": strip_clock_time(self.date),
            "section": self.section,
        }
        return {
            "id": ids.encode(self.id_kind, self.id), "subject": self.subject, "predicate": self.predicate.key,
            "object": self.object, **serialize_valid_time(self.valid_from, self.valid_to), "status": self.status,
            **{name: value for name, value in optional_fields.items() if value},
        }  # fmt: skip


@dataclass(eq=False, kw_only=True)
class RecalledPassage(AbstractItem):
    """An excerpt of a passage."""

    passage: Passage
    document: DocumentInfo
    start: int
    """The character offset in the text of the document version."""
    text: str
    facts: list[RecalledFact] = field(default_factory=list)
    """The facts and pending proposals that quote it, except those that it states to have ended."""
    ended_facts: list[RecalledFact] = field(default_factory=list)
    """The facts that it states to have ended."""
    outdated: bool = False
    superseded_by: int | None = None
    terms: Collection[str] = ()
    """The terms of its text and headings, with each entity called what the question calls it."""
    topic_score: float = 0.0
    """Its similarity to the question and to the best answers, if it is later than one of them."""
    is_in_period: bool = False
    """Whether it is dated in, or mentions, the period of the question."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def time(self) -> TimeValue | None:
        return parse_optional_time(self.document.document_date)

    def to_json(self, ids: IdCodec) -> dict[str, Any]:
        optional_fields = {
            "superseded_by": ids.encode_optional("document", self.superseded_by),
            "web": self.document.kind == "web",
            "section": self.section,
        }
        return {
            "document_id": ids.encode("document", self.document.id), "text": self.text,
            "date": strip_clock_time(self.document.document_date), "outdated": self.outdated,
            **{name: value for name, value in optional_fields.items() if value},
        }  # fmt: skip


type RecalledItem = RecalledFact | RecalledPassage


@dataclass(frozen=True)
class RecallResult:
    items: list[RecalledItem]
    """In order of selection: a caller with a limit takes a prefix, and passes it to `sort_for_display`."""
    time: QuestionTime
    is_briefing: bool
    notes: list[str]
    """User-facing warnings about anything that degraded this recall."""


def estimate_token_budget(item_count: int) -> int:
    """Return the budget for a caller that limits the number of items instead."""
    return item_count * _TOKENS_PER_ITEM


def sort_for_display(items: Sequence[RecalledItem]) -> list[RecalledItem]:
    return sorted(items, key=lambda item: item.display_index)


def strip_clock_time(date: str | None) -> str | None:
    return date and date.partition("T")[0]


def has_ended(fact: Fact, now: datetime) -> bool:
    """Return whether the state `fact` no longer holds at `now`. An event does not end."""
    if fact.predicate.temporal != "state":
        return False
    return fact.holds_to <= now if fact.holds_to else fact.valid_to is not None and fact.undated


def _is_upcoming(fact: Fact, now: datetime) -> bool:
    """Return whether the state `fact` has a stated start after `now`."""
    return bool(fact.predicate.temporal == "state" and fact.valid_from and fact.holds_from and fact.holds_from > now)
