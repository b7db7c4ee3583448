"""An immutable ontology version: classes and predicates that reference each other by key."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn

from rapidfuzz import process

from graph.errors import InvalidInputError, NotFoundError
from graph.model.literals import Datatype, Value
from graph.model.time_values import EndTime, TimeValue, validate_time_order
from graph.text import make_term_key, validate_line

type Temporal = Literal["state", "event", "eternal"]

MAX_KEY_LENGTH = 200


@dataclass(frozen=True)
class Class:
    key: str
    label: str
    parents: tuple[str, ...] = ()
    comment: str | None = None
    iri: str | None = None
    """Set when the term was imported, and then used in exports."""


@dataclass(frozen=True)
class Predicate:
    key: str
    label: str
    temporal: Temporal = "state"
    domain: tuple[str, ...] = ()
    """The classes that a subject may have. Empty allows any."""
    range: tuple[str, ...] = ()
    datatype: Datatype | None = None
    """Set for an attribute, whose object is a literal; None for a relation between entities."""
    unit: str | None = None
    functional: bool = False
    """One object per subject at a time."""
    inverse_functional: bool = False
    """One subject per object at a time."""
    symmetric: bool = False
    transitive: bool = False
    inverse_of: str | None = None
    parents: tuple[str, ...] = ()
    qualifiers: Mapping[str, Datatype] = field(default_factory=dict)
    phrases: tuple[str, ...] = ()
    """Example phrases in subject-to-object order, such as "is employed by"."""
    accepted: bool = True
    """False for a predicate that was inferred from a sentence and has not been accepted."""
    mapped_to: str | None = None
    """The predicate under which this predicate's observations become facts."""
    comment: str | None = None
    iri: str | None = None

    @property
    def single_valued(self) -> bool:
        return self.functional or self.inverse_functional


IS_A = Predicate("rdf:type", "is a", datatype="text")
"""The predicate that assigns a class to an entity. No ontology term can have this key."""

type Term = Class | Predicate


