"""Pagination of a tool result within a token budget: between rows if possible, otherwise in fragments."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from server.mcp.cursors import CursorPosition, build_cursor_error
from server.mcp.results import Json, RowLists, ToolResult
from server.mcp.token_budget import TokenBudget, encode_json

_MIN_FRAGMENT_CHARS = 200
_RESULT_CHANGED_MESSAGE = "The result has changed since the previous page."


class Paginator:
    """Builds the next page of a tool result. `encode_cursor` is None for a write, which cannot be repeated."""

    def __init__(
        self, tool_result: ToolResult, position: CursorPosition, encode_cursor: Callable[[CursorPosition], str] | None
    ) -> None:
        self.tool_result, self.position, self.encode_cursor = tool_result, position, encode_cursor
        self._digest: str | None = None
        self.lists = tool_result.lists
        if tool_result.has_more is None:
            self.lists = {
                name: rows[position.get_offset(list_index) :]
                for list_index, (name, rows) in enumerate(tool_result.lists.items())
            }
        self.remaining_count = (
            sum(map(len, self.lists.values()))
            if tool_result.body is None
            else len(tool_result.body) - position.get_offset()
        )
        if position.source_digest and not (self._get_source_digest() or "").startswith(position.source_digest):
            raise build_cursor_error(_RESULT_CHANGED_MESSAGE)

    def build_next_page(self, budget: TokenBudget) -> Json:
        max_count = min(self.remaining_count, self.tool_result.page_size or self.remaining_count)
        min_count = min(max_count, 1 if self.tool_result.body is None else _MIN_FRAGMENT_CHARS)
        if self.encode_cursor is None:
            return budget.fit_result(self._build_result, 0, max_count) or self._build_result(0)
        if self.position.fragment is None:
            result = budget.fit_result(self._build_result, min_count, max_count)
            if result:
                return result
        return self._build_json_fragment(budget, min_count)

    def _build_result(self, count: int) -> Json:
        fields, lines, next_position = self._slice_page(count)
        if next_position and self.encode_cursor is None:
            truncation_note = f"{self.remaining_count - count} more did not fit the token budget."
            fields["notes"] = [*fields["notes"], truncation_note]
            return _build_success_result(fields, [*lines, truncation_note])
        return self._attach_cursor(fields, lines, next_position)

    def _slice_page(self, count: int) -> tuple[Json, list[str], CursorPosition | None]:
        """Return the next `count` rows or characters, and the position after them (None on the last page)."""
        tool_result, position = self.tool_result, self.position
        after, offsets = position.after, []
        if tool_result.body is None:
            page_lists: dict[str, Any] = {}
            remaining = count
            for list_index, (name, rows) in enumerate(self.lists.items()):
                page_lists[name] = rows = rows[:remaining]
                remaining -= len(rows)
                offsets.append(position.get_offset(list_index) + len(rows))
                after = rows[-1].after if rows else after
            page_fields, lines = tool_result.render_rows(page_lists)
            is_truncated = count < len(next(iter(self.lists.values()), ()))
        else:
            page_fields, lines = _slice_text(
                "text_fragment", tool_result.body, self._get_source_digest() or "", position.get_offset(), count
            )
            offsets, is_truncated = [position.get_offset() + count], count < self.remaining_count
        fields = {**tool_result.fields, **page_fields, "notes": tool_result.notes}
        if tool_result.truncation_field:
            fields[tool_result.truncation_field] = is_truncated or bool(fields.get(tool_result.truncation_field))
        has_more = count < self.remaining_count or tool_result.has_more
        next_position = CursorPosition(position.as_of, offsets, after, self._get_source_digest()) if has_more else None
        return fields, [tool_result.heading, *lines, *tool_result.notes], next_position

    def _build_json_fragment(self, budget: TokenBudget, count: int) -> Json:
        """Return the next fragment of the smallest page's JSON."""
        fields, _, next_position = self._slice_page(count)
        payload = encode_json(fields)
        text, digest = payload.decode(), hashlib.sha256(payload).hexdigest()
        start, expected_digest = self.position.fragment or (0, "")
        if not digest.startswith(expected_digest):
            raise build_cursor_error(_RESULT_CHANGED_MESSAGE)

        def build_result(length: int) -> Json:
            page_fields, lines = _slice_text("json_fragment", text, digest, start, length)
            fragment_position = replace(
                self.position, source_digest=self._get_source_digest(), fragment=(start + length, digest[:6])
            )
            return self._attach_cursor(
                {"kb_id": fields["kb_id"], **page_fields},
                lines,
                next_position if page_fields["complete"] else fragment_position,
            )

        return budget.fit_result(build_result, 1, len(text) - start) or build_result(1)

    def _attach_cursor(self, fields: Json, lines: list[str], next_position: CursorPosition | None) -> Json:
        if self.encode_cursor is None:
            return _build_success_result(fields, lines)
        if next_position is None:
            return _build_success_result(fields | {"next_cursor": None}, lines)
        cursor = self.encode_cursor(
            replace(next_position, source_digest=next_position.source_digest and next_position.source_digest[:8])
        )
        return _build_success_result(
            fields | {"next_cursor": cursor}, [*lines, f"Truncated. For more, add cursor={cursor}"]
        )

    def _get_source_digest(self) -> str | None:
        tool_result = self.tool_result
        if self._digest is None and tool_result.has_more is None:
            payload = (
                encode_json(_get_row_data(tool_result.lists)) if tool_result.body is None else tool_result.body.encode()
            )
            self._digest = hashlib.sha256(payload).hexdigest()
        return self._digest


def build_error_result(message: str, budget: TokenBudget) -> Json:
    def build_result(length: int) -> Json:
        text = message if length == len(message) else f"{message[:length]}…"
        return {"content": [{"type": "text", "text": text}], "isError": True}

    return budget.fit_result(build_result, 1, len(message)) or build_result(1)


def _get_row_data(lists: RowLists) -> list[list[Any]]:
    return [[row.data for row in rows] for rows in lists.values()]


def _slice_text(kind: str, text: str, digest: str, start: int, length: int) -> tuple[Json, list[str]]:
    fragment, end = text[start : start + length], start + length
    fields = {"format": kind, "text": fragment, "offset": start, "total_chars": len(text), "sha256": digest}
    fields["complete"] = end == len(text)
    label = (
        "Characters" if kind == "text_fragment" else "The page exceeds token_budget. Concatenate its JSON: characters"
    )
    return fields, [fragment] if length == len(text) else [f"{label} {start} to {end} of {len(text)}:", fragment]


def _build_success_result(fields: Json, lines: list[str]) -> Json:
    return {"content": [{"type": "text", "text": "\n".join(lines)}], "structuredContent": fields, "isError": False}
