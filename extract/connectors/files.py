"""The `files` connector: a directory on the server, or an S3-compatible bucket."""

import ipaddress
import re
import socket
from functools import cached_property
from pathlib import Path
from typing import Any, override

import fsspec

from extract.connectors import locations
from extract.connectors.filesystem import is_ignored
from extract.connectors.protocol import ChangePage, Connector, ConnectorConfig, Item, ItemContent
from extract.readers.documents import formats
from graph.errors import InvalidInputError
from graph.outbound_http import get_host_and_port, is_public_address, parse_http_url

MAX_ENTRIES = 1_000_000
_BUCKET_URL_PATTERN = re.compile(r"s3://([a-z0-9][a-z0-9._-]{1,62}(?:/[^?#]*)?)")


class FilesConnector(Connector):
    option_names = frozenset({"include", "endpoint", "region"})

    def __init__(self, config: ConnectorConfig) -> None:
        self._credential, self._region = config.credential, config.options.region or "us-east-1"
        self._is_included = locations.compile_include_patterns(config.options.include)
        bucket_match = _BUCKET_URL_PATTERN.fullmatch(config.location)
        self._is_local = bucket_match is None
        if bucket_match is None:
            self._root = str(locations.resolve_local_directory(config))
            return
        if not re.fullmatch(r"[a-z0-9-]{1,40}", self._region):
            raise InvalidInputError(f"The region is {self._region[:40]!r}; it must be a name such as eu-west-1.")
        if config.credential and ":" not in config.credential:
            raise InvalidInputError("The credential of a bucket must be ACCESS_KEY_ID:SECRET_ACCESS_KEY.")
        self._root = bucket_match[1].rstrip("/")
        self._endpoint = parse_http_url(config.options.endpoint or f"https://s3.{self._region}.amazonaws.com")[1]

    @override
    def list_changes(self, cursor: str | None) -> ChangePage:
        items, warnings, directories, entry_count = [], [], [self._root], 0
        while directories:
            directory = directories.pop()
            try:
                entries = self._filesystem.ls(directory, detail=True)
            except OSError as error:
                if directory == self._root:
                    raise
                warnings.append(f"The directory {directory} cannot be listed: {error.strerror or error}.")
                continue
            if (entry_count := entry_count + len(entries)) > MAX_ENTRIES:
                raise InvalidInputError(f"The location has more than {MAX_ENTRIES:,} entries. Use a subdirectory.")
            for entry in entries:
                name = entry["name"].rstrip("/")
                path = name.removeprefix(self._root).lstrip("/")
                # A symbolic link could point outside the directory, and a bucket can list a directory in itself.
                if entry.get("islink") or name == directory or is_ignored(path.rpartition("/")[2]):
                    continue
                if entry["type"] == "directory":
                    directories.append(name)
                elif entry["type"] == "file" and self._is_included(path) and locations.is_document_path(path):
                    version = entry.get("ETag") or f"{entry['size']}:{entry['mtime']}:{entry['created']}"
                    items.append(Item(path, version))
        return ChangePage(sorted(items), is_complete=True, warnings=warnings)

    @override
    def fetch_item(self, item: Item, stored_version: str | None) -> ItemContent:
        path = f"{self._root.rstrip('/')}/{item.path}"
        if self._is_local and (Path(path).resolve() != Path(path) or not Path(path).is_file()):
            raise InvalidInputError("The path is no longer a regular file.")
        formats.validate_file(item.path, self._filesystem.size(path))
        return ItemContent(self._filesystem.cat_file(path), item.path)

    @cached_property
    def _filesystem(self) -> Any:
        if self._is_local:
            return fsspec.filesystem("file")
        port = get_host_and_port(self._endpoint)[1]
        allowed_destinations = {(address, port) for address in locations.resolve_url_addresses(self._endpoint)}

        def create_socket(address_info: Any) -> socket.socket:
            """Check each connection, since the client resolves the host again and follows redirects."""
            family, socket_type, protocol, _, destination = address_info
            address = ipaddress.ip_address(destination[0])
            if (address, destination[1]) not in allowed_destinations and not is_public_address(address):
                raise PermissionError(f"{address} is neither on the public internet nor the bucket's endpoint.")
            return socket.socket(family, socket_type, protocol)

        key, _, secret = (self._credential or "").partition(":")
        return fsspec.filesystem(
            "s3",
            anon=not key,  # otherwise the client would use the server's own AWS credentials
            key=key or None,
            secret=secret or None,
            endpoint_url=self._endpoint.geturl(),
            client_kwargs={"region_name": self._region},
            config_kwargs={
                "connector_args": {"socket_factory": create_socket},
                "proxies": {},
                "retries": {"max_attempts": 1},
                "s3": {"addressing_style": "path"},
            },
            skip_instance_cache=True,
            use_listings_cache=False,
        )
