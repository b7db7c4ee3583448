"""Proof trees: the premises of a derived fact, and the derived facts that depend on a premise."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, LiteralString, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.entities import Entity
from graph.model.ontology import IS_A
from graph.model.time_values import MICROSECOND
from graph.query import entity_lookup, facts
from graph.query.derived import DerivedFact, get_derived_fact, get_derived_facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot

MAX_PROOF_NODES = 500


@dataclass(slots=True, eq=False)
class ProofNode:
    """A node of a proof tree. An `Entity` item represents the premise that the entity has its class."""

    item: DerivedFact | Fact | Entity
    children: list[ProofNode] = field(default_factory=list)
    """In a proof tree, the premises in rule order. In a dependent tree, the facts derived from `item`."""
    is_truncated: bool = False
    """Whether children are omitted, because they appear elsewhere in the tree or the node limit was reached."""

    @property
    def kind(self) -> Literal["derived", "fact", "entity"]:
        if isinstance(self.item, DerivedFact):
            return "derived"
        return "fact" if isinstance(self.item, Fact) else "entity"

    def iter_nodes(self) -> Iterator[tuple[int, ProofNode]]:
        """Yield `(depth, node)` in pre-order."""
        stack = [(0, self)]
        while stack:
            depth, node = stack.pop()
            yield depth, node
            stack += [(depth + 1, child) for child in reversed(node.children)]

    def __str__(self) -> str:
        item = self.item
        return f"{item.name} {IS_A.label} {item.class_key}" if isinstance(item, Entity) else str(item)


class _TreeEdge(NamedTuple):
    parent: int
    ordinal: int
    child: int
    kind: Literal["derived", "fact"] | None
    """None if the child is an entity."""


def get_proof_tree(snapshot: Snapshot, derived_id: int, *, limit: int = MAX_PROOF_NODES) -> ProofNode:
    """Return the proof of `derived_id`, down to asserted facts. For a withdrawn derivation, return its last proof."""
    derived_fact = get_derived_fact(snapshot, derived_id)
    if derived_fact.invalidated_at and derived_fact.invalidated_at <= snapshot.as_of:
        snapshot = Snapshot(snapshot.conn, snapshot.auth, derived_fact.invalidated_at - MICROSECOND, snapshot.ontology)
    children_sql = """
        SELECT position::bigint AS ordinal, coalesce(fact_id, derived_id, entity_id) AS child,
               CASE WHEN fact_id IS NOT NULL THEN 'fact' WHEN derived_id IS NOT NULL THEN 'derived' END AS kind
        FROM premises WHERE kb = %(kb)s AND derivation_id = n.child AND n.kind = 'derived'"""
    return _load_tree(snapshot, derived_fact, "derived", children_sql, limit)


def get_dependent_tree(
    snapshot: Snapshot, premise: DerivedFact | Fact | Entity, *, limit: int = MAX_PROOF_NODES
) -> ProofNode:
    """Return the tree of derivations that depend on `premise`: a fact, a derived fact or an entity's class."""
    children_sql = """
        SELECT derivation_id AS ordinal, derivation_id AS child, 'derived' AS kind FROM premises p
        WHERE kb = %(kb)s AND coalesce(fact_id, derived_id, entity_id) = n.child
          AND (SELECT visible_at(recorded_at, invalidated_at, %(as_of)s) FROM derivations
               WHERE kb = %(kb)s AND id = p.derivation_id)"""
    return _load_tree(snapshot, premise, "", children_sql, limit)


def _load_tree(
    snapshot: Snapshot, item: DerivedFact | Fact | Entity, kind: str, children_sql: LiteralString, limit: int
) -> ProofNode:
    # The recursive CTE is breadth-first, and is evaluated only as far as LIMIT requires.
    edges = snapshot.fetch_rows(
        f"""
        WITH RECURSIVE tree (parent, ordinal, child, kind) AS (
            SELECT 0::bigint, 0::bigint, %(root)s::bigint, %(kind)s::text
            UNION SELECT n.child, s.* FROM tree n, LATERAL ({children_sql} ORDER BY ordinal {OPTIMIZATION_FENCE}) s)
        SELECT * FROM tree OFFSET 1 LIMIT %(limit)s + 1
        """,
        _TreeEdge, root=item.id, kind=kind, limit=limit,
    )  # fmt: skip
    edges, overflow_edges = edges[:limit], edges[limit:]
    ids_by_kind = {
        child_kind: list({edge.child for edge in edges if edge.kind == child_kind})
        for child_kind in ("derived", "fact", None)
    }
    items_by_id: dict[int, DerivedFact | Fact | Entity] = {
        **{derived_fact.id: derived_fact for derived_fact in get_derived_facts(snapshot, ids_by_kind["derived"])},
        **facts.get_facts_by_id(snapshot, ids_by_kind["fact"]),
        **entity_lookup.get_entities(snapshot, ids_by_kind[None]),
    }

    parent_ids = {edge.parent for edge in edges}
    nodes = {item.id: ProofNode(item)}
    for edge in edges:
        node = ProofNode(items_by_id[edge.child])
        if nodes.setdefault(edge.child, node) is not node:
            node.is_truncated = edge.child in parent_ids
        elif overflow_edges:
            node.is_truncated = edge.kind == "derived" and edge.child not in parent_ids
        nodes[edge.parent].children.append(node)
    for edge in overflow_edges:
        nodes[edge.parent].is_truncated = True
    return nodes[item.id]
