"""Gets an access token by OAuth's client credentials grant, and keeps it while it is valid."""

import time
from base64 import b64encode
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import quote_plus

import orjson

from onceward._base.json_values import Json
from onceward.errors import ToolError
from onceward.tools.http.auth import Auth

if TYPE_CHECKING:
    from aiohttp import ClientSession

TIME_TO_SIGN_IN = 10.0
USUAL_LIFETIME = 300
"""The seconds for which a token is kept if its server does not say."""


@dataclass(unsafe_hash=True, repr=False)
class OAuthClient:
    """One client of one authorization server. Equal clients can share a token."""

    auth: Auth
    url: str
    id: str
    secret: str
    last_token: str = field(default="", compare=False)
    _valid_until: float = field(default=0, compare=False)

    async def token(self, client: "ClientSession | None") -> str:
        """Return a valid token, or raise a ToolError, since the tool has sent nothing."""
        if (now := time.monotonic()) >= self._valid_until:
            self.last_token, seconds = await self._granted(client)
            self._valid_until = now + 0.9 * seconds
        return self.last_token

    def expire(self) -> None:
        """Have the next call get a new token, because the backend has refused this one."""
        self._valid_until = 0

    async def _granted(self, client: "ClientSession | None") -> tuple[str, float]:
        import aiohttp

        from onceward._base import http_pool

        status = None
        try:
            async with (client or await http_pool.client(fresh=True)).post(
                self.url,
                allow_redirects=False,
                raise_for_status=False,
                timeout=aiohttp.ClientTimeout(TIME_TO_SIGN_IN),
                **self._request(),
            ) as response:
                status = response.status
                reply = orjson.loads(await http_pool.capped_body(response, 2**20))
            if status == 200 and (token := reply["access_token"]) and token.isprintable():
                return token, float(reply.get("expires_in") or USUAL_LIFETIME)
            diagnosis = str(reply.get("error"))[:200]
        except (
            aiohttp.ClientError,
            TimeoutError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            diagnosis = type(error).__name__
        ending = f"answered {status} with no token" if status else "could not be reached"
        raise ToolError(
            f"Nothing was sent: the authorization server {ending}.",
            retryable=not status or status == 429 or status >= 500,
            diagnosis=diagnosis,
        )

    def _request(self) -> Json:
        form, headers = {"grant_type": "client_credentials"}, {"accept": "application/json"}
        if self.auth.scopes:
            form["scope"] = " ".join(self.auth.scopes)
        if self.auth.secret_in_body:
            form |= {"client_id": self.id, "client_secret": self.secret}
        else:
            both = f"{quote_plus(self.id)}:{quote_plus(self.secret)}"
            headers["authorization"] = f"Basic {b64encode(both.encode()).decode()}"
        return {"data": form, "headers": headers}


OAuthClients = dict[OAuthClient, OAuthClient]
