"""Client ID metadata documents: a client whose `client_id` is the https URL of its own metadata."""

from urllib.parse import unquote, urlsplit

from pydantic import AnyUrl, BaseModel, ValidationError

from extract.connectors.url import fetch_page
from graph.auth import oauth_clients
from graph.auth.oauth_clients import MAX_URI_LENGTH, OAuthClient
from graph.errors import InvalidInputError

MAX_DOCUMENT_BYTES = 16_000
FETCH_TIMEOUT_SECONDS = 10.0


class _ClientDocument(BaseModel):
    client_id: str
    client_name: str
    redirect_uris: list[AnyUrl]
    token_endpoint_auth_method: str = "none"
    token_endpoint_auth_methods_supported: list[str] = []


def is_document_url(client_id: str) -> bool:
    """Return whether `client_id` is an https URL with a path, and with no user name, dot segment or fragment."""
    try:
        parts = urlsplit(client_id)
    except ValueError:
        return False
    return (
        client_id.startswith("https://")
        and len(client_id) <= MAX_URI_LENGTH
        and all("!" <= character <= "~" and character not in "#\\" for character in client_id)
        and "@" not in parts.netloc
        and parts.path not in ("", "/")
        and not {".", ".."} & set(unquote(parts.path).split("/"))
    )


def fetch_client(client_id: str) -> OAuthClient:
    """Fetch and validate the document at `client_id`. `fetch_page` checks the address."""
    page = fetch_page(client_id, timeout=FETCH_TIMEOUT_SECONDS, max_redirects=0, max_bytes=MAX_DOCUMENT_BYTES)
    try:
        document = _ClientDocument.model_validate_json(page.data)
    except ValidationError:
        raise InvalidInputError(
            f"{client_id} is not a JSON object with client_id, client_name and redirect_uris."
        ) from None
    if document.client_id != client_id:
        raise InvalidInputError(f"The client_id in {client_id} differs from the document's own URL.")
    if "none" not in (document.token_endpoint_auth_method, *document.token_endpoint_auth_methods_supported):
        raise InvalidInputError(f"The token_endpoint_auth_method in {client_id} must be none.")
    redirect_uris = oauth_clients.validate_redirect_uris([str(uri) for uri in document.redirect_uris])
    return OAuthClient(client_id, oauth_clients.sanitize_client_name(document.client_name), redirect_uris)
