"""Stream the bytes or lines of a fact file, which may be gzipped."""

import gzip
import io
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import IO, cast

from extract.readers.encoding import detect_encoding
from graph.errors import InvalidInputError

MAX_LINE_LENGTH = 1_000_000
_ENCODING_SAMPLE_BYTES = 1 << 20
MAX_BLANK_LINES = 100_000
"""The limit in excess of `_BLANK_LINES_PER_ROW`, which stops a small gzip file from being read for hours."""
_BLANK_LINES_PER_ROW = 10
_DELIMITER_LINES_PER_BLANK_LINE = 11
"""A spreadsheet may pad its export with a million lines of delimiters, so these count less."""


def open_bytes(path: Path) -> IO[bytes]:
    """Open `path` for binary reading, decompressing it if it is gzipped."""
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_gzip else path.open("rb")


def read_lines(path: Path) -> Generator[str]:
    """Yield the lines of `path`, in the encoding detected from its first megabyte."""
    with open_bytes(path) as file:
        sample = file.read(_ENCODING_SAMPLE_BYTES) + file.readline(MAX_LINE_LENGTH)
        if len(sample) % 2:
            sample += b"\0"  # completes a UTF-16 line terminator
        encoding = detect_encoding(sample)
        file.seek(0)
        with io.TextIOWrapper(file, encoding, newline="") as text:
            blank_line_count = 0.0
            for line in iter(partial(text.readline, MAX_LINE_LENGTH), ""):
                if len(line) == MAX_LINE_LENGTH:
                    raise InvalidInputError(
                        f"The file has a line of {MAX_LINE_LENGTH:,} characters or more, which is the limit."
                    )
                if line.strip(' \t\r\n\xa0\0,;|"'):
                    blank_line_count -= _BLANK_LINES_PER_ROW
                else:
                    weight = 1 / _DELIMITER_LINES_PER_BLANK_LINE if line.strip(" \r\n") else 1
                    blank_line_count = max(blank_line_count, 0) + weight + len(line) // 1_000
                    if blank_line_count > MAX_BLANK_LINES:
                        raise InvalidInputError(
                            f"The file has more than {MAX_BLANK_LINES:,} blank lines, which is the limit. Remove them."
                        )
                yield line.removeprefix("\ufeff")
