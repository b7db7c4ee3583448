from dataclasses import replace
from itertools import pairwise, permutations

import pytest
from psycopg import errors

from graph.documents import versions
from graph.ledger import decisions, merges
from graph.ledger.transaction import WriteTransaction
from graph.query import derived, paths, proofs, rules
from graph.query.entity_facts import get_entity_facts
from graph.query.write_effects import get_write_effects
from graph.rules import editing, inference, materialization, working_memory


def test_transitive_derivation_holds_over_intersection_of_premises(rule_client):
    rule_client.assert_fact("Valve", "part_of", "Pump", "2010", "2020-06")
    rule_client.assert_fact("Pump", "part_of", "Plant", "2015-03")
    assert rule_client.describe_derivations("Valve") == ["Valve part of Plant (2015-03 to 2020-06)"]
    assert rule_client.describe_derivations("Plant", at="2020-06-30") == rule_client.describe_derivations("Valve")
    assert (
        rule_client.describe_derivations("Valve", at="2014")
        == rule_client.describe_derivations("Valve", at="2020-07")
        == []
    )


def test_disjoint_premises_derive_nothing(rule_client):
    rule_client.import_rows(("Valve", "part_of", "Pump", "2010", "2012"), ("Pump", "part_of", "Plant", "2013"))
    assert rule_client.describe_derivations("Valve") == []


def test_derivation_uses_lowest_premise_confidence(rule_client):
    for triple, confidence in ((("Valve", "part_of", "Pump"), 0.6), (("Pump", "part_of", "Plant"), 0.9)):
        with rule_client.write_transaction() as tx:
            decisions.assert_fact(tx, replace(rule_client.make_observation(tx, *triple), confidence=confidence))
    assert [derivation.confidence for derivation in rule_client.list_derivations("Valve")] == [0.6]


def test_symmetric_inverse_and_sub_property_axioms_rewrite_facts(rule_client):
    rule_client.declare_predicate("owned_by", inverse_of="owns")
    rule_client.import_rows(
        ("Ilse", "spouse_of", "Bram"), ("Ilse", "cfo_of", "Corvane", "2021"), ("Tallow", "owns", "Corvane")
    )
    rule_client.assert_fact("Wick", "owned_by", "Corvane")
    rule_kinds = {str(d): d.rule_kind for name in ("Ilse", "Corvane") for d in rule_client.list_derivations(name)}
    assert rule_kinds == {
        "Bram spouse of Ilse": "symmetric",
        "Ilse works at Corvane (since 2021)": "sub_property",
        "Corvane owned by Tallow": "inverse",
        "Corvane owns Wick": "inverse",
    }


def test_asserted_fact_suppresses_derivation_until_retracted(rule_client):
    rule_client.assert_fact("Ilse", "cfo_of", "Corvane", "2021")
    rule_client.assert_fact("Ilse", "works_at", "Corvane", "2018")
    assert rule_client.describe_derivations("Ilse") == []
    rule_client.retract_fact("Ilse", "Ilse works at")
    assert rule_client.describe_derivations("Ilse") == ["Ilse works at Corvane (since 2021)"]


def test_earlier_asserted_interval_does_not_suppress_later_derivation(rule_client):
    rule_client.import_rows(("Ilse", "works_at", "Corvane", "2001", "2006"), ("Ilse", "cfo_of", "Corvane", "2021"))
    assert rule_client.describe_derivations("Ilse") == ["Ilse works at Corvane (since 2021)"]


def test_successor_ends_derivation_of_previous_fact(rule_client):
    rule_client.assert_fact("Ilse", "cfo_of", "Corvane", "2021")
    earlier_time = rule_client.last_transaction_time
    rule_client.assert_fact("Bram", "cfo_of", "Corvane", "2024-03")
    assert rule_client.describe_derivations("Ilse") == ["Ilse works at Corvane (2021 to 2024-03)"]
    assert rule_client.describe_derivations("Ilse", as_of=earlier_time) == ["Ilse works at Corvane (since 2021)"]


def test_cycle_does_not_support_itself(rule_client):
    rule_client.import_rows(*((child, "part_of", parent) for child, parent in pairwise("ABCA")), ("C", "part_of", "Z"))
    assert "A part of Z" in rule_client.describe_derivations("Z")
    assert "A part of A" not in rule_client.describe_derivations("A")
    rule_client.retract_fact("Z", "C part of Z")
    assert rule_client.describe_derivations("Z") == []


