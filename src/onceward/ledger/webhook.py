"""Posts changes to a URL, signed as the Standard Webhooks specification says."""

import base64
import hmac
import time
from dataclasses import dataclass, field
from typing import Self

import orjson

from onceward.definition.variables import Env
from onceward.errors import config_error
from onceward.results import Change

URL = "ONCEWARD_WEBHOOK_URL"
SECRET = "ONCEWARD_WEBHOOK_SECRET"
MIN_SECRET_BYTES = 16


class Undeliverable(Exception):
    """The receiver did not acknowledge a change. The message never holds the URL."""


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    keys: list[bytes] = field(repr=False)
    """Each key adds a signature, so that a receiver can change to a new secret with no gap."""

    @classmethod
    def from_env(cls, env: Env) -> Self | None:
        """Return the webhook that the variables describe, if any, or raise CONFIG_INVALID."""
        url, secrets = env.get(URL, "").strip(), env.get(SECRET, "").split()
        if not url and not secrets:
            return None
        if not url.startswith(("https://", "http://")):
            raise config_error([f"{URL} must be an http or https URL."])
        keys = [_key_in(secret) for secret in secrets]
        if not keys or min(map(len, keys)) < MIN_SECRET_BYTES:
            form = f"whsec_ and then {MIN_SECRET_BYTES} or more random bytes in base64"
            advice = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
            raise config_error([f"{SECRET} must be {form}. {advice}"])
        return cls(url, keys)

    async def post(self, change: Change) -> None:
        """Send a change, and raise `Undeliverable` unless the answer has a 2xx status."""
        import aiohttp

        from onceward._base import http_pool

        data = change.to_dict()
        body = orjson.dumps({"type": change.type, "timestamp": data["at"], "data": data})
        client, headers = await http_pool.client(), self._headers(change.id, body)
        try:
            async with client.post(
                self.url, data=body, headers=headers, allow_redirects=False
            ) as r:
                if r.status // 100 != 2:
                    raise Undeliverable(f"It answered {r.status}.")
        except aiohttp.ClientError as error:
            raise Undeliverable(getattr(error, "strerror", None) or type(error).__name__) from None

    def _headers(self, id: str, body: bytes) -> dict[str, str]:
        timestamp = str(int(time.time()))
        signed = f"{id}.{timestamp}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self.keys)
        return {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{each.decode()}" for each in signatures),
        }


def _key_in(secret: str) -> bytes:
    """Return the key that a secret encodes, or nothing if it is not base64."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""
