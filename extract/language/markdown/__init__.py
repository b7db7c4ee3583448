"""Markdown as plain text in blocks, with the source offset of every character."""
