"""Filters for partial exports: one entity, or the changes since a transaction time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import LiteralString

from export.reader import HIDDEN_VERSIONS_SQL, ExportReader, build_included_ids_sql
from export.serializers import Resource
from export.terms import TermFormatter
from graph.model.ids import IdKind


@dataclass(slots=True)
class _TombstoneRow:
    kind: IdKind
    id: int
    erased_at: datetime | None = None


def _build_included_rows_sql(table: LiteralString, column: LiteralString, kind: LiteralString) -> LiteralString:
    """Return SQL for the rows of `table` whose `column`, which must lead an index, is an included id of `kind`."""
    return f"{table} WHERE kb = %(kb)s AND recorded_at <= %(as_of)s AND {column} = ANY({build_included_ids_sql(kind)})"


def _build_citing_facts_sql(kind: LiteralString) -> LiteralString:
    """Return SQL for the ids of the facts that have ever cited an included document of `kind`."""
    return f"""
        SELECT fact_id FROM evidence WHERE kb = %(kb)s AND EXISTS (SELECT FROM export_ids WHERE kind = '{kind}')
        AND (document_id IN (SELECT id FROM export_ids WHERE kind = '{kind}')) IS TRUE"""


def filter_by_entity(reader: ExportReader, entity_id: int) -> None:
    """Include the entity's facts in both directions, their conflicts and proofs, and everything they reference."""
    reader.parameters["entity"] = entity_id
    include = reader.include_ids
    include("entity", "SELECT %(entity)s::bigint")
    include(
        "entity",
        f"SELECT id FROM {_build_included_rows_sql('entities', 'canonical', 'entity')} "
        "AND visible_at(recorded_at, invalidated_at, %(as_of)s)",
    )
    for endpoint_column in ("subject", "object"):
        include("fact", f"SELECT id FROM {_build_included_rows_sql('facts', endpoint_column, 'entity')}")
    include("triple", "SELECT id FROM export_ids WHERE kind = 'fact'")
    for conflict_column in ("prior_id", "incoming_id"):
        include("conflict", f"SELECT id FROM {_build_included_rows_sql('conflicts', conflict_column, 'fact')}")
    include(
        "fact",
        f"SELECT unnest(ARRAY[prior_id, incoming_id]) FROM {_build_included_rows_sql('conflicts', 'id', 'conflict')}",
    )
    for endpoint_column in ("subject", "object"):
        include("derived", f"SELECT id FROM {_build_included_rows_sql('derivations', endpoint_column, 'entity')}")
    premises_sql = _build_included_rows_sql("premises", "derivation_id", "derived")
    while include("derived", f"SELECT derived_id FROM {premises_sql}"):
        pass
    include("fact", f"SELECT fact_id FROM {premises_sql}")
    include("rule", f"SELECT rule_id FROM {_build_included_rows_sql('derivations', 'id', 'derived')}")
    include("entity", f"SELECT entity_id FROM {premises_sql}")
    include(
        "entity",
        f"SELECT unnest(ARRAY[subject, object]) FROM {_build_included_rows_sql('derivations', 'id', 'derived')}",
    )
    include("entity", f"SELECT unnest(ARRAY[subject, object]) FROM {_build_included_rows_sql('facts', 'id', 'fact')}")
    include("observation", f"SELECT observation_id FROM {_build_included_rows_sql('evidence', 'fact_id', 'fact')}")
    include("document", f"SELECT document_id FROM {_build_included_rows_sql('observations', 'id', 'observation')}")
    include("proposal", f"SELECT proposal_id FROM {_build_included_rows_sql('observations', 'id', 'observation')}")
    write_ids_sql = "number_of(unnest(ARRAY[recorded_at, invalidated_at]))"
    include("write", f"SELECT {write_ids_sql} FROM {_build_included_rows_sql('facts', 'id', 'fact')}")


def _build_changed_ids_sql(table: LiteralString, column: LiteralString = "id") -> LiteralString:
    return f"""
        SELECT {column} FROM {table} WHERE kb = %(kb)s
        AND (recorded_at BETWEEN %(since)s AND %(as_of)s OR invalidated_at BETWEEN %(since)s AND %(as_of)s)"""


def _build_erased_ids_sql(kind: LiteralString) -> LiteralString:
    return f"SELECT id FROM tombstones WHERE kb = %(kb)s AND stamp >= %(since)s AND kind = '{kind}'"


