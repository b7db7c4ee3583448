"""Text formatting that all tools share."""

from typing import Any

from graph.query.snapshot import Snapshot
from server.mcp.token_budget import encode_json


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def format_value(value: Any) -> str:
    """Format any structured value on one line."""
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    return to_single_line(value if isinstance(value, str) else encode_json(value).decode().strip('"'))


def to_single_line(text: str) -> str:
    """Collapse stored text to one line, so that it cannot imitate another row or a server message."""
    return text if text.isprintable() else " ".join(text.split())


def format_author(user_email: str | None, token_name: str | None) -> str:
    user = user_email or "an operator"
    return f"{user} through {token_name}" if token_name else user


def format_predates_warning(snapshot: Snapshot) -> str:
    return (
        "The transaction time (as_of or before) is earlier than the knowledge base, which was created on "
        f"{snapshot.auth.knowledge_base.created_at:%F}. To query what was true on a date, use at."
    )


def format_undated_notes(undated_count: int, noun: str) -> list[str]:
    return [f"{format_count(undated_count, noun)} excluded only because of unknown dates."] if undated_count else []
