"""The parts of a JSON-RPC message that the endpoint reads itself. The SDK decides whether it is well formed."""

from dataclasses import dataclass
from typing import Any, Self

import orjson
from starlette.datastructures import Headers

from server.mcp import registry
from server.mcp.arguments import decode_json_string, parse_json
from server.mcp.results import Json
from server.mcp.token_budget import encode_json

MAX_REQUEST_BYTES = 4 << 20
INVALID_PARAMS = -32602
SERVER_ERROR = -32001

_HANDSHAKE_HEADERS = {(b"mcp-protocol-version", version) for version in (b"2025-03-26", b"2025-06-18", b"2025-11-25")}


@dataclass(frozen=True, slots=True)
class JsonRpcMessage:
    body: bytes
    """The body for the SDK. Arguments that were sent as a string of JSON are replaced by an empty object."""
    id: Any = None
    method: Any = None
    tool_name: Any = None
    arguments: Any = None
    """Decimals are strings here, since the SDK's parser would round them."""

    @classmethod
    def parse_body(cls, body: bytes) -> Self:
        try:
            message = parse_json(body)
            params = message.get("params") or {}
            tool_name, arguments = params.get("name"), params.get("arguments")
            if isinstance(arguments, str):
                arguments = decode_json_string(arguments or "{}")
                if isinstance(arguments, dict):
                    body = encode_json({**message, "params": {**params, "arguments": {}}})
        except ValueError, TypeError, AttributeError, RecursionError:
            return cls(body)
        return cls(body, message.get("id"), message.get("method"), tool_name, arguments or {})

    @property
    def is_tool_call(self) -> bool:
        return bool(self.method == "tools/call")

    @property
    def audit_action(self) -> str:
        """Return the action name for the audit log, which never contains a caller's own text."""
        if not self.is_tool_call:
            return "connect"
        is_known = isinstance(self.tool_name, str) and self.tool_name in registry.TOOLS
        return self.tool_name if is_known else "unknown_tool"


def is_plain_tool_call(headers: Headers, body: bytes) -> bool:
    """Return whether this is a `tools/call` in which the SDK has nothing to validate or negotiate.

    The SDK would build a whole session for it, which costs a third as much again as a typical read.
    """
    mcp_headers = [header for header in headers.raw if header[0].startswith(b"mcp-")]
    if mcp_headers and (len(mcp_headers) > 1 or mcp_headers[0] not in _HANDSHAKE_HEADERS):
        return False
    try:
        message = orjson.loads(body)
    except ValueError:
        return False
    match message:
        case {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": str(), **params}, **extra_fields}:
            return not extra_fields and type(id) in (int, str) and _are_plain_params(params)
    return False


def _are_plain_params(params: dict[Any, Any]) -> bool:
    arguments, meta = params.pop("arguments", {}), params.pop("_meta", {})
    if params or not (isinstance(arguments, dict) and isinstance(meta, dict)):
        return False
    return type(meta.get("progressToken", 0)) in (int, str) and not any("modelcontextprotocol" in key for key in meta)


def build_error_reply(id: Any, message: str, code: int) -> Json:
    is_valid_id = (type(id) is int and -(2**63) <= id < 2**64) or (isinstance(id, str) and id.isprintable())
    return {"jsonrpc": "2.0", "id": id if is_valid_id else None, "error": {"code": code, "message": message}}
