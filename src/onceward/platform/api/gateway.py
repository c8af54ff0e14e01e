"""Routes each request for an environment to the release that serves the environment."""

import re

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onceward.errors import OncewardError
from onceward.platform.store import apps
from onceward.platform.supervisor import Supervisor
from onceward.server import wire

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}"
_SERVED = re.compile(
    rf"(/api/v2/apps/({NAME})/environments/({NAME}))/(?!(?:rollback|logs)$).+", re.DOTALL
)


class Gateway:
    """An ASGI app that passes requests under an environment's path to its release.

    All other requests, including an environment's `rollback` and `logs`, go to `fallback`.
    """

    def __init__(self, supervisor: Supervisor, fallback: ASGIApp) -> None:
        self._supervisor = supervisor
        self._fallback = fallback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if found := _SERVED.fullmatch(scope["path"]):
            served = await _release_for(self._supervisor, found[2], found[3])
            await served({**scope, "root_path": found[1]}, receive, send)
        else:
            await self._fallback(scope, receive, send)


async def _release_for(supervisor: Supervisor, app: str, name: str) -> ASGIApp:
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
