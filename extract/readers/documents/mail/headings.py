"""The headings that give the author and date of a quoted or forwarded message, and the date of an attachment.

Each passage stores its headings, so both search results and extraction have them.
"""

import re
from contextlib import suppress

from graph.documents.chunking import HEADING_SEPARATOR
from graph.errors import InvalidInputError
from graph.model.time_values import TimeValue, parse_time_value

_MAX_NAME_CHARS = 80
_HEADING = re.compile(r"(?:Message from|Attachment:) .*, (?:dated (\d{4}\S*)|undated)")


def format_message_heading(author: str, date: str | None) -> str:
    name = author.partition("<")[0].strip(' "*') or author.strip("<> ") or "an unknown sender"
    return f"Message from {_shorten_name(name)}, {f'dated {date}' if date else 'undated'}"


def format_attachment_heading(filename: str, date: str | None) -> str:
    return f"Attachment: {_shorten_name(filename)}" + (f", dated {date}" if date else "")


def get_passage_date(heading_path: str | None, document_date: TimeValue | None) -> TimeValue | None:
    """Return the date of the innermost message in `heading_path`, or `document_date` if there is no such message."""
    for title in reversed((heading_path or "").split(HEADING_SEPARATOR)):
        if match := _HEADING.fullmatch(title):
            with suppress(InvalidInputError):
                return parse_time_value(match[1]) if match[1] else None
    return document_date


def _shorten_name(name: str) -> str:
    return name.replace(">", "")[:_MAX_NAME_CHARS]
