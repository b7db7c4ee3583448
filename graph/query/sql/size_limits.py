"""Rewriting a query so that no expression can build a large value. Postgres has no memory limit for a query.

Functions whose result can be many times larger than their arguments, such as `replace` and `string_agg`, are hidden by
checked versions in the schema `asked`. Operators and constructors cannot be hidden, so their results are checked here.
"""

from sqlglot import exp

# The name that Postgres gives to an output column with each kind of expression.
_DEFAULT_COLUMN_NAMES: dict[type, str] = {
    exp.DPipe: "?column?",
    exp.Concat: "concat",
    exp.ConcatWs: "concat_ws",
    exp.TimeToStr: "to_char",
    exp.ToChar: "to_char",
    exp.Array: "array",
    exp.Tuple: "row",
}
_UNBOUNDED_TYPES = ("text", "varchar", "jsonb", "array")
# In these clauses, parentheses make a list and not a row value.
_LIST_CLAUSES = (
    exp.Predicate,
    exp.Overlaps,
    exp.Values,
    exp.Distinct,
    exp.Group,
    exp.Rollup,
    exp.Cube,
    exp.GroupingSets,
)


def add_size_checks(query: exp.Query) -> exp.Query:
    """Wrap each expression of `query` that can be larger than its operands in `limit_size`, in place."""
    relation_names = {node.name.lower() for node in query.find_all(exp.Table, exp.TableAlias)}
    nodes = [node for node in query.walk() if _can_grow(node, relation_names)]
    node_ids = set(map(id, nodes))
    for select in list(query.find_all(exp.Select)):
        for projection in list(select.expressions):
            if id(projection.unnest()) in node_ids:
                alias = exp.Alias(alias=_get_column_name(projection))
                projection.replace(alias)
                alias.set("this", projection)
    for node in nodes:
        call = exp.Anonymous(this="limit_size")
        node.replace(call)
        call.set("expressions", [node])
    return query


def _can_grow(node: exp.Expr, relation_names: set[str]) -> bool:
    if isinstance(node, exp.Column):  # a reference to a whole row
        is_sort_key = isinstance(node.parent, exp.Ordered | exp.Group | exp.Tuple) and not node.find_ancestor(
            exp.Values
        )
        return not node.table and node.name.lower() in relation_names and not is_sort_key
    if isinstance(node, exp.Tuple) and isinstance(node.parent, _LIST_CLAUSES):
        return False
    can_grow = node.is_type(*_UNBOUNDED_TYPES) if isinstance(node, exp.Cast) else type(node) in _DEFAULT_COLUMN_NAMES
    # An expression of literals only may need its context to infer its type.
    return can_grow and node.find(exp.Column, exp.Select, exp.Replace, exp.Tuple, exp.TimeToStr, exp.ToChar) is not None


def _get_column_name(node: exp.Expr) -> exp.Identifier:
    node = node.unnest()
    if isinstance(node, exp.Column):
        return exp.to_identifier(node.name, quoted=node.this.args.get("quoted"))
    if isinstance(node, exp.Cast):
        if isinstance(operand := node.this.unnest(), exp.Column | exp.Cast | exp.Array | exp.Tuple):
            return _get_column_name(operand)
        name, parenthesis, _ = operand.sql("postgres").partition("(")
        is_call = parenthesis and name.isidentifier() and not isinstance(operand, exp.Binary)
        return exp.to_identifier((name if is_call else node.to.sql("postgres")).lower(), quoted=True)
    return exp.to_identifier(_DEFAULT_COLUMN_NAMES.get(type(node), "?column?"), quoted=True)
