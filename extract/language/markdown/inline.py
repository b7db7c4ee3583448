"""Remove inline markup, and align the remaining characters with the source."""

import re
from collections.abc import Iterable

from markdown_it.token import Token

type AlignedText = list[tuple[str, int]]
"""Characters, each with its source offset."""

_LINK_DESTINATION = re.compile(r"[*_`~\s]{0,8}\](?:\((?:[^()]|\([^()]*\)){0,2000}\)|\[[^\]]{0,200}\])?")
_LINE_BREAK_TAG = re.compile(r"(?i)</?(?:br|p|li|div|tr|td|th|h\d)\b")
_NOISE = re.compile(
    r"\[(?:\^[\w-]{1,30}|\d{1,3}|[a-z]|note \d+|citation needed|edit|update)\](?!\w)"  # footnote marks
    r"| ?[<(]?(?<![\w.+-])(?:mailto:)?[\w.+-]{1,64}@[\w-]+(?:\.[a-zA-Z][\w-]*)+[>)]?"
    r"|\bhttps?://[^\s/]+/[^\s<>]*[^\s<>.,;:)]"
    r"|\bhttps?://"  # a bare host names a service
    r"|\{\{[^{}]{0,200}\}\}|\{%[^{}]{0,200}%\}"  # template directives
)
_EXTRA_WHITESPACE = re.compile(r"\A\s+|(?<!\s)\s+\Z|(?<=\n)[^\S\n]+|(?<=[^\S\n])[^\S\n]+| ?\(\s*\)")


def align_inline(tokens: Iterable[Token], source: str, cursor: int, limit: int) -> tuple[AlignedText, int]:
    """Return the text of inline `tokens`, which start at `cursor` or later in `source`, and the cursor after them.

    Images, struck-out text and HTML tags are omitted. Code spans keep their backticks, which mark a name.
    """
    characters: AlignedText = []
    is_struck_out = False
    for token in tokens:
        if token.type in ("s_open", "s_close"):
            is_struck_out = token.type == "s_open"
        elif token.type in ("softbreak", "hardbreak"):
            characters.append(("\n", cursor))
        elif token.type in ("link_close", "image"):
            start = max(source.find("]", cursor, limit), cursor) if token.type == "image" else cursor
            destination = _LINK_DESTINATION.match(source, start, limit)
            cursor = destination.end() if destination else cursor
        elif token.content:
            written = token.markup if token.type == "text_special" else token.content
            start = source.find(written, cursor, limit)
            # The parser rewrites line breaks in code spans and escaped pipes in cells, so the search can fail.
            offsets = range(start, start + len(token.content)) if start >= 0 else [cursor] * len(token.content)
            cursor = start + len(written) if start >= 0 else cursor
            if not is_struck_out:
                characters += _render_token(token, list(zip(token.content, offsets, strict=True)))
    return remove_noise(characters), cursor


def _render_token(token: Token, characters: AlignedText) -> AlignedText:
    if token.type == "html_inline":
        return [("\n", characters[0][1])] if _LINE_BREAK_TAG.match(token.content) else []
    if token.type == "code_inline":
        return [("`", characters[0][1]), *characters, ("`", characters[-1][1])]
    return characters


def remove_noise(characters: AlignedText) -> AlignedText:
    """Remove footnote marks, e-mail addresses, URLs and repeated whitespace."""
    for pattern in (_NOISE, _EXTRA_WHITESPACE):
        kept: AlignedText = []
        position = 0
        for match in pattern.finditer(join_characters(characters)):
            kept += characters[position : match.start()]
            position = match.end()
        characters = kept + characters[position:]
    return characters


def join_characters(characters: AlignedText) -> str:
    return "".join(character for character, _ in characters)


def align_at(text: str, offset: int) -> AlignedText:
    """Align every character of inserted `text` with one source `offset`."""
    return [(character, offset) for character in text]
