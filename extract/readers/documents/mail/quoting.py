"""Separate a message body into its author's own text and the earlier messages that it quotes."""

import re
from itertools import groupby

from extract.readers.documents.mail.headings import format_message_heading
from extract.readers.documents.text_builder import TextBuilder
from extract.readers.lenient_parsing import parse_document_date

_MAX_QUOTE_DEPTH = 20
_ATTRIBUTION = re.compile(
    r"^(?:(?:On|Am|Le|El|Op) (?P<details>[^\n]{4,250}(?:\n(?!>)[^\n]{0,150})??)\s?(?:wrote|a écrit|escribió) ?"
    r"|(?:Am|Op) (?P<date>[^\n]{4,80}) (?:schrieb|schreef) (?P<author>[^\n]{1,150})"
    r"|(?P<only_author>[^\n]{1,150}) (?:wrote|writes)):\s*\Z",
    re.MULTILINE,
)
_HEADER_BLOCK = re.compile(
    r"^(?:(?:-{2,} ?[\w ]{5,30} ?-{2,}|_{10,}|Begin forwarded message:)\s*\n)?"
    r"(?P<fields>\*?(?:From|Von|De|Van) ?:\*? ?(?P<author>[^\n]+)\n{1,2}(?:\*?[\w-]{1,12} ?:[^\n]*\n{1,2}){0,4}?"
    r"\*?(?:Sent|Date|Gesendet|Datum|Envoyé|Enviado|Verzonden) ?:\*? ?(?P<date>[^\n]+))",
    re.MULTILINE,
)
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d|\d{1,2}[./-]\d{1,2}[./-]\d{2,4}|\d{1,2}\w{0,2}\.? [^\W\d]{3,10}\.?,? \d{4}"
    r"|[^\W\d]{3,10}\.? \d{1,2}\w{0,2},? \d{4}"
)
_TIME = re.compile(r"\A[, ]*(?:(?:at|à|um) )?\d{1,2}[:.]\d\d(?::\d\d)?(?:\s?[AP]M\b)?(?: [+-]\d{4})?[, ]*", re.I)


def add_message_body(builder: TextBuilder, body: str, depth: int = 0) -> None:
    """Add `body`, with each quoted message under a heading that gives its author and date."""
    if depth >= _MAX_QUOTE_DEPTH:
        with builder.open_subsection(format_message_heading("", None)):
            _add_text(builder, body, depth)
        return
    # Outlook does not prefix quoted lines: all text after a block of header fields is the earlier message.
    header_blocks = list(_HEADER_BLOCK.finditer(body))
    ends = [*(block.start() for block in header_blocks), len(body)]
    _add_prefixed_quotes(builder, body[: ends[0]], depth)
    for block, end in zip(header_blocks, ends[1:], strict=True):
        with builder.open_subsection(format_message_heading(block["author"], _find_date(block["date"]))):
            _add_prefixed_quotes(builder, body[block.start("fields") : end], depth + 1)


def _add_prefixed_quotes(builder: TextBuilder, body: str, depth: int) -> None:
    """Add `body`, whose quoted lines start with `>`. A quote without an attribution continues the previous one."""
    body = re.sub(r"(?m)^(>.*\n)\n+(?=>)", r"\1>\n", body)
    heading, attribution = format_message_heading("", None), ""
    groups = [(key, list(lines)) for key, lines in groupby(body.split("\n"), lambda line: line.startswith(">"))]
    for index, (is_quoted, lines) in enumerate(groups):
        if is_quoted:
            with builder.open_subsection(heading):
                _add_text(builder, attribution, depth)
                add_message_body(builder, "\n".join(line[1:].removeprefix(" ") for line in lines), depth + 1)
            continue
        text, attribution = "\n".join(lines).rstrip(), ""
        if index + 1 < len(groups) and (match := _ATTRIBUTION.search(text, max(len(text) - 500, 0))):
            text, attribution, heading = text[: match.start()], match[0], _format_attribution(match)
        _add_text(builder, text, depth)


def _add_text(builder: TextBuilder, text: str, depth: int) -> None:
    builder.quote_depth = min(depth, 1)
    builder.add_paragraph(text)
    builder.quote_depth = 0


def _format_attribution(match: re.Match[str]) -> str:
    if not match["details"]:
        return format_message_heading(match["author"] or match["only_author"], _find_date(match["date"] or ""))
    details = " ".join(match["details"].split())
    date = _DATE.search(details)
    author = _TIME.sub("", details[date.end() :]) if date else details.rpartition(",")[2]
    return format_message_heading(author.strip(", "), _find_date(details))


def _find_date(text: str) -> str | None:
    match = _DATE.search(text)
    return parse_document_date(match[0]) if match else None
