"""The filters that queries for asserted facts, derived facts and metrics have in common."""

from typing import LiteralString, NamedTuple

from graph.model.ontology import Ontology, Predicate, get_class, get_predicate
from graph.query.snapshot import parse_time_window


class FactFilter(NamedTuple):
    """Filters on the facts of one entity. Each field is the SQL parameter of the same name, or None if not set.

    A high-degree entity has tens of thousands of facts, so the SQL includes only the filters that are set.
    """

    predicates: list[str] | None
    classes: list[str] | None
    window: str | None

    def build_term_sql(self, other_entity_sql: LiteralString) -> LiteralString:
        """Return the condition on the predicate, and on the class of the entity whose id is `other_entity_sql`."""
        class_sql = f"(SELECT class_key FROM entity_at(%(kb)s, {other_entity_sql}, %(as_of)s))"
        return join_conditions(
            ("predicate = ANY(%(predicates)s)", self.predicates), (f"{class_sql} = ANY(%(classes)s)", self.classes)
        )

    def build_window_sql(self) -> LiteralString:
        return "holds_at(holds, %(window)s)" if self.window else "true"


def parse_fact_filter(
    ontology: Ontology, predicate: str | None, object_type: str | None, since: str | None, until: str | None
) -> FactFilter:
    window = parse_window_range(since, until)
    predicate_keys = [resolve_canonical_predicate(ontology, predicate).key] if predicate else None
    return FactFilter(predicate_keys, resolve_class_keys(ontology, object_type), window)


def resolve_canonical_predicate(ontology: Ontology, name: str) -> Predicate:
    """Return the predicate that `name` refers to, following its mapping."""
    return ontology.get_canonical_predicate(get_predicate(ontology, name).key)


def resolve_class_keys(ontology: Ontology, class_name: str | None) -> list[str] | None:
    """Return the keys of `class_name` and its subclasses, or None if no class is given."""
    return sorted(ontology.get_subclasses(get_class(ontology, class_name).key)) if class_name else None


def parse_window_range(since: str | None, until: str | None) -> str | None:
    """Return `[since, until)` as a `tstzrange` literal, or None if neither bound is given."""
    start, end = parse_time_window(since, until)
    return f"[{start or ''},{end or ''})" if start or end else None


def join_conditions(*conditions: tuple[LiteralString, object]) -> LiteralString:
    """Return the conjunction of the `(sql, is_enabled)` pairs that are enabled."""
    return " AND ".join(condition for condition, is_enabled in conditions if is_enabled) or "true"
