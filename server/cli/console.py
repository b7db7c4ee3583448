"""Options, database access and output shared by all commands."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from graph.auth.permissions import AuthContext
    from graph.db.connection import Connection

KbArgument = Annotated[str, typer.Argument(metavar="KB", help="The id or name of the knowledge base.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
ReasonOption = Annotated[str | None, typer.Option(help="The reason to record in the history.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Report the effects, and write nothing.")]

DRY_RUN_MESSAGE = "This was a dry run: nothing was written."

_LINE_BREAKS_AND_TABS = re.compile("[\t-\r\x85\u2028\u2029]")
# C0 and C1 controls, and the bidirectional marks, embeddings, overrides and isolates.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


@contextmanager
def open_connection() -> Iterator[Connection]:
    from server import database

    with database.open_migrated_connection() as conn:
        yield conn


@contextmanager
def open_as_operator(kb: str) -> Iterator[tuple[Connection, AuthContext]]:
    """Yield a connection and the operator's auth context for `kb`. The audit log records if stdin is not a terminal."""
    from graph.auth import knowledge_bases

    with open_connection() as conn:
        yield conn, knowledge_bases.open_as_operator(conn, kb, unattended=not sys.stdin.isatty())


def print_result(as_json: bool, value: Any, lines: str | Sequence[str]) -> None:
    """Print `value` as JSON, or else `lines`. A string is one line: pass several lines as a list, never joined."""
    if as_json:
        print(json.dumps(value, default=str))
    else:
        print("\n".join(map(sanitize_line, [lines] if isinstance(lines, str) else lines)))


def sanitize_line(text: str) -> str:
    """Return `text` as one line that cannot move the cursor or reorder the display, since it may be stored text."""
    return _CONTROL_CHARACTERS.sub("\ufffd", _LINE_BREAKS_AND_TABS.sub(" ", text))


def format_error(error: Exception) -> str:
    """Return the sanitized message of `error`. Lines after the first are indented, as they may be stored text."""
    return "\n  ".join(map(sanitize_line, str(error).split("\n")))
