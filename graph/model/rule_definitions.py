"""The schema of a business rule, as submitted in JSON or through a form."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from graph.errors import InvalidInputError
from graph.text import sanitize_text

type AxiomKind = Literal["transitive", "symmetric", "inverse", "sub_property"]
type RuleKind = AxiomKind | Literal["business"]
type Operator = Literal["exists", "=", "!=", "<", "<=", ">", ">=", "contains"]
OPERATORS: tuple[Operator, ...] = get_args(Operator.__value__)

MAX_CONDITIONS = 10
MAX_LINKS = 4


class RuleModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, str_max_length=500, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_fields(cls, data: Any) -> Any:
        """Remove blank fields, which an HTML form submits too."""
        if not isinstance(data, Mapping):
            return data
        fields = {
            name: sanitize_text(value.strip()) if isinstance(value, str) else value for name, value in data.items()
        }
        if isinstance(fields.get("value"), bool):
            fields["value"] = str(fields["value"]).lower()
        return {name: value for name, value in fields.items() if value not in ("", None)}


class Condition(RuleModel):
    attribute: str
    op: Operator
    value: str | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _validate_value(self) -> Self:
        if (self.op == "exists") != (self.value is None):
            raise ValueError("exists takes no value" if self.value else f"{self.op} needs a value")
        return self

    def __str__(self) -> str:
        return " ".join(filter(None, (self.attribute, self.op, self.value, self.unit)))


class Link(RuleModel):
    """One relation hop from the subject, and the conditions on the entity at its far end."""

    predicate: str
    incoming: bool = False
    class_key: str | None = Field(None, alias="class")
    entity: str | None = None
    conditions: tuple[Condition, ...] = Field((), max_length=MAX_CONDITIONS)
    name: str | None = Field(None, pattern=r"^\w+$")

    @property
    def reference_name(self) -> str:
        """Return the name by which a formula or a concluded relation refers to this link."""
        return self.name or self.predicate


class RuleHead(RuleModel):
    class_key: str | None = Field(None, alias="class")
    attribute: str | None = None
    value: str | None = None
    formula: str | None = None
    unit: str | None = None
    relation: str | None = None
    link: str | None = None
    incoming: bool = False

    @model_validator(mode="after")
    def _validate_field_combination(self) -> Self:
        set_fields = {name for name, value in self if value}
        valid_combinations = ({"class_key"}, {"attribute", "value"}, {"attribute", "formula"}, {"relation"})
        optional_fields = set()
        if self.attribute:
            optional_fields = {"unit"}
        elif self.relation:
            optional_fields = {"link", "incoming"}
        if set_fields - optional_fields not in valid_combinations:
            raise ValueError("give a class, or an attribute with a value or a formula, or a relation with its link")
        return self


class RuleDefinition(RuleModel):
    name: str
    class_key: str = Field(alias="class")
    conditions: tuple[Condition, ...] = Field((), max_length=MAX_CONDITIONS)
    links: tuple[Link, ...] = Field((), max_length=MAX_LINKS)
    conclusion: RuleHead

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def to_sentence(self, entity_names: Mapping[str, str]) -> str:
        clauses = [*map(str, self.conditions), *(_describe_link(link, entity_names) for link in self.links)]
        head = self.conclusion
        if head.relation:
            linked_entity = f"the other end of {head.link or self.links[0].reference_name}"
            conclusion_text = (
                f"{linked_entity} {head.relation} it" if head.incoming else f"it {head.relation} {linked_entity}"
            )
        elif head.attribute:
            conclusion_text = " ".join(
                filter(None, (f"its {head.attribute} is", head.value or head.formula, head.unit))
            )
        else:
            conclusion_text = f"it is a {head.class_key}"
        return f"For each {self.class_key}{' where ' if clauses else ''}{' and '.join(clauses)}: {conclusion_text}."


def parse_rule_definition(data: object) -> RuleDefinition:
    """Validate the structure of `data`. Ontology terms are checked later, by `compile_rule`."""
    try:
        return RuleDefinition.model_validate(data)
    except ValidationError as error:
        messages = [
            f"{'.'.join(map(str, detail['loc']))[:100] or 'rule'}: {detail['msg'].removeprefix('Value error, ')}"
            for detail in error.errors()[:5]
        ]
        raise InvalidInputError(f"The rule cannot be read. {'; '.join(messages)}.") from None


def _describe_link(link: Link, entity_names: Mapping[str, str]) -> str:
    linked_entity = (
        entity_names.get(link.entity, "an erased entity") if link.entity else f"some {link.class_key or 'entity'}"
    )
    if link.conditions:
        linked_entity += f" ({', '.join(map(str, link.conditions))})"
    return f"{linked_entity} {link.predicate} it" if link.incoming else f"it {link.predicate} {linked_entity}"
