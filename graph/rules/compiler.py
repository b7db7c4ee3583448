"""Compiling a business rule definition against an ontology."""

from collections.abc import Mapping, Sequence

from graph.errors import InvalidInputError
from graph.model.literals import Value, parse_value
from graph.model.ontology import IS_A, Ontology, Predicate, get_class
from graph.model.rule_definitions import Condition, RuleDefinition
from graph.query.filters import resolve_canonical_predicate
from graph.rules.business_rules import BusinessRule, FormulaHead, Hop, PremisePattern, RelationHead, build_class_pattern
from graph.rules.comparisons import Comparison
from graph.rules.formulas import Formula
from graph.rules.statements import RuleVersion


def compile_rule(
    version: RuleVersion, rule: RuleDefinition, ontology: Ontology, entity_ids: Mapping[str, int]
) -> BusinessRule:
    """Compile `rule`, raising an error for any name that cannot be resolved.

    `entity_ids` maps each link's `entity` to its current canonical id.
    """
    head = rule.conclusion
    link_names = [link.reference_name for link in rule.links]
    if len(set(link_names)) < len(link_names):
        raise InvalidInputError("Two links have the same name. Set a unique name on each link.")
    formula = Formula.from_text(head.formula) if head.formula else None
    operands = {name: _resolve_operand(name, link_names, ontology) for name in formula.operand_names} if formula else {}

    def compile_owner_patterns(
        owner: str, class_key: str | None, conditions: Sequence[Condition]
    ) -> tuple[PremisePattern, ...]:
        return _compile_patterns(
            ontology, class_key, conditions, [key for operand_owner, key in operands.values() if operand_owner == owner]
        )

    subject_patterns = compile_owner_patterns("", rule.class_key, rule.conditions)
    hops = tuple(
        Hop(
            _resolve_relation(ontology, link.predicate).key,
            link.incoming,
            entity_ids[link.entity] if link.entity else None,
            compile_owner_patterns(link.reference_name, link.class_key, link.conditions),
        )
        for link in rule.links
    )
    premises: list[tuple[str, str | None]] = [("", pattern.predicate) for pattern in subject_patterns]
    for name, hop in zip(link_names, hops, strict=True):
        premises += [(name, None), *((name, pattern.predicate) for pattern in hop.patterns)]

    if head.class_key:
        key = get_class(ontology, head.class_key).key
        return BusinessRule(
            version, subject_patterns, hops, IS_A.key, Value(key), frozenset(ontology.get_subclasses(key))
        )
    if head.relation:
        name = _validate_link_name(head.link or (link_names[0] if len(link_names) == 1 else ""), link_names)
        relation_head = RelationHead(link_names.index(name), premises.index((name, None)), head.incoming)
        return BusinessRule(
            version, subject_patterns, hops, _resolve_relation(ontology, head.relation).key, relation_head
        )
    attribute = _resolve_attribute(ontology, head.attribute or "", require_number=bool(formula))
    if formula:
        positions = {name: premises.index(operand) for name, operand in operands.items()}
        return BusinessRule(version, subject_patterns, hops, attribute.key, FormulaHead(formula, positions, head.unit))
    value = parse_value(head.value or "", attribute.datatype or "text", head.unit or attribute.unit)
    return BusinessRule(version, subject_patterns, hops, attribute.key, value)


def _compile_patterns(
    ontology: Ontology, class_key: str | None, conditions: Sequence[Condition], operand_keys: list[str]
) -> tuple[PremisePattern, ...]:
    """Return one pattern per class or attribute, so that an attribute's conditions and operands bind one value."""
    comparisons: dict[str, list[Comparison]] = {key: [] for key in operand_keys}
    for condition in conditions:
        attribute = _resolve_attribute(ontology, condition.attribute)
        comparisons.setdefault(attribute.key, []).append(Comparison.from_condition(condition, attribute))
    class_patterns = (
        [build_class_pattern(ontology.get_subclasses(get_class(ontology, class_key).key))] if class_key else []
    )
    return (
        *class_patterns,
        *(
            PremisePattern(key, None, tuple(attribute_comparisons))
            for key, attribute_comparisons in comparisons.items()
        ),
    )


def _resolve_operand(name: str, link_names: list[str], ontology: Ontology) -> tuple[str, str]:
    link, _, attribute = name.rpartition(".")
    if link:
        _validate_link_name(link, link_names)
    return link, _resolve_attribute(ontology, attribute, require_number=True).key


def _validate_link_name(name: str, link_names: list[str]) -> str:
    if name not in link_names:
        problem = f"has no link named {name!r}" if name else "must specify which link leads to the other entity"
        raise InvalidInputError(f"The rule {problem}. Its links are: {', '.join(link_names) or 'none'}.")
    return name


def _resolve_attribute(ontology: Ontology, name: str, *, require_number: bool = False) -> Predicate:
    predicate = resolve_canonical_predicate(ontology, name)
    if not predicate.datatype:
        raise InvalidInputError(f"{predicate.key} is a relation, so it cannot be used as an attribute.")
    if require_number and predicate.datatype != "number":
        raise InvalidInputError(
            f"{predicate.key} has the datatype {predicate.datatype}, but a formula requires numbers."
        )
    return predicate


def _resolve_relation(ontology: Ontology, name: str) -> Predicate:
    predicate = resolve_canonical_predicate(ontology, name)
    if predicate.datatype:
        raise InvalidInputError(f"{predicate.key} is an attribute, so it cannot be used as a relation.")
    return predicate
