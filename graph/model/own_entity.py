"""The pronouns that refer to a knowledge base's own entity."""

_PRONOUNS = frozenset({"we", "We", "us", "Us", "ourselves"})
"""Matched with their case, since "US" and "WE" are names."""


def resolve_own_pronoun(name: str, own_entity: str | None) -> str:
    """Return `own_entity` if `name` is a first-person plural pronoun, and otherwise `name`."""
    return own_entity if own_entity and name.strip() in _PRONOUNS else name
