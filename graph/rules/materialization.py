"""Incremental maintenance of derivations from the rows that a write transaction inserted or invalidated."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.transaction import WriteTransaction, format_id_array
from graph.model.facts import Triple
from graph.model.literals import Value
from graph.model.ontology import IS_A
from graph.rules import repository
from graph.rules.business_rules import BusinessRule
from graph.rules.inference import BATCH_SIZE, CompiledRule, InferenceEngine
from graph.rules.statements import Statement
from graph.rules.working_memory import CLASSES_SQL, DEPENDENTS_SQL, DERIVATIONS_SQL, FACTS_SQL, WorkingMemory

_MAX_UNDEFINED_EXAMPLES = 3
_CLASS_FILTER_SQL: LiteralString = "class_key = ANY(%(classes)s::text[]) AND id > %(after)s"
_ID_FILTER_SQL: LiteralString = "id = ANY(%(ids)s::bigint[]) AND id > %(after)s"
_PREDICATE_FILTER_SQL: LiteralString = "predicate = ANY(%(predicates)s::text[]) AND id > %(after)s"

# No row is later than the transaction time, but a range condition instead of equality keeps the plan on its index. A
# new fact that no rule reads matters only if it replaces a derivation.
_CHANGED_FACTS_SQL: LiteralString = f"""
    ({FACTS_SQL} AND recorded_at >= %(transaction_time)s AND (recorded_at, id) > (%(transaction_time)s, %(after)s)
     AND invalidated_at IS NULL AND (
        predicate = ANY(%(body_keys)s::text[]) OR predicate = ANY(%(head_keys)s::text[]) AND (
            SELECT true FROM derivations d WHERE d.kb = %(kb)s AND d.subject = f.subject AND d.predicate = f.predicate
            AND d.object = f.object AND d.invalidated_at IS NULL LIMIT 1) IS NOT NULL
        OR predicate = ANY(%(head_keys)s::text[]) AND object IS NULL)
     ORDER BY recorded_at, id LIMIT %(batch)s)
    UNION ALL
    ({FACTS_SQL} AND invalidated_at IS NOT NULL AND (invalidated_at, id) > (%(transaction_time)s, %(after)s)
     AND predicate = ANY(%(body_keys)s::text[] || %(head_keys)s::text[])
     ORDER BY invalidated_at, id LIMIT %(batch)s)
"""
_CHANGED_CLASSES_SQL: LiteralString = f"""SELECT * FROM (
    {CLASSES_SQL} AND recorded_at >= %(transaction_time)s AND (recorded_at, id) > (%(transaction_time)s, %(after)s)
    AND class_key = ANY(%(classes)s::text[]) ORDER BY recorded_at, id LIMIT %(batch)s) changed
"""

# Entities that gained, lost or changed their class: by an edit, a merge, an unmerge or retirement.
_RECLASSIFIED_ENTITIES_SQL: LiteralString = f"""
    SELECT e.id FROM (
        SELECT * FROM entities WHERE kb = %(kb)s AND recorded_at > '-infinity' AND recorded_at >= %(transaction_time)s
        ORDER BY recorded_at {OPTIMIZATION_FENCE}
    ) e, entity_at(%(kb)s, e.id, %(transaction_time)s - interval '1 microsecond') previous
    WHERE (e.class_key, e.canonical, e.retired)
          IS DISTINCT FROM (previous.class_key, previous.canonical, previous.retired)
"""

_UNSUPPORTED_DERIVATIONS_SQL: LiteralString = f"""
    SELECT s.* FROM (
        SELECT id FROM facts WHERE kb = %(kb)s AND invalidated_at = %(transaction_time)s
            AND predicate = ANY(%(body_keys)s::text[])
        UNION ALL SELECT unnest(%(reclassified)s::bigint[])) n, {DEPENDENTS_SQL}
    UNION ALL
    SELECT s.* FROM unnest(%(reclassified)s::bigint[]) n,
    LATERAL ({DERIVATIONS_SQL} AND subject = n AND predicate = 'rdf:type' {OPTIMIZATION_FENCE}) s
    UNION ALL
    SELECT s.* FROM unnest(%(rules)s::bigint[]) n, LATERAL ({DERIVATIONS_SQL} AND rule_id = n {OPTIMIZATION_FENCE}) s
