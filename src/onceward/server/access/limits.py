"""Limits on requests: for the whole process, and for each user and guest in it."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from onceward.definition.variables import Env
from onceward.server import wire
from onceward.server.access.principals import Principal
from onceward.server.access.settings import AccessSettings, count

_PUBLIC = ("/", "/healthz", "/readyz")


def route_path(scope: Scope) -> str:
    """Return a request's path without the prefix under which its app is served."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def is_public(scope: Scope) -> bool:
    """Return whether a request needs no key: a health check, or a file for browsers."""
    # The platform serves each app's widget under the app's own path.
    within_app = route_path(scope)
    is_file = within_app == "/widget.js" or within_app.startswith("/console/")
    return scope["method"] in ("GET", "HEAD") and (is_file or scope["path"] in _PUBLIC)


class Capacity:
    """ASGI middleware that answers 503 to what the process has no room for.

    Session streams and staff streams are counted apart, since they stay open and cost little.
    """

    def __init__(self, app: ASGIApp, env: Env) -> None:
        self._app = app
        self._free = {
            "requests": count(env, "ONCEWARD_MAX_REQUESTS", 2000),
            "streams": count(env, "ONCEWARD_MAX_STREAMS", 20_000),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        is_stream = scope["method"] == "GET" and scope["path"].endswith("/stream")
        if self._free[kind := "streams" if is_stream else "requests"] <= 0 and not is_public(scope):
            full = wire.refusal(503, "The server is at its capacity. Try again.", retry_after="1")
            await full(scope, receive, send)
            return
        self._free[kind] -= 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._free[kind] += 1


class CustomerLimits:
    """Counts what each user and guest asks of this process."""

    def __init__(self, settings: AccessSettings) -> None:
        self._settings = settings
        self._open: Counter[tuple[str | None, bool]] = Counter()
        self._this_minute: Counter[str | None] = Counter()
        self._minute_ends = 0.0

    @contextmanager
    def counted(self, who: Principal, scope: Scope) -> Iterator[None]:
        """Count a request for as long as it runs, or raise a 429."""
        self._count_in_minute(who)
        is_stream = scope["method"] == "GET" and scope["path"].endswith(("/stream", "/sse", "/mcp"))
        most = self._settings.user_max_streams if is_stream else self._settings.user_max_requests
        if self._open[key := (who.user_id, is_stream)] >= most:
            raise too_many(f"{most} {'open streams' if is_stream else 'requests at once'}", 1)
        self._open[key] += 1
        try:
            yield
        finally:
            self._open[key] -= 1
            if not self._open[key]:
                del self._open[key]

    def _count_in_minute(self, who: Principal) -> None:
        if (now := time.monotonic()) >= self._minute_ends:
            self._this_minute, self._minute_ends = Counter(), now + 60
        settings, is_guest = self._settings, who.kind == "guest"
        most = settings.guest_requests_per_minute if is_guest else settings.user_requests_per_minute
        if self._this_minute[who.user_id] >= most:
            raise too_many(f"{most} requests in a minute", self._minute_ends - now)
        self._this_minute[who.user_id] += 1


def too_many(limit: str, seconds: float) -> HTTPException:
    """Return the 429 for a customer who has reached a limit."""
    retry_after = {"retry-after": str(math.ceil(seconds))}
    return HTTPException(429, f"You have reached the limit of {limit}.", retry_after)
