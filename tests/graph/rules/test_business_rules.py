import pytest

from extract.imports.options import ImportOptions
from extract.services.fact_import import import_facts
from graph.errors import HithertoError, InvalidStateError
from graph.ledger import entities, merges, ontology
from graph.model.literals import Value
from graph.query import rules
from graph.query.write_effects import get_write_effects
from graph.rules import editing
from graph.rules.formulas import Formula
from graph.services import rules as rule_service

HIGH_SALARY_RULE = {
    "conditions": [{"attribute": "salary", "op": ">=", "value": 90_000}],
    "conclusion": {"class": "senior"},
}


@pytest.fixture
def rule_client(rule_client):
    rule_client.declare_class("senior", "person")
    rule_client.declare_predicate("share", datatype="number")
    return rule_client


def set_entity_class(rule_client, name, class_key):
    entity = rule_client.get_entity(name)
    with rule_client.write_transaction() as tx:
        entities.edit_entity(tx, entity.id, name=name, class_key=class_key, disambiguator=None)


def test_derived_class_holds_while_condition_holds(rule_client):
    rule_client.assert_fact("Ilse", "salary", 80_000, "2020")
    rule_client.assert_fact("Ilse", "salary", 95_000, "2022")
    earlier_time = rule_client.last_transaction_time
    rule_client.save_rule(**HIGH_SALARY_RULE)
    [derivation] = rule_client.list_derivations("Ilse")
    assert rule_client.format_proof(derivation) == [
        "Ilse is a senior (since 2022)", "  Ilse is a person", "  Ilse salary 95000 (since 2022)",
    ]  # fmt: skip
    assert (derivation.class_key, derivation.rule_kind) == ("senior", "business")
    assert (
        rule_client.describe_derivations("Ilse", at="2021")
        == rule_client.describe_derivations("Ilse", as_of=earlier_time)
        == []
    )


def test_formula_is_exact_and_reads_linked_attribute(rule_client):
    formula = {"attribute": "share", "formula": "(salary + 0.2) / works_at.headcount"}
    rule_client.save_rule(links=[{"predicate": "Works at"}], conclusion=formula)
    rule_client.import_rows(("Ilse", "salary", "0.1"), ("Ilse", "cfo_of", "Corvane", "2021"))
    rule_client.assert_fact("Corvane", "headcount", 4, "2020")
    rule_client.assert_fact("Corvane", "headcount", 0, "2023")
    assert rule_client.describe_derivations("Ilse") == [
        "Ilse share 0.075 (2021 to 2023)",
        "Ilse works at Corvane (since 2021)",
    ]


def test_undefined_formula_result_is_reported(rule_client, tmp_path):
    rule_client.import_rows(("Ilse", "salary", "0"), ("Rui", "salary", "5"))
    definition = {"name": "Ratio", "class": "person", "conclusion": {"attribute": "share", "formula": "1 / salary"}}
    result = rule_service.save_rule(rule_client.conn, rule_client.auth, definition, preview=True)
    [warning] = result.warnings
    assert "'Ratio' divides by zero" in warning and "for Ilse, so" in warning
    assert (result.effects.rule_warnings, result.conclusions.total_count) == ([warning], 1)
    rule_service.save_rule(rule_client.conn, rule_client.auth, definition)
    path = tmp_path / "salaries.csv"
    path.write_text("subject,subject_type,predicate,value\nBo,person,salary,0\n")
    assert "for Bo, so" in import_facts(rule_client.conn, rule_client.auth, path, ImportOptions()).notes[0]


def test_rule_concludes_incoming_relation(rule_client):
    rule_client.declare_predicate("employs")
    rule_client.save_rule(
        links=[{"predicate": "works_at", "conditions": [{"attribute": "status", "op": "=", "value": "LISTED"}]}],
        conclusion={"relation": "employs", "incoming": True},
    )
    rule_client.import_rows(
        ("Ilse", "works_at", "Corvane"), ("Bram", "works_at", "Tallow"), ("Corvane", "status", "Listed")
    )
    assert (rule_client.describe_derivations("Ilse"), rule_client.describe_derivations("Bram")) == (
        ["Corvane employs Ilse"],
        [],
    )


def test_rules_chain_on_derived_classes_and_track_class_changes(rule_client):
    rule_client.save_rule(**HIGH_SALARY_RULE)
    rule_client.save_rule(name="Status", conclusion={"attribute": "status", "value": "eligible"}, **{"class": "senior"})
    rule_client.assert_fact("Ilse", "salary", 95_000)
    assert rule_client.describe_derivations("Ilse") == ["Ilse is a senior", "Ilse status eligible"]
    set_entity_class(rule_client, "Ilse", "senior")
    assert rule_client.describe_derivations("Ilse") == ["Ilse status eligible"]
    set_entity_class(rule_client, "Ilse", "product")
    assert rule_client.describe_derivations("Ilse") == []


