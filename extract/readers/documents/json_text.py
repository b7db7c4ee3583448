"""Reader for JSON and JSON Lines files that are added as documents."""

import json
import re
from collections.abc import Iterator
from typing import Any

from extract.readers.documents.plain_text import read_source_code
from extract.readers.documents.text_builder import (
    ParsedDocument,
    TextBuilder,
)

_NON_WHITESPACE = re.compile(r"\S")


def read_json(text: str) -> ParsedDocument:
    """Read JSON or JSON Lines as one `key: value` line per value, with escapes decoded."""
    builder = TextBuilder()
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
    position = 0
    while start := _NON_WHITESPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError:  # a configuration file with comments or trailing commas is still usable as text
            return read_source_code(text)
        for record in value if isinstance(value, list) else [value]:
            builder.add_paragraph("\n".join(_iter_leaf_lines(record, "")))
    return builder.build_document()


def _iter_leaf_lines(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, child in value.items():
            yield from _iter_leaf_lines(child, f"{key} / {name}" if key else name)
    elif isinstance(value, list) and value:
        for child in value:
            yield from _iter_leaf_lines(child, key)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield f"{key}: {text}" if key else text
