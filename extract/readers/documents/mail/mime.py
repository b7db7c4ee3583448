"""Readers for MIME messages: one in an EML file, or many in an mbox file."""

import codecs
import email
import email.policy
import re
from collections.abc import Callable
from email.message import EmailMessage
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from extract.readers.documents.html import add_html_body, find_declared_charset
from extract.readers.documents.mail.headings import format_attachment_heading, format_message_heading
from extract.readers.documents.mail.quoting import add_message_body
from extract.readers.documents.text_builder import ParsedDocument, TextBuilder
from extract.readers.encoding import decode_text
from graph.errors import InvalidInputError

type AttachmentReader = Callable[[str, bytes], ParsedDocument]

_MBOX_SEPARATOR = re.compile(rb"^From \S+ +[^\r\n]*\d\d:\d\d[^\r\n]*\r?\n", re.MULTILINE)
_SIGNATURE_SUBTYPES = ("pgp-signature", "pkcs7-signature", "x-pkcs7-signature")


def read_eml(data: bytes, read_attachment: AttachmentReader) -> ParsedDocument:
    return read_message(_parse_message(data), read_attachment)


def read_message(message: EmailMessage, read_attachment: AttachmentReader) -> ParsedDocument:
    """Read a message's headers, all of its body parts, its forwarded messages and its attachments."""
    builder = TextBuilder()
    _add_message(builder, message, read_attachment)
    return builder.build_document(_get_sent_time(message))


def read_mbox(data: bytes, read_attachment: AttachmentReader) -> ParsedDocument:
    """Read each message under a heading with its sender and date."""
    preamble, *contents = _MBOX_SEPARATOR.split(data.removeprefix(codecs.BOM_UTF8))
    if preamble.strip():
        raise InvalidInputError("The file is not an mbox file: it does not start with a 'From ' separator line.")
    builder, sent_times = TextBuilder(), []
    for content in contents:
        message = _parse_message(re.sub(rb"(?m)^>(>*From )", rb"\1", content))
        _add_nested_message(builder, message, read_attachment)
        sent_times.append(_get_sent_time(message))
    return builder.build_document(max(filter(None, sent_times), default=None))


def _parse_message(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=email.policy.default)


def _add_message(builder: TextBuilder, message: EmailMessage, read_attachment: AttachmentReader) -> None:
    builder.add_heading(1, str(message.get("Subject", "")))
    builder.add_paragraph(
        "\n".join(f"{name}: {message[name]}" for name in ("From", "To", "Cc", "Date") if name in message)
    )
    _add_part(builder, message, read_attachment)


def _add_nested_message(builder: TextBuilder, message: EmailMessage, read_attachment: AttachmentReader) -> None:
    with builder.open_subsection(format_message_heading(str(message.get("From", "")), _get_sent_time(message))):
        _add_message(builder, message, read_attachment)


def _add_part(builder: TextBuilder, part: Any, read_attachment: AttachmentReader) -> None:
    content_type = part.get_content_type()
    if content_type in ("message/rfc822", "message/global") and part.is_multipart():
        _add_nested_message(builder, part.get_payload(0), read_attachment)
    elif part.is_multipart():
        children = part.get_payload()
        if content_type == "multipart/alternative" and children:
            children = [max(children, key=_rank_alternative)]
        for child in children:
            _add_part(builder, child, read_attachment)
    elif content_type in ("text/plain", "text/html") and not part.is_attachment():
        try:
            add_message_body(builder, _read_body(part))
        except InvalidInputError as error:
            builder.add_warning(f"A {content_type} part was not read. {error}")
    elif part.get_content_maintype() == "image" and not part.is_attachment():
        builder.add_warning(f"The inline image {part.get_filename() or content_type} was not read.")
    elif part.get_content_subtype() not in _SIGNATURE_SUBTYPES:
        _add_attachment(builder, part, read_attachment)


def _rank_alternative(part: Any) -> tuple[bool, bool]:
    """Prefer HTML, which has the tables and the strikethrough, and then plain text."""
    types = {leaf.get_content_type() for leaf in part.walk() if (leaf.get_payload(decode=True) or b"").strip()}
    return "text/html" in types, "text/plain" in types


def _read_body(part: Any) -> str:
    payload = part.get_payload(decode=True)
    if part.get_content_subtype() == "html":
        builder = TextBuilder()
        charset = part.get_content_charset() or find_declared_charset(payload)
        add_html_body(builder, LexborHTMLParser(decode_text(payload, charset)))
        return builder.build_document().text
    text = decode_text(payload, part.get_content_charset())
    if str(part.get_param("format")).lower() == "flowed":  # a line that ends with a space continues on the next
        separator = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?<!\n--)(?<=[^\s>]) \n(?:>+ ?)?(?=[^\s>])", separator, text)
    return text


def _add_attachment(builder: TextBuilder, part: Any, read_attachment: AttachmentReader) -> None:
    filename = part.get_filename() or f"unnamed.{part.get_content_subtype()}"
    try:
        parsed = read_attachment(filename, part.get_payload(decode=True) or b"")
    except InvalidInputError as error:
        builder.add_paragraph(f"Attachment: {filename}")
        builder.add_warning(f"The attachment {filename} was not read. {error}")
        return
    with builder.open_subsection(format_attachment_heading(filename, parsed.document_date)):
        builder.add_document(parsed)
    for warning in parsed.warnings:
        builder.add_warning(f"In the attachment {filename}: {warning}")


def _get_sent_time(message: EmailMessage) -> str | None:
    """Keep the sender's offset, which determines their "today". A header with `-0000` states no offset."""
    sent_at = getattr(message["Date"], "datetime", None)
    if sent_at is None:
        return None
    return str(sent_at.isoformat()) if sent_at.tzinfo else f"{sent_at.isoformat()}Z"
