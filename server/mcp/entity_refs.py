"""Formatting and resolution of the references that tools exchange with a model."""

import re

from graph.errors import NotFoundError
from graph.ledger.entities import Entity
from graph.model.ids import IdCodec, IdKind
from graph.query import entity_lookup
from graph.query.snapshot import Snapshot
from graph.review import failed_lookups, mentions
from server.mcp.formatting import format_count, format_predates_warning

_SHORT_REF_PATTERN = re.compile(r"([0-9a-f]{4})-([0-9a-f]{1,12})", re.IGNORECASE)


def format_ref(ids: IdCodec, kind: IdKind, number: int) -> str:
    """Format a short reference from the start and end of the id. It costs a third of the id's tokens."""
    return f"{kind}:{ids.prefixes[kind][:4]}-{number:x}"


def parse_ref(ids: IdCodec, kind: IdKind, text: str) -> int:
    """Return the row number for an id or a short reference, with or without the `kind:` prefix."""
    return ids.decode(kind, expand_ref(ids, kind, text))


def resolve_entity(snapshot: Snapshot, text: str) -> Entity:
    text = expand_ref(snapshot.ids, "entity", text) if text.startswith("entity:") else text
    try:
        return entity_lookup.resolve_entity(snapshot, text)
    except NotFoundError as error:
        failed_lookups.record_failed_lookup(snapshot, text)
        hints = (
            [format_predates_warning(snapshot)]
            if snapshot.predates_knowledge_base
            else format_unreviewed_hints(mentions.count_unreviewed_mentions(snapshot, text))
        )
        raise NotFoundError(" ".join([str(error), *hints])) from None


def format_unreviewed_hints(mention_counts: mentions.MentionCounts) -> list[str]:
    if not mention_counts.note_count:
        return []
    mentions_text = format_count(mention_counts.note_count, "unreviewed note")
    if mention_counts.proposal_count:
        mentions_text += f", with {format_count(mention_counts.proposal_count, 'proposal')} awaiting review"
    return [f"This name is in {mentions_text}. Use search_chunks to read the text."]


def expand_ref(ids: IdCodec, kind: IdKind, text: str) -> str:
    text = text.strip().removeprefix(f"{kind}:")
    match = _SHORT_REF_PATTERN.fullmatch(text)
    return ids.encode(kind, int(match[2], 16)) if match and ids.prefixes[kind].startswith(match[1].lower()) else text
