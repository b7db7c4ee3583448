import pytest
from hypothesis import given
from hypothesis import strategies as st

from server.mcp.token_budget import TokenBudget, bound_json_tokens, count_tokens, encode_json

UNIFORM_ROWS = [f"row {number:03} " * 100 for number in range(100, 180)]


@pytest.mark.parametrize("rows", [UNIFORM_ROWS, ["a"] * 300 + ["word " * 30_000], ["word " * 19_000] + ["a b"] * 900])
def test_fit_result_returns_maximal_prefix_that_fits(rows):
    count = len(TokenBudget(20_000, {}).fit_result(lambda count: {"rows": rows[:count]}, 1, len(rows))["rows"])
    fitting, exceeding = (count_tokens(encode_json({"rows": rows[:end]}).decode()) for end in (count, count + 1))
    assert fitting <= 20_000 < exceeding


def test_fit_result_builds_few_results_for_uniform_rows():
    attempted_counts = []

    def build_result(count):
        attempted_counts.append(count)
        return {"rows": UNIFORM_ROWS[:count]}

    TokenBudget(20_000, {}).fit_result(build_result, 1, len(UNIFORM_ROWS))
    assert len(attempted_counts) == 3


TEXT = st.text('ab ,"\\é1\u0301/\n', max_size=6)


@given(st.lists(st.dictionaries(st.sampled_from(["id", "name", "_a"]) | TEXT, TEXT | st.lists(TEXT) | st.none())))
def test_bound_json_tokens_is_exact_over_the_limit_and_an_upper_bound_under_it(rows):
    payload = encode_json(rows * 2 + rows[:1])
    token_count = count_tokens(payload.decode())
    assert bound_json_tokens(payload, 0) == token_count
    assert token_count <= bound_json_tokens(payload, len(payload)) <= len(payload)
