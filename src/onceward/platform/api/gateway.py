"""Passing a request on to the release that serves its environment."""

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
    def __init__(self, supervisor: Supervisor, otherwise: ASGIApp) -> None:
        self._supervisor = supervisor
        self._otherwise = otherwise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if found := _SERVED.fullmatch(scope["path"]):
            served = await serving(self._supervisor, found[2], found[3])
            await served({**scope, "root_path": found[1]}, receive, send)
        else:
            await self._otherwise(scope, receive, send)


async def serving(supervisor: Supervisor, app: str, name: str) -> ASGIApp:
    """The release, waited for if it is starting, or else a refusal."""
    if (slot := supervisor.slots.get((app, name))) and slot.release:
        return slot.release
    try:
        desired = await supervisor.database.read(lambda sql: apps.environment(sql, app, name))
        if not desired or not desired.release:
            return wire.refusal(404, f"{app} has no running environment {name!r}.")
        slot = await supervisor.follow(app, name)
    except OncewardError as error:
        return wire.refusal_of(error)
    return slot.release or wire.refusal(
        503, f"{name} is not running. {slot.error}", retry_after="5"
    )


class Forwarded(Response):
    """The answer of an environment's route to another body."""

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
        served = await serving(*self._target)
        await served({name: scope.get(name) for name in kept} | inner, replayed, send)
