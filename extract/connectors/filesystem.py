"""Discover files on the operator's filesystem, and assign their document paths."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from extract.connectors.protocol import MAX_BATCH_FILES, Upload, UploadOutcome
from extract.readers.documents import formats
from graph.db.connection import Connection
from graph.documents import versions
from graph.errors import InvalidInputError
from graph.text import sanitize_text

_IGNORED_DIRECTORIES = frozenset({"node_modules", "__pycache__", "venv"})


@dataclass
class FileScan:
    files: dict[Path, int] = field(default_factory=dict)
    """Maps each file to the number of trailing path components that form its document path."""
    explicit_files: set[Path] = field(default_factory=set)
    """Files that were passed individually."""
    skipped: list[Path] = field(default_factory=list)
    """Files in a directory whose type is unsupported."""
    failed: list[UploadOutcome] = field(default_factory=list)

    def restrict_to(self, changed_paths: set[Path]) -> FileScan:
        """Return a scan of the existing files that equal, or are under, one of `changed_paths`."""
        files = {
            file: part_count
            for file, part_count in self.files.items()
            if not changed_paths.isdisjoint((file, *file.parents)) and file.exists()
        }
        return FileScan(files, self.explicit_files)


def scan_files(paths: Sequence[Path]) -> FileScan:
    """Scan `paths` recursively.

    A file's document path is its name or, in a directory, its relative path prefixed with the directory's name.
    """
    scan = FileScan()
    for path in paths:
        root = path.resolve()
        if not root.is_dir():
            scan.files.setdefault(root, 1)
            scan.explicit_files.add(root)
            continue
        for directory, subdirectories, filenames in os.walk(
            root, onerror=lambda e: scan.failed.append(_make_failed_outcome(e.filename, e))
        ):
            subdirectories[:] = sorted(name for name in subdirectories if not is_ignored(name))
            for file in (Path(directory, name) for name in sorted(filenames) if not is_ignored(name)):
                # A symlink could point outside the directory.
                if formats.is_readable(file.name) and not formats.is_image(file.name) and not file.is_symlink():
                    scan.files[file] = len(file.parts) - len(root.parts) + 1
                else:
                    scan.skipped.append(file)
    return scan


def is_ignored(name: str) -> bool:
    """Return whether `name` is a hidden file, an Office lock file, or a directory of third-party code."""
    return name.startswith((".", "~$")) or name in _IGNORED_DIRECTORIES


def read_uploads(conn: Connection, kb: int, scan: FileScan, category: str | None) -> Iterator[Upload]:
    """Yield an upload for each file in `scan`. Unreadable files are appended to `scan.failed`."""
    sources_by_path: dict[str, str] = {}
    files = iter(scan.files.items())
    while batch := dict(islice(files, MAX_BATCH_FILES)):
        for file, path in _assign_paths(conn, kb, batch, sources_by_path):
            try:
                if not file.is_file():
                    raise InvalidInputError(
                        "The path is not a regular file." if file.exists() else "There is no such file."
                    )
                formats.validate_file(file.name, file.stat().st_size)
                data = file.read_bytes()
            except (InvalidInputError, OSError) as error:
                scan.failed.append(_make_failed_outcome(file, error))
            else:
                yield Upload(path, data, category, get_file_source(file))


def get_file_source(file: Path) -> str:
    return sanitize_text(f"file:{file}")


def _assign_paths(
    conn: Connection, kb: int, files: dict[Path, int], sources_by_path: dict[str, str]
) -> Iterable[tuple[Path, str]]:
    """Yield each file with its document path.

    A known or moved file keeps its path; on a collision, parent directories are prepended.
    """
    paths_by_source = versions.find_paths_by_source(conn, kb, [get_file_source(file) for file in files])
    candidate_paths = {
        file: list(_iter_candidate_paths(file, part_count))
        for file, part_count in files.items()
        if get_file_source(file) not in paths_by_source
    }
    existing = versions.find_documents_by_path(conn, kb, [path for paths in candidate_paths.values() for path in paths])
    for file in files:
        source = get_file_source(file)
        path = paths_by_source.get(source)
        if path is None:
            unassigned_paths = [path for path in candidate_paths[file] if path not in sources_by_path]
            moved_paths = [path for path in unassigned_paths if path in existing and _is_moved(file, *existing[path])]
            # A document without a source was not read from a disk, so its path alone identifies it.
            free_paths = [path for path in unassigned_paths if path not in existing or not existing[path][0].source]
            path = [*moved_paths, *free_paths, _make_unique_path(file)][0]
        sources_by_path[path] = source
        yield file, path


def _is_moved(file: Path, document: versions.Document, digest: bytes) -> bool:
    """Return whether `file` has the content of `document`, whose own file no longer exists."""
    if not document.source or os.path.lexists(document.source.removeprefix("file:")) or not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest() == digest
    except OSError:  # `read_uploads` reports it
        return False


def _make_unique_path(file: Path) -> str:
    """Return a document path for `file` when other documents have every suffix of its filesystem path."""
    return sanitize_text(f"{hashlib.sha256(bytes(file)).hexdigest()[:8]}{file}")


def _iter_candidate_paths(file: Path, part_count: int) -> Iterator[str]:
    below_root = file.parts[1:]
    return (
        sanitize_text("/".join(below_root[-n:])) for n in range(min(part_count, len(below_root)), len(below_root) + 1)
    )


def _make_failed_outcome(file: object, error: Exception) -> UploadOutcome:
    reason = f"The file cannot be opened: {error.strerror}." if isinstance(error, OSError) else str(error)
    return UploadOutcome(sanitize_text(str(file)), "failed", reason=reason)
