"""Encrypts the callbacks and users' tokens of async runs, so that none is stored as plain text."""

import secrets
from functools import cached_property

import orjson

from onceward._base.encryption import Cipher
from onceward._base.json_values import Json, dumps


class CallbackVault:
    """Encrypts and decrypts stored callbacks.

    The key is the runtime's `authentication` key, or else the API key, so that every replica can
    decrypt a callback. A server with neither uses a random key, which ends with the process.
    """

    def __init__(self, cipher: Cipher | None, api_key: str | None) -> None:
        self._runtime_cipher = cipher
        self._api_key = api_key

    @cached_property
    def cipher(self) -> Cipher:
        return self._runtime_cipher or Cipher(self._api_key or secrets.token_bytes(), "callbacks")

    def encrypt(self, callback: Json) -> str:
        """Return a callback as text to store.

        The text is encrypted if there is a token, or if the runtime has an `authentication` key.
        """
        text = dumps(callback)
        return self.cipher.close(text) if callback["token"] or self._runtime_cipher else text

    def decrypt(self, stored: str) -> Json | None:
        """Return a stored callback's `url` and `token`, or None if another key encrypted it."""
        text = stored if stored.startswith("{") else self.cipher.open(stored)
        return dict(orjson.loads(text)) if text else None
