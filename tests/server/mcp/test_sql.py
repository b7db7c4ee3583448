"""Tests of `query_sql` with both security layers active."""

from graph.query.sql.views import VIEWS


def query_rows(mcp_client, sql, **times):
    return [row for page in mcp_client.get_pages("query_sql", sql=sql, **times) for row in page["rows"]]


def test_query_sql_without_sql_lists_existing_views(mcp_client, company_ledger):
    views = [sql_view for page in mcp_client.get_pages("query_sql") for sql_view in page["views"]]
    assert [sql_view["name"] for sql_view in views] == list(VIEWS)
    for sql_view in views:
        assert (
            mcp_client.call_tool("query_sql", sql=f"SELECT * FROM {sql_view['name']} LIMIT 0")["columns"]
            == sql_view["columns"]
        )


def test_query_sql_follows_at_and_as_of(mcp_client, company_ledger):
    sql = "SELECT subject FROM facts WHERE predicate = 'cfo_of' ORDER BY valid_from"
    as_of = mcp_client.call_tool("query_sql", sql=sql)["as_of"]
    company_ledger.assert_fact("Tomas Rell", "cfo_of", "Corvane", "2025")
    assert query_rows(mcp_client, sql, at="2026") == [["Tomas Rell"]]
    assert query_rows(mcp_client, sql, at="2026", as_of=as_of) == [["Priya Natarajan"]]


def test_query_sql_ids_match_other_tools(mcp_client, remember_and_confirm):
    remember_result = remember_and_confirm("Mara Quill lives in Porto.")
    [fact] = mcp_client.call_tool("entity_facts", entity_id="Mara Quill")["facts"]
    sql = """SELECT f.id, object_id, d.id, quote FROM facts f
        JOIN evidence ON fact_id = f.id JOIN documents d ON d.id = document_id"""
    assert query_rows(mcp_client, sql) == [
        [fact["id"], fact["other_id"], remember_result["document_id"], "Mara Quill lives in Porto."]
    ]


def test_query_sql_preserves_types_and_precision(mcp_client, ledger):
    ledger.assert_fact("Corvane", "acquired", "Tallow", "2020", amount="12345678901234567890.5")
    sql = "SELECT (qualifiers ->> 'amount')::numeric, 1.50, 100, '100%', NULL, true, undated FROM facts;  -- done"
    assert query_rows(mcp_client, sql) == [["12345678901234567890.5", 1.5, 100, "100%", None, True, False]]


def test_unknown_column_error_lists_valid_columns(mcp_client):
    assert "entities has id, name, type" in mcp_client.get_error("query_sql", sql="SELECT label FROM entities")


def test_row_limit_is_reported_in_fields_and_text(mcp_client):
    sql = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    result = mcp_client.get_result("query_sql", sql=sql, token_budget=8000)
    assert (result["structuredContent"]["row_count"], result["structuredContent"]["limit_reached"]) == (1000, True)
    assert "Only the first 1000 rows" in result["content"][0]["text"]


def test_cursor_is_rejected_when_result_changes(mcp_client):
    sql = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200) SELECT i, now() FROM n"
    cursor = mcp_client.call_tool("query_sql", sql=sql)["next_cursor"]
    assert "Start again" in mcp_client.get_error("query_sql", sql=sql, cursor=cursor)