def test_rule_entity_reference_follows_merge(rule_client):
    rule_client.import_rows(("Ilse", "lives_in", "Ghent"), ("Bram", "lives_in", "Gent"))
    rule_id = rule_client.save_rule(
        links=[{"predicate": "lives_in", "entity": "Ghent"}], conclusion={"class": "senior"}
    )
    assert rules.describe_rule(rule_client.open_snapshot(), rules.get_rule(rule_client.open_snapshot(), rule_id)) == (
        "For each person where it lives_in Ghent: it is a senior."
    )
    ghent = rule_client.get_entity("Ghent").id
    with rule_client.write_transaction() as tx:
        merges.merge_entities(tx, ghent, rule_client.get_entity("Gent").id)
    assert (rule_client.describe_derivations("Ilse"), rule_client.describe_derivations("Bram")) == (
        ["Ilse is a senior"],
        ["Bram is a senior"],
    )
    with rule_client.write_transaction() as tx:
        merges.unmerge_entity(tx, ghent)
    assert (rule_client.describe_derivations("Ilse"), rule_client.describe_derivations("Bram")) == (
        ["Ilse is a senior"],
        [],
    )


def test_derivations_record_their_rule_version(rule_client):
    rule_client.assert_fact("Ilse", "salary", 95_000)
    rule_id = rule_client.save_rule(**HIGH_SALARY_RULE)
    first_time = rule_client.last_transaction_time
    rule_client.save_rule(rule_id, **HIGH_SALARY_RULE)
    rule_client.save_rule(rule_id, conclusion={"class": "senior"})
    second_time = rule_client.last_transaction_time
    with rule_client.write_transaction() as tx:
        editing.remove_rule(tx, rule_id)
    assert [
        [d.rule_version for d in rule_client.list_derivations("Ilse", as_of=t)] for t in (first_time, second_time, None)
    ] == [
        [1],
        [2],
        [],
    ]
    assert [
        "conditions" in rule.definition for rule in rules.list_rule_versions(rule_client.open_snapshot(), rule_id)
    ] == [True, False]
    assert len(rules.list_rule_versions(rule_client.open_snapshot(as_of=first_time), rule_id)) == 1


def test_rule_preview_is_rolled_back(rule_client):
    rule_client.assert_fact("Ilse", "salary", 95_000)
    with rule_client.write_transaction(preview=True) as tx:
        editing.save_rule(tx, {"name": "Senior", "class": "person", **HIGH_SALARY_RULE})
        assert list(map(str, get_write_effects(tx).added_derivations)) == ["Ilse is a senior"]
    rule_client.assert_fact("Bram", "salary", 95_000)
    assert rule_client.describe_derivations("Ilse") == rule_client.describe_derivations("Bram") == []


def test_recursive_formula_terminates_on_tree_and_is_stopped_on_cycle(rule_client):
    rule_client.save_rule(
        links=[{"predicate": "reports_to"}], conclusion={"attribute": "share", "formula": "reports_to.share + 1"}
    )
    rule_client.import_rows(("Bram", "reports_to", "Ilse"), ("Odile", "reports_to", "Bram"), ("Ilse", "share", 0))
    assert rule_client.describe_derivations("Odile") == ["Odile share 2"]
    rule_client.assert_fact("Ilse", "reports_to", "Odile")
    assert "exceeds the recursion depth limit" in rule_client.get_stop_reasons()["Rule"]
    assert rule_client.describe_derivations("Odile") == []


def test_numeric_overflow_stops_rule(rule_client):
    rule_client.import_rows(("Ilse", "salary", 1), ("Ilse", "share", 7))
    rule_client.save_rule(conclusion={"attribute": "share", "formula": "share * share"})
    assert rule_client.get_stop_reasons() == {"Rule": "Its formula's result exceeds the limit of 100 digits."}


def test_removing_referenced_term_stops_rule(rule_client):
    rule_client.assert_fact("Ilse", "salary", 95_000)
    rule_client.save_rule(**HIGH_SALARY_RULE)
    with rule_client.write_transaction() as tx:
        ontology.remove_term(tx, tx.ontology.classes["senior"])
    assert "no class 'senior'" in rule_client.get_stop_reasons()["Rule"]
    assert rule_client.describe_derivations("Ilse") == []


