"""Ontology-independent English word lists, loaded from the TOML files in this package."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def _load_entries() -> dict[str, Any]:
    toml_files = (file for file in files(__name__).iterdir() if file.name.endswith(".toml"))
    return {key: entry for file in toml_files for key, entry in tomllib.loads(file.read_text("utf-8")).items()}


def _split_entry(entry: str) -> list[str]:
    """Split `entry` at commas if it has any, and otherwise at whitespace."""
    return [" ".join(item.split()) for item in entry.split("," if "," in entry else None) if item.strip()]


@cache
def get_words(*names: str) -> frozenset[str]:
    return frozenset(item for name in names for item in _split_entry(_load_entries()[name]))


@cache
def get_table(name: str) -> dict[str, list[str]]:
    return {key: _split_entry(entry) for key, entry in _load_entries()[name].items()}


@cache
def get_inverted_table(name: str) -> dict[str, str]:
    """Return table `name` as a mapping from each item to its key."""
    return {item: key for key, items in get_table(name).items() for item in items}


@cache
def compile_phrase_regex(name: str) -> re.Pattern[str]:
    """Compile a regex that matches any phrase of list `name` as whole words in lowercase text."""
    phrases = sorted(get_words(name), key=lambda phrase: (-len(phrase), phrase))
    return re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, phrases))})(?![\w-])")
