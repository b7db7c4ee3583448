"""The `overview` and `ontology` modes of the `browse` tool, which summarize a whole knowledge base."""

from dataclasses import asdict

from graph.documents.queries import (
    DocumentFilter,
    count_documents,
)
from graph.jobs import queue
from graph.model.ontology import Predicate
from graph.model.time_values import format_rfc3339
from graph.query import conflicts, rules, statistics
from graph.query.snapshot import Snapshot
from graph.review import document_changes, queries
from graph.search import indexing
from graph.text import fold_text
from server.mcp.formatting import format_count, to_single_line
from server.mcp.results import Row, ToolResult
from server.mcp.tool import ToolCall

_MAX_OVERVIEW_TERMS = 30
_OMITTED_TERM_FIELDS = ("phrases", "accepted", "iri")


def get_overview(call: ToolCall, snapshot: Snapshot) -> ToolResult:
    class_sizes = statistics.count_entities_by_class(snapshot)
    predicate_usage = statistics.get_predicate_usage(snapshot)
    index_state = indexing.get_index_status(call.conn, call.auth)
    counts = {
        "entities": sum(class_sizes.values()),
        "facts": sum(usage.fact_count for usage in predicate_usage.values()),
        "derived_facts": statistics.count_derived_facts(snapshot),
        "documents": count_documents(snapshot, DocumentFilter()),
        "pending_proposals": queries.count_pending_proposals(snapshot, 2**31 - 1),
        "pending_document_changes": document_changes.count_pending_changes(snapshot),
        "open_conflicts": conflicts.count_open_conflicts(snapshot),
        "stopped_rules": len(rules.list_stopped_rules(snapshot)),
        "unfinished_jobs": len(queue.list_unfinished_jobs(call.conn, call.auth.kb)),
    }
    starts = [
        start for usage in predicate_usage.values() for start in (usage.earliest_start, usage.latest_start) if start
    ]
    knowledge_base, last_write_time = call.auth.knowledge_base, statistics.get_last_transaction_time(snapshot)
    top_classes = {key or "untyped": count for key, count in list(class_sizes.items())[:_MAX_OVERVIEW_TERMS]}
    top_predicates = {key: usage.fact_count for key, usage in list(predicate_usage.items())[:_MAX_OVERVIEW_TERMS]}
    fields = {
        "name": knowledge_base.name, "created_at": knowledge_base.created_at, "last_write": last_write_time,
        "counts": counts,
        "earliest_start": min(starts, default=None), "latest_start": max(starts, default=None),
        "largest_classes": top_classes, "most_used_predicates": top_predicates, "index": index_state.to_json(),
        "can_remember": call.auth.has_permission("propose"),
    }  # fmt: skip
    lines = [
        to_single_line(
            f"{knowledge_base.name}: created {knowledge_base.created_at:%F}, "
            f"last written {format_rfc3339(last_write_time) if last_write_time else 'never'}."
        ),
        f"Contains: {_format_counts(counts).replace('_', ' ')}.",
        f"Facts start from {min(starts)} to {max(starts)}." if starts else "No fact has a start date.",
        f"Largest classes: {_format_counts(top_classes)}. Most used of {len(predicate_usage)} predicates: "
        f"{_format_counts(top_predicates)}.",
        f"Search: {index_state.passage_count} passages, {index_state.unembedded_count} not yet embedded "
        f"by {index_state.model_name}.",
    ]
    return ToolResult("\n".join(lines), fields)


def list_ontology_terms(snapshot: Snapshot, query: str | None) -> ToolResult:
    class_sizes = statistics.count_entities_by_class(snapshot)
    fact_counts = {key: usage.fact_count for key, usage in statistics.get_predicate_usage(snapshot).items()}
    folded_query = fold_text(query or "")
    classes, predicates = [], []
    for term in snapshot.ontology.terms:
        if folded_query not in fold_text(f"{term.key} {term.label}"):
            continue
        data = {key: value for key, value in asdict(term).items() if value and key not in _OMITTED_TERM_FIELDS}
        if term.label.lower() == term.key.replace("_", " "):
            del data["label"]
        if isinstance(term, Predicate):
            data["facts"] = fact_counts.get(term.key, 0)
            if not term.accepted:
                data["inferred"] = True
            text = f"- {_format_predicate_signature(term)}; {format_count(data['facts'], 'fact')}"
            predicates.append(Row(data, to_single_line(text)))
        else:
            data["entities"] = class_sizes.get(term.key, 0)
            parents_suffix = f" (a {', '.join(term.parents)})" if term.parents else ""
            text = f"- class {term.key}{parents_suffix}: {format_count(data['entities'], 'entity', 'entities')}"
            classes.append(Row(data, text))
    predicates.sort(key=lambda row: -row.data["facts"])
    classes.sort(key=lambda row: -row.data["entities"])
    counts_text = f"{format_count(len(predicates), 'predicate')} and {format_count(len(classes), 'class', 'classes')}"
    return ToolResult(f"{counts_text}, most used first.", lists={"predicates": predicates, "classes": classes})


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{key} {count}" for key, count in counts.items()) or "none"


def _format_predicate_signature(term: Predicate) -> str:
    traits = {
        "one object at a time": term.functional,
        "one subject at a time": term.inverse_functional,
        "symmetric": term.symmetric,
        "transitive": term.transitive,
        f"subproperty of {', '.join(term.parents)}": term.parents,
        f"qualifiers {', '.join(term.qualifiers)}": term.qualifiers,
        f"mapped to {term.mapped_to}": term.mapped_to,
        "inferred from a sentence's wording": not term.accepted,
    }
    domain_and_range = f"{'|'.join(term.domain) or 'any'} → {term.datatype or '|'.join(term.range) or 'any'}"
    details = [domain_and_range, term.temporal, *(trait for trait, is_set in traits.items() if is_set)]
    return f"{term.key}: {', '.join(details)}"
