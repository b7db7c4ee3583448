"""Parse RDF files into a graph without network access."""

import codecs
import json
import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, override
from urllib.parse import quote, unquote

import rdflib
from rdflib import Dataset, Graph, Literal, URIRef
from rdflib.plugins.stores.memory import Memory
from rdflib.term import Node

from graph.errors import InvalidInputError

MAX_RDF_BYTES = 50 << 20
SYNTAXES = {
    ".ttl": "turtle", ".turtle": "turtle", ".nt": "turtle", ".ntriples": "turtle", ".n3": "turtle",
    ".rdf": "xml", ".rdfs": "xml", ".owl": "xml", ".xml": "xml", ".jsonld": "json-ld",
}  # fmt: skip
_XML_START = re.compile(r"<(\?xml|!DOCTYPE|!--|[\w:]*RDF\s|Ontology\s)")
_JSON_START = re.compile(r"\{|\[\s*[{\]]")
_INVALID_IRI_CHARACTER = re.compile(r'[\x00-\x20<>"{}|\\^`]')
_IRI_KEYWORDS = frozenset({"@id", "@type", "@base", "@vocab"})
_NORMALIZATION_LOCK = threading.Lock()

logging.getLogger("rdflib.term").setLevel(logging.ERROR)  # it logs a traceback for each ill-typed literal


class _OrderedStore(Memory):
    """Percent-encodes the characters that an IRI cannot contain, and records the order of the triples."""

    def __init__(self) -> None:
        super().__init__()
        self.ordered_triples: dict[tuple[Node, Node, Node], None] = {}

    @override
    def add(self, triple: Any, context: Any, quoted: bool = False) -> None:
        subject, predicate, object = map(_encode_node, triple)
        self.ordered_triples[subject, predicate, object] = None
        super().add((subject, predicate, object), context, quoted)


def get_rdf_syntax(name: str) -> str | None:
    return SYNTAXES.get(PurePath(name.lower().removesuffix(".gz")).suffix)


def make_base_iri(name: str) -> str:
    """Return the base for relative IRIs. The default would leak a local directory path into the knowledge base."""
    return f"file:///{quote(name)}"


def parse_ordered_triples(content: bytes, name: str) -> list[tuple[Node, Node, Node]]:
    """Return the triples in file order. A graph's iteration order differs between runs."""
    store = _OrderedStore()
    parse_rdf(content, name, store)
    return list(store.ordered_triples)


def parse_rdf(content: bytes, name: str, store: _OrderedStore | None = None) -> Graph:
    """Parse `content`, detecting the syntax from the content, since `.owl` is used for every syntax."""
    if len(content) > MAX_RDF_BYTES:
        raise InvalidInputError(
            f"{name} is larger than {MAX_RDF_BYTES >> 20} MB, the limit for an ontology, RDF/XML or JSON-LD."
        )
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    syntax = _detect_syntax(content)
    store = _OrderedStore() if store is None else store
    graph = Graph(store, bind_namespaces="none")
    try:
        # The warnings concern rdflib's internals and ill-typed literals.
        with _keep_lexical_forms(), warnings.catch_warnings(action="ignore"):
            if syntax == "json-ld":
                document = json.loads(content, object_hook=_reject_remote_context)
                content = json.dumps(_encode_json_ld_iris(document, _IRI_KEYWORDS)).encode()
                graph = Dataset(store, default_union=True)
            elif syntax == "xml":
                _reject_entity_expansion(content, name)
            graph.parse(data=content, format=syntax, publicID=make_base_iri(name))
    except InvalidInputError:
        raise
    except Exception as error:  # rdflib's parsers raise arbitrary exceptions, including IndexError
        cause = " ".join(str(error).split())[:200]
        raise InvalidInputError(f"{name} cannot be read as Turtle, RDF/XML or JSON-LD: {cause}") from error
    return graph


def is_iri(text: str) -> bool:
    return text.startswith(("http://", "https://", "urn:", "file:")) and " " not in text


def get_local_name(iri: str) -> str:
    return unquote(re.split(r"[#/:]", iri.rstrip("#/"))[-1]) or iri


@contextmanager
def _keep_lexical_forms() -> Iterator[None]:
    """Turn off rdflib's normalization of literals, which rewrites the boolean `yes` as `false`."""
    with _NORMALIZATION_LOCK:
        rdflib.NORMALIZE_LITERALS = False
        try:
            yield
        finally:
            rdflib.NORMALIZE_LITERALS = True


def _encode_iri(iri: str) -> str:
    return _INVALID_IRI_CHARACTER.sub(lambda match: quote(match[0]), iri.strip())


def _encode_node(node: Node) -> Node:
    if isinstance(node, Literal) and node.datatype and _INVALID_IRI_CHARACTER.search(node.datatype):
        return Literal(str(node), datatype=_encode_iri(node.datatype))
    return URIRef(_encode_iri(node)) if isinstance(node, URIRef) and _INVALID_IRI_CHARACTER.search(node) else node


def _encode_json_ld_iris(item: Any, iri_keys: frozenset[str], *, is_iri_value: bool = False) -> Any:
    """Percent-encode the values of `iri_keys` in `item`. rdflib silently drops a node whose IRI has a space."""
    if isinstance(item, list):
        return [_encode_json_ld_iris(element, iri_keys, is_iri_value=is_iri_value) for element in item]
    if not isinstance(item, dict):
        return _encode_iri(item) if is_iri_value and isinstance(item, str) else item
    contexts = item.get("@context")
    for context in contexts if isinstance(contexts, list) else [contexts]:
        if isinstance(context, dict):
            iri_keys |= {term for term, definition in context.items() if _has_iri_values(definition)}
    return {
        key: _encode_json_ld_iris(
            value, iri_keys, is_iri_value=key in iri_keys or (is_iri_value and key in ("@list", "@set"))
        )
        for key, value in item.items()
    }


def _has_iri_values(definition: Any) -> bool:
    """Return whether a JSON-LD term is an alias of `@id` or `@type`, or has its strings read as IRIs."""
    if isinstance(definition, dict):
        return definition.get("@type") in ("@id", "@vocab") or definition.get("@id") in ("@id", "@type")
    return definition in ("@id", "@type")


def _detect_syntax(content: bytes) -> str:
    start = content[:200].decode(errors="ignore")
    if _XML_START.match(start):
        return "xml"
    return "json-ld" if _JSON_START.match(start) else "turtle"


def _reject_entity_expansion(content: bytes, name: str) -> None:
    """Reject nested XML entities.

    Python's parser reads no external entity, but nested internal ones could run for hours.
    """
    if re.search(rb"""<!ENTITY\s[^"']*("[^"]*&[^"]*&|'[^']*&[^']*&)""", content):
        raise InvalidInputError(
            f"{name} has XML entities that expand into several others. Save it without them, or as Turtle."
        )


def _reject_remote_context(node: dict[str, Any]) -> dict[str, Any]:
    contexts = [node.get("@context"), node.get("@import")]
    for context in contexts:
        if isinstance(context, list):
            contexts += context
        elif isinstance(context, str):
            raise InvalidInputError(
                f"The JSON-LD context {context[:200]!r} is remote, and remote contexts are not fetched. "
                "Put the context in the file, or use Turtle."
            )
    return node
