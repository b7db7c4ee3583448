"""The form that imports a fact file: its fields, and the choices of its column mapping."""

import hashlib
import json
from dataclasses import replace
from typing import Literal

from starlette.datastructures import FormData

from extract.imports.mapping_suggestions import make_attribute_key
from extract.imports.options import ImportOptions
from extract.readers.facts.column_mapping import parse_column_mapping
from extract.readers.facts.records import COLUMNS
from extract.readers.lenient_parsing import parse_lenient_time
from extract.services.import_setup import ImportSetup
from graph.model.locale import Locale
from graph.model.ontology import Ontology
from graph.text import sanitize_text
from web.parameters import Parameters, Text
from web.templating import build_term_options

type OptionGroups = dict[str, dict[str, str]]
"""The labels of a select's values, by group label."""

NEW_SOURCE, NO_SOURCE, SOURCE_PREFIX = "new", "none", "source:"
MAX_PREVIEWED_CHANGES = 1_000
_MAX_LISTED_TERMS = 200
_ADVICE_BY_OPTION = {
    "Set --date-order.": "Choose the date order above.",
    "Set --decimal.": "Choose the decimal mark above.",
    "Name one with --map COLUMN=subject.": "Choose the column that has each row’s name.",
    "Name one with --map COLUMN=PREDICATE, as in Employer=works_at.": "Choose a relation or attribute for a column.",
    "skip it with --map COLUMN=": "skip it.",
    "pass --allow-missing-columns": "tick the box above",
    "Map an id column to subject_id, or use --same-name to state": "Choose an id column, or state above",
    "--sync requires --source NAME, which": "Replacing a file requires a source, which",
    "with --source NAME": "above",
}


class FactImportFields(Parameters):
    step: Literal["preview", "import", "import the rest"] = "preview"
    date: Text = ""
    source: Text = ""
    source_choice: Text = ""
    """`NEW_SOURCE`, which takes its name from `source`, `NO_SOURCE`, or `SOURCE_PREFIX` and an existing name."""
    sync: bool = False
    map: Text = ""
    sheet: Text = ""
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Text = ""
    allow_missing_columns: bool = False
    setup_key: Text = ""
    """Identifies the source and the columns for which the other fields were rendered."""

    @property
    def source_name(self) -> str | None:
        """Return the chosen source, an empty string for none, or None if there has been no choice yet."""
        if self.source_choice.startswith(SOURCE_PREFIX):
            return self.source_choice.removeprefix(SOURCE_PREFIX)
        if self.source_choice == NO_SOURCE:
            return ""
        return self.source or ("" if self.source_choice else None)


def make_setup_key(setup: ImportSetup) -> str:
    existing_source = setup.options.source if setup.options.source in setup.source_names else None
    identity = existing_source, setup.options.sheet, setup.sample and setup.sample.header
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def build_import_options(fields: FactImportFields, form: FormData, setup: ImportSetup, locale: Locale) -> ImportOptions:
    """Return the form's options. If they were rendered for another source or sheet, return a preview of `setup`'s."""
    date = parse_lenient_time(fields.date, "The file's date", fields.date_order or locale.date_order, zone=locale.zone)
    preview = replace(
        setup.options, skip_invalid=True, dry_run=True, use_saved_settings=False, preview_limit=MAX_PREVIEWED_CHANGES
    )
    if fields.setup_key and fields.setup_key != make_setup_key(setup):
        return replace(preview, document_date=date)
    if not fields.setup_key and fields.step == "preview" and not fields.map:
        return replace(preview, document_date=date or preview.document_date, sync=fields.sync or preview.sync)
    mapping = parse_column_mapping([line for line in fields.map.splitlines() if line.strip()])
    for index, name in enumerate(setup.sample.header if setup.sample else ()):
        if name and isinstance(target := form.get(f"column-{index}"), str):
            mapping[name] = sanitize_text(target)
    decisions = (
        sanitize_text(entry).partition("=") for entry in form.getlist("same_name_decisions") if isinstance(entry, str)
    )
    new_decisions = {key: decision for key, _, decision in decisions if decision}
    # A request that has not been through the preview gets no source that it did not name.
    source = setup.options.source if fields.source_name else None
    return replace(
        preview, skip_invalid=fields.step != "import", dry_run=fields.step == "preview", document_date=date,
        source=source, sync=fields.sync and bool(source or not fields.setup_key), mapping=mapping,
        date_order=fields.date_order, decimal=fields.decimal or None,
        allow_missing_columns=fields.allow_missing_columns,
        same_name_decisions={**setup.options.same_name_decisions, **new_decisions},
    )  # fmt: skip


def list_target_options(column_name: str, mapping: dict[str, str], ontology: Ontology) -> OptionGroups:
    """Return the targets to offer for a column. Details are offered for the predicates that `mapping` has."""
    classes = list(ontology.classes.values())[:_MAX_LISTED_TERMS]
    predicates = sorted(
        [p for p in ontology.predicates.values() if p.accepted][:_MAX_LISTED_TERMS], key=lambda p: p.label.lower()
    )
    class_labels, labels = dict(build_term_options(ontology.classes)), dict(build_term_options(ontology.predicates))
    key = make_attribute_key(column_name, ontology)
    groups: OptionGroups = {
        "": {"": "Skip this column"},
        "The row’s entity": {
            **{f"subject:{term.key}": f"Name ({class_labels[term.key].lower()})" for term in classes},
            "subject": "Name (any class)", "subject.first_name:person": "First name", "subject.last_name": "Last name",
            "subject_id": "Id", "subject_type": "Class",
        },
        "Dates": {"valid_from": "Start of the row’s facts", "valid_to": "End of the row’s facts"},
        "New": {} if key in ontology.predicates else {
            key: f"New attribute: {column_name}",
            **{f"{key}:{c.key}": f"New relation: {column_name} ({class_labels[c.key].lower()})" for c in classes},
        },
        "Details": _list_detail_options(mapping, ontology),
        "Relations": {p.key: labels[p.key] for p in predicates if not p.datatype},
        "Attributes": {p.key: labels[p.key] for p in predicates if p.datatype},
        "One fact in each row": {name: name for name in ("predicate", "object", "value", "unit")},
    }  # fmt: skip
    target = mapping.get(column_name, "")
    if not any(target in options for options in groups.values()):
        predicate = ontology.find_predicate(target.partition(":")[0])
        groups[""][target] = predicate.label if predicate else target
    return {label: options for label, options in groups.items() if options}


def replace_option_advice(message: str) -> str:
    """Replace the command-line options that an import's error `message` recommends with the form's fields."""
    for option_advice, form_advice in _ADVICE_BY_OPTION.items():
        message = message.replace(option_advice, form_advice)
    return message


def _list_detail_options(mapping: dict[str, str], ontology: Ontology) -> dict[str, str]:
    options: dict[str, str] = {}
    names = (target.partition(":")[0].partition(".")[0] for target in mapping.values())
    for name in dict.fromkeys(name for name in names if name and name not in COLUMNS):
        predicate = ontology.find_predicate(name)
        details = {"valid_from": "start", "valid_to": "end"}
        if predicate:
            details |= {key: key for key in predicate.qualifiers}
            details |= {"unit": "unit"} if predicate.datatype == "number" else {}
            details |= {} if predicate.datatype else {"object_id": "id"}
        label = predicate.label if predicate else name.replace("_", " ")
        options |= {f"{name}.{key}": f"{label}: {detail}" for key, detail in details.items()}
    return options
