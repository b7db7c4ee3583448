"""Encryption of the credentials of other systems, with a key that is never in the database or a backup."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken

from graph.errors import InvalidStateError
from graph.settings import get_settings

KEY_FILENAME = "credential.key"


def encrypt_credential(credential: str) -> str:
    return _load_cipher(create_key=True).encrypt(credential.encode()).decode()


def decrypt_credential(ciphertext: str) -> str:
    try:
        return _load_cipher(create_key=False).decrypt(ciphertext).decode()
    except InvalidToken, FileNotFoundError:
        raise InvalidStateError(
            "The credential was encrypted with a key that this server does not have. Set HITHERTO_CREDENTIAL_KEY "
            f"to the content of the original {KEY_FILENAME}, or enter the credential again."
        ) from None


def _load_cipher(*, create_key: bool) -> Fernet:
    settings = get_settings()
    key_path = settings.home / KEY_FILENAME
    if create_key and not settings.credential_key and not key_path.exists():
        settings.home.mkdir(parents=True, exist_ok=True)
        # The file has mode 0600. Linking it is atomic, so concurrent processes agree on one complete key.
        with tempfile.NamedTemporaryFile("w", dir=settings.home) as file, suppress(FileExistsError):
            file.write(secrets.token_urlsafe(32))
            file.flush()
            os.fsync(file.fileno())
            key_path.hardlink_to(file.name)
    key = settings.credential_key or key_path.read_text()
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.strip().encode()).digest()))
