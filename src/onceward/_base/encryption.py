"""Encrypting short texts under a key that a person chose."""

import base64
import hashlib


class Cipher:
    def __init__(self, key: str | bytes, purpose: str) -> None:
        from cryptography.fernet import Fernet

        secret, salt = key.encode() if isinstance(key, str) else key, f"onceward {purpose}".encode()
        derived = hashlib.scrypt(secret, salt=salt, n=2**14, r=8, p=1, dklen=32)
        self._fernet = Fernet(base64.urlsafe_b64encode(derived))

    def close(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def open(self, sealed: str, max_seconds: int | None = None) -> str | None:
        """None if it was sealed under another key, or too long ago."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(sealed.encode(), max_seconds).decode()
        except InvalidToken:
            return None
