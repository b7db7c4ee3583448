"""Indexing and retrieval of passages."""
