"""Formatting ids, times and values as RDF terms."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from urllib.parse import quote, urlsplit

from pyoxigraph import NamedNode

from export.serializers import PREFIXES, Serializer, quote_string
from graph.auth.permissions import KnowledgeBase
from graph.errors import InvalidInputError
from graph.model.ids import IdKind
from graph.model.ontology import Ontology, Term
from graph.model.time_values import UNKNOWN, format_rfc3339, parse_time_value

_DATE_DATATYPES = {"year": "xsd:gYear", "month": "xsd:gYearMonth", "day": "xsd:date"}
_MAX_BASE_IRI_CHARS = 500


def format_root_iri(knowledge_base: KnowledgeBase, base_iri: str | None = None) -> str:
    return f"{base_iri}kb/{knowledge_base.id}" if base_iri else f"urn:utopia:kb:{knowledge_base.id}"


class TermFormatter:
    """Formats RDF terms in the serializer's syntax. A method that accepts None returns None for it."""

    def __init__(
        self, serializer: Serializer, knowledge_base: KnowledgeBase, ontology: Ontology, base_iri: str | None
    ) -> None:
        self.serializer, self.ontology = serializer, ontology
        self.root_iri = format_root_iri(knowledge_base, base_iri)
        self.separator = "/" if base_iri else ":"
        iri_prefix, self.iri_suffix = serializer.format_iri(" ").split(" ")
        self.id_prefixes = {
            kind: iri_prefix + self.mint_iri(kind, prefix) for kind, prefix in knowledge_base.ids.prefixes.items()
        }
        self.format_name = serializer.format_name
        self.true_literal = serializer.format_typed_literal("true", "xsd:boolean")
        # Rows repeat the same few times, confidences and predicates.
        memoize = lru_cache(maxsize=8192)
        self.format_instant: Callable[[datetime | None], str | None] = memoize(self._format_instant)
        self.format_time_value: Callable[[str | None], str | None] = memoize(self._format_time_value)
        self.format_decimal: Callable[[float], str] = memoize(self._format_decimal)
        self.format_relation: Callable[[str], str] = memoize(self._format_relation)
        self.format_class: Callable[[str | None], str | None] = memoize(self._format_class)

    def mint_iri(self, kind: str, key: str) -> str:
        return self.separator.join((self.root_iri, kind, quote(key, safe="")))

    def format_id(self, kind: IdKind, number: int) -> str:
        return f"{self.id_prefixes[kind]}{number:012x}{self.iri_suffix}"

    def format_optional_id(self, kind: IdKind, number: int | None) -> str | None:
        return None if number is None else self.format_id(kind, number)

    def format_child_id(self, kind: IdKind, number: int, child_kind: str, position: int) -> str:
        """Return the IRI of a node that belongs to one resource and is replaced together with it."""
        return (
            f"{self.id_prefixes[kind]}{number:012x}{self.separator}"
            f"{child_kind}{self.separator}{position}{self.iri_suffix}"
        )

    def format_text(self, text: str | None) -> str | None:
        return None if text is None else quote_string(text)

    def format_integer(self, number: int | None) -> str | None:
        return None if number is None else self.serializer.format_typed_literal(str(number), "xsd:integer")

    def format_flag(self, flag: object) -> str | None:
        return self.true_literal if flag else None

    def format_value(self, text: str, datatype: str) -> str | None:
        if datatype == "text":
            return quote_string(text)
        if datatype == "date":
            return self.format_time_value(text)
        return self.serializer.format_typed_literal(text, "xsd:decimal" if datatype == "number" else "xsd:boolean")

    def format_object(self, entity_id: int | None, text: str | None, datatype: str | None) -> str | None:
        """Return the object of a fact, which is either an entity or a literal."""
        if text is None or datatype is None:
            return self.format_optional_id("entity", entity_id)
        return self.format_value(text, datatype)

    def is_accepted_predicate(self, key: str) -> bool:
        """Return whether `key` is an accepted predicate, and not only the wording of an extracted sentence."""
        predicate = self.ontology.predicates.get(key)
        return predicate is None or predicate.accepted

    def get_term_iri(self, kind: str, key: str, term: Term | None) -> str:
        """Return the imported IRI of a class or predicate if it has a valid one, otherwise an IRI minted from `key`."""
        return term.iri if term and term.iri and _is_iri(term.iri) else self.mint_iri(kind, key)

    def _format_relation(self, key: str) -> str:
        """Return the predicate as `<iri>`, which is usable both as a name and as a `Properties` key."""
        return f"<{self.get_term_iri('relation', key, self.ontology.predicates.get(key))}>"

    def _format_class(self, key: str | None) -> str | None:
        return (
            self.serializer.format_iri(self.get_term_iri("class", key, self.ontology.classes.get(key))) if key else None
        )

    def _format_instant(self, instant: datetime | None) -> str | None:
        return self.serializer.format_typed_literal(format_rfc3339(instant), "xsd:dateTime") if instant else None

    def _format_time_value(self, text: str | None) -> str | None:
        if text is None or text == UNKNOWN:
            return None
        time_value = parse_time_value(text)
        return (
            self.serializer.format_typed_literal(text, _DATE_DATATYPES.get(time_value.precision, "hitherto:period"))
            if time_value.is_date
            else self._format_instant(time_value.start)
        )

    def _format_decimal(self, number: float) -> str:
        return self.serializer.format_typed_literal(f"{Decimal(repr(number)):f}", "xsd:decimal")


def validate_base_iri(text: str) -> str:
    """Validate the base URL for minted IRIs, and return it with a trailing slash."""
    if len(text) <= _MAX_BASE_IRI_CHARS and _is_iri(text) and not {"?", "#"} & set(text):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.netloc:
            return text.removesuffix("/") + "/"
    raise InvalidInputError(
        f"base is {text[:100]!r}; it must be a URL such as https://example.org/, with no query or fragment."
    )


def _is_iri(text: str) -> bool:
    try:
        NamedNode(text)
    except ValueError:
        return False
    return text.partition(":")[0] not in PREFIXES  # JSON-LD would read it as a prefixed name
