"""The `git` connector: the files of one branch, with each version dated by its commit."""

import base64
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import override
from urllib.parse import quote

from extract.connectors import locations, manifests
from extract.connectors.filesystem import is_ignored
from extract.connectors.protocol import ChangePage, Connector, ConnectorConfig, Item, ItemContent
from extract.readers.documents import formats
from extract.readers.encoding import decode_text
from graph.errors import InvalidInputError, UnavailableError
from graph.outbound_http import get_host_and_port, parse_http_url

GIT_TIMEOUT_SECONDS = 600
_MIRROR_REF = "refs/heads/source"
_REGULAR_FILE_MODES = ("100644", "100755")
_BRANCH_PATTERN = re.compile(r"(?!.*(?:\.\.|//))\w[\w./+@#-]{0,199}")


class GitConnector(Connector):
    """Fetches into a bare mirror. Nothing is checked out, so no hook, filter or submodule of the repository runs."""

    option_names = frozenset({"include", "branch"})

    def __init__(self, config: ConnectorConfig) -> None:
        self._config, self._mirror, self._exit_stack = config, config.cache_directory, ExitStack()
        self._is_included = locations.compile_include_patterns(config.options.include)
        self._repository_name = config.location.rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2]
        branch = config.options.branch
        if branch and not _BRANCH_PATTERN.fullmatch(branch):
            raise InvalidInputError(f"The branch is {branch[:80]!r}; it must be a name such as main or release/2.0.")
        self._source_ref = f"refs/heads/{branch}" if branch else "HEAD"
        self._url = parse_http_url(config.location)[1] if config.location.startswith(("http://", "https://")) else None
        if self._url is None:
            self._directory = _find_git_directory(config)

    @override
    def list_changes(self, cursor: str | None) -> ChangePage:
        self._fetch_branch()
        head = self._run_git("rev-parse", _MIRROR_REF).strip()
        if head == cursor:
            return ChangePage(cursor=head, is_unmodified=True)
        current_items = {}
        for entry in filter(None, self._run_git("ls-tree", "-r", "-z", head).split("\0")):
            metadata, _, path = entry.partition("\t")
            mode, _, blob_id = metadata.split()
            if mode in _REGULAR_FILE_MODES and self._is_selected(path):
                current_items[path] = Item(path, blob_id)
        is_fast_forward = cursor in self._run_git("rev-list", "--first-parent", head).split()
        revisions = f"{cursor}..{head}" if is_fast_forward else head
        history = [item for item in self._iter_versions(revisions) if item.path in current_items]
        if cursor and not is_fast_forward:  # after a force push, the earlier versions are already stored
            history = list({item.path: item for item in history}.values())
        return ChangePage([*history, *current_items.values()], head, is_complete=True)

    @override
    def fetch_item(self, item: Item, stored_version: str | None) -> ItemContent:
        process = self._blob_reader
        assert process.stdin and process.stdout
        process.stdin.write(f"{item.version}\n".encode())
        process.stdin.flush()
        header = process.stdout.readline().split()
        if header[1:2] != [b"blob"]:
            raise UnavailableError(f"The repository no longer has the blob {item.version}.")
        if (size := int(header[2])) > formats.MAX_FILE_BYTES:
            self.close()  # discards the unread content
            formats.validate_file(item.path, size)
        data = process.stdout.read(size + 1)[:-1]
        if not manifests.is_manifest(item.path):
            return ItemContent(data, item.path)
        facts = manifests.read_manifest_facts(self._repository_name, item.path, decode_text(data))
        return ItemContent(data, "manifest.cfg", facts=facts)  # read as source code, which keeps the offsets

    @override
    def close(self) -> None:
        self._exit_stack.close()
        vars(self).pop("_blob_reader", None)

    def _is_selected(self, path: str) -> bool:
        if manifests.is_manifest(path) and not any(map(is_ignored, path.split("/")[path.startswith(".git") :])):
            return self._config.extract or bool(self._is_included(path))
        return bool(self._is_included(path)) and locations.is_document_path(path)

    def _iter_versions(self, revisions: str) -> Iterator[Item]:
        """Yield the file versions that the first-parent commits in `revisions` introduced, oldest first."""
        output = self._run_git(
            "log", "--reverse", "--first-parent", "--diff-merges=first-parent", "--root", "--raw", "--no-abbrev",
            "--no-renames", "-z", "--format=%cI", revisions, "--",
        )  # fmt: skip
        fields, commit_date = iter(output.split("\0")), None
        for field in map(str.strip, fields):
            if field.startswith(":"):
                (_, mode, _, blob_id, _), path = field.split(), next(fields)
                if mode in _REGULAR_FILE_MODES:
                    yield Item(path, blob_id, commit_date)
            elif field:
                commit_date = field

    @cached_property
    def _blob_reader(self) -> subprocess.Popen[bytes]:
        if not self._mirror.exists():  # another server listed the items
            self._fetch_branch()
        return self._exit_stack.enter_context(self._start_git(("cat-file", "--batch"), {}))

    def _fetch_branch(self) -> None:
        settings = {}
        if self._url:
            host, port = get_host_and_port(self._url)
            addresses = [
                f"[{address}]" if address.version == 6 else str(address)
                for address in locations.resolve_url_addresses(self._url)
            ]
            if ":" not in host:  # libcurl must use the addresses that were checked
                settings["http.curloptResolve"] = f"{host}:{port}:{','.join(addresses)}"
            if credential := self._config.credential:
                user_and_password = credential if ":" in credential else f"x-access-token:{credential}"
                encoded = base64.b64encode(user_and_password.encode()).decode()
                settings["http.extraHeader"] = f"Authorization: Basic {encoded}"
            # The URL is rebuilt, so that libcurl cannot parse another host from it.
            authority = f"[{host}]" if ":" in host else quote(host)
            remote = f"{self._url.scheme}://{authority}:{port}{quote(self._url.path, safe='/%~')}"
        else:
            remote = str(self._directory)
        self._mirror.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._run_git("init", "--quiet", "--bare", "--template=")
        (self._mirror / f"{_MIRROR_REF}.lock").unlink(missing_ok=True)  # left by a crash; runs never overlap
        refspec = f"+{self._source_ref}:{_MIRROR_REF}"
        self._run_git("fetch", "--quiet", "--no-tags", "--update-shallow", "--", remote, refspec, settings=settings)

    def _run_git(self, *arguments: str, settings: dict[str, str] | None = None) -> str:
        with self._start_git(arguments, settings or {}) as process:
            try:
                output, error_output = process.communicate(timeout=GIT_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise UnavailableError(f"git {arguments[0]} took more than {GIT_TIMEOUT_SECONDS} seconds.") from None
        if process.returncode:
            raise UnavailableError(f"git {arguments[0]} failed: {error_output.decode(errors='replace').strip()}")
        return output.decode(errors="replace")

    def _start_git(self, arguments: tuple[str, ...], settings: dict[str, str]) -> subprocess.Popen[bytes]:
        """Start git without the user's configuration. `settings` go in the environment, which `ps` does not show."""
        settings = {
            "core.hooksPath": os.devnull, "credential.helper": "", "http.followRedirects": "false", "http.proxy": "",
            "http.lowSpeedLimit": "1000", "http.lowSpeedTime": "30", "fetch.recurseSubmodules": "false",
            "gc.autoDetach": "false", **settings,
        }  # fmt: skip
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self._mirror),
            "GIT_ALLOW_PROTOCOL": self._url.scheme if self._url else "file",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for index, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            ["git", *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )


def _find_git_directory(config: ConnectorConfig) -> Path:
    """Return the local repository. Only an operator's may have a `.git` that points to another directory."""
    directory = locations.resolve_local_directory(config)
    git_directory = directory / ".git" if os.path.lexists(directory / ".git") else directory
    is_contained = (git_directory / "HEAD").is_file() and not git_directory.is_symlink()
    if not (is_contained or (config.is_operator and git_directory != directory)):
        raise InvalidInputError(f"{config.location} is not the root directory of a git repository.")
    return git_directory
