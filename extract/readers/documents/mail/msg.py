"""Reader for Outlook (MSG) files, which store MAPI properties in a compound file. See [MS-OXMSG]."""

import email
import email.policy
import io
import struct
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.utils import format_datetime, quote
from typing import Any

from extract.readers.documents.mail.mime import AttachmentReader, read_message
from extract.readers.documents.text_builder import ParsedDocument
from extract.readers.encoding import decode_text

# Property ids.
_SUBJECT, _TRANSPORT_HEADERS, _DISPLAY_TO, _DISPLAY_CC = 0x0037, 0x007D, 0x0E04, 0x0E03
_SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP_ADDRESS = 0x0C1A, 0x0C1F, 0x5D01
_SUBMIT_TIME, _DELIVERY_TIME, _MESSAGE_CODE_PAGE, _INTERNET_CODE_PAGE = 0x0039, 0x0E06, 0x3FFD, 0x3FDE
_PLAIN_BODY, _RTF_BODY, _HTML_BODY = 0x1000, 0x1009, 0x1013
_ATTACHMENT_DATA, _SHORT_FILENAME, _LONG_FILENAME, _CONTENT_ID, _MIME_TYPE = 0x3701, 0x3704, 0x3707, 0x3712, 0x370E

_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
_EMBEDDED_MESSAGE = "__substg1.0_3701000D"


def read_msg(data: bytes, read_attachment: AttachmentReader) -> ParsedDocument:
    import olefile  # slow to load

    with olefile.OleFileIO(io.BytesIO(data)) as file:
        message = _convert_message(_Storage(file, [], header_bytes=32))
    return read_message(message, read_attachment)


class _Storage:
    """The properties of one message or attachment."""

    def __init__(self, file: Any, path: list[str], header_bytes: int) -> None:
        self.file, self.path = file, path
        entries = self._read_stream("__properties_version1.0")[header_bytes:]
        self.integers = {
            key: value for _, key, _, value in struct.iter_unpack("<HHIQ", entries[: len(entries) // 16 * 16])
        }

    def get_bytes(self, key: int) -> bytes:
        return self._read_stream(f"__substg1.0_{key:04X}0102")

    def get_text(self, key: int) -> str:
        if content := self._read_stream(f"__substg1.0_{key:04X}001F"):
            return content.decode("utf-16-le", "replace").rstrip("\0")
        content = self._read_stream(f"__substg1.0_{key:04X}001E").rstrip(b"\0")
        return decode_text(content, self.get_charset(_MESSAGE_CODE_PAGE))

    def get_charset(self, key: int) -> str | None:
        return f"cp{self.integers[key] & 0xFFFFFFFF}" if key in self.integers else None

    def list_attachments(self) -> list[_Storage]:
        return [
            _Storage(self.file, path, header_bytes=8)
            for path in sorted(self.file.listdir(streams=False, storages=True))
            if path[:-1] == self.path and path[-1].startswith("__attach_version1.0")
        ]

    def _read_stream(self, name: str) -> bytes:
        path = [*self.path, name]
        return bytes(self.file.openstream(path).read()) if self.file.exists(path) else b""


def _convert_message(storage: _Storage) -> EmailMessage:
    message = EmailMessage()
    address = storage.get_text(_SENDER_SMTP_ADDRESS) or storage.get_text(_SENDER_ADDRESS)
    sender = storage.get_text(_SENDER_NAME)
    headers = {
        "Subject": storage.get_text(_SUBJECT),
        "From": f'"{quote(sender)}" <{address}>' if "@" in address else sender,
        "To": storage.get_text(_DISPLAY_TO).replace(";", ","),
        "Cc": storage.get_text(_DISPLAY_CC).replace(";", ","),
        "Date": _get_date_header(storage),
    }
    for name, value in headers.items():
        if value.strip():
            message[name] = " ".join(value.split())
    if html := storage.get_bytes(_HTML_BODY).rstrip(b"\0"):
        message.set_content(decode_text(html, storage.get_charset(_INTERNET_CODE_PAGE)), subtype="html")
    else:
        message.set_content(storage.get_text(_PLAIN_BODY) or _read_rtf_body(storage.get_bytes(_RTF_BODY)))
    for attachment in storage.list_attachments():
        embedded_path = [*attachment.path, _EMBEDDED_MESSAGE]
        if storage.file.exists([*embedded_path, "__properties_version1.0"]):
            message.add_attachment(_convert_message(_Storage(storage.file, embedded_path, header_bytes=24)))
            continue
        filename = attachment.get_text(_LONG_FILENAME) or attachment.get_text(_SHORT_FILENAME) or "unnamed"
        is_inline = bool(attachment.get_text(_CONTENT_ID)) and attachment.get_text(_MIME_TYPE).startswith("image/")
        message.add_attachment(
            attachment.get_bytes(_ATTACHMENT_DATA),
            "image" if is_inline else "application",
            "octet-stream",
            filename=" ".join(filename.split()),
            disposition="inline" if is_inline else "attachment",
        )
    return message


def _get_date_header(storage: _Storage) -> str:
    """Prefer the original header, which has the sender's UTC offset."""
    if header := email.message_from_string(storage.get_text(_TRANSPORT_HEADERS), policy=email.policy.default)["Date"]:
        return str(header)
    ticks = storage.integers.get(_SUBMIT_TIME) or storage.integers.get(_DELIVERY_TIME)
    return format_datetime(_FILETIME_EPOCH + timedelta(microseconds=ticks // 10)) if ticks else ""


def _read_rtf_body(compressed: bytes) -> str:
    from compressed_rtf import decompress
    from striprtf.striprtf import rtf_to_text

    return str(rtf_to_text(decompress(compressed).decode("latin-1"), errors="replace")) if compressed else ""
