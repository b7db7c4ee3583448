"""The `evidence`, `history`, `versions` and `lineage` views of the `entity` tool."""

from collections.abc import Iterator
from typing import Any

from graph.documents import passages, queries
from graph.documents.queries import DocumentInfo
from graph.ledger.entities import Entity
from graph.model.time_values import EARLIEST, MICROSECOND, format_rfc3339, format_valid_time
from graph.query import changes, derived, entity_lookup, evidence, history, proofs, rules
from graph.query.derived import DerivedFact
from graph.query.entity_facts import get_entity_facts
from graph.query.facts import Fact
from graph.query.history import TransactionInfo
from graph.query.proofs import ProofNode
from graph.query.rules import Rule
from graph.query.snapshot import Snapshot
from graph.review.proposals import Proposal
from graph.review.queries import list_proposal_history, list_unreviewed_evidence
from server.mcp import serializers
from server.mcp.entity_refs import format_ref
from server.mcp.formatting import format_author, format_value, to_single_line
from server.mcp.results import Json, Row
from server.mcp.tools.entity_cards import Resource, format_title

MAX_ITEMS_PER_REF = 500
_MAX_FACTS_PER_ENTITY = 40


def iter_evidence(snapshot: Snapshot, resource: Resource) -> Iterator[Row]:
    """Yield the quotes, import rows and users that support `resource`."""
    match resource:
        case Fact():
            yield from _iter_fact_evidence(snapshot, resource)
        case Proposal():
            yield from _iter_quote_rows(snapshot, resource, f"{resource.status}:")
        case DerivedFact():
            premises = [node.item for _, node in proofs.get_proof_tree(snapshot, resource.id).iter_nodes()]
            for fact in {item.id: item for item in premises if isinstance(item, Fact)}.values():
                yield from _iter_labeled_evidence(snapshot, fact)
        case Entity():
            fact_page = get_entity_facts(snapshot, resource, limit=_MAX_FACTS_PER_ENTITY)
            for fact in fact_page.facts:
                yield from _iter_labeled_evidence(snapshot, fact)
            if fact_page.matched_count > len(fact_page.facts):
                yield build_truncation_row(
                    f"Only {len(fact_page.facts)} of its {fact_page.matched_count} facts: query others by reference."
                )


