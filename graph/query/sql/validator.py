"""The first security layer: accept only one SELECT that uses allowlisted syntax, functions and views."""

import logging
from functools import cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from graph.errors import InvalidInputError
from graph.query.sql.size_limits import add_size_checks
from graph.query.sql.views import ALLOWED_FUNCTIONS, VIEWS

MAX_SQL_CHARS = 10_000

# The syntax allowlist is the set of node types that this sample uses.
_ALLOWED_SYNTAX_SAMPLE = """
    WITH RECURSIVE c (x) AS MATERIALIZED (SELECT 1 UNION ALL SELECT 2 INTERSECT SELECT 3 EXCEPT (SELECT 4))
    SELECT DISTINCT ON (x) *, t.*, t.x AS y, -x + 1 - 2 * 3 / 4 % 5 ^ 6, x || 'a', E'\\n', $$a$$, (x), (x, x),
           CASE x WHEN 1 THEN 2 ELSE 3 END, x ->> 'a', x -> 'a' -> 0, x ? 'a', x @> x, ARRAY[NULL], x[1], x[1:2],
           INTERVAL '1 day', CURRENT_DATE, CURRENT_TIMESTAMP, x AT TIME ZONE 'UTC', x COLLATE "C",
           x::text, x::varchar(9), x::smallint, x::int, x::bigint, x::numeric(9, 2), x::real, x::float8, x::boolean,
           x::date, x::timestamp, x::timestamptz, x::interval, x::jsonb, x::text[], x::uuid,
           count(DISTINCT x) FILTER (WHERE x), string_agg(x, ',' ORDER BY x),
           percentile_cont(0.5) WITHIN GROUP (ORDER BY x),
           sum(x) OVER (PARTITION BY x ORDER BY x DESC NULLS LAST ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)
    FROM c t JOIN (SELECT 1) u USING (x) LEFT JOIN LATERAL (SELECT 1) v ON TRUE, (VALUES (1)) w (x)
    WHERE x = 1 AND x <> 1 OR NOT x < 1 AND x <= 1 AND x > 1 AND x >= 1 AND x IS NULL AND x IN (1) AND x LIKE 'a'
      AND x ILIKE 'a' ESCAPE '!' AND x ~ 'a' AND x ~* 'a' AND x BETWEEN 1 AND 2 AND x IS DISTINCT FROM 1
      AND x IS NOT DISTINCT FROM 1 AND EXISTS (SELECT 1) AND x = ANY (SELECT 1) AND x > ALL (SELECT 1)
      AND (x, x) OVERLAPS (x, x)
    GROUP BY x, ROLLUP (x), CUBE (x), GROUPING SETS ((x)) HAVING x ORDER BY x LIMIT 1 OFFSET 1;
    SELECT 1 FETCH FIRST 1 ROWS ONLY
"""
# Postgres treats these keywords as function calls, but sqlglot parses them as columns.
_SESSION_INFO_KEYWORDS = {"user", "current_role", "current_catalog", "current_schema", "session_user", "system_user"}

# sqlglot would otherwise log the text of a statement that it cannot parse.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def validate_sql(sql: str) -> str:
    """Validate `sql` and return it with size checks.

    It is regenerated from its syntax tree, so that Postgres cannot parse it differently.
    """
    if len(sql) > MAX_SQL_CHARS:
        raise InvalidInputError(f"sql has {len(sql):,} characters; the limit is {MAX_SQL_CHARS:,}.")
    try:
        normalized_sql = _generate_sql(_parse_and_validate(sql))
        query = _parse_and_validate(normalized_sql)  # in case generation turned a string literal into syntax
        bounded_sql = _generate_sql(add_size_checks(query))
        _parse_and_validate(bounded_sql, extra_function="limit_size")
        return bounded_sql
    except ParseError as error:
        location = (
            f" near {error.errors[0]['highlight'][:40]!r}, line {error.errors[0]['line']}" if error.errors else ""
        )
        raise InvalidInputError(f"sql cannot be parsed as a Postgres SELECT{location}.") from None
    except SqlglotError, RecursionError, ValueError, TypeError, AttributeError, LookupError:  # sqlglot bugs
        raise InvalidInputError(
            "sql cannot be parsed as a Postgres SELECT. Check its quotes and parentheses."
        ) from None


def _generate_sql(query: exp.Query) -> str:
    return query.sql("postgres", comments=False, unsupported_level=ErrorLevel.RAISE)


def _parse_and_validate(sql: str, extra_function: str | None = None) -> exp.Query:
    statements = [tree for tree in sqlglot.parse(sql, "postgres") if tree and not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(query := statements[0], exp.Query):
        raise InvalidInputError("sql must be exactly one SELECT. Writes and SET are not allowed.")
    cte_names = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for node in query.walk():
        if not (isinstance(node, exp.Anonymous) and node.name.lower() == extra_function):
            _validate_node(node, cte_names)
    return query


def _validate_node(node: exp.Expr, cte_names: set[str]) -> None:
    allowed_node_types, allowed_data_types = _get_allowlists()
    if type(node) not in allowed_node_types or (
        isinstance(node, exp.Anonymous) and node.name.lower() not in ALLOWED_FUNCTIONS
    ):
        if isinstance(node, exp.Func):
            name = node.name if isinstance(node, exp.Anonymous) else node.sql("postgres").partition("(")[0]
            raise InvalidInputError(
                f"The function {name[:40].lower()} is not allowed. Allowed functions: {', '.join(ALLOWED_FUNCTIONS)}."
            )
        raise InvalidInputError(
            f"{node.sql('postgres')[:60] or node.key} is not allowed. sql must be a plain SELECT over the views."
        )
    if isinstance(node, exp.DataType) and node.this not in allowed_data_types:
        raise InvalidInputError(
            f"The type {node.sql('postgres')[:40]} is not allowed. Use text, numeric, date or timestamptz."
        )
    if isinstance(node, exp.Column) and not node.table and node.name.lower() in _SESSION_INFO_KEYWORDS:
        raise InvalidInputError(f"{node.name} is not allowed. sql must be a plain SELECT over the views.")
    if isinstance(node, exp.Lateral) and not isinstance(node.this, exp.Subquery):
        raise InvalidInputError("LATERAL must be followed by a SELECT in parentheses.")
    if isinstance(node, exp.Table):
        # The role's search path has only the views and pg_catalog, whose table names all start with pg_.
        name = node.name.lower() if isinstance(node.this, exp.Identifier) and not node.db else "pg_"
        if name not in VIEWS and (name not in cte_names or name.startswith("pg_")):
            raise InvalidInputError(f"There is no view {node.sql('postgres')[:60]}. The views are {', '.join(VIEWS)}.")


@cache
def _get_allowlists() -> tuple[set[type], set[object]]:
    calls = ", ".join(f"{name}({arguments})" for name, arguments in ALLOWED_FUNCTIONS.items())
    nodes = [
        node
        for tree in sqlglot.parse(f"{_ALLOWED_SYNTAX_SAMPLE}; SELECT {calls}", "postgres")
        if tree
        for node in tree.walk()
    ]
    return {type(node) for node in nodes}, {node.this for node in nodes if isinstance(node, exp.DataType)}
