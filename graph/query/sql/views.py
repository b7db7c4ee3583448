"""The views and functions that agents' SQL may use. The migration `sql_views` defines the views."""

from typing import NamedTuple


class ViewDoc(NamedTuple):
    columns: str
    description: str


VIEWS = {
    "entities": ViewDoc("id, name, type, disambiguator", "Without those merged into another"),
    "names": ViewDoc("entity_id, name, external", "Names, aliases and users' own ids"),
    "facts": ViewDoc(
        "id, subject_id, subject, subject_type, predicate, object_id, object, object_type, value, number, unit, "
        "qualifiers, qualifier_units, valid_from, valid_to, holds_from, holds_to, undated, confidence, recorded_at, "
        "valid_from_period, valid_to_period",
        "Follows at. subject and object are names; a literal has value and, if numeric, number. valid_* are ISO "
        "prefixes as text (valid_to may be 'unknown'); holds_* are timestamps, half-open. qualifiers ->> 'role'. "
        "valid_*_period is null, or a period such as '2024-Q1', whose first or last month is in valid_*",
    ),
    "derived_facts": ViewDoc(
        "id, subject_id, subject, predicate, object_id, object, value, number, unit, valid_from, valid_to, "
        "holds_from, holds_to, confidence, rule_id, rule, valid_from_period, valid_to_period",
        "Follows at",
    ),
    "evidence": ViewDoc(
        "fact_id, document_id, quote, row_number, dated, proposal_id, person, recorded_at",
        "person confirmed, imported or typed it",
    ),
    "documents": ViewDoc(
        "id, kind, path, category, dated, version, person, agent, recorded_at", "kind is note, file, web or import"
    ),
    "proposals": ViewDoc(
        "id, status, action, subject, predicate, object, valid_from, valid_to, confidence, document_id, sentence, "
        "recorded_at, valid_from_period, valid_to_period",
        "Not part of the graph",
    ),
    "conflicts": ViewDoc("prior_id, incoming_id, reason, status, recorded_at", "Pairs of facts"),
    "predicates": ViewDoc("key, label, temporal, datatype", "datatype is null for a relation"),
}

_FUNCTIONS_BY_ARGUMENTS = {
    "": "now row_number rank dense_rank percent_rank",
    "x": "count sum avg min max stddev variance bool_and bool_or array_agg jsonb_agg lag lead first_value last_value "
    "ntile percentile_cont percentile_disc abs round trunc floor ceil sign sqrt exp ln log lower upper initcap length "
    "trim ltrim rtrim cardinality grouping",
    "x, x": "string_agg corr coalesce nullif greatest least power mod left right substring substr strpos starts_with "
    "concat concat_ws array_length array_to_string age",
    "x, x, x": "split_part replace make_date",
    "'year', x": "date_trunc date_part",
    "x, 'YYYY'": "to_char to_date",
    "year FROM x": "extract",
    "x IN x": "position",
}
ALLOWED_FUNCTIONS = {name: arguments for arguments, names in _FUNCTIONS_BY_ARGUMENTS.items() for name in names.split()}
"""Maps each function name to example arguments."""
