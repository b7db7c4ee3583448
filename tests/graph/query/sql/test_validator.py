"""Tests of the SQL validator in isolation, without a database."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph.errors import InvalidInputError
from graph.query.sql.validator import validate_sql
from graph.query.sql.views import ALLOWED_FUNCTIONS

REJECTED_QUERIES = [
    "",
    "DELETE FROM facts",
    "SELECT 1; SELECT 2",
    "SET ROLE hitherto",
    "EXPLAIN SELECT 1",
    "COPY facts TO STDOUT",
    "SELECT * INTO copied FROM facts",
    "SELECT * FROM facts FOR UPDATE",
    "WITH gone AS (DELETE FROM facts RETURNING *) SELECT * FROM gone",
    "SELECT * FROM people",
    "SELECT * FROM public.facts",
    "SELECT * FROM pg_roles",
    'SELECT * FROM "pg_roles"',
    "SELECT * FROM information_schema.tables",
    "SELECT (SELECT count(*) FROM tokens) FROM facts",
    "SELECT 1 UNION SELECT count(*) FROM pg_class",
    "WITH pg_class AS (SELECT * FROM pg_class) SELECT * FROM pg_class",
    "SELECT * FROM generate_series(1, 10)",
    "SELECT * FROM abs(1) t",
    "SELECT t.pg_sleep FROM facts, LATERAL abs(1) t",
    "SELECT pg_sleep(1)",
    "SELECT (1).pg_sleep",
    "SELECT pg_catalog.lower('A')",
    "SELECT set_config('role', 'hitherto', false)",
    "SELECT current_setting('data_directory')",
    "SELECT count(*) FROM facts ORDER BY query_to_xml('SELECT 1', true, true, '')",
    "SELECT read_answer(1, 1)",
    "SELECT repeat('x', 1000)",
    "SELECT version()",
    "SELECT current_user",
    "SELECT user",
    "SELECT 'tokens'::regclass",
    "SELECT NULL::tokens",
    "SELECT 1 OPERATOR(pg_catalog.+) 1",
    "SELECT " + "(" * 3000 + "1" + ")" * 3000,
    "SELECT '" + "x" * 10_000 + "'",
]


@pytest.mark.parametrize("sql", REJECTED_QUERIES, ids=lambda sql: sql[:50])
def test_validate_sql_rejects_anything_but_select_on_views(sql):
    with pytest.raises(InvalidInputError):
        validate_sql(sql)


def test_error_lists_allowed_functions_and_views():
    with pytest.raises(InvalidInputError, match=r"pg_sleep is not allowed. Allowed functions: .*count"):
        validate_sql("SELECT pg_sleep(1)")
    with pytest.raises(InvalidInputError, match="The views are entities"):
        validate_sql("SELECT * FROM people")


def test_validate_sql_accepts_every_allowed_function():
    for name, arguments in ALLOWED_FUNCTIONS.items():
        assert validate_sql(f"SELECT {name}({arguments}) FROM facts").startswith("SELECT")


def test_string_literal_is_not_regenerated_as_syntax():
    field = "'year from now()), pg_sleep(1), extract(year'"
    assert field in validate_sql(f"SELECT date_part({field}, now())")


def test_validate_sql_strips_comments():
    assert validate_sql("SELECT 1 /* a /* nested */ pg_sleep(1) */ -- more") == "SELECT 1"


FUZZ_TOKENS = (
    "SELECT FROM WHERE ( ) , . * :: ' \" $$ x 1 facts WITH AS UNION count extract round trim ARRAY [ ] INTERVAL -> ;"
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FUZZ_TOKENS.split()), max_size=12))
def test_random_tokens_raise_input_error_or_yield_select(tokens):
    try:
        sql = validate_sql("SELECT " + " ".join(tokens))
    except InvalidInputError:
        return
    assert sql.lstrip("(").startswith(("SELECT", "WITH"))