def test_alternative_proof_replaces_withdrawn_proof_which_stays_readable(rule_client):
    rule_client.import_rows(("A", "part_of", "B"), ("B", "part_of", "D"))
    [first] = rule_client.list_derivations("A")
    rule_client.import_rows(("A", "part_of", "C"), ("C", "part_of", "D"))
    assert rule_client.list_derivations("A") == [first]
    earlier_time = rule_client.last_transaction_time
    rule_client.retract_fact("A", "A part of B")
    [second] = rule_client.list_derivations("A")
    assert rule_client.format_proof(second) == ["A part of D", "  A part of C", "  C part of D"]
    assert (
        rule_client.format_proof(first, as_of=earlier_time)
        == rule_client.format_proof(first)
        == ["A part of D", "  A part of B", "  B part of D"]
    )


def test_dependent_tree_lists_derivations_and_marks_truncation(rule_client):
    rule_client.import_rows(*((child, "part_of", parent) for child, parent in pairwise("ABCDE")))
    [last_fact] = rule_client.list_facts("E")
    earlier_time = rule_client.last_transaction_time
    rule_client.retract_fact("E", "D part of E")
    tree = proofs.get_dependent_tree(rule_client.open_snapshot(as_of=earlier_time), last_fact)
    assert [(depth, str(node)) for depth, node in tree.iter_nodes()] == [
        (0, "D part of E"), (1, "C part of E"), (2, "B part of E"), (3, "A part of E"),
    ]  # fmt: skip
    assert not any(node.is_truncated for _, node in tree.iter_nodes())
    assert [
        node.is_truncated
        for _, node in proofs.get_dependent_tree(
            rule_client.open_snapshot(as_of=earlier_time), last_fact, limit=1
        ).iter_nodes()
    ] == [False, True]
    assert proofs.get_dependent_tree(rule_client.open_snapshot(), last_fact).children == []


def test_derived_facts_are_paginated(rule_client):
    rule_client.import_rows(*((child, "part_of", parent) for child, parent in pairwise("ABCDE")))
    snapshot, entity = rule_client.open_snapshot(), rule_client.get_entity("A")
    pages = [derived.list_entity_derivations(snapshot, entity.id, limit=2, offset=offset) for offset in (0, 2, 4)]
    assert [page.total_count for page in pages] == [3, 3, 3]
    assert [row for page in pages for row in page.derived_facts] == rule_client.list_derivations("A")


def test_new_axiom_applies_to_existing_facts_but_not_earlier_snapshots(rule_client):
    rule_client.import_rows(("A", "depends_on", "B"), ("B", "depends_on", "C"))
    earlier_time = rule_client.last_transaction_time
    rule_client.declare_predicate("depends_on", transitive=True)
    [derivation] = rule_client.list_derivations("A")
    assert rule_client.describe_derivations("A", as_of=earlier_time) == []
    rule_client.declare_predicate("depends_on", transitive=False)
    assert rule_client.describe_derivations("A") == []
    rule_client.declare_predicate("depends_on", transitive=True)
    assert [(d.rule_id, d.rule_version) for d in rule_client.list_derivations("A")] == [(derivation.rule_id, 2)]


def test_merge_adds_and_unmerge_removes_transitive_derivation(rule_client):
    rule_client.import_rows(("Valve", "part_of", "Pump"), ("The pump", "part_of", "Plant"))
    source_id = rule_client.get_entity("The pump").id
    with rule_client.write_transaction() as tx:
        merges.merge_entities(tx, source_id, rule_client.get_entity("Pump").id)
    assert rule_client.describe_derivations("Valve") == ["Valve part of Plant"]
    with rule_client.write_transaction() as tx:
        merges.unmerge_entity(tx, source_id)
    assert rule_client.describe_derivations("Valve") == []


def test_derivations_are_independent_of_insertion_order(rule_client, ledger_factory):
    rows = [("A", "part_of", "B", "2010", "2015"), ("B", "part_of", "C", "2012"), ("C", "part_of", "A", "2014")]
    outcomes = set()
    for order in permutations(rows):
        client = ledger_factory()
        client = type(rule_client)(client.conn, client.auth)
        for row in order:
            client.assert_fact(*row)
        outcomes.add(tuple(client.describe_derivations("A") + client.describe_derivations("B")))
    assert len(outcomes) == 1


def test_rewritten_facts_do_not_duplicate_neighbors_or_paths(rule_client):
    rule_client.declare_predicate("owned_by", inverse_of="owns")
    rule_client.import_rows(("Corvane", "partner_of", "Tallow"), ("Tallow", "owns", "Wick"))
    snapshot, tallow = rule_client.open_snapshot(), rule_client.get_entity("Tallow")
    assert get_entity_facts(snapshot, tallow, "neighbors").matched_count == 2
    assert (
        len(paths.find_paths(snapshot, rule_client.get_entity("Corvane").id, rule_client.get_entity("Wick").id).paths)
        == 1
    )
    assert list(map(str, get_entity_facts(snapshot, tallow, "neighbors", predicate="owned_by").facts)) == [
        "Tallow owns Wick"
    ]


