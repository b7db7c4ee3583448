"""The `feed` connector: the entries of an RSS or Atom feed, or the pages of a sitemap."""

import base64
import gzip
import hashlib
import html
import io
import json
import re
from typing import Any, override
from xml.etree import ElementTree

import feedparser

from extract.connectors import locations
from extract.connectors.protocol import ChangePage, Connector, ConnectorConfig, Item, ItemContent
from extract.connectors.url import MAX_PAGE_BYTES, FetchedPage, convert_to_file, fetch_page, get_origin
from graph.errors import HithertoError, InvalidInputError
from graph.model.time_values import parse_optional_time
from graph.outbound_http import parse_http_url

MAX_SITEMAPS = 50
MAX_SITEMAP_PAGES = 50_000
_MAX_SLUG_LENGTH = 200
_SITEMAP_PATTERN = re.compile(rb"(?s)[^<]*(?:<\?[^>]*>\s*|<!--(?>.*?-->)\s*)*<(?:\w+:)?(?:urlset|sitemapindex)\b")


class FeedConnector(Connector):
    """The cursor, and the version of a page without `lastmod`, hold the headers of the next conditional request."""

    option_names = frozenset({"include"})

    def __init__(self, config: ConnectorConfig) -> None:
        self._url, self._credential = parse_http_url(config.location)[0], config.credential
        self._is_included = locations.compile_include_patterns(config.options.include)

    @override
    def list_changes(self, cursor: str | None) -> ChangePage:
        response = self._fetch_url(self._url, cursor)
        if response.status == 304:
            return ChangePage(cursor=cursor, is_unmodified=True)
        data = _decompress_body(response)
        if _SITEMAP_PATTERN.match(data[:10_000]):
            return self._list_sitemap(response)
        # feedparser would open a string or bytes argument as a URL or file.
        headers = {"content-location": response.url, "content-type": response.headers.get("content-type", "")}
        feed = feedparser.parse(io.BytesIO(data), response_headers=headers)
        if not feed.get("version"):
            raise InvalidInputError(f"{response.url} is not an RSS feed, an Atom feed or a sitemap.")
        entries = (entry for entry in feed.entries if self._is_url_included(entry.get("link", "")))
        items = {item.path: item for item in reversed([_convert_entry(entry) for entry in entries])}
        is_malformed = feed.bozo and not isinstance(feed.bozo_exception, feedparser.ThingsNobodyCaresAboutButMe)
        warnings = [f"The feed is malformed, so entries may be missing: {feed.bozo_exception}"] if is_malformed else []
        # A feed shows only its newest entries, so it is never complete.
        return ChangePage(list(items.values()), None if warnings else _get_validators(response), warnings=warnings)

    @override
    def fetch_item(self, item: Item, stored_version: str | None) -> ItemContent | None:
        reference = json.loads(item.reference)
        if "html" in reference:
            return ItemContent(reference["html"].encode(), "entry.html", "web")
        validators = stored_version if item.version is None and (stored_version or "").startswith("{") else None
        response = self._fetch_url(reference["url"], validators)
        if response.status == 304:
            return None
        filename, data = convert_to_file(response)
        return ItemContent(data, filename, "web", _get_validators(response))

    def _list_sitemap(self, response: FetchedPage) -> ChangePage:
        is_index, entries = _parse_sitemap(response)
        warnings = []
        if is_index:
            if len(entries) > MAX_SITEMAPS:
                warnings.append(f"The index has {len(entries):,} sitemaps; only the first {MAX_SITEMAPS} are read.")
            sitemap_urls, entries = list(entries)[:MAX_SITEMAPS], {}
            for url in sitemap_urls:
                try:
                    is_nested_index, page_entries = _parse_sitemap(self._fetch_url(url, None))
                    if is_nested_index:
                        raise InvalidInputError(f"{url} is an index inside an index, which is not read.")
                    entries |= page_entries
                except HithertoError as error:
                    warnings.append(str(error))
                if len(entries) > MAX_SITEMAP_PAGES:
                    warnings.append(f"The sitemaps have more than {MAX_SITEMAP_PAGES:,} pages; the rest are not read.")
                    break
        items = [
            Item(_make_path(url), last_modified, _validate_date(last_modified), json.dumps({"url": url}))
            for url, last_modified in entries.items()
            if self._is_url_included(url)
        ]
        # An unmodified sitemap implies unmodified pages only if it dates each of them.
        cursor = _get_validators(response) if not is_index and all(entries.values()) else None
        return ChangePage(items, cursor, is_complete=True, warnings=warnings)

    def _is_url_included(self, url: str) -> bool:
        path = re.sub(r"^\w+://[^/]*|[?#].*", "", url).strip("/")
        return bool(self._is_included(path or "index"))

    def _fetch_url(self, url: str, validators: str | None) -> FetchedPage:
        headers = json.loads(validators or "{}")
        if self._credential and get_origin(url) == get_origin(self._url):
            encoded = base64.b64encode(self._credential.encode()).decode()
            headers["Authorization"] = f"Basic {encoded}" if ":" in self._credential else f"Bearer {self._credential}"
        return fetch_page(url, headers=headers, accepted_statuses=(200, 304) if validators else (200,))


