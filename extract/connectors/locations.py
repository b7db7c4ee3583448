"""Checks that connectors share: local paths, hosts, credentials in URLs and include patterns."""

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from extract.connectors.filesystem import is_ignored
from extract.connectors.protocol import ConnectorConfig
from extract.readers.documents import formats
from graph.errors import ForbiddenError, InvalidInputError
from graph.model.allowed_hosts import IPAddress
from graph.outbound_http import get_host_and_port, resolve_allowed_addresses
from graph.settings import get_settings


def resolve_local_directory(config: ConnectorConfig) -> Path:
    """Return the directory at `config.location`, with symbolic links resolved, if the connector may read it."""
    if not Path(config.location).is_absolute():
        raise InvalidInputError(f"The location {config.location[:80]!r} is neither an absolute path nor a valid URL.")
    directory = Path(config.location).resolve()
    allowed_directories = filter(None, get_settings().allowed_directories.split(os.pathsep))
    if not config.is_operator and not any(
        directory.is_relative_to(Path(allowed).resolve()) for allowed in allowed_directories
    ):
        raise ForbiddenError(
            f"{config.location} is not under HITHERTO_ALLOWED_DIRECTORIES. This server's operator can add it there."
        )
    if not directory.is_dir():
        raise InvalidInputError(f"{config.location} is not a directory on the server.")
    return directory


def resolve_url_addresses(parts: SplitResult) -> list[IPAddress]:
    """Return the addresses of the URL's host, each of which is public or allowed by the operator."""
    try:
        return resolve_allowed_addresses(*get_host_and_port(parts))
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"The host {parts.hostname} cannot be resolved: {error}.") from None


def split_credential(location: str) -> tuple[str, str | None]:
    """Return `location` without its `user:password@`, and that credential."""
    if "://" not in location:
        return location, None
    try:
        parts = urlsplit(location)
        _ = parts.port  # an unescaped slash in a password ends the authority early, which leaves an invalid port
    except ValueError:
        raise InvalidInputError(
            "The location is not a valid URL. Percent-encode special characters in its password."
        ) from None
    user_info = parts.netloc.rpartition("@")[0]
    return (location.replace(f"{user_info}@", "", 1), unquote(user_info)) if user_info else (location, None)


def compile_include_patterns(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a predicate on relative paths. A pattern without a slash applies at any depth; no pattern matches all."""
    split_patterns = []
    for pattern in patterns or ["**"]:
        anchored = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        split_patterns.append((f"{anchored}**" if anchored.endswith("/") else anchored).split("/"))
    return lambda path: any(_match_segments(segments, path.split("/")) for segments in split_patterns)


def _match_segments(pattern_segments: list[str], path_segments: list[str]) -> bool:
    """Match in polynomial time. The expression from `glob.translate` backtracks exponentially on `*a*a*a*…b`."""
    offsets = {0}
    for segment in pattern_segments:
        if segment == "**":
            offsets = set(range(min(offsets), len(path_segments) + 1))
        else:
            offsets = {i + 1 for i in offsets if i < len(path_segments) and fnmatchcase(path_segments[i], segment)}
        if not offsets:
            return False
    return len(path_segments) in offsets


def is_document_path(path: str) -> bool:
    """Return whether `path` has a supported format other than an image, and no hidden or third-party component."""
    return formats.is_readable(path) and not formats.is_image(path) and not any(map(is_ignored, path.split("/")))
