"""The form for entering a fact: on a review card, under a sentence, or on an entity page."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from extract.extractors.agent_facts import AgentFact, convert_agent_fact
from extract.readers.lenient_parsing import parse_lenient_end, parse_lenient_time, parse_lenient_value
from graph.auth.locales import load_locale
from graph.errors import InvalidInputError
from graph.model.extraction import LiteralMention, ProposalAction
from graph.model.ids import IdCodec
from graph.model.ontology import Ontology, validate_new_key
from graph.model.time_values import serialize_time
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot
from graph.review.names import infer_edited_class
from graph.review.proposals import NEW_ENTITY_ID, EntityReference, Statement
from web.parameters import Parameters, Text, VerbatimText

_NEW_ENTITY_VALUE = "new"


class FactForm(Parameters):
    """The submitted form. `detail` and `detail_value` are parallel lists of qualifier names and values."""

    action: ProposalAction = "add"
    subject: Text = ""
    subject_id: Text = ""
    subject_class: Text = ""
    predicate: Text = ""
    object: Text = ""
    object_id: Text = ""
    object_class: Text = ""
    literal: bool = False
    unit: Text = ""
    detail: tuple[VerbatimText, ...] = ()
    detail_value: tuple[VerbatimText, ...] = ()
    valid_from: Text = ""
    valid_to: Text = ""


@dataclass(frozen=True)
class FactFormValues:
    """The form's initial values."""

    action: str = "add"
    subject: str = ""
    subject_id: str = ""
    subject_class: str | None = None
    predicate: str = ""
    object: str = ""
    object_id: str = ""
    object_class: str | None = None
    is_literal: bool = False
    unit: str = ""
    details: dict[str, str] = field(default_factory=dict)
    valid_from: str = ""
    valid_to: str = ""


def build_form_from_statement(statement: Statement, ids: IdCodec, ontology: Ontology) -> FactFormValues:
    if interpretations := statement.date_interpretations.values():
        # "A or B" does not parse, so the form cannot be saved until the reviewer removes one reading.
        first, second = (build_form_from_statement(interpretation, ids, ontology) for interpretation in interpretations)
        return replace(
            second,
            object=" or ".join(dict.fromkeys((first.object, second.object))),
            valid_from=" or ".join(dict.fromkeys((first.valid_from, second.valid_from))),
            valid_to=" or ".join(dict.fromkeys((first.valid_to, second.valid_to))),
        )

    def get_selected_id(reference: EntityReference) -> str:
        return (
            _NEW_ENTITY_VALUE
            if reference.entity_id == NEW_ENTITY_ID
            else ids.encode_optional("entity", reference.entity_id) or ""
        )

    predicate = ontology.predicates.get(statement.predicate)
    details = dict.fromkeys(predicate.qualifiers if predicate else (), "")
    fields = FactFormValues(
        statement.action, statement.subject.name, get_selected_id(statement.subject), statement.subject.class_key,
        statement.predicate, details=details | {key: str(value) for key, value in statement.qualifiers.items()},
        valid_from=serialize_time(statement.valid_from) or "", valid_to=serialize_time(statement.valid_to) or "",
    )  # fmt: skip
    if isinstance(statement.object, LiteralMention):
        return replace(
            fields, object=statement.object.value.text, unit=statement.object.value.unit or "", is_literal=True
        )
    return replace(
        fields,
        object=statement.object.name,
        object_id=get_selected_id(statement.object),
        object_class=statement.object.class_key,
    )


def build_statement_from_fact(fact: Fact) -> Statement:
    """Return the triple and qualifiers of `fact`, without its valid time."""
    object = (
        LiteralMention(fact.value, "")
        if fact.value
        else EntityReference(str(fact.object_name), entity_id=fact.object_id)
    )
    subject = EntityReference(fact.subject_name, entity_id=fact.subject_id)
    return Statement("add", subject, fact.predicate.key, object, qualifiers=fact.qualifiers)


def build_form_from_fact(fact: Fact, ids: IdCodec, ontology: Ontology) -> FactFormValues:
    fields = build_form_from_statement(build_statement_from_fact(fact), ids, ontology)
    return replace(fields, valid_from=fact.valid_from or "", valid_to=fact.valid_to or "")


