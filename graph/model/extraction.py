"""Input and output types of extraction: the context, and facts not yet queued as proposals."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graph.errors import InvalidInputError
from graph.model.literals import Qualifiers, Value
from graph.model.locale import DEFAULT_LOCALE, Locale
from graph.model.ontology import Ontology, Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.model.time_values import EndTime, TimeValue

type ProposalAction = Literal["add", "end", "correct"]
type Span = tuple[int, int]
"""Half-open character offsets into the input text."""


def validate_action(action: ProposalAction, predicate: Predicate) -> None:
    """Reject an "end" action on a predicate that is not a state: recording it would assert that the event occurred."""
    if action == "end" and predicate.temporal != "state":
        raise InvalidInputError(
            f"Only a state can end, and the temporal type of {predicate.key} is {predicate.temporal}. "
            "Correct or retract the fact instead."
        )


@dataclass(frozen=True)
class EntityMention:
    """An entity mention, with pronouns resolved. `span` is None if the name is not in the text."""

    name: str
    class_key: str | None = None
    span: Span | None = None


@dataclass(frozen=True)
class LiteralMention:
    """A literal value and its source text."""

    value: Value
    source_text: str
    span: Span | None = None


class DateInterpretation(NamedTuple):
    """The parts of a statement that depend on the date order. `value` is None if the object is an entity."""

    action: ProposalAction
    valid_from: TimeValue | None
    valid_to: EndTime
    value: Value | None


@dataclass(frozen=True)
class ExtractedFact:
    action: ProposalAction
    subject: EntityMention
    predicate: str
    """An ontology key or, if `inferred`, a key derived from the sentence's wording."""
    object: EntityMention | LiteralMention
    sentence: Span
    confidence: float
    inferred: bool = False
    qualifiers: Qualifiers = field(default_factory=dict)
    valid_from: TimeValue | None = None
    valid_to: EndTime = None
    time_spans: tuple[Span, ...] = ()
    pattern: str | None = None
    """The extraction pattern that produced this fact, without names. Reviewer feedback is keyed by it."""
    swapped: bool = False
    """Whether reviewer feedback swapped the pattern's subject and object."""
    by_agent: bool = False
    """Whether the calling agent supplied the fact, instead of the extraction pipeline."""
    extractor: str = "local"
    """The source of a fact that is not `by_agent`: local, llm or user."""
    day_first_interpretation: DateInterpretation | None = None
    """Set if the fact has a date such as 6/3/2024 whose order is unknown. The other fields are read month first."""


@dataclass(frozen=True)
class PatternFeedback:
    """Reviewers' decisions in one knowledge base about an extraction pattern and its default predicate."""

    confirmed_count: int = 0
    rejected_count: int = 0
    predicate: str | None = None
    """The predicate that the latest reviewer substituted."""
    swapped: bool = False
    """Whether that reviewer also swapped subject and object."""


@dataclass(frozen=True)
class ExtractionContext:
    ontology: Ontology = STARTER_ONTOLOGY
    get_known_classes: Callable[[Collection[str]], Mapping[str, str | None]] = lambda names: {}
    """Maps the given folded names that exist in the knowledge base to their classes. Called once per text."""
    speaker: str | None = None
    """The referent of "I"."""
    own_entity: str | None = None
    """The referent of "we"."""
    get_pattern_feedback: Callable[[Collection[str]], Mapping[str, PatternFeedback]] = lambda patterns: {}
    """Returns the review feedback for the given patterns. Called at most once per text."""
    locale: Locale = DEFAULT_LOCALE
