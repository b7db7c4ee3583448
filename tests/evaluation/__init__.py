"""Extraction scoring and the held-out notes (`make eval`)."""

from pathlib import Path

EVALUATION_NOTES_DIRECTORY = Path(__file__).with_name("notes")
