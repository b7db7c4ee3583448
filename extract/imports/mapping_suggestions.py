"""Suggest a column mapping for a wide table, from its headers and values."""

import re
from collections.abc import Mapping
from itertools import count

from extract.readers.facts.placeholders import is_cell_placeholder
from extract.readers.facts.records import COLUMNS
from extract.readers.facts.samples import TableSample
from extract.readers.lenient_parsing import infer_number_format, parse_lenient_end
from graph.errors import InvalidInputError
from graph.model.ontology import Ontology
from graph.text import make_term_key

_STAFF = r"(?:employee|emp|staff|person|personnel|worker|member|payroll|badge)"
_MANAGER = r"(?:(?:line_|reporting_)?manager|boss|supervisor|reports_to)"
_ID = r"(?:id|no|nr|num|number|code|ref)"
# Each pattern matches a whole header, as a term key.
_TARGETS_BY_HEADER = {
    rf"(?:{_STAFF}_?)?{_ID}|#": "subject_id",
    r"(?:first|given)_?name|forename": "subject.first_name",
    r"(?:last|family)_?name|surname": "subject.last_name",
    rf"(?:(?:{_STAFF}|full|display|contact)_?)?name|{_STAFF}|who": "subject",
    rf"{_MANAGER}(?:_name|_s_name|_{_ID})?": "reports_to",
    r"employer|company|organi[sz]ation|firm|legal_entity": "works_at",
    r"(?:job_)?(?:title|role)|job|position|designation": "works_at.role",
    r"hired|joined|started|start|since|from|(?:hire|hiring|start|starting|join|joining|effective)_date"
    r"|date_(?:of_)?(?:hired?|joined|joining|started)": "valid_from",
    r"left|ended|end|until|to|last_day|(?:end|leave|leaving|exit|termination)_date|date_left": "valid_to",
    r"(?:(?:annual|base|gross|yearly)_)*(?:salary|pay|wage|compensation)(?:_[a-z]{3})?": "salary",
    r"currency": "salary.unit",
    r"born|dob|birthday|birth_?date|date_of_birth": "birth_date",
    r"notes?|comments?|remarks?": "",
}
_PERSON_TARGETS = frozenset({"subject.first_name", "reports_to", "works_at", "salary", "birth_date"})
_MIN_MATCHING_FRACTION = 0.6


def suggest_mapping(sample: TableSample, ontology: Ontology) -> dict[str, str]:
    """Return a target for each named column of `sample`. An empty target skips the column."""
    values = {
        name: [value for value in sample.list_values(index) if not is_cell_placeholder(value)]
        for index, name in enumerate(sample.header)
        if name
    }
    mapping: dict[str, str] = {}
    for name in values:
        target = _match_header(name, values[name], ontology)
        if target and target in mapping.values():
            key = make_attribute_key(name, ontology)
            keys = (f"{key}_{number}" if number > 1 else key for number in count(1))
            target = next(unused_key for unused_key in keys if unused_key not in mapping.values())
        mapping[name] = target
    _select_subject(mapping, values, ontology)
    targets = set(mapping.values())
    id_values = {value for name, target in mapping.items() if target == "subject_id" for value in values[name]}
    for name, target in mapping.items():
        if target == "reports_to" and values[name] and _is_majority([value in id_values for value in values[name]]):
            mapping[name] = "reports_to.object_id"
        elif target == "valid_from" and "works_at" in targets:
            mapping[name] = "works_at.valid_from"  # the hire date is not the start of today's salary
        elif target in ("works_at.role", "salary.unit") and target.partition(".")[0] not in targets:
            mapping[name] = make_attribute_key(name, ontology)
    return mapping


def make_attribute_key(column_name: str, ontology: Ontology) -> str:
    """Return the key of an attribute named after a column, which is new unless that attribute exists."""
    key = make_term_key(column_name) or "column"
    predicate = ontology.find_predicate(key)
    return f"{key}_text" if key in COLUMNS or (predicate and not predicate.datatype) else key


def _match_header(name: str, values: list[str], ontology: Ontology) -> str:
    key = make_term_key(name) or name
    target = next((target for pattern, target in _TARGETS_BY_HEADER.items() if re.fullmatch(pattern, key)), None)
    if target is None:
        predicate = ontology.find_predicate(name)
        target = key if key in COLUMNS else predicate.key if predicate else make_attribute_key(name, ontology)
        if not (predicate or key in COLUMNS):
            return target
    term = target.partition(".")[0]
    predicate = ontology.find_predicate(term) if term else None
    if term and term not in COLUMNS and not predicate:
        return make_attribute_key(name, ontology)
    datatype = "date" if term in ("valid_from", "valid_to") else predicate and target == term and predicate.datatype
    if datatype in ("date", "number") and not _is_majority([_has_datatype(value, datatype) for value in values]):
        return f"{key}_text" if predicate and key == predicate.key else make_attribute_key(name, ontology)
    if target == "subject_id" and len(set(values)) < len(values) / 2:
        return make_attribute_key(name, ontology)
    return target


def _select_subject(mapping: dict[str, str], values: Mapping[str, list[str]], ontology: Ontology) -> None:
    """Make exactly one column, or the pair of first and last name, the subject, and add its class."""
    columns = {target: name for name, target in mapping.items()}
    name_parts = [columns[part] for part in ("subject.first_name", "subject.last_name") if part in columns]
    if len(name_parts) == 2 and "subject" not in columns:
        subject_name = name_parts[0]
    else:
        text_columns = (
            name
            for name, target in mapping.items()
            if values[name] and target != "subject_id"
            if not _is_majority([_has_datatype(v, "number") or _has_datatype(v, "date") for v in values[name]])
        )  # fmt: skip
        subject_name = columns.get("subject") or next(text_columns, "")
        mapping.update({name: make_attribute_key(name, ontology) for name in name_parts})
        if not subject_name:
            return
        mapping[subject_name] = "subject"
    class_name = make_term_key(subject_name).removesuffix("_name")
    if columns.get("works_at") == subject_name:
        class_name = "organization"
    elif not ontology.find_class(class_name) and (
        _PERSON_TARGETS & columns.keys() or any(re.match(_STAFF, make_term_key(name)) for name in mapping)
    ):
        class_name = "person"
    if subject_class := ontology.find_class(class_name):
        mapping[subject_name] += f":{subject_class.key}"


def _has_datatype(text: str, datatype: str) -> bool:
    if datatype == "number":
        return infer_number_format(text) is not None
    try:
        parse_lenient_end(text, order="dmy")
    except InvalidInputError:
        return bool(re.fullmatch(r"\d\d?[-/.]\w+[-/.]\d+", text))  # the import reports what is wrong with such a date
    return True


def _is_majority(results: list[bool]) -> bool:
    return sum(results) >= _MIN_MATCHING_FRACTION * len(results)