@dataclass(frozen=True, eq=False)
class Ontology:
    classes: Mapping[str, Class]
    predicates: Mapping[str, Predicate]

    @classmethod
    def from_terms(cls, terms: Iterable[Term]) -> Ontology:
        terms = list(terms)
        return cls(
            {term.key: term for term in terms if isinstance(term, Class)},
            {term.key: term for term in terms if isinstance(term, Predicate)},
        )

    @property
    def terms(self) -> list[Term]:
        return [*self.classes.values(), *self.predicates.values()]

    def find_predicate(self, name: str) -> Predicate | None:
        """Return the predicate whose key, label or IRI is `name`, ignoring case."""
        names = self._predicate_names
        return self.predicates.get(name) or names.get(name) or names.get(make_term_key(name))

    def find_class(self, name: str) -> Class | None:
        return self.classes.get(name) or self._class_names.get(name) or self._class_names.get(make_term_key(name))

    def get_canonical_predicate(self, key: str) -> Predicate:
        """Return the predicate under which observations of `key` become facts, following `mapped_to`."""
        predicate = self.predicates[key]
        return self.get_canonical_predicate(predicate.mapped_to) if predicate.mapped_to else predicate

    def get_mapped_keys(self, key: str) -> list[str]:
        """Return `key` and the keys that are mapped to it."""
        return [key, *(other for other in self._mapped_keys if self.get_canonical_predicate(other).key == key)]

    def get_implying_keys(self, key: str) -> set[str]:
        """Return `key` and the predicates that imply it in either direction: its subproperties and inverses."""
        return _find_reachable(key, lambda k: self._direct_implying_keys.get(k, ()))

    def get_subproperties(self, key: str) -> set[str]:
        """Return `key` and all its transitive subproperties."""
        return _find_reachable(key, lambda k: self._direct_subproperties.get(k, ()))

    def get_superclasses(self, key: str) -> set[str]:
        """Return `key` and all its transitive superclasses."""
        return _find_reachable(key, lambda k: self.classes[k].parents if k in self.classes else ())

    def get_subclasses(self, key: str) -> set[str]:
        """Return `key` and all its transitive subclasses."""
        return _find_reachable(key, lambda k: self._direct_subclasses.get(k, ()))

    def is_class_allowed(self, class_key: str | None, allowed_classes: tuple[str, ...]) -> bool:
        """Return whether `class_key` satisfies the domain or range `allowed_classes`. None satisfies any."""
        return (
            not allowed_classes or class_key is None or not self.get_superclasses(class_key).isdisjoint(allowed_classes)
        )

    def get_class_label(self, key: str | None) -> str | None:
        return self.classes[key].label if key and key in self.classes else key

    @cached_property
    def _predicate_names(self) -> dict[str, Predicate]:
        return _index_by_name(self.predicates.values())

    @cached_property
    def _class_names(self) -> dict[str, Class]:
        return _index_by_name(self.classes.values())

    @cached_property
    def _mapped_keys(self) -> list[str]:
        return [key for key, predicate in self.predicates.items() if predicate.mapped_to]

    @cached_property
    def _direct_implying_keys(self) -> dict[str, list[str]]:
        implying_keys: dict[str, list[str]] = {}
        for key, predicate in self.predicates.items():
            inverse = [self.get_canonical_predicate(predicate.inverse_of).key] if predicate.inverse_of else []
            for implied_key in (*(self.get_canonical_predicate(parent).key for parent in predicate.parents), *inverse):
                implying_keys.setdefault(implied_key, []).append(key)
            implying_keys.setdefault(key, []).extend(inverse)
        return implying_keys

    @cached_property
    def _direct_subproperties(self) -> dict[str, list[str]]:
        subproperties: dict[str, list[str]] = {}
        for key, predicate in self.predicates.items():
            for parent in predicate.parents:
                subproperties.setdefault(self.get_canonical_predicate(parent).key, []).append(key)
        return subproperties

    @cached_property
    def _direct_subclasses(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for child in self.classes.values():
            for parent in child.parents:
                children.setdefault(parent, []).append(child.key)
        return children


def get_predicate(ontology: Ontology, name: str) -> Predicate:
    return ontology.find_predicate(name) or _raise_unknown_term("predicate", name, ontology.predicates)


def get_class(ontology: Ontology, name: str) -> Class:
    return ontology.find_class(name) or _raise_unknown_term("class", name, ontology.classes)


def validate_new_key(label: str) -> str:
    key = make_term_key(validate_line(label, "The name of a predicate or class", limit=MAX_KEY_LENGTH))
    if not key:
        raise InvalidInputError(f"{label!r} cannot name a predicate or class: it has no letters or digits.")
    return key


def validate_observation(predicate: Predicate, object: object, valid_from: TimeValue | None, valid_to: EndTime) -> None:
    """Raise `InvalidInputError` for invalid times or a wrong object type.

    Any `object` but a `Value` denotes an entity.
    """
    validate_time_order(valid_from, valid_to)
    if not isinstance(object, Value):
        if predicate.datatype:
            raise InvalidInputError(f"{predicate.key} takes a {predicate.datatype} value, not an entity.")
    elif predicate.datatype is None:
        if predicate.accepted:
            raise InvalidInputError(f"{predicate.key} links two entities, so it takes an object, not a value.")
    elif predicate.datatype != object.datatype:
        raise InvalidInputError(f"{predicate.key} takes a {predicate.datatype}, and {object.text[:60]!r} is not one.")


def _raise_unknown_term(kind: str, name: str, keys: Iterable[str]) -> NoReturn:
    closest_matches = process.extract(make_term_key(name[:MAX_KEY_LENGTH]), list(keys), limit=5)
    raise NotFoundError(
        f"There is no {kind} {name[:100]!r}. The nearest are: {', '.join(key for key, *_ in closest_matches)}."
    )


def _index_by_name[T: (Class, Predicate)](terms: Iterable[T]) -> dict[str, T]:
    """Index `terms` by name. If names collide, a locally defined term takes precedence over an imported one."""
    sorted_terms = sorted(terms, key=lambda term: (term.iri is not None, term.key), reverse=True)
    return {name: term for term in sorted_terms for name in _get_term_names(term)}


def _get_term_names(term: Term) -> list[str]:
    return [name for name in (make_term_key(term.key), make_term_key(term.label), term.iri) if name]


def _find_reachable(start: str, get_neighbors: Callable[[str], Iterable[str]]) -> set[str]:
    visited, stack = {start}, [start]
    while stack:
        new_keys = set(get_neighbors(stack.pop())) - visited
        visited |= new_keys
        stack += new_keys
    return visited
