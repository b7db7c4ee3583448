"""Staging, entity resolution and sync of imported fact files."""