def parse_fact_form(form: FactForm, snapshot: Snapshot, previous: Statement | None = None) -> Statement:
    """Parse `form` with the same validation as an agent's facts, but with lenient dates and numbers.

    `previous` is the statement being edited. Its classes and unit follow the new text, unless the form sets them.
    """
    ontology, locale = snapshot.ontology, load_locale(snapshot.conn, snapshot.auth.kb)
    predicate = ontology.find_predicate(form.predicate)
    is_literal = form.literal and not predicate
    details = zip(form.detail, form.detail_value, strict=False)
    qualifiers = {validate_new_key(name): value for name, value in details if value.strip()}
    object_text, unit, typed_qualifiers = form.object, form.unit or None, {}
    if predicate:
        for key, datatype in ontology.get_canonical_predicate(predicate.key).qualifiers.items():
            if key in qualifiers:
                typed_qualifiers[key] = parse_lenient_value(qualifiers.pop(key), datatype, locale=locale)
    previous_value = previous.object.value if previous and isinstance(previous.object, LiteralMention) else None
    default_unit = None
    if previous_value and unit == previous_value.unit and object_text != previous_value.text:
        unit, default_unit = None, unit
    if predicate and predicate.datatype:
        default_unit = (default_unit if predicate.datatype == "number" else None) or predicate.unit
        object_text, _, unit = parse_lenient_value(
            object_text, predicate.datatype, unit, default_unit=default_unit, locale=locale
        )
    elif is_literal and default_unit:
        with suppress(InvalidInputError):  # a new predicate has no datatype, so the value may be text, without a unit
            object_text, _, unit = parse_lenient_value(object_text, "number", default_unit=default_unit, locale=locale)
    agent_fact = AgentFact(
        form.subject,
        form.predicate,
        form.action,
        object=None if is_literal else object_text,
        value=object_text if is_literal else None,
        unit=unit,
        subject_type=form.subject_class or _infer_class(previous, form.subject),
        object_type=form.object_class or _infer_class(previous, object_text),
        qualifiers=qualifiers,
        valid_from=serialize_time(parse_lenient_time(form.valid_from, "From", locale.date_order, zone=locale.zone)),
        valid_to=serialize_time(parse_lenient_end(form.valid_to, "Until", locale.date_order, zone=locale.zone)),
    )
    statement = Statement.from_extracted_fact(convert_agent_fact(agent_fact, "", ontology))
    subject = replace(statement.subject, entity_id=parse_entity_selection(form.subject_id, snapshot.ids))
    statement = replace(statement, subject=subject, qualifiers={**statement.qualifiers, **typed_qualifiers})
    if isinstance(statement.object, LiteralMention):
        return replace(statement, object=LiteralMention(statement.object.value, str(statement.object.value)))
    object_id = parse_entity_selection(form.object_id, snapshot.ids)
    return replace(statement, object=replace(statement.object, entity_id=object_id))


def edit_statement(
    statement: Statement, changes: Mapping[str, str], details: Mapping[str, str], snapshot: Snapshot
) -> Statement:
    """Return `statement` as if its form had been submitted with the fields in `changes`, and qualifiers `details`."""
    initial = build_form_from_statement(statement, snapshot.ids, snapshot.ontology)
    all_details = {**initial.details, **details}
    values = vars(initial) | {"subject_class": "", "object_class": "", "literal": initial.is_literal}
    values |= {f"{role}_id": "" for role in ("subject", "object") if role in changes}
    values |= {"detail": tuple(all_details), "detail_value": tuple(all_details.values()), **changes}
    return parse_fact_form(FactForm.model_validate(values), snapshot, statement)


def _infer_class(previous: Statement | None, name: str) -> str | None:
    return infer_edited_class(previous.entity_references, name) if previous else None


def parse_entity_selection(value: str, ids: IdCodec) -> int | None:
    """Parse an entity picker's value: a public id, "new", or empty to link by name."""
    if value == _NEW_ENTITY_VALUE:
        return NEW_ENTITY_ID
    return ids.decode("entity", value) if value else None