def filter_by_changes(
    reader: ExportReader, since: datetime, old_terms: TermFormatter, new_terms: TermFormatter
) -> None:
    """Include every resource that is new or different compared with an export made just before `since`."""
    predicates, classes = _find_changed_term_keys(old_terms, new_terms)
    reader.parameters |= {"since": since, "predicates": predicates, "classes": classes}
    include = reader.include_ids
    for kind in ("entity", "fact", "derived", "conflict", "document", "proposal", "write"):
        include(kind, _build_erased_ids_sql(kind))
    include("write", "SELECT number_of(stamp) FROM writes WHERE kb = %(kb)s AND stamp >= %(since)s")
    include("conflict", _build_changed_ids_sql("conflicts"))
    include("document", _build_changed_ids_sql("documents"))
    include("proposal", _build_changed_ids_sql("proposals"))
    include("proposal", "SELECT proposal_id FROM quotes WHERE kb = %(kb)s AND recorded_at >= %(since)s")
    include("fact", _build_changed_ids_sql("facts"))
    include("fact", _build_changed_ids_sql("evidence", "fact_id"))
    include("reworded", _build_changed_ids_sql("dropped_sentences", "document_id"))
    include("reworded", "SELECT document_id FROM kept_evidence WHERE kb = %(kb)s AND recorded_at >= %(since)s")
    include("fact", _build_citing_facts_sql("reworded"))
    include("derived", _build_changed_ids_sql("derivations"))
    include("rule", _build_changed_ids_sql("rules"))
    include("rule", "SELECT rule_id FROM rule_stops WHERE kb = %(kb)s AND recorded_at >= %(since)s")
    if predicates or classes:
        include("rule", "SELECT id FROM rules WHERE kb = %(kb)s")
        include("derived", "SELECT id FROM derivations WHERE kb = %(kb)s")
        include("fact", "SELECT id FROM facts WHERE kb = %(kb)s AND predicate = ANY(%(predicates)s)")
    _include_quarantine_changes(reader)

    # An entity's description includes its plain triples, which also change with conflicts and as valid time passes.
    conflicts_sql = _build_included_rows_sql("conflicts", "id", "conflict")
    include("conflicting", f"SELECT unnest(ARRAY[prior_id, incoming_id]) FROM {conflicts_sql}")
    include("entity", f"SELECT subject FROM {_build_included_rows_sql('facts', 'id', 'conflicting')}")
    # An erased conflict leaves no reference to its remaining fact, which may be of any single-valued predicate.
    reader.parameters["single_valued"] = [key for key, p in new_terms.ontology.predicates.items() if p.single_valued]
    include(
        "entity",
        f"""
        SELECT subject FROM facts WHERE kb = %(kb)s AND predicate = ANY(%(single_valued)s::text[])
        AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND EXISTS ({_build_erased_ids_sql("conflict")})""",
    )
    include("entity", _build_changed_ids_sql("entities"))
    include("entity", _build_changed_ids_sql("names", "entity_id"))
    include("entity", f"SELECT subject FROM {_build_included_rows_sql('facts', 'id', 'fact')}")
    include(
        "entity",
        """
        SELECT subject FROM facts WHERE kb = %(kb)s AND visible_at(recorded_at, invalidated_at, %(as_of)s)
        AND (lower(holds) BETWEEN %(since)s AND %(now)s OR upper(holds) BETWEEN %(since)s AND %(now)s)""",
    )
    if classes:
        include("entity", "SELECT id FROM entities WHERE kb = %(kb)s AND class_key = ANY(%(classes)s)")
    include("triple", f"SELECT id FROM {_build_included_rows_sql('facts', 'subject', 'entity')}")


def has_ontology_changed(reader: ExportReader, old_terms: TermFormatter, new_terms: TermFormatter) -> bool:
    """Return whether the ontology changed. An erased term is in neither version, so tombstones are checked too.

    A conflict that was kept, or that was erased and may have been kept, also changes its predicate's description.
    """
    return old_terms.ontology.terms != new_terms.ontology.terms or bool(
        reader.include_ids("term", _build_erased_ids_sql("ontology"))
        or reader.include_ids("term", _build_erased_ids_sql("conflict"))
        or reader.include_ids("term", f"{_build_changed_ids_sql('conflicts')} AND status = 'kept_both'")
    )


def _include_quarantine_changes(reader: ExportReader) -> None:
    """Include everything written by tokens if a quarantine began or ended, since that changes what an agent can see."""
    if reader.snapshot.auth.token and reader.include_ids(
        "by_token",
        """
        SELECT id FROM documents WHERE kb = %(kb)s AND token_id IS NOT NULL AND EXISTS (
            SELECT FROM writes WHERE kb = %(kb)s AND stamp >= %(since)s AND starts_with(action, 'token.'))""",
    ):
        reader.include_ids("document", "SELECT id FROM export_ids WHERE kind = 'by_token'")
        reader.include_ids(
            "proposal", f"SELECT proposal_id FROM {_build_included_rows_sql('quotes', 'document_id', 'by_token')}"
        )
        reader.include_ids("fact", _build_citing_facts_sql("by_token"))


def _find_changed_term_keys(old_terms: TermFormatter, new_terms: TermFormatter) -> tuple[list[str], list[str]]:
    """Return the keys of the predicates and classes whose facts and entities are now serialized differently."""

    def format_predicate(terms: TermFormatter, key: str) -> str:
        return terms.format_relation(key) if terms.is_accepted_predicate(key) else terms.ontology.predicates[key].label

    return (
        [
            key
            for key in old_terms.ontology.predicates
            if format_predicate(old_terms, key) != format_predicate(new_terms, key)
        ],
        [key for key in old_terms.ontology.classes if old_terms.format_class(key) != new_terms.format_class(key)],
    )


def map_tombstones(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    """Yield a tombstone for each erased or hidden resource that an earlier export may have contained."""
    tombstone = {"rdf:type": terms.format_name("hitherto:Tombstone")}
    query = "SELECT kind, id, stamp FROM tombstones WHERE kb = %(kb)s AND stamp >= %(since)s AND gone ORDER BY 3, 1, 2"
    for row in reader.stream_rows(query, _TombstoneRow):
        yield (
            terms.format_id(row.kind, row.id),
            {**tombstone, "hitherto:erasedAtTime": terms.format_instant(row.erased_at)},
        )
    query = f"""
        SELECT 'document' AS kind, id FROM {_build_included_rows_sql("documents", "id", "by_token")}
        GROUP BY id HAVING bool_and((id, version) IN {HIDDEN_VERSIONS_SQL}) UNION ALL
        SELECT 'proposal', proposal_id FROM {_build_included_rows_sql("quotes", "proposal_id", "proposal")}
        GROUP BY proposal_id HAVING bool_and((document_id, version) IN {HIDDEN_VERSIONS_SQL})"""
    for row in reader.stream_rows(query, _TombstoneRow):
        yield terms.format_id(row.kind, row.id), tombstone
