"""Proposals: their statements, quotes and storage."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Final, Literal, LiteralString

from graph.ledger.transaction import WriteTransaction
from graph.model.extraction import DateInterpretation, EntityMention, ExtractedFact, LiteralMention, ProposalAction
from graph.model.ids import IdCodec
from graph.model.literals import Qualifiers, Value, deserialize_qualifiers
from graph.model.locale import DateOrder
from graph.model.time_values import (
    EndTime,
    TimeValue,
    format_valid_time,
    parse_end_time,
    parse_optional_time,
    serialize_time,
    serialize_valid_time,
)
from graph.text import fold_text

type ProposalStatus = Literal["pending", "support", "confirmed", "rejected", "withdrawn"]

NEW_ENTITY_ID: Final = 0
DECIDED_STATUSES = ("confirmed", "rejected")


@dataclass(frozen=True)
class EntityReference:
    name: str
    class_key: str | None = None
    entity_id: int | None = None
    """The reviewer's choice, or `NEW_ENTITY_ID`. If None, the name is resolved at confirmation."""


@dataclass(frozen=True)
class Statement:
    action: ProposalAction
    subject: EntityReference
    predicate: str
    object: EntityReference | LiteralMention
    inferred: bool = False
    qualifiers: Qualifiers = field(default_factory=dict)
    valid_from: TimeValue | None = None
    valid_to: EndTime = None
    day_first_interpretation: DateInterpretation | None = None
    """Set until a reviewer selects the order of a date such as 6/3/2024. The other fields are read month first."""

    @classmethod
    def from_extracted_fact(cls, extracted_fact: ExtractedFact) -> Statement:
        object: EntityReference | LiteralMention
        if isinstance(extracted_fact.object, EntityMention):
            object = EntityReference(extracted_fact.object.name, extracted_fact.object.class_key)
        else:
            object = LiteralMention(extracted_fact.object.value, extracted_fact.object.source_text)
        subject = EntityReference(extracted_fact.subject.name, extracted_fact.subject.class_key)
        return cls(
            extracted_fact.action, subject, extracted_fact.predicate, object, extracted_fact.inferred,
            extracted_fact.qualifiers, extracted_fact.valid_from, extracted_fact.valid_to,
            extracted_fact.day_first_interpretation,
        )  # fmt: skip

    @property
    def entity_references(self) -> list[EntityReference]:
        """Return the subject, and the object unless it is a literal."""
        return [self.subject, self.object] if isinstance(self.object, EntityReference) else [self.subject]

    @property
    def object_text(self) -> str:
        return self.object.name if isinstance(self.object, EntityReference) else self.object.source_text

    @property
    def date_interpretations(self) -> dict[DateOrder, Statement]:
        """Return the statement in each date order, or nothing if its dates are unambiguous."""
        if not (interpretation := self.day_first_interpretation):
            return {}
        month_first = replace(self, day_first_interpretation=None)
        day_first = replace(
            month_first, action=interpretation.action, valid_from=interpretation.valid_from,
            valid_to=interpretation.valid_to,
            object=LiteralMention(interpretation.value, self.object_text) if interpretation.value else self.object,
        )  # fmt: skip
        return {"dmy": day_first, "mdy": month_first}

    def format_valid_time(self, temporal: str) -> str:
        texts = (
            format_valid_time(
                serialize_time(interpretation.valid_from), serialize_time(interpretation.valid_to), temporal
            )
            for interpretation in self.date_interpretations.values() or [self]
        )
        return " or ".join(dict.fromkeys(texts))

    def format_dates(self) -> str:
        """Format the dates with month names, so that a reviewer can tell two readings apart."""
        value = self.object.value if isinstance(self.object, LiteralMention) else None
        times = (
            parse_optional_time(value.text if value and value.datatype == "date" else None),
            self.valid_from,
            self.valid_to,
        )
        return " – ".join(
            f"{time.start.day} {time.start:%B %Y}" if time.precision == "day" else time.text
            for time in times
            if isinstance(time, TimeValue)
        )

    def compute_fingerprint(self) -> bytes:
        object = fold_text(self.object.name) if isinstance(self.object, EntityReference) else self.object.value
        qualifiers = sorted((key, fold_text(str(value))) for key, value in self.qualifiers.items())
        times = serialize_time(self.valid_from), serialize_time(self.valid_to)
        components = [self.action, fold_text(self.subject.name), self.predicate, object, qualifiers, times]
        if self.day_first_interpretation:
            components.append(_serialize_interpretation(self.day_first_interpretation))
        return hashlib.sha256(json.dumps(components).encode()).digest()[:16]

    def to_json(self) -> dict[str, Any]:
        interpretations = {
            order: interpretation.to_json() for order, interpretation in self.date_interpretations.items()
        }
        return {
            "action": self.action,
            "subject": self.subject.name,
            "predicate": self.predicate,
            "object": self.object_text,
            "object_value": self.object.value.to_json() if isinstance(self.object, LiteralMention) else None,
            "inferred": self.inferred,
            "qualifiers": {key: value.to_json() if value.unit else value.raw for key, value in self.qualifiers.items()},
            **serialize_valid_time(serialize_time(self.valid_from), serialize_time(self.valid_to)),
            **({"date_interpretations": interpretations} if interpretations else {}),
        }


@dataclass(frozen=True)
class Quote:
    document_id: int
    version: int
    start: int
    sentence: str
    spans: Sequence[tuple[str, int, int]]
    """Each span is a role (subject, object or time) and offsets within `sentence`."""
    document_date: str | None
    recorded_at: datetime
    user_email: str | None
    """The email address of the user who submitted the text; None for an operator."""
    token_name: str | None
    path: str
    kind: str

    def to_json(self, ids: IdCodec) -> dict[str, Any]:
        return {
            "document_id": ids.encode("document", self.document_id),
            "version": self.version,
            "start": self.start,
            "sentence": self.sentence,
            "spans": self.spans,
            "dated": self.document_date,
            "recorded_at": self.recorded_at,
            "person": self.user_email,
            "agent": self.token_name,
            "path": self.path,
            "kind": self.kind,
        }


