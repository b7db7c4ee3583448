"""Parsers that convert files to text, rows or ontology terms."""
