"""Where an async run reports when it ends. A callback's token is never stored in the clear."""

import secrets
from functools import cached_property

import orjson

from onceward._base.encryption import Cipher
from onceward._base.json_values import Json, dumps


class CallbackVault:
    """Seals under the `authentication` key, else under the API key, so that replicas can open it.

    A server that has neither makes a key that dies with the process.
    """

    def __init__(self, cipher: Cipher | None, api_key: str | None) -> None:
        self._own = cipher
        self._api_key = api_key

    @cached_property
    def _seal(self) -> Cipher:
        return self._own or Cipher(self._api_key or secrets.token_bytes(), "callbacks")

    def close(self, callback: Json) -> str:
        text = dumps(callback)
        return self._seal.close(text) if callback["token"] or self._own else text

    def open(self, stored: str) -> Json | None:
        """The callback's `url` and `token`, or None if it was sealed under another key."""
        text = stored if stored.startswith("{") else self._seal.open(stored)
        return dict(orjson.loads(text)) if text else None
