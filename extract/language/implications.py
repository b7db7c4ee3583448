"""Facts that follow from another fact about the same two entities, and so are not worth proposing beside it."""

IMPLICATIONS = {
    "acquired": ("owns", "~subsidiary_of", "~part_of"),
    "subsidiary_of": ("~owns", "part_of"),
    "owns": ("~subsidiary_of", "~part_of"),
    "leads": ("works_on", "member_of", "works_at"),
    "responsible_for": ("works_on", "maintains"),
    "maintains": ("works_on",),
    "chose": ("uses",),
    "depends_on": ("uses",),
    "runs_on": ("uses", "depends_on"),
    "headquartered_in": ("located_in",),
    "lives_in": ("located_in",),
    "board_member_of": ("member_of",),
    "chair_of": ("board_member_of", "member_of", "leads"),
    "ceo_of": ("works_at", "leads"),
    "cfo_of": ("works_at",),
    "cto_of": ("works_at",),
    "coo_of": ("works_at",),
    "renamed_to": ("~supersedes",),
}
"""For a starter predicate, those that it implies. `~` exchanges subject and object."""


def list_implied[T](subject: T, predicate: str, target: T) -> list[tuple[T, str, T]]:
    """Return the triples that (`subject`, `predicate`, `target`) implies."""
    return [orient_triple(subject, implied, target) for implied in IMPLICATIONS.get(predicate, ())]


def orient_triple[T](subject: T, predicate: str, target: T) -> tuple[T, str, T]:
    """Return the triple, reversed if `predicate` starts with `~`."""
    return (target, predicate[1:], subject) if predicate.startswith("~") else (subject, predicate, target)
