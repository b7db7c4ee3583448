"""Permanent removal of a document, an entity or a knowledge base from all history."""
