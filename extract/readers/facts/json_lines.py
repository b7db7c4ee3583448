"""Read JSON Lines: one object per table row, or the file of the reference MCP memory server."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from extract.readers.facts.column_mapping import ColumnMapping
from extract.readers.facts.files import read_lines
from extract.readers.facts.records import MAX_ROWS_ABOVE_HEADER, FactFile, NumericText, Record
from graph.errors import InvalidInputError
from graph.model.ontology import Ontology

MAX_KEYS = 1_000
_NOT_AN_OBJECT = "The line is not a single JSON object."


def open_json_lines(path: Path, mapping: Mapping[str, str], ontology: Ontology) -> FactFile:
    first_objects = [item for _, item in islice(_iter_objects(path), MAX_ROWS_ABOVE_HEADER) if item]
    if not first_objects:
        raise InvalidInputError(
            "The file is not JSON Lines, which has one object on each line and no list around them."
        )
    if _is_memory_server_object(first_objects[0]):
        return FactFile(lambda: _iter_memory_server_records(path), has_multiple_records_per_line=True)

    keys: dict[str, None] = {}
    for _, item in _iter_objects(path):
        keys |= dict.fromkeys(_flatten_qualifiers(item or {}))
        if len(keys) > MAX_KEYS:
            raise InvalidInputError(
                f"The file's objects have more than {MAX_KEYS:,} different keys, which is the limit."
            )
    column_mapping = ColumnMapping(list(keys), mapping, ontology)
    mapped_keys = [key for key in keys if key not in column_mapping.ignored_columns]

    def iter_records() -> Iterator[Record]:
        for line, item in _iter_objects(path):
            cells = _flatten_qualifiers(item or {})
            if item is None:
                yield Record(line, error=_NOT_AN_OBJECT)
            elif nested_keys := [key for key in mapped_keys if isinstance(cells.get(key), dict | list)]:
                yield Record(
                    line, _format_value(cells.get("subject")), error=f"{nested_keys[0]} must be text or a number."
                )
            else:
                yield from column_mapping.iter_records([(line, [_format_value(cells.get(key)) for key in keys])])

    return column_mapping.build_fact_file(iter_records)


def read_first_rows(path: Path, row_count: int) -> list[tuple[int, list[str]]]:
    """Return the first objects as rows, after their keys as row 0. A memory server's file has no rows."""
    objects = {line: _flatten_qualifiers(item) for line, item in islice(_iter_objects(path), row_count) if item}
    if not objects or _is_memory_server_object(next(iter(objects.values()))):
        return []
    keys = list(dict.fromkeys(key for item in objects.values() for key in item))[:MAX_KEYS]
    return [(0, keys), *((line, [_format_value(item.get(key)) for key in keys]) for line, item in objects.items())]


def _is_memory_server_object(item: dict[str, Any]) -> bool:
    return item.get("type") in ("entity", "relation") and "predicate" not in item


def _iter_memory_server_records(path: Path) -> Iterator[Record]:
    """Yield each observation as a text attribute. An entity with no observation or relation gets its type as one."""
    types: dict[str, str] = {}
    related_names = set()
    for _, item in _iter_objects(path):
        if item and item.get("type") == "entity":
            types[_format_value(item.get("name"))] = _format_value(item.get("entityType"))
        elif item:
            related_names |= {_format_value(item.get("from")), _format_value(item.get("to"))}

    for line, item in _iter_objects(path):
        match item and {"observations": []} | item:
            case {"type": "entity", "name": str(name), "observations": list(observations)}:
                template = Record(line, name.strip(), "observation", subject_type=types[name.strip()])
                texts = [text for text in map(_format_value, observations) if text]
                yield from (template._replace(value=text, quote=text, datatype="text") for text in texts)
                if not texts and template.subject not in related_names:
                    yield template._replace(predicate="kind", value=template.subject_type or "entity", datatype="text")
            case {"type": "relation", "from": str(subject), "to": str(object), "relationType": str(predicate)}:
                subject, object = subject.strip(), object.strip()
                relation = Record(line, subject, predicate.strip(), object)
                yield relation._replace(subject_type=types.get(subject, ""), object_type=types.get(object, ""))
            case _:
                error = "The object is neither an entity with a name, nor a relation with from, to and relationType."
                yield Record(line, error=error if item else _NOT_AN_OBJECT)


def _iter_objects(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    decoder = json.JSONDecoder(
        parse_int=NumericText, parse_float=NumericText, parse_constant=lambda name: None if name == "NaN" else name
    )
    for line, text in enumerate(read_lines(path), 1):
        if text.strip():
            try:
                item = decoder.decode(text)
            except ValueError, RecursionError:
                item = None
            yield line, item if isinstance(item, dict) else None


def _flatten_qualifiers(item: dict[str, Any]) -> dict[str, Any]:
    """Move a nested `qualifiers` object, as MCP tools return it, to the top level."""
    qualifiers = item.get("qualifiers")
    return (
        {key: item[key] for key in item if key != "qualifiers"} | qualifiers if isinstance(qualifiers, dict) else item
    )


def _format_value(value: Any) -> str:
    if isinstance(value, NumericText):
        return value
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value)
