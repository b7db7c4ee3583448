from functools import partial

import pytest
from psycopg import errors

from graph.db.prefetch import prefetch, run_in_background


def test_nested_prefetch_preserves_order():
    with prefetch(iter(range(20))) as numbers, prefetch(number * 2 for number in numbers) as doubled_numbers:
        assert list(doubled_numbers) == list(range(0, 40, 2))


def test_prefetch_raises_root_cause_from_background_thread(conn):
    def execute_statements():
        yield from (conn.execute("SELECT 1 / %s", [divisor]) for divisor in (1, 0))

    with (
        pytest.raises(errors.DivisionByZero),
        conn.transaction(),
        prefetch(execute_statements()) as first_stage,
        prefetch(first_stage) as second_stage,
    ):
        next(second_stage)
        while True:
            conn.execute("SELECT")


def test_run_in_background_waits_for_task_and_propagates_error(conn):
    results = []
    with run_in_background(partial(results.append, "work")):
        pass
    assert results == ["work"]
    with pytest.raises(errors.DivisionByZero), run_in_background(partial(conn.execute, "SELECT 1 / 0")):
        pass
