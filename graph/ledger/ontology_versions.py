"""Loading the ontology of a knowledge base at a transaction time."""

from datetime import datetime
from typing import Any
from uuid import UUID

from graph.auth.permissions import KnowledgeBase
from graph.db.connection import Connection
from graph.model.ontology import Class, Ontology, Predicate, Term

# Only an erasure changes history, and it advances the clock's `ontology_changed_at`, which is therefore part of the
# cache key.
_ONTOLOGY_CACHE: dict[tuple[UUID, datetime | None, datetime | None], Ontology] = {}
_MAX_CACHE_ENTRIES = 256


def load_ontology(
    conn: Connection,
    knowledge_base: KnowledgeBase,
    transaction_time: datetime | None,
    ontology_changed_at: datetime | None = None,
) -> Ontology:
    """Return the ontology at `transaction_time`.

    For the current ontology, pass the clock's `ontology_changed_at`, so that one cache entry serves until it changes.
    """
    key = knowledge_base.id, transaction_time, ontology_changed_at or transaction_time
    ontology = _ONTOLOGY_CACHE.get(key)
    if ontology is None:
        rows = conn.execute(
            """
            SELECT kind, definition FROM terms WHERE kb = %s AND visible_at(recorded_at, invalidated_at, %s)
            ORDER BY definition ? 'iri', key
            """,
            [knowledge_base.kb, transaction_time],
        )
        ontology = Ontology.from_terms(_deserialize_term(row.kind, row.definition) for row in rows)
        if len(_ONTOLOGY_CACHE) >= _MAX_CACHE_ENTRIES:
            _ONTOLOGY_CACHE.clear()
        _ONTOLOGY_CACHE[key] = ontology
    return ontology


def load_ontology_as_of(
    conn: Connection, knowledge_base: KnowledgeBase, instant: datetime, ontology_changed_at: datetime | None
) -> Ontology:
    transaction_time = ontology_changed_at
    if ontology_changed_at is not None and instant < ontology_changed_at:
        transaction_time = conn.execute(
            """
            SELECT max(CASE WHEN invalidated_at <= %(instant)s THEN invalidated_at ELSE recorded_at END)
            FROM terms WHERE kb = %(kb)s AND recorded_at <= %(instant)s
            """,
            {"kb": knowledge_base.kb, "instant": instant},
        ).fetchall()[0][0]
    return load_ontology(conn, knowledge_base, transaction_time, ontology_changed_at)


def _deserialize_term(kind: str, definition: dict[str, Any]) -> Term:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in definition.items()
    }
    return Class(**fields) if kind == "class" else Predicate(**fields)