@dataclass(frozen=True)
class Proposal:
    id: int
    status: ProposalStatus
    statement: Statement
    confidence: float
    fingerprint: bytes
    pattern: str | None = None
    swapped: bool = False
    edited: bool = False
    by_agent: bool = False
    unquoted: bool = False
    """Whether the agent supplied an entity name that does not occur in the sentence."""
    recorded_at: datetime | None = None
    """The transaction time of this version."""
    quotes: Sequence[Quote] = ()
    extractor: str = "local"
    """What first proposed it: local, llm, agent or user."""

    @property
    def differs_from_pattern(self) -> bool:
        """Return whether the predicate or direction differs from the extraction pattern's own."""
        return bool(self.pattern and (self.swapped or parse_pattern(self.pattern)[0] != self.statement.predicate))

    @property
    def follows_edit(self) -> bool:
        """Return whether the extractor rewrote this proposal after a reviewer's edit of an earlier one."""
        return self.differs_from_pattern and not (self.edited or self.by_agent)

    @classmethod
    def from_row(cls, row: Any, quotes: Sequence[Quote] = ()) -> Proposal:
        object: EntityReference | LiteralMention = EntityReference(row.object_name, row.object_class, row.object_id)
        if row.value is not None:
            object = LiteralMention(Value(row.value, row.datatype, row.unit), row.object_name)
        statement = Statement(
            row.action, EntityReference(row.subject_name, row.subject_class, row.subject_id), row.predicate, object,
            row.inferred, deserialize_qualifiers(row.qualifiers), parse_optional_time(row.valid_from),
            parse_end_time(row.valid_to),
            row.day_first_interpretation and _deserialize_interpretation(*row.day_first_interpretation),
        )  # fmt: skip
        return cls(
            row.id, row.status, statement, row.confidence, row.fingerprint, row.pattern, row.swapped,
            row.edited, row.by_agent, row.unquoted, row.recorded_at, quotes,
            row.extractor or ("agent" if row.by_agent else "local"),
        )  # fmt: skip

    def to_json(self, ids: IdCodec) -> dict[str, Any]:
        result = {"id": ids.encode("proposal", self.id), "status": self.status, **self.statement.to_json()}
        result |= {"confidence": round(self.confidence, 3), "by_agent": self.by_agent, "unquoted": self.unquoted}
        result["extractor"] = self.extractor
        if self.quotes:
            quote = self.quotes[0]
            result |= {"sentence": quote.sentence, "document_id": ids.encode("document", quote.document_id)}
            result |= {"person": quote.user_email, "agent": quote.token_name}
        return result


def parse_pattern(pattern: str) -> tuple[str, str]:
    """Return the default predicate and the phrase of an extraction pattern."""
    predicate, _, phrase = pattern.partition(": ")
    return predicate, phrase


def serialize_extracted_fact(extracted_fact: ExtractedFact) -> dict[str, Any]:
    return {
        **Statement.from_extracted_fact(extracted_fact).to_json(),
        "confidence": round(extracted_fact.confidence, 3),
    }


_COLUMNS: LiteralString = """
    id, status, action, subject_name, subject_folded, subject_class, subject_id, predicate, inferred,
    object_name, object_folded, object_class, object_id, value, datatype, unit, qualifiers, valid_from, valid_to,
    confidence, fingerprint, pattern, swapped, edited, by_agent, unquoted, extractor, day_first_interpretation"""


def store_proposals(tx: WriteTransaction, proposals: Sequence[Proposal]) -> None:
    """Insert new versions of `proposals` and invalidate the previous ones.

    A proposal can change once per transaction.
    """
    tx.invalidate_rows("proposals", [proposal.id for proposal in proposals if proposal.recorded_at])
    tx.insert_rows("proposals", _COLUMNS, [_proposal_to_row(proposal) for proposal in proposals])


def _proposal_to_row(proposal: Proposal) -> tuple[Any, ...]:
    statement, subject, object = proposal.statement, proposal.statement.subject, proposal.statement.object
    if isinstance(object, EntityReference):
        object_columns: tuple[Any, ...] = (fold_text(object.name), object.class_key, object.entity_id, None, None, None)
    else:
        object_columns = (None, None, None, *object.value)
    return (
        proposal.id, proposal.status, statement.action, subject.name, fold_text(subject.name), subject.class_key,
        subject.entity_id, statement.predicate, statement.inferred, statement.object_text, *object_columns,
        json.dumps(statement.qualifiers) if statement.qualifiers else None, serialize_time(statement.valid_from),
        serialize_time(statement.valid_to), proposal.confidence, proposal.fingerprint, proposal.pattern,
        proposal.swapped, proposal.edited, proposal.by_agent, proposal.unquoted, proposal.extractor,
        statement.day_first_interpretation and _serialize_interpretation(statement.day_first_interpretation),
    )  # fmt: skip


def _serialize_interpretation(interpretation: DateInterpretation) -> str:
    return json.dumps(
        [
            interpretation.action,
            serialize_time(interpretation.valid_from),
            serialize_time(interpretation.valid_to),
            interpretation.value,
        ]
    )


def _deserialize_interpretation(
    action: ProposalAction, start: str | None, end: str | None, value: list[Any] | None
) -> DateInterpretation:
    return DateInterpretation(action, parse_optional_time(start), parse_end_time(end), Value(*value) if value else None)
