"""Detection of a text file's encoding: by its byte-order mark, as UTF-8, by its declaration, or statistically."""

import codecs
import re
from contextlib import suppress

from graph.errors import InvalidInputError

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Programs declare these charsets and write the supersets.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "euc_kr": "cp949",
}
_SAMPLE_BYTES = 200_000
_MIN_CONFIDENCE = 0.045
"""chardet's scores are low for short text: a line of Windows-1252 scores up to 0.04 as another encoding."""
_MISDECODED_WINDOWS_1252 = re.compile(r"[À-ÿ]{4}|[a-zA-Z][£¥³¹¼¾¿¶±][a-zà-ÿ]|(?<!\w)[£¥¯][a-zà-ÿ]{3}")
_NOT_TEXT = "The file is not text, or its encoding cannot be determined. Save it as UTF-8."


def detect_encoding(sample: bytes, declared_charset: str | None = None) -> str:
    """Return the encoding of a file that starts with `sample`, which must end at a character boundary."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return encoding
    declared_encoding = _resolve_charset(sample, declared_charset) if declared_charset else None
    if declared_encoding and sample.isascii():  # ISO-2022-JP and UTF-7 use only ASCII bytes
        return declared_encoding
    if sample.count(0) > len(sample) // 4 + 1:  # UTF-16 without a byte-order mark, or binary data
        return _guess_encoding(sample[:_SAMPLE_BYTES])
    text = sample.decode("utf-8", "replace")
    invalid_count = text.count("\ufffd") - sample.count("\ufffd".encode())
    if invalid_count * 5 <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    # ASCII lines are the same in every candidate, and lower all scores.
    non_ascii_lines = b"\n".join(line for line in sample.rstrip(b"\0").split(b"\n") if not line.isascii())
    return declared_encoding or _guess_encoding(non_ascii_lines[:_SAMPLE_BYTES])


def decode_text(data: bytes, declared_charset: str | None = None) -> str:
    """Decode `data` and normalize its newlines. A few invalid bytes are replaced, and binary data is rejected."""
    text = data.decode(detect_encoding(data, declared_charset), "replace")
    if text.count("\ufffd") > max(len(text) // 10, 10):
        raise InvalidInputError(_NOT_TEXT)
    return normalize_newlines(text)


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _resolve_charset(sample: bytes, charset: str) -> str | None:
    """Return the codec for `charset`, or None if it is unknown or does not decode `sample`."""
    with suppress(LookupError, ValueError):
        name = codecs.lookup(charset).name
        if b"\0" in sample or not name.startswith(("utf-16", "utf-32")):
            sample.decode(encoding := _SUPERSETS.get(name, name))
            return encoding
    return None


def _guess_encoding(sample: bytes) -> str:
    """Return the most probable legacy encoding. Windows-1252 is preferred, since short text fits several."""
    import chardet  # slow to load

    candidates = chardet.detect_all(sample, ignore_threshold=True, encoding_era=chardet.EncodingEra.MODERN_WEB)
    encoding, confidence = candidates[0]["encoding"], candidates[0]["confidence"]
    if encoding is None:
        raise InvalidInputError(_NOT_TEXT)
    western_confidence = max((c["confidence"] for c in candidates if c["encoding"] == "Windows-1252"), default=0)
    if encoding == "Windows-1252" or confidence >= max(_MIN_CONFIDENCE, 2 * western_confidence):
        return encoding
    western_text = sample.decode("cp1252", "replace")
    if len(_MISDECODED_WINDOWS_1252.findall(western_text)) * 2_000 > len(western_text):
        raise InvalidInputError(_NOT_TEXT)
    return "cp1252"
