"""MCP tools, grouped into modules by subject."""
