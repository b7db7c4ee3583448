"""Making a filter on one entity reach the indexes. Public ids are computed, so only a name can be looked up."""

import sqlglot
from sqlglot import exp

from graph.model.ids import UUID_PATTERN
from graph.query.entity_lookup import get_entities
from graph.query.snapshot import Snapshot

_ENDPOINT_COLUMNS = {"subject_id": "subject", "object_id": "object"}
# For each view, maps a column of entity ids to the column of their names.
_NAME_COLUMNS = {"facts": _ENDPOINT_COLUMNS, "derived_facts": _ENDPOINT_COLUMNS, "entities": {"id": "name"}}


def build_indexed_query(snapshot: Snapshot, sql: str) -> str | None:
    """Return an equivalent of the valid query `sql` that filters by entity name, and so can use nested loops.

    Return None unless it reads one view, once, and requires an entity's id or name to be one of some literals.
    """
    query = next(tree for tree in sqlglot.parse(sql, "postgres") if isinstance(tree, exp.Query))
    tables = list(query.find_all(exp.Table))
    if len(tables) != 1 or tables[0].alias_column_names or query.find(exp.CTE, exp.Join):
        return None
    name_columns, select = _NAME_COLUMNS.get(tables[0].name.lower(), {}), tables[0].parent_select
    where = select.args.get("where") if select else None
    if select is None or where is None:
        return None
    condition = where.this.unnest()
    for conjunct in list(condition.flatten()) if isinstance(condition, exp.And) else [condition]:
        column, values = _parse_equality(conjunct)
        if column in name_columns.values():
            return sql
        if column in name_columns and (names := _get_entity_names(snapshot, values)):
            select.where(exp.column(name_columns[column]).isin(*map(exp.Literal.string, names)), copy=False)
            return query.sql("postgres")
    return None


def _parse_equality(condition: exp.Expr) -> tuple[str, list[str]]:
    """Return the column and the strings of `column = 'text'` or `column IN ('text', ...)`, or else an empty column."""
    if isinstance(condition, exp.EQ):
        column, *values = sorted((condition.this, condition.expression), key=lambda side: side.is_string)
    elif isinstance(condition, exp.In):
        column, values = condition.this, condition.expressions
    else:
        return "", []
    if isinstance(column, exp.Column) and values and all(value.is_string for value in values):
        return column.name.lower(), [value.name for value in values]
    return "", []


def _get_entity_names(snapshot: Snapshot, public_ids: list[str]) -> list[str]:
    prefix = snapshot.ids.prefixes["entity"]
    ids = [
        snapshot.ids.decode("entity", id) for id in public_ids if UUID_PATTERN.fullmatch(id) and id.startswith(prefix)
    ]
    return sorted({entity.name for entity in get_entities(snapshot, ids).values()})