"""


def update_derivations(
    tx: WriteTransaction, *, rewritten_fact_ids: Collection[int] = (), removed_triples: Collection[Triple] = ()
) -> None:
    """Update the derivations for the changes of `tx`.

    An erasure changes rows with earlier transaction times, so it must pass `rewritten_fact_ids` and `removed_triples`.
    """
    if "terms" in tx.changed_tables:
        repository.sync_axiom_rules(tx)
    active_rules = repository.load_active_rules(tx)
    business_rules = [rule for rule in active_rules.rules if isinstance(rule, BusinessRule)]
    body_predicates = sorted({key for rule in active_rules.rules for key in rule.body_predicates})
    classes = (
        sorted({key for rule in business_rules for key in rule.body_classes}) if "entities" in tx.changed_tables else []
    )
    reclassified_ids = tx.execute(_RECLASSIFIED_ENTITIES_SQL, int) if classes else []

    memory = WorkingMemory(tx)
    page_iterators = []
    if "facts" in tx.changed_tables:
        head_predicates = sorted({rule.head_predicate for rule in active_rules.rules})
        page_iterators.append(
            _iter_statement_pages(memory, _CHANGED_FACTS_SQL, body_keys=body_predicates, head_keys=head_predicates)
        )
    if classes:
        page_iterators.append(_iter_statement_pages(memory, _CHANGED_CLASSES_SQL, classes=classes))
    if rewritten_fact_ids:
        query = f"{FACTS_SQL} AND invalidated_at IS NULL AND {_ID_FILTER_SQL}"
        page_iterators.append(_iter_statement_pages(memory, query, ids=list(rewritten_fact_ids)))
    pages = chain.from_iterable(page_iterators)
    first_page = next(pages, [])
    if not (
        first_page or removed_triples or reclassified_ids or active_rules.changed_rules or "rules" in tx.changed_tables
    ):
        return

    previous_counts = Counter(dict(tx.execute("SELECT rule_id, conclusions FROM rule_sizes WHERE kb = %(kb)s")))
    engine = InferenceEngine(memory, active_rules.rules, previous_counts.copy())
    unchanged_rule_ids = {rule.version.id for rule in active_rules.rules} - {
        rule.version.id for rule in active_rules.changed_rules
    }
    reset_rule_ids = [id for id, count in previous_counts.items() if count > 0 and id not in unchanged_rule_ids]
    engine.withdraw_derivations(
        memory.fetch_statements(
            _UNSUPPORTED_DERIVATIONS_SQL,
            body_keys=body_predicates,
            reclassified=format_id_array(reclassified_ids),
            rules=format_id_array(reset_rule_ids),
        )
    )
    for triple in removed_triples:
        engine.enqueue_goal(triple)
    for rule in business_rules:
        if rule.head_predicate == IS_A.key and isinstance(rule.head_object, Value):
            for entity_id in reclassified_ids:
                engine.enqueue_goal(Triple(entity_id, IS_A.key, rule.head_object))

    for page in chain([first_page], pages):
        engine.add_asserted_facts([statement for statement in page if statement.is_current])
        for invalidated_statement in (statement for statement in page if not statement.is_current):
            engine.enqueue_goal(invalidated_statement.triple)
        engine.run_to_fixpoint()
    for page in _iter_seed_statements(memory, active_rules.changed_rules):
        engine.enqueue_premises(page)
        engine.run_to_fixpoint()

    memory.save_changes()
    repository.stop_rules(tx, engine.stop_reasons)
    for rule_id, subject_ids in sorted(engine.undefined_subject_ids.items()):
        tx.detail.setdefault("undefined_results", []).append(
            {"rule": rule_id, "count": len(subject_ids), "entities": sorted(subject_ids)[:_MAX_UNDEFINED_EXAMPLES]}
        )
    _save_conclusion_counts(
        tx, {id: count for id, count in engine.conclusion_counts.items() if count != previous_counts[id]}
    )


def _iter_seed_statements(memory: WorkingMemory, rules: list[CompiledRule]) -> Iterator[list[Statement]]:
    """Yield pages of statements such that every match of `rules` uses at least one of them."""
    classes = sorted(
        {key for rule in rules if isinstance(rule, BusinessRule) for key in rule.patterns[0].classes or ()}
    )
    predicates = sorted({key for rule in rules if not isinstance(rule, BusinessRule) for key in rule.body_predicates})
    if classes:
        yield from _iter_statement_pages(memory, f"{CLASSES_SQL} AND {_CLASS_FILTER_SQL}", classes=classes)
    if predicates:
        yield from _iter_statement_pages(
            memory, f"{FACTS_SQL} AND invalidated_at IS NULL AND {_PREDICATE_FILTER_SQL}", predicates=predicates
        )
    if rules:
        if classes:
            predicates.append(IS_A.key)
        yield from _iter_statement_pages(
            memory, f"{DERIVATIONS_SQL} AND {_PREDICATE_FILTER_SQL}", predicates=predicates
        )


def _iter_statement_pages(memory: WorkingMemory, query: LiteralString, **parameters: Any) -> Iterator[list[Statement]]:
    """Yield the result of `query` by keyset pagination. The query must filter on `id > %(after)s`."""
    after_id = 0
    while page := memory.fetch_statements(
        f"{query} ORDER BY id LIMIT %(batch)s", after=after_id, batch=BATCH_SIZE, **parameters
    ):
        yield page
        if len(page) < BATCH_SIZE:
            return
        after_id = page[-1].id


def _save_conclusion_counts(tx: WriteTransaction, counts: dict[int, int]) -> None:
    if counts:
        tx.execute(
            """
            INSERT INTO rule_sizes SELECT %(kb)s, * FROM unnest(%(ids)s::bigint[], %(sizes)s::integer[])
            ON CONFLICT (kb, rule_id) DO UPDATE SET conclusions = excluded.conclusions
            """,
            ids=list(counts),
            sizes=list(counts.values()),
        )