def test_neighbor_predicate_filter_includes_sub_properties(rule_client):
    rule_client.import_rows(
        ("Ilse", "cfo_of", "Corvane"), ("Bram", "works_at", "Corvane"), ("Odile", "member_of", "Corvane")
    )
    neighbor_facts = get_entity_facts(
        rule_client.open_snapshot(), rule_client.get_entity("Corvane"), "neighbors", predicate="works_at"
    ).facts
    assert [fact.subject_name for fact in neighbor_facts] == ["Ilse", "Bram"]


def test_preview_reports_derivations_without_storing_them(rule_client):
    rule_client.assert_fact("Ilse", "cfo_of", "Corvane", "2021")
    with rule_client.write_transaction(preview=True) as tx:
        decisions.assert_fact(tx, rule_client.make_observation(tx, "Bram", "cfo_of", "Corvane", "2024"))
        preview = get_write_effects(tx)
    assert sorted(map(str, preview.added_derivations)) == [
        "Bram works at Corvane (since 2024)", "Ilse works at Corvane (2021 to 2024)",
    ]  # fmt: skip
    assert (
        list(map(str, preview.withdrawn_derivations))
        == rule_client.describe_derivations("Corvane")
        == ["Ilse works at Corvane (since 2021)"]
    )


def test_rule_over_limit_is_stopped_without_failing_write(rule_client):
    rule = rules.resolve_rule(rule_client.open_snapshot(), "part_of is transitive")
    with rule_client.write_transaction() as tx:
        editing.resume_rule(tx, rule.id, max_conclusions=3)
    rule_client.import_rows(*((child, "part_of", parent) for child, parent in pairwise("ABCD")))
    earlier_time = rule_client.last_transaction_time
    with rule_client.write_transaction() as tx:
        decisions.assert_fact(tx, rule_client.make_observation(tx, "D", "part_of", "E"))
        assert [rule.name for rule in get_write_effects(tx).stopped_rules] == ["part_of is transitive"]
    assert rule_client.get_stop_reasons() == {"part_of is transitive": "It would exceed its limit of 3 conclusions."}
    assert (rule_client.describe_facts("E"), rule_client.describe_derivations("A")) == (["D part of E"], [])
    assert (
        rule_client.get_stop_reasons(as_of=earlier_time),
        len(rule_client.describe_derivations("A", as_of=earlier_time)),
    ) == ({}, 2)
    with rule_client.write_transaction() as tx:
        editing.resume_rule(tx, rule.id, max_conclusions=6)
    assert (
        rule_client.get_stop_reasons(),
        rules.count_conclusions_by_rule(rule_client.open_snapshot(), [rule.id]),
    ) == ({}, {rule.id: 6})


def test_small_batch_and_cache_sizes_give_same_result(rule_client, monkeypatch):
    for module in (inference, materialization):
        monkeypatch.setattr(module, "BATCH_SIZE", 3)
    monkeypatch.setattr(working_memory, "MAX_CACHE_ENTRIES", 1)
    document_id = rule_client.import_rows(*((child, "part_of", parent) for child, parent in pairwise("ABCDEFGHIJ")))
    assert len(rule_client.describe_derivations("A")) == len(rule_client.describe_derivations("J")) == 8
    with rule_client.write_transaction() as tx:
        versions.delete_document(tx, document_id)
    rule = rules.resolve_rule(rule_client.open_snapshot(), "part_of is transitive")
    assert derived.list_rule_derivations(rule_client.open_snapshot(), rule.id).total_count == 0


def test_write_queries_rules_only_when_premise_changes(rule_client, monkeypatch):
    rule_client.assert_fact("Ilse", "uses", "Tallow")
    queries, original_method = [], WriteTransaction.execute
    monkeypatch.setattr(
        WriteTransaction,
        "execute",
        lambda tx, query, *args, **kwargs: queries.append(query) or original_method(tx, query, *args, **kwargs),
    )
    with rule_client.write_transaction() as tx:
        versions.add_document(tx, "note", "note", "Noted.")
    assert not [query for query in queries if "rule" in query]
    rule_client.assert_fact("Ilse", "uses", "Wick")
    assert len([query for query in queries if "rule" in query]) == 1


@pytest.mark.parametrize(
    "statement", ["DELETE FROM premises", "UPDATE derivations SET confidence = 0", "DELETE FROM rules"]
)
def test_database_rejects_modifying_proofs(rule_client, statement):
    rule_client.assert_fact("Ilse", "cfo_of", "Corvane")
    with pytest.raises(errors.IntegrityConstraintViolation, match="append-only"):
        rule_client.conn.execute(f"{statement} WHERE kb = {rule_client.auth.kb}")
