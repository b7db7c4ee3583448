"""`oidc-provider-mock`, an Authlib OpenID provider, on loopback."""

from contextlib import contextmanager
from operator import attrgetter
from unittest import mock

import httpx2
import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from oidc_provider_mock import run_server_in_thread

# The provider calls deprecated parts of Authlib.
IGNORE_PROVIDER_WARNINGS = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")


@contextmanager
def run_oidc_provider(server_url):
    """Yield an HTTP client of the provider, and the settings of a client registered for `server_url`."""
    # Version 0.4.8 reads two attributes of a server-side request that Authlib 1.10 moved to `payload`.
    moved_attributes = {name: property(attrgetter(f"payload.{name}")) for name in ("redirect_uri", "data")}
    with (
        mock.patch.multiple(FlaskOAuth2Request, create=True, **moved_attributes),
        run_server_in_thread(require_client_registration=True, require_nonce=True) as server,
    ):
        issuer = f"http://localhost:{server.server_port}"
        with httpx2.Client(base_url=issuer, timeout=60) as http:
            client = http.post(
                "/oauth2/clients", json={"redirect_uris": [f"{server_url}/sign-in/oidc/callback"]}
            ).json()
            yield (
                http,
                {
                    "oidc_issuer": issuer,
                    "oidc_client_id": client["client_id"],
                    "oidc_client_secret": client["client_secret"],
                },
            )
