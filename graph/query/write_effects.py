"""The effects of a write transaction so far. In a preview, these are the effects that a commit would have."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from graph.ledger.entities import Entity
from graph.ledger.transaction import WriteTransaction
from graph.model.time_values import MICROSECOND
from graph.query import derived, facts, rules
from graph.query.derived import DerivedFact
from graph.query.entity_lookup import ENTITY_COLUMNS_SQL, get_entities
from graph.query.facts import Fact
from graph.query.rules import Rule
from graph.query.snapshot import get_transaction_snapshot


@dataclass(frozen=True)
class WriteEffects:
    added: list[Fact]
    revised: list[tuple[Fact, Fact]]
    """`(old, new)` pairs: an automatic end, a correction, or a fact moved by a merge."""
    removed: list[Fact]
    conflicts: list[tuple[Fact, Fact]]
    type_violations: list[str]
    """Messages for new facts whose subject or object class is outside the predicate's domain or range."""
    created_entities: list[Entity]
    """The new entities that the listed facts refer to."""
    added_derivations: list[DerivedFact]
    withdrawn_derivations: list[DerivedFact]
    """A derivation whose proof alone changed is in neither this list nor `added_derivations`."""
    stopped_rules: list[Rule]
    is_truncated: bool
    """Whether any list exceeded the limit."""
    rule_warnings: Sequence[str] = ()


class _InsertedFact(NamedTuple):
    id: int
    supersedes: int | None
    subject_class: str | None
    object_class: str | None


def get_write_effects(tx: WriteTransaction, limit: int = 50) -> WriteEffects:
    tx.apply_rules()
    snapshot = get_transaction_snapshot(tx)
    inserted_rows = tx.execute(
        """
        SELECT f.id, f.supersedes, s.class_key AS subject_class, o.class_key AS object_class
        FROM (SELECT * FROM facts WHERE kb = %(kb)s AND recorded_at = %(transaction_time)s
            ORDER BY id LIMIT %(limit)s + 1) f
        CROSS JOIN entity_at(%(kb)s, f.subject, %(transaction_time)s) s
            LEFT JOIN entity_at(%(kb)s, f.object, %(transaction_time)s) o ON true
        """,
        _InsertedFact,
        limit=limit,
    )
    invalidated_ids = tx.execute(
        """
        SELECT id FROM facts WHERE kb = %(kb)s AND invalidated_at = %(transaction_time)s AND closed_as IS NOT NULL
        ORDER BY id LIMIT %(limit)s + 1
        """,
        int,
        limit=limit,
    )
    added_derivations, withdrawn_derivations = derived.list_changed_derivations(snapshot, limit + 1)
    row_counts = (len(inserted_rows), len(invalidated_ids), len(added_derivations), len(withdrawn_derivations))
    is_truncated = max(row_counts) > limit
    inserted_rows, invalidated_ids = inserted_rows[:limit], invalidated_ids[:limit]
    inserted_ids = [row.id for row in inserted_rows]
    superseded_ids = [row.supersedes for row in inserted_rows if row.supersedes]
    facts_by_id = facts.get_facts_by_id(snapshot, inserted_ids + superseded_ids + invalidated_ids)
    new_facts = [facts_by_id[row.id] for row in inserted_rows]
    conflict_pairs = sorted(
        {
            (min(fact.id, conflicting_id), max(fact.id, conflicting_id))
            for fact in new_facts
            for conflicting_id in fact.conflicting_fact_ids
        }
    )
    facts_by_id |= facts.get_facts_by_id(snapshot, set(chain.from_iterable(conflict_pairs)) - facts_by_id.keys())
    created_entities = tx.execute(
        f"""
        SELECT {ENTITY_COLUMNS_SQL} FROM unnest(%(ids)s::bigint[]) n, entity_at(%(kb)s, n, %(transaction_time)s) e
        WHERE (SELECT NOT retired FROM entity_at(%(kb)s, n, %(before)s)) IS NOT TRUE
        """,
        Entity,
        before=tx.transaction_time - MICROSECOND,
        ids=sorted({id for fact in new_facts for id in (fact.subject_id, fact.object_id) if id}),
    )
    return WriteEffects(
        added=[fact for fact in new_facts if not fact.supersedes],
        revised=[(facts_by_id[fact.supersedes], fact) for fact in new_facts if fact.supersedes],
        removed=[facts_by_id[fact_id] for fact_id in invalidated_ids],
        conflicts=[(facts_by_id[first_id], facts_by_id[second_id]) for first_id, second_id in conflict_pairs],
        type_violations=[
            f"{fact.predicate.label} expects {' or '.join(allowed_classes)}, and {name} is of the class {class_key}"
            for fact, row in zip(new_facts, inserted_rows, strict=True)
            for name, class_key, allowed_classes in (
                (fact.subject_name, row.subject_class, fact.predicate.domain),
                (fact.object_name, row.object_class, fact.predicate.range),
            )
            if not tx.ontology.is_class_allowed(class_key, allowed_classes)
        ],
        created_entities=created_entities,
        added_derivations=added_derivations[:limit],
        withdrawn_derivations=withdrawn_derivations[:limit],
        stopped_rules=[rules.get_rule(snapshot, rule_id) for rule_id in tx.detail.get("stopped_rules", ())],
        is_truncated=is_truncated,
        rule_warnings=describe_undefined_results(tx),
    )


def describe_undefined_results(tx: WriteTransaction) -> list[str]:
    """Return a warning for each rule whose formula had no result in `tx`. Call it after `tx.apply_rules`."""
    warnings = []
    for result in tx.detail.get("undefined_results", ()):
        snapshot = get_transaction_snapshot(tx)
        names = ", ".join(sorted(entity.name for entity in get_entities(snapshot, result["entities"]).values()))
        if other_count := result["count"] - len(result["entities"]):
            names += f" and {other_count:,} more"
        warnings.append(
            f"The formula of the rule {rules.get_rule(snapshot, result['rule']).name!r} divides by zero or adds values "
            f"with different units for {names}, so those values give no conclusion."
        )
    return warnings
