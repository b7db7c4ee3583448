"""Pagination cursors, signed so that any server of the deployment can continue from one."""

import base64
import hmac
import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from graph.auth.permissions import KnowledgeBase
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.model.time_values import EARLIEST, MICROSECOND
from server.mcp.arguments import ToolArguments

_SIGNATURE_BYTES = 10
_TIMESTAMP_BYTES = 8


@dataclass(frozen=True, slots=True)
class CursorPosition:
    as_of: datetime | None = None
    offsets: list[int] = field(default_factory=list)
    """The number of rows of each list, or characters of a body, that earlier pages returned."""
    after: Any = None
    """The key of the last row returned."""
    source_digest: str | None = None
    """A digest of the paginated data, if a transaction time does not pin it."""
    fragment: tuple[int, str] | None = None
    """Within a fragmented page: the offset of the next character, and the page's digest."""

    def get_offset(self, list_index: int = 0) -> int:
        """Return the offset at which this page starts in the list at `list_index`."""
        return self.offsets[list_index] if list_index < len(self.offsets) else 0


class CursorCodec:
    """Encodes and decodes the cursors of one query. Cursors are kept short because a reply contains each twice."""

    def __init__(self, secret: bytes, knowledge_base: KnowledgeBase, tool: str, arguments: ToolArguments) -> None:
        self._secret = secret
        self._query = (knowledge_base, tool, arguments)

    def encode_cursor(self, position: CursorPosition) -> str:
        fields = [position.offsets, position.after, position.source_digest, position.fragment]
        while fields[-1] is None:
            fields.pop()
        encoded_as_of = 0 if position.as_of is None else (position.as_of - EARLIEST) // MICROSECOND + 1
        payload = encoded_as_of.to_bytes(_TIMESTAMP_BYTES) + json.dumps(fields, separators=(",", ":"))[1:-1].encode()
        return base64.urlsafe_b64encode(self._sign_payload(payload) + payload).decode().rstrip("=")

    def decode_cursor(self, cursor: str) -> CursorPosition:
        try:
            raw = base64.urlsafe_b64decode(cursor.strip() + "==")
        except ValueError:
            raw = b""
        signature, payload = raw[:_SIGNATURE_BYTES], raw[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._sign_payload(payload)):
            raise build_cursor_error(
                "cursor is not valid for this call. It requires the same tool and arguments as the call that "
                "returned it (token_budget may change), and it expires after an erasure or a quarantine."
            )
        encoded_as_of = int.from_bytes(payload[:_TIMESTAMP_BYTES])
        return CursorPosition(
            EARLIEST + (encoded_as_of - 1) * MICROSECOND if encoded_as_of else None,
            *json.loads(b"[%b]" % payload[_TIMESTAMP_BYTES:]),
        )

    def _sign_payload(self, payload: bytes) -> bytes:
        knowledge_base, tool, arguments = self._query
        query_key = (
            f"{knowledge_base.id} {knowledge_base.redaction_count} {tool} "
            f"{arguments.model_dump_json(exclude={'cursor', 'token_budget'})}\n"
        )
        return hmac.digest(self._secret, query_key.encode() + payload, "sha256")[:_SIGNATURE_BYTES]


def load_cursor_secret(conn: Connection) -> bytes:
    secret: bytes = conn.execute("SELECT secret FROM deployment").fetchall()[0].secret
    return secret


def build_cursor_error(reason: str) -> InvalidInputError:
    return InvalidInputError(f"{reason} Start again without a cursor.")
