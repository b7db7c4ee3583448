"""Fetch a URL as a document, following redirects. `graph.outbound_http` checks each destination."""

import http.client
import mimetypes
import threading
import time
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urljoin, urlsplit

from extract.readers.documents import formats
from extract.readers.documents.isolated_reader import IsolatedReader
from extract.readers.documents.text_builder import ParsedDocument
from graph.errors import InvalidInputError, RateLimitError, UnavailableError
from graph.outbound_http import open_response, parse_http_url
from graph.services.documents import MAX_PATH_CHARS

MAX_PAGE_BYTES = 20_000_000
FETCH_TIMEOUT_SECONDS = 20.0
MAX_REDIRECTS = 5
MAX_CONCURRENT_FETCHES = 3

_REQUEST_HEADERS = {"Accept": "text/html, */*;q=0.8"}
_fetch_semaphore = threading.BoundedSemaphore(MAX_CONCURRENT_FETCHES)


@dataclass(frozen=True)
class FetchedPage:
    url: str
    """The final URL, after redirects."""
    media_type: str
    charset: str | None
    data: bytes
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    """The response headers, with lowercase names."""


def fetch_document(url: str) -> tuple[str, ParsedDocument]:
    """Fetch and parse `url`. Return the final URL and the document."""
    if not _fetch_semaphore.acquire(blocking=False):
        raise RateLimitError(
            f"The limit of {MAX_CONCURRENT_FETCHES} concurrent fetches is reached. Try again in a few seconds.", 5
        )
    try:
        page = fetch_page(url)
        with IsolatedReader() as reader:
            return page.url, reader.read_document(*convert_to_file(page))
    finally:
        _fetch_semaphore.release()


def fetch_page(
    url: str,
    *,
    timeout: float = FETCH_TIMEOUT_SECONDS,
    max_redirects: int = MAX_REDIRECTS,
    max_bytes: int | None = None,
    headers: Mapping[str, str] | None = None,
    accepted_statuses: Container[int] = (200,),
) -> FetchedPage:
    """Fetch `url`. An `Authorization` in `headers` is dropped at a redirect to another origin."""
    deadline, request_headers = time.monotonic() + timeout, {**_REQUEST_HEADERS, **(headers or {})}
    for _ in range(max_redirects + 1):
        url, parts = parse_http_url(url, max_length=MAX_PATH_CHARS)
        try:
            with open_response(parts, deadline, headers=request_headers) as response:
                if response.status not in (301, 302, 303, 307, 308) or not (target := response.getheader("Location")):
                    page = _read_page(url, response, max_bytes or MAX_PAGE_BYTES, accepted_statuses)
                    if time.monotonic() >= deadline:  # the body may have been truncated
                        raise TimeoutError
                    return page
            url = urljoin(url, target)
            if get_origin(url) != get_origin(parts.geturl()):
                request_headers.pop("Authorization", None)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = f"it took more than {timeout:g} seconds" if time.monotonic() >= deadline else repr(error)[:200]
            raise UnavailableError(f"{url} could not be fetched: {cause}.") from error
    raise InvalidInputError(f"The URL redirects more than {max_redirects} times.")


def get_origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def _read_page(
    url: str, response: http.client.HTTPResponse, max_bytes: int, accepted_statuses: Container[int]
) -> FetchedPage:
    if response.status not in accepted_statuses:
        raise InvalidInputError(f"{url} responded with HTTP status {response.status}.")
    if response.getheader("Content-Encoding", "identity").lower() != "identity":
        raise InvalidInputError(
            f"{url} sent a compressed response, which is not supported. Download it and add the file."
        )
    if (response.length or 0) > max_bytes or len(data := response.read(max_bytes + 1)) > max_bytes:
        raise InvalidInputError(
            f"{url} is larger than {max_bytes / 10**6:g} MB, the limit. Download it and add the file."
        )
    if response.length:
        raise http.client.IncompleteRead(b"", response.length)
    media_type, charset = response.headers.get_content_type(), response.headers.get_content_charset()
    headers = {name.lower(): value for name, value in response.getheaders()}
    return FetchedPage(url, media_type, charset, data, response.status, headers)


def convert_to_file(page: FetchedPage) -> tuple[str, bytes]:
    """Return a filename that selects the reader, and the content, as UTF-8 if the server declared a charset."""
    url_path = urlsplit(page.url).path
    media_type_filename = f"page{mimetypes.guess_extension(page.media_type) or '.unknown'}"
    is_generic_type = page.media_type == "text/plain" or not formats.is_readable(media_type_filename)
    data = page.data
    if page.charset and page.media_type.startswith("text/"):
        with suppress(LookupError):
            data = data.decode(page.charset, "replace").encode(errors="replace")
    return url_path if is_generic_type and formats.is_readable(url_path) else media_type_filename, data