@pytest.mark.parametrize(
    ("op", "operand", "expected"),
    [
        ("=", "2024", True),
        ("<", "2024", False),
        ("<=", "2024", True),
        (">", "2024-02", True),
        ("!=", "2024-03-05", False),
    ],
)
def test_date_compares_equal_to_containing_period(rule_client, op, operand, expected):
    rule_client.import_rows(("Ilse", "salary", 1), ("Ilse", "deadline", "2024-03"))
    rule_client.save_rule(
        conditions=[{"attribute": "deadline", "op": op, "value": operand}], conclusion={"class": "senior"}
    )
    assert bool(rule_client.describe_derivations("Ilse")) == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("1 + 2 * 3 - -1", "8"),
        ("8 / 4 / 2", "1"),
        ("1 / 3 * 3", "1"),
        ("2 / 3", "0.6666666666666666666666666667"),
        ("euros * 12 + 1", "25 EUR"),
        ("euros / euros", "1"),
        ("euros / dollars", "0.5 EUR/USD"),
        ("euros + dollars", "None"),
        ("euros / 0", "None"),
    ],
)
def test_formula_evaluates_with_precedence_and_units(formula, expected):
    operands = {"euros": Value("2", "number", "EUR"), "dollars": Value("4", "number", "USD")}
    assert str(Formula.from_text(formula).compute_value(operands)) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"class": "persn"}, "no class 'persn'. The nearest are: person"),
        ({"colour": "red"}, "colour: Extra inputs"),
        ({"name": " "}, "name: Field required"),
        ({"conclusion": {"class": "senior", "value": "1"}}, "give a class, or"),
        ({"conclusion": {"relation": "uses"}}, "which link"),
        ({"conclusion": {"attribute": "share", "formula": "salary +"}}, "ends where a number"),
        ({"conclusion": {"attribute": "share", "formula": "(salary"}}, "a closing parenthesis"),
        ({"conclusion": {"attribute": "share", "formula": "salary ** 9"}}, "has '\\*' where"),
        ({"conclusion": {"attribute": "share", "formula": "status * 2"}}, "requires numbers"),
        ({"conclusion": {"attribute": "share", "formula": "boss.salary"}}, "no link named 'boss'"),
        ({"conditions": [{"attribute": "salary", "op": ">", "value": "lots"}]}, "condition on salary"),
        ({"conditions": [{"attribute": "salary", "op": ">"}]}, "conditions.0: > needs a value"),
        ({"conditions": [{"attribute": "status", "op": "<", "value": "a"}]}, "one of = != contains"),
        ({"conditions": [{"attribute": "uses", "op": "exists"}]}, "is a relation"),
        ({"links": [{"predicate": "salary"}]}, "is an attribute"),
        ({"links": [{"predicate": "uses"}, {"predicate": "uses"}]}, "the same name"),
        ({"links": [{"predicate": "uses", "entity": "Nobody"}]}, "No entity is called"),
    ],
)
def test_save_rule_rejects_invalid_definition_with_cause(ledger, overrides, message):
    rule = {"name": "Rule", "class": "person", "conclusion": {"class": "topic"}} | overrides
    with pytest.raises(HithertoError, match=message), ledger.write_transaction() as tx:
        ontology.save_terms(tx, [ontology.Predicate("share", "share", datatype="number")])
        editing.save_rule(tx, rule)


def test_duplicate_rule_name_and_axiom_removal_are_rejected(rule_client):
    rule_client.save_rule(**HIGH_SALARY_RULE)
    with pytest.raises(InvalidStateError, match="A rule named 'RULE' already exists"):
        rule_client.save_rule(name="RULE", **HIGH_SALARY_RULE)
    with pytest.raises(InvalidStateError, match="Change the predicate part_of"), rule_client.write_transaction() as tx:
        editing.remove_rule(tx, rules.resolve_rule(rule_client.open_snapshot(), "part_of is transitive").id)


def test_rule_follows_predicate_mapping(rule_client):
    rule_client.declare_predicate("sits_in", accepted=False)
    rule_client.import_rows(("Ilse", "salary", 1), ("Ilse", "sits_in", "Annex"), ("Annex", "located_in", "Ghent"))
    rule_client.save_rule(links=[{"predicate": "sits_in", "entity": "Ghent"}], conclusion={"class": "senior"})
    assert rule_client.describe_derivations("Ilse") == []
    with rule_client.write_transaction() as tx:
        ontology.accept_predicate(tx, "sits_in", mapped_to="located_in")
    assert rule_client.describe_derivations("Ilse") == ["Ilse is a senior", "Ilse located in Ghent"]
