"""Encrypts short texts with a key that a person chose."""

import base64
import hashlib


class Cipher:
    """Authenticated encryption (Fernet) with a key that scrypt derives from `key`.

    `purpose` is the salt, so a text encrypted for one purpose cannot be decrypted for another.
    """

    def __init__(self, key: str | bytes, purpose: str) -> None:
        from cryptography.fernet import Fernet

        secret, salt = key.encode() if isinstance(key, str) else key, f"onceward {purpose}".encode()
        derived = hashlib.scrypt(secret, salt=salt, n=2**14, r=8, p=1, dklen=32)
        self._fernet = Fernet(base64.urlsafe_b64encode(derived))

    def close(self, text: str) -> str:
        """Encrypt `text`, and return the result as URL-safe text."""
        return self._fernet.encrypt(text.encode()).decode()

    def open(self, sealed: str, max_seconds: int | None = None) -> str | None:
        """Decrypt a text that `close` returned.

        Return None if the text was altered, was encrypted with another key, or is older than
        `max_seconds`.
        """
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(sealed.encode(), max_seconds).decode()
        except InvalidToken:
            return None
