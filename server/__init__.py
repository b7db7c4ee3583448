"""Process assembly and the programmatic entry points: CLI, MCP and REST."""
