"""The `Connector` protocol, and the input and outcome of `add_documents`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

from graph.documents.versions import DocumentKind
from graph.model.extraction import ExtractedFact
from graph.services.documents import StoreStatus

MAX_BATCH_FILES = 200
"""The maximum number of uploads stored in one transaction."""


class Upload(NamedTuple):
    path: str
    data: bytes
    category: str | None = None
    source: str | None = None
    """The file's location on the operator's filesystem."""


@dataclass(frozen=True)
class UploadOutcome:
    path: str
    status: StoreStatus | Literal["failed"]
    document_id: int | None = None
    version: int | None = None
    reason: str | None = None
    """The error message, if `status` is "failed"."""
    extraction_job_id: int | None = None
    """The job that will extract facts from this version, if extraction was requested and has not been done."""
    warnings: tuple[str, ...] = ()
    """What could not be read, or was read by OCR. Empty for an unchanged file, which is not read again."""

    @property
    def is_new(self) -> bool:
        return self.status in ("added", "updated")


@dataclass(frozen=True)
class ConnectorOptions:
    """The settings that depend on the kind. They are stored unencrypted."""

    include: Sequence[str] = ()
    branch: str | None = None
    endpoint: str | None = None
    region: str | None = None
    query: str | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ConnectorConfig:
    location: str
    options: ConnectorOptions
    credential: str | None = field(repr=False)
    extract: bool
    is_operator: bool
    """Whether an operator set the connector up, which permits any local path."""
    cache_directory: Path
    """A directory for this connector alone. It may not exist, and may be deleted between calls."""


class Item(NamedTuple):
    """One version of an item. Items with the same `path` are stored in the order of the listing."""

    path: str
    """Identifies the item in its source. The document's path is the connector's name followed by this."""
    version: str | None
    """Changes whenever the content does. With None, every run fetches the item."""
    date: str | None = None
    reference: str = ""
    """Whatever else `fetch_item` needs, which may run in another process. It must not contain a credential."""


@dataclass(frozen=True)
class ChangePage:
    items: Sequence[Item] = ()
    cursor: str | None = None
    """The argument of the next `list_changes`."""
    is_complete: bool = False
    """Whether `items` has every item of the source. Only then is the removal of the others requested."""
    is_unmodified: bool = False
    """Whether the source is known to be as it was at the cursor."""
    warnings: Sequence[str] = ()
    """The parts of the source that could not be listed. With any, nothing is removed."""


@dataclass(frozen=True)
class ItemContent:
    data: bytes
    filename: str
    """Selects the reader by its extension."""
    kind: DocumentKind = "file"
    """An "import" is a fact file, which is synced."""
    version: str | None = None
    """The version of an item that was listed without one."""
    facts: Sequence[ExtractedFact] | None = None
    """Facts to propose instead of extracting any. Their spans are offsets into the document's text."""


class Connector(Protocol):
    """A source. Methods raise `HithertoError` or `OSError` with a message for the Sources page."""

    option_names: ClassVar[frozenset[str]]
    """The fields of `ConnectorOptions` that apply."""

    def __init__(self, config: ConnectorConfig) -> None:
        """Validate `config`, without connecting."""

    def list_changes(self, cursor: str | None) -> ChangePage:
        """List at least the items that changed since `cursor`, which is None in the first run."""

    def fetch_item(self, item: Item, stored_version: str | None) -> ItemContent | None:
        """Return the content of `item`, or None if it is still that of `stored_version`."""

    def close(self) -> None:
        """Release processes and connections."""
        return
