"""The credentials that a tool sends to its backend: its own keys, or the user's token."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING
from urllib.parse import quote

from onceward.context import TurnContext
from onceward.definition.variables import Env, expanded, secret
from onceward.errors import ErrorCode, OncewardError, ToolFault
from onceward.tools.http.auth import Auth
from onceward.tools.http.message import Parts
from onceward.tools.http.oauth import TIME_TO_SIGN_IN, OAuthClient, OAuthClients
from onceward.tools.http.urls import checked_url

if TYPE_CHECKING:
    from aiohttp import ClientSession


class Credentials:
    """One tool's credentials. Creating them raises a ValueError if a variable is not set.

    Tools that are given the same `clients` share an OAuth client's token.
    """

    def __init__(
        self,
        tool: str,
        auth: Auth,
        env: Env,
        clients: OAuthClients | None = None,
        allow_insecure: bool = False,
    ) -> None:
        self._tool = tool
        self._fixed: dict[tuple[str, str], str] = {}
        self._takes_token = any(each.type == "session" for each in auth.all)
        self.needs_token = any(each.type == "session" and not each.optional for each in auth.all)
        self._oauth: OAuthClient | None = None
        self.secrets: tuple[str, ...] = ()
        for each in auth.all:
            if each.env and not (each.optional and not env.get(each.env.removeprefix("$ENV:"))):
                self.secrets += (key := secret(each.env, env),)
                if each.token_url:
                    url = checked_url(expanded(each.token_url, env), allow_insecure)
                    client = OAuthClient(each, url, secret(each.client_id_env or "", env), key)
                    self._oauth = ({} if clients is None else clients).setdefault(client, client)
                else:
                    self._add(each, key)

    @property
    def time_to_sign_in(self) -> float:
        """The seconds that `parts` may take."""
        return TIME_TO_SIGN_IN if self._oauth else 0

    def admit(self, token: str | None) -> None:
        """Raise `AUTH_REQUIRED` if the tool needs the user's token and the call has none."""
        if self.needs_token and not token:
            message = f"{self._tool} needs the user's token. Give the call auth={{'token': ...}}."
            raise OncewardError(ErrorCode.AUTH_REQUIRED, message)

    async def parts(self, token: str | None, client: "ClientSession | None" = None) -> Parts:
        """Return the `headers`, `query` and `cookies` to add, given the user's token.

        Raises a ToolError if an OAuth client cannot get a token.
        """
        parts: Parts = defaultdict(dict)
        for (part, name), value in self._fixed.items():
            parts[part][name] = value
        if (
            bearer := await self._oauth.token(client)
            if self._oauth
            else self._takes_token and token
        ):
            parts["headers"]["authorization"] = f"Bearer {bearer}"
        return parts

    @asynccontextmanager
    async def used_by(
        self, request: TurnContext, client: "ClientSession | None" = None
    ) -> AsyncIterator[Parts]:
        """Give the `parts` for one call. An OAuth token that the backend refuses is not reused."""
        parts = await self.parts(request.token, client)
        if self._oauth:  # in case the backend echoes it
            request.granted |= {self._oauth.last_token}
        try:
            yield parts
        except ToolFault as fault:
            if self._oauth and fault.status == 401:
                self._oauth.expire()
            raise

    def _add(self, auth: Auth, key: str) -> None:
        """Add a fixed credential, and note each form in which a backend might echo it."""
        if auth.type == "basic":
            if ":" not in key:
                raise ValueError(f"The variable {auth.env} must hold user:password.")
            self.secrets += (encoded := b64encode(key.encode()).decode(), key.partition(":")[2])
            key = f"Basic {encoded}"
        elif auth.type == "bearer":
            key = f"Bearer {key}"
        elif auth.place[0] != "headers":
            self.secrets += (quote(key, safe=""),)
        self._fixed[auth.place] = key
