"""Recording and withdrawing observations. Facts change only when the affected triples are reconciled."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, LiteralString, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.timelines import row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple
from graph.model.literals import Qualifiers, Value, deserialize_qualifiers
from graph.model.time_values import (
    EndTime,
    TimeValue,
    parse_end_time,
    parse_optional_time,
    serialize_time,
)

_STATEMENT_COLUMNS: LiteralString = "predicate, value, datatype, unit, qualifiers, valid_from, valid_to, confidence"
_NO_VALUE = (None, None, None)

type StatementRow = tuple[Any, ...]
"""The stored columns of an observation other than its entities and source. Build one with `make_statement_row`."""
type FactFileRow = tuple[int, int, int | None, str | None, StatementRow]
"""A row of a fact file: line number, subject, object, quote and statement."""


class Source(NamedTuple):
    """The origin of an observation. Without a document, the author of the transaction entered it manually."""

    document_id: int | None = None
    version: int | None = None
    quote: str | None = None
    quote_start: int | None = None
    line: int | None = None
    proposal_id: int | None = None


@dataclass(slots=True)
class Observation:
    triple: Triple
    qualifiers: Qualifiers = field(default_factory=dict)
    valid_from: TimeValue | None = None
    valid_to: EndTime = None
    evidence_date: TimeValue | None = None
    """The source's own date, never the upload time."""
    confidence: float = 1.0
    source: Source = field(default_factory=Source)
    replaces: int | None = None


def record_observations(tx: WriteTransaction, observations: Iterable[Observation]) -> range:
    """Record `observations` in bounded memory and return their ids. They must have passed `validate_observation`."""
    first_id = tx.last_id + 1
    tx.insert_rows(
        "observations",
        f"id, subject, object, {_STATEMENT_COLUMNS}, dated, document_id, version, quote, quote_start, line, "
        "proposal_id, replaces",
        ((tx.allocate_id(), *_observation_to_row(o)) for o in observations),
    )
    return range(first_id, tx.last_id + 1)


def record_file_rows(
    tx: WriteTransaction, source: Source, evidence_date: TimeValue | None, lines: Iterable[FactFileRow]
) -> None:
    """Record the rows of one fact file, like `record_observations`."""
    shared_columns = serialize_time(evidence_date), source.document_id, source.version
    tx.insert_rows(
        "observations",
        f"id, line, subject, object, quote, {_STATEMENT_COLUMNS}, dated, document_id, version",
        (
            (tx.allocate_id(), line, subject, object, quote, *statement_row, *shared_columns)
            for line, subject, object, quote, statement_row in lines
        ),
    )


def make_statement_row(
    predicate: str, value: Value | None, qualifiers: Qualifiers, valid_from: TimeValue | None, valid_to: EndTime,
    confidence: float,
) -> StatementRow:  # fmt: skip
    qualifiers_json = json.dumps(qualifiers) if qualifiers else None
    return (
        predicate,
        *(value or _NO_VALUE),
        qualifiers_json,
        serialize_time(valid_from),
        serialize_time(valid_to),
        confidence,
    )


def record_decisions(
    tx: WriteTransaction,
    kind: Literal["retract", "replace", "keep"],
    observation_ids: Iterable[int],
    *,
    other_id: int | None = None,
    document_id: int | None = None,
    proposal_id: int | None = None,
) -> None:
    """Record a decision about each observation.

    It applies only while `document_id` or `proposal_id`, if given, is in effect.
    """
    rows = [(kind, id, other_id, document_id, proposal_id) for id in observation_ids]
    tx.insert_rows("decisions", "kind, observation_id, other_id, document_id, proposal_id", rows)


def get_supporting_observations(tx: WriteTransaction, fact_id: int) -> dict[int, Observation]:
    """Return the observations that currently support `fact_id`, by id, with their original entity ids."""
    rows = tx.execute(
        f"""
        SELECT o.* FROM evidence e,
        LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
        WHERE e.kb = %(kb)s AND e.fact_id = %(fact_id)s AND e.invalidated_at IS NULL ORDER BY o.id
        """,
        fact_id=fact_id,
    )
    return {row.id: row_to_observation(row) for row in rows}


def row_to_observation(row: Any) -> Observation:
    return Observation(
        row_to_triple(row), deserialize_qualifiers(row.qualifiers), parse_optional_time(row.valid_from),
        parse_end_time(row.valid_to), parse_optional_time(row.dated), row.confidence,
        Source(row.document_id, row.version, row.quote, row.quote_start, row.line, row.proposal_id), row.replaces,
    )  # fmt: skip


def withdraw_observations(tx: WriteTransaction, condition: LiteralString, **parameters: Any) -> list[Triple]:
    """Withdraw the observations and decisions that match the SQL `condition`, and return the triples to reconcile."""
    rows = tx.execute(
        f"""
        WITH withdrawn AS (
            UPDATE observations SET invalidated_at = %(transaction_time)s
            WHERE kb = %(kb)s AND invalidated_at IS NULL AND (line IS NULL OR replaces IS NOT NULL)
              AND {condition} RETURNING id
        ), undone AS (
            UPDATE decisions SET invalidated_at = %(transaction_time)s
            WHERE kb = %(kb)s AND invalidated_at IS NULL AND {condition} RETURNING observation_id
        )
        SELECT o.* FROM (TABLE withdrawn UNION TABLE undone) n,
        LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND id = n.id {OPTIMIZATION_FENCE}) o
        """,
        **parameters,
    )
    return [row_to_triple(row) for row in rows]


def stream_predicate_triples(tx: WriteTransaction, keys: list[str]) -> Iterator[Triple]:
    rows = tx.stream_rows(
        """
        SELECT DISTINCT subject, predicate, object, value, datatype, unit FROM observations
        WHERE kb = %(kb)s AND predicate = ANY(%(keys)s) ORDER BY subject, predicate, object
        """,
        keys=keys,
    )
    return map(row_to_triple, rows)


def list_entity_triples(tx: WriteTransaction, entity_ids: list[int]) -> list[Triple]:
    rows = tx.execute(
        f"""
        SELECT DISTINCT subject, predicate, object, value, datatype, unit
        FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT * FROM observations WHERE kb = %(kb)s AND subject = n
            UNION ALL
            SELECT * FROM observations WHERE kb = %(kb)s AND object = n {OPTIMIZATION_FENCE}) o
        """,
        ids=entity_ids,
    )
    return [row_to_triple(row) for row in rows]


def _observation_to_row(observation: Observation) -> tuple[Any, ...]:
    subject, predicate, object = observation.triple
    entity, value = (None, object) if isinstance(object, Value) else (object, None)
    statement_row = make_statement_row(
        predicate, value, observation.qualifiers, observation.valid_from, observation.valid_to, observation.confidence
    )
    return (
        subject,
        entity,
        *statement_row,
        serialize_time(observation.evidence_date),
        *observation.source,
        observation.replaces,
    )
