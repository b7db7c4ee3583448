"""The ZIP container of Word, PowerPoint and Excel files."""

import io
import re
import zipfile
from typing import IO

from graph.errors import InvalidInputError

MAX_UNCOMPRESSED_BYTES = 500_000_000
ZIP_SIGNATURE = b"PK\x03\x04"
COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""Starts an encrypted Office file, and one in a format from before 2007."""
_STRICT_NAMESPACE = re.compile(rb"(?<=[\"'])http://purl\.oclc\.org/ooxml/(\w+)/")


def get_uncompressed_size(file: IO[bytes]) -> int:
    """Return the declared size of all members. It is reliable, since reading a member stops at its declared size."""
    with zipfile.ZipFile(file) as package:
        return sum(member.file_size for member in package.infolist())


def open_package(data: bytes) -> io.BytesIO:
    """Return `data` as a file, unless it is encrypted or expands to more than `MAX_UNCOMPRESSED_BYTES`."""
    if data.startswith(COMPOUND_FILE_SIGNATURE):
        raise InvalidInputError(
            "The file is encrypted, or in an Office format from before 2007. Save it as DOCX, PPTX or XLSX without a "
            "password."
        )
    if (size := get_uncompressed_size(io.BytesIO(data))) > MAX_UNCOMPRESSED_BYTES:
        raise InvalidInputError(
            f"The file unpacks to {size // 10**6:,} MB; the limit is {MAX_UNCOMPRESSED_BYTES // 10**6} MB. Split it."
        )
    return io.BytesIO(data)


def convert_strict_package(file: IO[bytes]) -> IO[bytes]:
    """Return `file`, or for Strict Open XML a copy with the Transitional namespaces, which the libraries require."""
    with zipfile.ZipFile(file) as package:
        if "_rels/.rels" not in package.namelist() or not _STRICT_NAMESPACE.search(package.read("_rels/.rels")):
            return file
        with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as converted:
            for name in package.namelist():
                content = package.read(name)
                if name.endswith((".xml", ".rels")):
                    content = _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", content)
                converted.writestr(name, content)
    return copy
