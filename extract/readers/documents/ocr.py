"""Optical character recognition by Tesseract, which is downloaded when a file first needs it."""

import io
import os
import subprocess
from collections.abc import Callable
from contextvars import ContextVar
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from graph.downloads import ensure_conda_environment
from graph.errors import UnavailableError
from graph.settings import get_settings

OCR_MARKER = "<!-- Text recognized by OCR -->"
MAX_OCR_PAGES = 200
MAX_IMAGE_PIXELS = 16_000_000
PAGE_TIMEOUT_SECONDS = 120
_MIN_CONFIDENCE = 50
"""Tesseract's confidence is 0 to 100. Photographs and handwriting yield random letters with a low one."""


class RecognizedText(NamedTuple):
    paragraphs: list[list[str]]
    """The lines of each paragraph, in reading order."""
    illegible_word_count: int


def run_tesseract(image: bytes, detects_orientation: bool) -> str:
    """Return Tesseract's TSV output for a PNG `image`."""
    settings = get_settings()
    command = [str(_ensure_tesseract()), "stdin", "stdout", "-l", settings.ocr_languages]
    command += ["--psm", "1" if detects_orientation else "3", "-c", "tessedit_create_tsv=1"]
    environment = {**os.environ, "OMP_THREAD_LIMIT": "1"}  # its threads use more CPU than they save
    try:
        result = subprocess.run(
            command, input=image, capture_output=True, env=environment, timeout=PAGE_TIMEOUT_SECONDS, check=True
        )
    except subprocess.CalledProcessError as error:
        raise UnavailableError(f"Tesseract failed: {error.stderr.decode(errors='replace')[-300:]}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"Tesseract failed: {error}") from error
    return result.stdout.decode(errors="replace")


ocr_engine: ContextVar[Callable[[bytes, bool], str]] = ContextVar("ocr_engine", default=run_tesseract)
"""The reader subprocess replaces this, so that its time and memory limits do not apply to Tesseract's download."""


def recognize_image(image: Any) -> RecognizedText:
    """Return the text in a Pillow `image`. Raise `UnavailableError` if Tesseract cannot be run."""
    image.convert("L").save(buffer := io.BytesIO(), "PNG", compress_level=1)
    result = _parse_tsv(ocr_engine.get()(buffer.getvalue(), False))
    if result.illegible_word_count > _count_words(result):  # the page may be upside down
        result = max(result, _parse_tsv(ocr_engine.get()(buffer.getvalue(), True)), key=_count_words)
    return result


def _ensure_tesseract() -> Path:
    if configured_path := get_settings().tesseract:
        return configured_path
    offline_hint = "set HITHERTO_TESSERACT to an installed tesseract program"
    prefix = ensure_conda_environment("tesseract-5", "Tesseract 5 for OCR", ["tesseract 5.*"], offline_hint)
    return prefix / "bin" / "tesseract"


def _count_words(result: RecognizedText) -> int:
    return sum(len(line.split()) for lines in result.paragraphs for line in lines)


def _parse_tsv(tsv: str) -> RecognizedText:
    # Columns: level, page, block, paragraph, line, word, left, top, width, height, confidence, text.
    rows = [row for line in tsv.split("\n")[1:] if len(row := line.split("\t")) == 12 and row[11].strip()]
    paragraphs: list[list[str]] = []
    illegible_word_count = 0
    for _, group in groupby(rows, lambda row: row[2:4]):
        words = list(group)
        if fmean(float(word[10]) for word in words) < _MIN_CONFIDENCE:
            illegible_word_count += len(words)
            continue
        lines = _mark_line_breaks(
            [" ".join(word[11] for word in line) for _, line in groupby(words, lambda row: row[4])]
        )
        if paragraphs and lines[0][0].islower() and not paragraphs[-1][-1].endswith((".", "!", "?", ":")):
            paragraphs[-1] += lines
        else:
            paragraphs.append(lines)
    return RecognizedText(paragraphs, illegible_word_count)


def _mark_line_breaks(lines: list[str]) -> list[str]:
    """Append a newline to each of a paragraph's `lines` that is short and precedes a capital letter."""
    max_length = max(map(len, lines))
    return [
        f"{line}\n" if len(line) < 0.7 * max_length and next_line[:1].isupper() and line[-1] != "-" else line
        for line, next_line in zip(lines, [*lines[1:], ""], strict=True)
    ]
