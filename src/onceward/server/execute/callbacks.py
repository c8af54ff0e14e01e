"""The callbacks of async runs, which are kept encrypted until they have been delivered."""

import secrets
from functools import cached_property

import aiohttp
import orjson

from onceward._base import http_pool
from onceward._base.encryption import Cipher
from onceward._base.json_values import Json, dumps

CALLBACK_TIMEOUT = 10.0


async def deliver(callback: Json, status: Json) -> str | None:
    """Post a run's status to its callback. Return why that failed, or None if it arrived."""
    token = {"authorization": f"Bearer {callback['token']}"} if callback["token"] else {}
    try:
        async with (await http_pool.client(fresh=True)).post(
            callback["url"],
            json=status,
            headers=token,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(CALLBACK_TIMEOUT),
        ) as response:
            return None if response.status < 300 else f"the receiver answered {response.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return type(error).__name__


class CallbackVault:
    """Encrypts and decrypts stored callbacks. Its `cipher` also serves for queued calls' tokens.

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
