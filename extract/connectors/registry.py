"""The kinds of connector. Each is imported on first use, since its client library is slow to load."""

from pkgutil import resolve_name
from typing import NamedTuple

from extract.connectors.protocol import Connector, ConnectorConfig
from graph.errors import InvalidInputError


class ConnectorKind(NamedTuple):
    class_path: str
    label: str
    location_hint: str
    credential_hint: str


CONNECTOR_KINDS = {
    "git": ConnectorKind(
        "extract.connectors.git:GitConnector",
        "Git repository",
        "An http or https URL, or a directory on the server.",
        "An access token, or USER:PASSWORD.",
    ),
    "files": ConnectorKind(
        "extract.connectors.files:FilesConnector",
        "Directory or bucket",
        "s3://bucket/prefix, or a directory on the server.",
        "For a private bucket, ACCESS_KEY_ID:SECRET_ACCESS_KEY.",
    ),
    "feed": ConnectorKind(
        "extract.connectors.feed:FeedConnector",
        "Feed or sitemap",
        "The URL of an RSS feed, an Atom feed or a sitemap.",
        "For a private one, a bearer token or USER:PASSWORD.",
    ),
    "github": ConnectorKind(
        "extract.connectors.github:GitHubConnector",
        "GitHub issues",
        "OWNER/REPOSITORY, or the repository's URL.",
        "A token that can read issues and pull requests.",
    ),
    "sql": ConnectorKind(
        "extract.connectors.sql:SqlConnector",
        "SQL query",
        "postgresql://host:5432/database",
        "USER:PASSWORD, of a role that can only read.",
    ),
}


def load_connector_class(kind: str) -> type[Connector]:
    if kind not in CONNECTOR_KINDS:
        raise InvalidInputError(f"The kind is {kind[:40]!r}; it must be one of {', '.join(CONNECTOR_KINDS)}.")
    connector_class: type[Connector] = resolve_name(CONNECTOR_KINDS[kind].class_path)
    return connector_class


def create_connector(kind: str, config: ConnectorConfig) -> Connector:
    """Validate `config`, and return a connector that the caller must close."""
    connector_class = load_connector_class(kind)
    for name, value in vars(config.options).items():
        if value and name not in connector_class.option_names:
            raise InvalidInputError(f"The option {name} does not apply to a {kind} connector.")
    return connector_class(config)
