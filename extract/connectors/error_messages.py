"""Error messages of connector runs, without credentials."""

import base64
from urllib.parse import quote

from graph.errors import HithertoError
from graph.text import sanitize_text

MAX_MESSAGE_LENGTH = 1_000


def format_source_error(error: Exception | str, credential: str | None) -> str:
    """Return the message of `error` without `credential`, which a source or client library may have repeated."""
    message = str(error) if isinstance(error, HithertoError | str) else f"{type(error).__name__}: {error}"
    if credential:
        for secret in (credential, f"x-access-token:{credential}", credential.partition(":")[2] or credential):
            for encoding in (base64.b64encode(secret.encode()).decode(), quote(secret, safe=""), secret):
                message = message.replace(encoding, "[redacted]")
    return sanitize_text(message)[:MAX_MESSAGE_LENGTH]
