"""Tags: labels of a document, such as a project or a repository."""

from collections.abc import Collection

from graph.errors import InvalidInputError
from graph.ledger.transaction import WriteTransaction
from graph.query.snapshot import Snapshot
from graph.text import fold_text, validate_line

MAX_TAGS = 16
MAX_TAG_CHARS = 100


def validate_tags(tags: Collection[str]) -> list[str]:
    """Return the distinct `tags`, case-folded and sorted."""
    if len(tags) > MAX_TAGS:
        raise InvalidInputError(f"tags has {len(tags)} items; the limit is {MAX_TAGS}.")
    return sorted({fold_text(validate_line(tag, "A tag", limit=MAX_TAG_CHARS)) for tag in tags})


def add_tags(tx: WriteTransaction, document_id: int, tags: Collection[str]) -> None:
    """Add those of the validated `tags` that `document_id` does not have."""
    if tags:
        query = "SELECT tag FROM document_tags WHERE kb = %(kb)s AND document_id = %(id)s"
        new_tags = set(tags) - set(tx.execute(query, str, id=document_id))
        tx.insert_rows("document_tags", "tag, document_id", [(tag, document_id) for tag in sorted(new_tags)])


def list_tagged_document_ids(snapshot: Snapshot, tags: Collection[str]) -> list[int]:
    """List the ids of the documents that have any of `tags`, including deleted documents."""
    query = """
        SELECT DISTINCT document_id FROM document_tags
        WHERE kb = %(kb)s AND tag = ANY(%(tags)s::text[]) AND recorded_at <= %(as_of)s"""
    return snapshot.fetch_rows(query, int, tags=validate_tags(tags))


def list_document_tags(snapshot: Snapshot, document_id: int) -> list[str]:
    query = """
        SELECT tag FROM document_tags
        WHERE kb = %(kb)s AND document_id = %(id)s AND recorded_at <= %(as_of)s ORDER BY tag"""
    return snapshot.fetch_rows(query, str, id=document_id)
