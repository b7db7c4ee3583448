"""The `github` connector: the issues and pull requests of a repository, with their comments."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, override

from extract.connectors.protocol import ChangePage, Connector, ConnectorConfig, Item, ItemContent
from extract.connectors.url import FetchedPage, fetch_page, get_origin
from graph.errors import HithertoError, InvalidInputError, RateLimitError, UnavailableError
from graph.outbound_http import parse_http_url

PUBLIC_API_URL = "https://api.github.com"
MAX_PAGES = 2_000
MAX_ISSUES_ALWAYS_LISTED = 500
"""Only a full listing shows deletions. A repository with more issues gets one every `FULL_SCAN_SECONDS`."""
FULL_SCAN_SECONDS = 86_400
_CLOCK_MARGIN = timedelta(minutes=5)
_REPOSITORY_PATTERN = re.compile(r"(?:(https?://[^/]+)/)?([\w-]+/(?!\.+(?:/|$))[\w.-]+?)(?:\.git)?/?", re.ASCII)
_ERROR_HINTS = {401: " Replace the credential.", 404: " Check the repository's name, and that the token can read it."}


class GitHubConnector(Connector):
    option_names = frozenset({"endpoint"})

    def __init__(self, config: ConnectorConfig) -> None:
        if not (match := _REPOSITORY_PATTERN.fullmatch(config.location)):
            raise InvalidInputError(
                f"The location is {config.location[:80]!r}; it must be OWNER/REPOSITORY or its URL."
            )
        default_url = PUBLIC_API_URL if match[1] in (None, "https://github.com") else f"{match[1]}/api/v3"
        self._url = f"{parse_http_url(config.options.endpoint or default_url)[0].rstrip('/')}/repos/{match[2]}"
        self._headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        if config.credential:
            self._headers["Authorization"] = f"Bearer {config.credential.rpartition(':')[2]}"

    @override
    def list_changes(self, cursor: str | None) -> ChangePage:
        state = json.loads(cursor or "{}")
        is_full = (
            state.get("issue_count", 0) <= MAX_ISSUES_ALWAYS_LISTED
            or time.time() - state["listed_at"] > FULL_SCAN_SECONDS
        )
        # In order of creation, an update during the listing cannot move an issue to a page that is already read.
        url = f"{self._url}/issues?state=all&sort=created&direction=asc&per_page=100"
        items: dict[int, Item] = {}
        server_times = []
        try:
            for response in self._iter_pages(url if is_full else f"{url}&since={state['since']}"):
                server_times.append(parsedate_to_datetime(response.headers["date"]))
                items |= {issue["number"]: _convert_issue(issue) for issue in json.loads(response.data)}
        except HithertoError as error:
            if not items:
                raise
            return ChangePage(list(items.values()), cursor, warnings=[str(error)])
        state["since"] = f"{server_times[0] - _CLOCK_MARGIN:%Y-%m-%dT%H:%M:%SZ}"
        if is_full:
            state |= {"issue_count": len(items), "listed_at": time.time()}
        return ChangePage(list(items.values()), json.dumps(state), is_complete=is_full)

    @override
    def fetch_item(self, item: Item, stored_version: str | None) -> ItemContent:
        reference = json.loads(item.reference)
        comments = [
            comment
            for path in reference["comment_paths"]
            for response in self._iter_pages(f"{self._url}/{path}?per_page=100")
            for comment in json.loads(response.data)
        ]
        sections = [
            f"## Comment by {_get_login(comment)} on {comment['created_at'][:10]}\n\n{comment.get('body') or ''}"
            for comment in sorted(comments, key=lambda comment: comment["created_at"])
        ]
        return ItemContent("\n\n".join([reference["text"], *sections]).encode(errors="replace"), item.path, "web")

    def _iter_pages(self, url: str) -> Iterator[FetchedPage]:
        for _ in range(MAX_PAGES):
            response = fetch_page(url, headers=self._headers, accepted_statuses=range(200, 600))
            _raise_for_status(response)
            yield response
            if not (next_link := re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("link", ""))):
                return
            if get_origin(url := next_link[1]) != get_origin(self._url):
                raise InvalidInputError("GitHub's link to the next page names another host, so it is not followed.")
        raise InvalidInputError(f"The listing has more than {MAX_PAGES:,} pages, the limit.")


def _raise_for_status(response: FetchedPage) -> None:
    if response.status == 200:
        return
    headers, message = response.headers, "no message"
    with suppress(ValueError, LookupError, TypeError):
        message = str(json.loads(response.data)["message"])[:200].rstrip(".")
    is_exhausted = headers.get("x-ratelimit-remaining") == "0"
    if response.status == 429 or (
        response.status == 403 and (is_exhausted or "retry-after" in headers or "rate limit" in message)
    ):
        reset_delay = int(headers.get("x-ratelimit-reset", 0)) - int(time.time()) if is_exhausted else 60
        delay = min(max(int(headers.get("retry-after", reset_delay)), 1), 86_400)
        reset_time = datetime.now(UTC) + timedelta(seconds=delay)
        raise RateLimitError(
            f"GitHub's rate limit is reached until {reset_time:%H:%M} UTC. A later run resumes.", delay
        )
    raise UnavailableError(
        f"GitHub responded with HTTP status {response.status}: {message}.{_ERROR_HINTS.get(response.status, '')}"
    )


def _convert_issue(issue: dict[str, Any]) -> Item:
    number, pull_request = int(issue["number"]), issue.get("pull_request")
    state = "merged" if pull_request and pull_request.get("merged_at") else issue["state"]
    labels = ", ".join(label if isinstance(label, str) else label["name"] for label in issue.get("labels") or ())
    lines = [
        f"# {issue['title']}",
        f"{'Pull request' if pull_request else 'Issue'} #{number} ({state}), opened by {_get_login(issue)} on "
        f"{issue['created_at'][:10]}.",
        labels and f"Labels: {labels}",
        issue.get("html_url"),
        issue.get("body"),
    ]
    comment_paths = [f"issues/{number}/comments"] if issue["comments"] else []
    if pull_request:  # `comments` does not count comments on the diff
        comment_paths.append(f"pulls/{number}/comments")
    reference = json.dumps({"text": "\n\n".join(filter(None, lines)), "comment_paths": comment_paths})
    path = f"{'pulls' if pull_request else 'issues'}/{number}.md"
    return Item(path, f"{issue['updated_at']}:{issue['comments']}", issue["updated_at"], reference)


def _get_login(resource: dict[str, Any]) -> str:
    return str((resource.get("user") or {}).get("login", "a deleted user"))
