"""Streaming serializers for Turtle, N-Triples and JSON-LD, one resource at a time.

Terms are passed as text already in the target syntax, so a triple costs one concatenation. A JSON string is also a
valid Turtle and N-Triples string, so the `json` module does all escaping.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from json.encoder import encode_basestring
from typing import ClassVar

PREFIXES = {
    "hitherto": "urn:hitherto:ns:",
    "owl": "http://www.w3.org/2002/07/owl#",
    "prov": "http://www.w3.org/ns/prov#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "schema": "https://schema.org/",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "utopia": "urn:utopia:ns:",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}

type Properties = Mapping[str, str | Sequence[str] | None]
"""Maps a prefixed name or `<iri>` to one serialized term, several, or None. `rdf:type` must come first if present."""
type Resource = tuple[str, Properties]

quote_string: Callable[[str], str] = encode_basestring
"""Serialize a plain string literal. The result is valid in all three formats."""


def expand_name(name: str) -> str:
    """Return the full IRI of a prefixed name or of an IRI in angle brackets."""
    prefix, _, local_name = name.partition(":")
    return name[1:-1] if name.startswith("<") else PREFIXES[prefix] + local_name


class Serializer(ABC):
    media_type: ClassVar[str]
    suffix: ClassVar[str]
    header = separator = footer = ""

    def __init__(self) -> None:
        self.format_name: Callable[[str], str] = lru_cache(maxsize=None)(self._format_name)
        self.format_key: Callable[[str], str] = lru_cache(maxsize=4096)(self._format_key)

    def format_iri(self, iri: str) -> str:
        return f"<{iri}>"

    def format_typed_literal(self, text: str, datatype: str) -> str:
        return f"{quote_string(text)}^^{self.format_name(datatype)}"

    @abstractmethod
    def serialize_resource(self, subject: str, properties: Properties) -> str: ...

    def _format_name(self, name: str) -> str:
        return name

    def _format_key(self, name: str) -> str:
        return f"{self._format_name(name)} "


class TurtleSerializer(Serializer):
    media_type, suffix = "text/turtle", "ttl"
    header = "".join(f"@prefix {prefix}: <{iri}> .\n" for prefix, iri in PREFIXES.items()) + "\n"

    def serialize_resource(self, subject: str, properties: Properties) -> str:
        format_key = self.format_key
        lines = [format_key(k) + (v if isinstance(v, str) else ", ".join(v)) for k, v in properties.items() if v]
        return subject + " " + " ;\n    ".join(lines) + " .\n\n"

    def _format_key(self, name: str) -> str:
        return "a " if name == "rdf:type" else f"{name} "


class NTriplesSerializer(Serializer):
    media_type, suffix = "application/n-triples", "nt"

    def serialize_resource(self, subject: str, properties: Properties) -> str:
        format_key, triple_separator = self.format_key, f" .\n{subject} "
        lines = [
            format_key(k) + (v if isinstance(v, str) else (triple_separator + format_key(k)).join(v))
            for k, v in properties.items()
            if v
        ]
        return subject + " " + triple_separator.join(lines) + " .\n"

    def _format_name(self, name: str) -> str:
        return self.format_iri(expand_name(name))


class JsonLdSerializer(Serializer):
    """One flat `@graph`, with a node on each line."""

    media_type, suffix = "application/ld+json", "jsonld"
    header = f'{{"@context":{json.dumps(PREFIXES)},\n"@graph":[\n'
    separator, footer = ",\n", "\n]}\n"

    def format_iri(self, iri: str) -> str:
        return f'{{"@id":"{iri}"}}'

    def format_typed_literal(self, text: str, datatype: str) -> str:
        return f'{{"@value":{quote_string(text)},"@type":"{datatype}"}}'

    def serialize_resource(self, subject: str, properties: Properties) -> str:
        format_key = self.format_key
        members = [
            format_key(k) + (v if isinstance(v, str) else f"[{','.join(v)}]") for k, v in properties.items() if v
        ]
        if members[0].startswith('"@type"'):  # @type takes bare IRIs, not node objects
            members[0] = members[0].replace('{"@id":', "").replace("}", "")
        return f"{subject[:-1]},{','.join(members)}}}"

    def _format_name(self, name: str) -> str:
        return self.format_iri(name.strip("<>"))

    def _format_key(self, name: str) -> str:
        return '"@type":' if name == "rdf:type" else f'"{name.strip("<>")}":'


SERIALIZERS: dict[str, type[Serializer]] = {
    "turtle": TurtleSerializer,
    "jsonld": JsonLdSerializer,
    "ntriples": NTriplesSerializer,
}
