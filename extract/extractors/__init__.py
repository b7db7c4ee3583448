"""Extractors, which turn text or an agent's input into facts."""
