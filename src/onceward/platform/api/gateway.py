"""Routes each request for an environment to the release that serves the environment."""

import re
from functools import partial

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onceward.errors import OncewardError
from onceward.platform.release import Release
from onceward.platform.store import apps
from onceward.platform.supervisor import Supervisor
from onceward.server import wire
from onceward.server.access.logins import Logins
from onceward.server.access.middleware import AuthMiddleware, KeyCheck

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}"
_SERVED = re.compile(
    rf"(/api/v2/apps/({NAME})/environments/({NAME}))/(?!(?:rollback|logs)$).+", re.DOTALL
)


class Gateway:
    """An ASGI app that passes requests under an environment's path to its release.

    A release also admits its own users, guests and staff. All other requests, including an
    environment's `rollback` and `logs`, go to `fallback`, and need a key of the platform.
    """

    def __init__(
        self, supervisor: Supervisor, fallback: ASGIApp, key_check: KeyCheck, logins: Logins
    ) -> None:
        self._supervisor = supervisor
        self._guarded = partial(AuthMiddleware, key_check=key_check, logins=logins)
        self._fallback = self._guarded(fallback)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (found := _SERVED.fullmatch(scope["path"])):
            await self._fallback(scope, receive, send)
            return
        served = await _release_for(self._supervisor, found[2], found[3])
        app: ASGIApp = self._guarded(
            served, people=served.people if isinstance(served, Release) else None
        )
        if isinstance(served, Response) and served.status_code == 503:
            try:
                await self._fallback.identify(Request(scope))
            except (
                HTTPException,
                OncewardError,
            ):  # A 401 would tell users that their token is bad.
                app = wire.refusal(503, "The app is not running.", retry_after="5")
        await app({**scope, "root_path": found[1]}, receive, send)


async def _release_for(supervisor: Supervisor, app: str, name: str) -> Release | Response:
    """Return an environment's release, waiting if it is starting, or else an error response."""
    if (state := supervisor.states.get((app, name))) and state.release:
        return state.release
    try:
        desired = await supervisor.database.read(lambda sql: apps.environment(sql, app, name))
        if not desired or not desired.release:
            return wire.refusal(404, f"{app} has no running environment {name!r}.")
        state = await supervisor.follow(app, name)
    except OncewardError as error:
        return wire.refusal_of(error)
    return state.release or wire.refusal(
        503, f"{name} is not running. {state.error}", retry_after="5"
    )


class ForwardedResponse(Response):
    """A response that is made by sending the request, with a new path and body, to a release."""

    def __init__(self, supervisor: Supervisor, app: str, name: str, path: str, body: bytes) -> None:
        super().__init__()
        self._target = supervisor, app, name
        self._path, self._sent = path, body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": self._sent}]

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        kept = ("type", "asgi", "http_version", "method", "scheme", "server", "client")
        headers = [(name, value) for name, value in scope["headers"] if name != b"content-length"]
        inner = {"path": self._path, "query_string": b"", "headers": headers}
        served = await _release_for(*self._target)
        await served({name: scope.get(name) for name in kept} | inner, replayed, send)
