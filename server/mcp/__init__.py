"""The MCP endpoint of each knowledge base."""
