"""Turns each request into a principal, or refuses it.

This is middleware around a whole app, so that no route can be left open by mistake. The route then
decides whether it admits that principal.
"""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onceward.errors import OncewardError
from onceward.server import wire
from onceward.server.access.limits import is_public, route_path
from onceward.server.access.logins import LOGIN, Logins
from onceward.server.access.people import People, unauthorized
from onceward.server.access.principals import ANONYMOUS, IN_SCOPE, SERVICE, Principal
from onceward.tools.http.urls import is_loopback

GUESTS = "/v1/guests"
LOG_STREAM = "/notifications/message"
RECHECK_SECONDS = 2.0
"""How often an open stream's key or cookie is checked again."""

KeyCheck = Callable[[str, Request], Awaitable[bool]]
"""Takes a key and a request, and returns whether the key is a service's for what is requested."""


class FixedKey:
    """A check that accepts only one key, compared in constant time."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    async def __call__(self, given: str, _: Request) -> bool:
        return hmac.compare_digest(given.encode(), self._key)


class AuthMiddleware:
    """ASGI middleware that identifies each request, and handles signing in and out.

    A credential comes from `x-api-key`, a Bearer token or the login cookie.

    Args:
        app: The app to protect.
        key_check: Recognises a service. With None, the Host must be loopback, and a request with no
            credential is a service's unless a page of another origin sent it.
        logins: Without it, there are no cookies.
        people: Without it, there are only services.
    """

    def __init__(
        self,
        app: ASGIApp,
        key_check: KeyCheck | None,
        logins: Logins | None = None,
        people: People | None = None,
    ) -> None:
        self._app = app
        self._key_check = key_check
        self._logins = logins
        self._people = people
        self._entry: ASGIApp = self._guard
        if people and (origins := people.settings.origins):
            self._entry = CORSMiddleware(
                self._guard, origins, ["GET", "POST", "DELETE"], ["*"], expose_headers=["*"]
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if self._follows_logs(request):
            origin = request.headers["origin"]
            await CORSMiddleware(self._guard, [origin], allow_credentials=True)(
                scope, receive, send
            )
        else:
            await self._entry(scope, receive, send)

    def _follows_logs(self, request: Request) -> bool:
        """Return whether a page of a listed origin asks for the log stream.

        An `EventSource` can send no header, so this request counts as one from our own pages. `*`
        does not admit it, or any site could read the logs of whoever has signed in.
        """
        if request.scope.get("method") != "GET" or route_path(request.scope) != LOG_STREAM:
            return False
        origin = request.headers.get("origin", "*")
        return bool(origin != "*" and self._people and origin in self._people.settings.origins)

    def _is_own_page(self, request: Request) -> bool:
        return _is_same_origin(request) or self._follows_logs(request)

    async def identify(self, request: Request) -> Principal:
        """Return who a request is from. Raise an HTTPException if that is nobody who may ask."""
        is_foreign = not self._is_own_page(request)
        is_allowed = self._people and self._people.settings.allows(
            request.headers.get("origin", "")
        )
        if not self._key_check and (
            not is_loopback(_host(request)) or (is_foreign and not is_allowed)
        ):
            message = (
                "This server has no API key, so it accepts only requests to localhost "
                "that come from no other origin."
            )
            raise HTTPException(403, message)
        if is_public(request.scope):
            return ANONYMOUS
        credential = await self._credential(request)
        if credential and self._key_check and await self._key_check(credential, request):
            return SERVICE
        person = await self._people.identify(credential) if credential and self._people else None
        if not (person or self._key_check or is_foreign):
            return SERVICE
        is_new_guest = self._people and not credential and route_path(request.scope) == GUESTS
        if not (person or is_new_guest):
            raise unauthorized(
                "Send a key with access to this route, as x-api-key or a Bearer token."
            )
        if is_foreign and not is_allowed:
            raise HTTPException(403, "The page's origin is not in ONCEWARD_ALLOWED_ORIGINS.")
        return person or ANONYMOUS

    async def _guard(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope), self._app
        with ExitStack() as stack:
            try:
                who = scope[IN_SCOPE] = await self.identify(request)
                scope["onceward.needs_key"] = bool(self._key_check)
                if who.is_customer and self._people:
                    stack.enter_context(self._people.limits.counted(who, scope))
                if self._logins and route_path(request.scope) == LOGIN:
                    app = await self._sign_in_or_out(self._logins, request, who)
            except (HTTPException, OncewardError) as error:
                app, who = await wire.worded(request, error), ANONYMOUS
            if scope["method"] == "GET" and self._can_end(who, request):
                await self._while_valid(app, request, receive, send)
            else:
                await app(scope, receive, send)

    def _can_end(self, who: Principal, request: Request) -> bool:
        """Return whether a credential can expire or be revoked while this process lives."""
        is_fixed = self._key_check is None or isinstance(self._key_check, FixedKey)
        if who is SERVICE and is_fixed:
            return "cookie" in request.headers
        return who is not ANONYMOUS

    async def _credential(self, request: Request) -> str | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if key := request.headers.get("x-api-key") or (
            scheme.lower() == "bearer" and token.strip()
        ):
            return key
        return (
            await self._logins.key_in(request)
            if self._logins and self._is_own_page(request)
            else None
        )

    async def _sign_in_or_out(self, logins: Logins, request: Request, who: Principal) -> Response:
        if request.method not in ("POST", "DELETE"):
            raise HTTPException(405, "Use POST or DELETE.", {"allow": "POST, DELETE"})
        if who.is_customer:
            raise HTTPException(403, "A token cannot be exchanged for a cookie.")
        has_key = request.method == "POST" and (self._key_check or who is not SERVICE)
        return await logins.replace(request, await self._credential(request) if has_key else None)

    async def _while_valid(
        self, app: ASGIApp, request: Request, receive: Receive, send: Send
    ) -> None:
        """Serve a request. If the answer is a stream of events, end it when its credential ends."""
        watchers: list[asyncio.Task[None]] = []
        as_received = Request(dict(request.scope))  # Routing changes the scope.

        async def watch() -> None:
            await self._until_invalid(as_received)
            cutoff.reschedule(0)

        async def relay(message: Message) -> None:
            if _begins_events(message):
                watchers.append(asyncio.create_task(watch()))
            await send(message)

        try:
            async with asyncio.timeout(None) as cutoff:
                await app(request.scope, receive, relay)
        except TimeoutError:
            if not cutoff.expired():
                raise
            await send({"type": "http.response.body", "body": b""})
        finally:
            for each in watchers:
                each.cancel()

    async def _until_invalid(self, request: Request) -> None:
        who: Principal = request.scope[IN_SCOPE]
        if who.expires_at:
            await asyncio.sleep(who.expires_at - time.time())
            return
        with suppress(HTTPException, OncewardError):
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                if await self.identify(request) != who:
                    return


def _begins_events(message: Message) -> bool:
    is_start = message["type"] == "http.response.start"
    kind = Headers(raw=message["headers"]).get("content-type", "") if is_start else ""
    return kind.startswith("text/event-stream")


def _host(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_same_origin(request: Request) -> bool:
    """Return whether the request was not sent by a page of another origin."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if site == "same-origin":  # Browsers send this, and it holds even if a proxy changes Host.
        return True
    return origin is None or origin.partition("://")[2] == request.headers.get("host")
