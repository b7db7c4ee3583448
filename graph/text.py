"""Validation and normalization of user-supplied text."""

import re
import unicodedata

from graph.errors import InvalidInputError

MAX_NAME_LENGTH = 500
_MAX_INDEX_KEY_BYTES = 2_000
_INVALID_CHARACTERS = re.compile("[\x00\ud800-\udfff]")
_LATIN_ACCENTS = re.compile("[\u0300-\u036f]")
_ASCII_EQUIVALENTS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "‘": "'", "–": "-", "—": "-"}
)


def sanitize_text(text: str) -> str:
    """Replace each NUL and lone surrogate, which Postgres cannot store, with one U+FFFD. Offsets are preserved."""
    return _INVALID_CHARACTERS.sub("\ufffd", text)


def fold_text(text: str) -> str:
    """Return `text` case-folded, without accents and with normalized whitespace."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", sanitize_text(text)).casefold()
        text = unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", decomposed)).translate(_ASCII_EQUIVALENTS)
    return " ".join(text.lower().split())


def make_term_key(label: str) -> str:
    """Return the key for a term's `label`: `Works at` and `worksAt` both become `works_at`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return "_".join(re.findall(r"[^\W_]+", fold_text(words)))


def validate_line(text: str, field_name: str, *, limit: int = MAX_NAME_LENGTH, required: bool = True) -> str:
    """Trim `text`, collapse its whitespace and check its length against `limit`. Errors begin with `field_name`."""
    return _validate_length(" ".join(text.split()), field_name, limit, required)


def validate_optional_line(text: str | None, field_name: str, *, limit: int = MAX_NAME_LENGTH) -> str | None:
    """Validate like `validate_line`, but return None if `text` is None or blank."""
    return validate_line(text or "", field_name, limit=limit, required=False) or None


def validate_entity_name(text: str) -> str:
    """Trim and validate an entity name. Inner whitespace is preserved."""
    name = _validate_length(text.strip(), "The name", MAX_NAME_LENGTH, required=True)
    if not name.isascii() and not 0 < len(fold_text(name).encode()) <= _MAX_INDEX_KEY_BYTES:
        raise InvalidInputError(
            f"The name {name[:40]!r} cannot be indexed: after Unicode normalization it must have 1 to "
            f"{_MAX_INDEX_KEY_BYTES:,} bytes. Use standard letters."
        )
    return name


def _validate_length(text: str, field_name: str, limit: int, required: bool) -> str:
    if required and not text:
        raise InvalidInputError(f"{field_name} is empty.")
    if len(text) > limit:
        raise InvalidInputError(f"{field_name} has {len(text):,} characters; the limit is {limit:,}.")
    return sanitize_text(text)
