"""Public ids. A row has an integer id within its knowledge base, and a UUID externally.

The UUID consists of the first half of the knowledge base's UUID, a code for the row kind, and the integer id. It is
therefore never stored or indexed, and a UUID from another knowledge base is treated as unknown.
"""

import re
from functools import lru_cache
from typing import Literal, get_args
from uuid import UUID, uuid5

from graph.errors import NotFoundError

# A kind's index is encoded in every id, so only append to this list.
type IdKind = Literal[
    "entity", "fact", "derived", "rule", "document", "passage", "proposal", "observation", "conflict", "change"
]  # fmt: skip

UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class IdCodec:
    def __init__(self, kb_id: UUID) -> None:
        self.kb_id = kb_id
        self.prefixes: dict[IdKind, str] = {
            kind: f"{str(kb_id)[:18]}-a{code:03x}-" for code, kind in enumerate(get_args(IdKind.__value__), 1)
        }

    @staticmethod
    @lru_cache(maxsize=1024)
    def for_knowledge_base(kb_id: UUID) -> IdCodec:
        return IdCodec(kb_id)

    def encode(self, kind: IdKind, row_id: int) -> str:
        return f"{self.prefixes[kind]}{row_id:012x}"

    def encode_optional(self, kind: IdKind, row_id: int | None) -> str | None:
        return None if row_id is None else self.encode(kind, row_id)

    def decode(self, kind: IdKind, public_id: str) -> int:
        """Return the integer id in `public_id`. The caller must check that the row exists."""
        public_id = public_id.strip().lower()
        if not (UUID_PATTERN.fullmatch(public_id) and public_id.startswith(self.prefixes[kind])):
            raise make_not_found_error(kind)
        return int(public_id[-12:], 16)

    def encode_term(self, key: str) -> str:
        """Return the id of a predicate or qualifier, derived from its immutable `key`."""
        return str(uuid5(self.kb_id, key))


def make_not_found_error(kind: IdKind) -> NotFoundError:
    return NotFoundError(f"No {kind} with that id in this knowledge base.")
