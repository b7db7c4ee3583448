"""The supported document formats, and the reader of each.

To add a format, write a module in this package with a function that returns a `ParsedDocument` (see `TextBuilder`), and
list its extensions in `BINARY_READERS` or `TEXT_READERS`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import PurePosixPath

from extract.readers.documents import (
    delimited,
    html,
    image,
    json_text,
    markdown,
    notebook,
    open_document,
    plain_text,
    powerpoint,
    word,
    workbook,
)
from extract.readers.documents.mail import mime, msg
from extract.readers.documents.text_builder import SOFT_HYPHEN, ParsedDocument
from extract.readers.encoding import decode_text, normalize_newlines
from graph.documents.chunking import MAX_SECTIONS
from graph.errors import InvalidInputError

MAX_FILE_BYTES = 100_000_000
MAX_ATTACHMENT_DEPTH = 3
IMAGE_FORMATS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")

_CODE_FORMATS = """.bash .bat .c .cc .cfg .clj .conf .cpp .cs .css .dart .ex .exs .go .gradle .graphql .h .hcl
.hpp .hs .ini .java .jl .js .jsx .kt .log .lua .m .mjs .php .pl .proto .ps1 .py .pyi .r .rb .rs .scala .scss
.sh .sql .svelte .swift .tf .toml .ts .tsx .vue .xml .yaml .yml .zig .zsh dockerfile makefile"""
_PLAIN_TEXT_FORMATS = ".txt .text .rst .adoc .org .tex readme license changelog"
_attachment_depth = ContextVar("attachment_depth", default=0)


def _read_pdf(data: bytes) -> ParsedDocument:
    from extract.readers.documents.pdf.reader import read_pdf  # slow to load

    return read_pdf(data)


def _read_attachment(filename: str, data: bytes) -> ParsedDocument:
    if _attachment_depth.get() == MAX_ATTACHMENT_DEPTH:
        raise InvalidInputError(f"Attachments are nested more than {MAX_ATTACHMENT_DEPTH} deep, the limit.")
    with _attachment_depth.set(_attachment_depth.get() + 1):
        return read_document(filename, data)


BINARY_READERS: dict[str, Callable[[bytes], ParsedDocument]] = {
    ".pdf": _read_pdf,
    ".docx": word.read_docx,
    ".pptx": powerpoint.read_pptx,
    ".odt": open_document.read_odt,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbook.read_workbook),
    **dict.fromkeys(IMAGE_FORMATS, image.read_image),
    ".eml": lambda data: mime.read_eml(data, _read_attachment),
    ".msg": lambda data: msg.read_msg(data, _read_attachment),
    **dict.fromkeys((".mbox", ".mbx", "mbox"), lambda data: mime.read_mbox(data, _read_attachment)),
}
TEXT_READERS: dict[str, Callable[[str], ParsedDocument]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), markdown.read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html.read_html),
    **dict.fromkeys((".csv", ".tsv"), delimited.read_delimited),
    **dict.fromkeys((".json", ".jsonl"), json_text.read_json),
    ".ipynb": notebook.read_notebook,
    **dict.fromkeys(_PLAIN_TEXT_FORMATS.split(), plain_text.read_plain_text),
    **dict.fromkeys(_CODE_FORMATS.split(), plain_text.read_source_code),
}


def get_file_format(path: str) -> str:
    """Return the extension of `path`, or its filename if it has no extension."""
    name = PurePosixPath(path.lower())
    return name.suffix or name.name


def is_readable(path: str) -> bool:
    return get_file_format(path) in TEXT_READERS or get_file_format(path) in BINARY_READERS


def is_image(path: str) -> bool:
    return get_file_format(path) in IMAGE_FORMATS


def is_code(path: str) -> bool:
    return TEXT_READERS.get(get_file_format(path)) is plain_text.read_source_code


def is_plain_text(path: str) -> bool:
    """Return whether the file's content is its text, with no parsing needed."""
    return TEXT_READERS.get(get_file_format(path)) in (
        markdown.read_markdown,
        plain_text.read_plain_text,
        plain_text.read_source_code,
    )


def validate_file(path: str, size: int) -> None:
    """Reject a file by `size` or format, without reading it."""
    if size > MAX_FILE_BYTES:
        raise InvalidInputError(
            f"The file is larger than {MAX_FILE_BYTES // 10**6} MB, the limit for one file. Split it."
        )
    if not is_readable(path):
        raise InvalidInputError(
            f"Files of the type {get_file_format(path)[:20]} cannot be read. Convert to PDF, DOCX, ODT, PPTX, XLSX, "
            "XLS, ODS, CSV, HTML, EML, MSG, mbox, PNG, JPEG, TIFF, Markdown, text, JSON or a notebook."
        )


def read_document(path: str, data: bytes) -> ParsedDocument:
    """Parse `data` in this process. Use `IsolatedReader` to limit time and memory."""
    validate_file(path, len(data))
    file_format = get_file_format(path)
    try:
        parsed = BINARY_READERS[file_format](data) if file_format in BINARY_READERS else _read_text_file(path, data)
    except InvalidInputError, MemoryError:
        raise
    except Exception as error:  # for a corrupt file, each library raises its own exceptions as well as built-in ones
        detail = f"{type(error).__name__}: {str(error)[:200]}"
        raise InvalidInputError(f"The file is damaged, or is not a {file_format} file ({detail}).") from error
    return _validate_parsed_document(parsed)


def _read_text_file(path: str, data: bytes) -> ParsedDocument:
    read_text = TEXT_READERS[get_file_format(path)]
    has_declaration = read_text is html.read_html or get_file_format(path) == ".xml"
    text = decode_text(data, html.find_declared_charset(data) if has_declaration else None)
    parsed = read_text(text if is_code(path) else text.replace(SOFT_HYPHEN, ""))
    if invalid_count := text.count("\ufffd"):
        parsed.warnings.append(f"Characters that could not be decoded, and are shown as U+FFFD: {invalid_count:,}.")
    return parsed


def parse_text_document(path: str, text: str) -> ParsedDocument:
    """Parse submitted `text` without modifying it, as Markdown unless `path` is a source code file."""
    read_text = plain_text.read_source_code if is_code(path) else markdown.read_markdown
    return _validate_parsed_document(read_text(normalize_newlines(text)))


def _validate_parsed_document(parsed: ParsedDocument) -> ParsedDocument:
    if not parsed.text.strip():
        raise InvalidInputError(" ".join(["The document contains no text.", *parsed.warnings]))
    if len(parsed.sections) > MAX_SECTIONS:
        raise InvalidInputError(f"The document has more than {MAX_SECTIONS:,} headings and pages, the limit. Split it.")
    return parsed
