"""Use cases that read files or text: documents, notes, extraction and imports."""