def iter_history(snapshot: Snapshot, resource: Resource) -> Iterator[Row]:
    """Yield each change to `resource` with its author, oldest first."""
    match resource:
        case Fact():
            for revision in history.list_fact_history(snapshot, resource.id):
                yield _build_change_row(snapshot, revision.transaction, revision.kind, revision.fact)
        case Entity():
            window = changes.ChangeWindow(snapshot, EARLIEST, snapshot.as_of + MICROSECOND)
            events = changes.list_changes(window, entity_id=resource.id, limit=MAX_ITEMS_PER_REF // 2)
            if len(events) == MAX_ITEMS_PER_REF // 2:
                yield build_truncation_row(
                    f"Only the latest {len(events)} changes to its facts: `changes` pages through all."
                )
            transactions = history.get_transaction_info(snapshot, (event.at for event in events))
            rows = [
                *iter_versions(snapshot, resource),
                *(
                    _build_change_row(snapshot, transactions[change.at], change.kind, change.fact)
                    for change in reversed(events)
                ),
            ]
            yield from sorted(rows, key=lambda row: row.data["at"])
        case Proposal():
            for transaction_info, state in list_proposal_history(snapshot, resource.id):
                yield _build_history_row(
                    transaction_info,
                    {"status": state.status, **state.statement.to_json()},
                    format_title(snapshot, state),
                )
        case DerivedFact():
            kind_by_time = {resource.recorded_at: "derived", resource.invalidated_at: "withdrawn"}
            transactions = history.get_transaction_info(
                snapshot,
                (
                    transaction_time
                    for transaction_time in kind_by_time
                    if transaction_time and transaction_time <= snapshot.as_of
                ),
            )
            yield from (
                _build_history_row(
                    transaction_info, {"kind": kind_by_time[transaction_time]}, kind_by_time[transaction_time]
                )
                for transaction_time, transaction_info in sorted(transactions.items())
            )


def iter_versions(snapshot: Snapshot, resource: Resource) -> Iterator[Row]:
    """Yield each version of `resource`, oldest first."""
    ids = snapshot.ids
    match resource:
        case Entity():
            states = history.list_entity_history(snapshot, resource.id)
            targets = entity_lookup.get_entities(
                snapshot, {state.merged_into for _, state in states if state.merged_into}
            )
            for transaction_info, state in states:
                data = serializers.serialize_entity(snapshot, state) | {
                    "merged_into": ids.encode_optional("entity", state.merged_into)
                }
                merge_text = f"merged into {targets[state.merged_into].name}" if state.merged_into else "is not merged"
                yield _build_history_row(
                    transaction_info,
                    data,
                    f"{serializers.format_entity(state)} {'is withdrawn' if state.retired else merge_text}",
                )
        case Rule():
            rule_versions = rules.list_rule_versions(snapshot, resource.id)
            transactions = history.get_transaction_info(snapshot, (rule.recorded_at for rule in rule_versions))
            for rule in rule_versions:
                data = serializers.serialize_rule(ids, rule) | {"definition": rule.definition}
                yield _build_history_row(
                    transactions[rule.recorded_at],
                    data,
                    f"{serializers.format_rule(ids, rule)}: {format_value(rule.definition)}",
                )
        case DocumentInfo():
            for entry in reversed(queries.list_document_history(snapshot, resource.id)):
                text = f"- {format_rfc3339(entry.recorded_at)} {serializers.format_document(ids, entry)}"
                yield Row(entry.to_json(ids) | {"closed_at": entry.invalidated_at}, text)


def iter_upstream(snapshot: Snapshot, resource: Resource) -> Iterator[Row]:
    """Yield the proof of a derived fact, or the evidence of any other resource."""
    yield from (
        _iter_proof_rows(snapshot, proofs.get_proof_tree(snapshot, resource.id))
        if isinstance(resource, DerivedFact)
        else iter_evidence(snapshot, resource)
    )


def iter_downstream(snapshot: Snapshot, resource: Resource) -> Iterator[Row]:
    """Yield the facts and conclusions that depend on `resource`."""
    dependents: list[Any]
    if isinstance(resource, Fact | DerivedFact | Entity):
        yield from _iter_proof_rows(snapshot, proofs.get_dependent_tree(snapshot, resource))
        return
    if isinstance(resource, Rule):
        dependents = derived.list_rule_derivations(snapshot, resource.id, limit=MAX_ITEMS_PER_REF + 1).derived_facts
    else:
        dependents = evidence.list_facts_from_source(
            snapshot,
            "document" if isinstance(resource, DocumentInfo) else "proposal",
            resource.id,
            limit=MAX_ITEMS_PER_REF + 1,
        )
    yield from (_build_proof_row(snapshot, ProofNode(item), 1) for item in dependents)


def build_truncation_row(message: str) -> Row:
    return Row({"truncated": message}, message)


def _iter_proof_rows(snapshot: Snapshot, root: ProofNode) -> Iterator[Row]:
    return (_build_proof_row(snapshot, node, depth) for depth, node in root.iter_nodes())


def _build_proof_row(snapshot: Snapshot, node: ProofNode, depth: int) -> Row:
    item = node.item
    data: Json = {
        "depth": depth,
        "kind": node.kind,
        "id": snapshot.ids.encode(node.kind, item.id),
        "statement": str(node),
    }
    if isinstance(item, DerivedFact):
        data |= {"rule_id": snapshot.ids.encode("rule", item.rule_id), "rule_name": item.rule_name}
        data["rule_version"] = item.rule_version
    if node.is_truncated:
        data["continues_elsewhere"] = True
    if depth == 0:
        text = "this"
    elif isinstance(item, Entity):
        text = to_single_line(str(node))
    else:
        text = format_title(snapshot, item)
    if node.is_truncated:
        text += " …"
    return Row(data, f"{'  ' * min(depth, 12)}- {text}")


def _iter_labeled_evidence(snapshot: Snapshot, fact: Fact) -> Iterator[Row]:
    fact_fields = {"fact_id": snapshot.ids.encode("fact", fact.id), "statement": str(fact)}
    for row in _iter_fact_evidence(snapshot, fact):
        yield Row(fact_fields | row.data, f"- {serializers.format_fact(snapshot.ids, fact)}\n  {row.text}")


def _iter_fact_evidence(snapshot: Snapshot, fact: Fact) -> Iterator[Row]:
    ids = snapshot.ids
    for item in evidence.list_fact_evidence(snapshot, fact, limit=MAX_ITEMS_PER_REF + 1):
        data = item.to_json()
        text = f"- {item.origin} by {item.user_email or 'an operator'} on {item.recorded_at:%F}"
        if item.proposal_id:
            data["proposal_id"] = ids.encode("proposal", item.proposal_id)
        if item.document_id and item.version:
            data["document_id"] = ids.encode("document", item.document_id)
            location = item.path or "a hidden source"
            if item.row_number:
                location += f" row {item.row_number}"
            text += f" from {location} [{format_ref(ids, 'document', item.document_id)}]"
            if item.quote and item.quote_start is not None:
                data["quote_start"] = item.quote_start
                if passage := passages.find_passage_at_offset(
                    snapshot, item.document_id, item.version, item.quote_start
                ):
                    data["chunk_id"] = ids.encode("passage", passage.id)
        details = {
            "dated": item.evidence_date,
            "recorded through": f"{item.token_name} (quarantined)" if item.quarantined else item.token_name,
            "stating": format_valid_time(item.valid_from, item.valid_to, fact.predicate.temporal),
            "because": item.reason,
            "quote": item.quote and f"“{item.quote}”",
            "between": item.passage and item.quote and f"“…{item.passage.replace(item.quote, '” and “', 1)}…”",
        }
        yield Row(
            data,
            to_single_line(", ".join([text, *(f"{label} {detail}" for label, detail in details.items() if detail)])),
        )
    for proposal in list_unreviewed_evidence(snapshot, fact):
        yield from _iter_quote_rows(snapshot, proposal, "unreviewed repeat:")


def _iter_quote_rows(snapshot: Snapshot, proposal: Proposal, label: str) -> Iterator[Row]:
    ids = snapshot.ids
    for quote in proposal.quotes:
        data = {
            "how": "unreviewed" if proposal.status in ("pending", "support") else proposal.status,
            "proposal_id": ids.encode("proposal", proposal.id),
            "document_id": ids.encode("document", quote.document_id),
            "version": quote.version, "path": quote.path, "quote": quote.sentence, "quote_start": quote.start,
            "dated": quote.document_date, "recorded_at": quote.recorded_at, "brought_by": quote.user_email,
            "agent": quote.token_name,
        }  # fmt: skip
        source = f"{quote.path} [{format_ref(ids, 'document', quote.document_id)}]"
        author = format_author(quote.user_email, quote.token_name)
        yield Row(data, to_single_line(f"- {label} “{quote.sentence}” in {source}, from {author}"))


def _build_change_row(snapshot: Snapshot, transaction_info: TransactionInfo, kind: str, fact: Fact) -> Row:
    data = {"kind": kind, "fact_id": snapshot.ids.encode("fact", fact.id), "statement": str(fact)}
    return _build_history_row(transaction_info, data, f"{kind}: {serializers.format_fact(snapshot.ids, fact)}")


def _build_history_row(transaction_info: TransactionInfo, data: Json, text: str) -> Row:
    transaction_fields = {
        "at": transaction_info.transaction_time,
        "write": transaction_info.action,
        "person": transaction_info.user_email,
        "agent": transaction_info.token_name,
        "reason": transaction_info.reason,
    }
    reason_suffix = f", because {transaction_info.reason}" if transaction_info.reason else ""
    return Row(
        data | transaction_fields,
        to_single_line(
            f"- {format_rfc3339(transaction_info.transaction_time)} {text} ({transaction_info.action} by "
            f"{transaction_info.author_text}{reason_suffix})"
        ),
    )