def _get_validators(response: FetchedPage) -> str | None:
    names = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
    validators = {names[name]: value for name, value in response.headers.items() if name in names}
    return json.dumps(validators) if validators else None


def _decompress_body(response: FetchedPage) -> bytes:
    if not response.data.startswith(b"\x1f\x8b"):
        return response.data
    with gzip.open(io.BytesIO(response.data)) as file:
        if len(data := file.read(MAX_PAGE_BYTES + 1)) > MAX_PAGE_BYTES:
            raise InvalidInputError(f"{response.url} is larger than {MAX_PAGE_BYTES // 10**6} MB when decompressed.")
    return data


def _parse_sitemap(response: FetchedPage) -> tuple[bool, dict[str, str | None]]:
    """Return whether `response` is a sitemap index, and the `lastmod` of each URL in it."""
    try:
        root = ElementTree.fromstring(_decompress_body(response).strip())
    except (ElementTree.ParseError, OSError, EOFError) as error:
        raise InvalidInputError(f"{response.url} is a malformed sitemap: {error}.") from None
    if not root.tag.endswith(("urlset", "sitemapindex")):
        raise InvalidInputError(f"{response.url} is not a sitemap.")
    entries = {
        url: entry.findtext("{*}lastmod", "").strip() or None
        for entry in root
        if (url := entry.findtext("{*}loc", "").strip())
    }
    return root.tag.endswith("sitemapindex"), entries


def _convert_entry(entry: Any) -> Item:
    title, link = entry.get("title", ""), entry.get("link", "")
    link = link if link.startswith(("http://", "https://")) else ""  # feedparser falls back to the entry's id
    content = next(iter(entry.get("content", ())), None) or entry.get("summary_detail") or {}
    body = content.get("value", "")
    body = f"<p>{html.escape(body)}</p>" if content.get("type") == "text/plain" else body
    heading = title if "html" in entry.get("title_detail", {}).get("type", "") else html.escape(title)
    page = f"<html><body><h1>{heading}</h1><div>{body}</div><p>{html.escape(link)}</p></body></html>"
    time_fields = dict.get(entry, "updated_parsed") or entry.get("published_parsed")  # `entry.get` has a fallback
    date = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*time_fields) if time_fields else None
    version = hashlib.sha256(f"{date}{page}".encode()).hexdigest()
    return Item(_make_path(entry.get("id") or link or title or body), version, date, json.dumps({"html": page}))


def _make_path(identifier: str) -> str:
    """Return a readable path for a URL or entry id, with a digest that keeps similar ones distinct."""
    text = re.sub(r"^https?://[^/]*", "", identifier)
    slug = "/".join(filter(None, (re.sub(r"[^\w.-]+", "-", part).strip(".-") for part in text.split("/"))))
    return f"{slug[:_MAX_SLUG_LENGTH] or 'index'}-{hashlib.sha256(identifier.encode()).hexdigest()[:8]}"


def _validate_date(text: str | None) -> str | None:
    try:
        parse_optional_time(text)
    except InvalidInputError:
        return None
    return text
