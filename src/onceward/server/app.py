"""Assembles one app's routes into a FastAPI application."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Response

from onceward.definition.variables import Env
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.access.people import People
from onceward.server.access.principals import STAFF, admits
from onceward.server.execute.async_runs import AsyncRuns
from onceward.server.execute.routes import execute_routes
from onceward.server.inbox_stream import InboxStream
from onceward.server.logs import Logs
from onceward.server.metrics import Metrics
from onceward.server.routes.about import about_routes
from onceward.server.routes.access import access_routes
from onceward.server.routes.admin import hand_offs, operator_routes
from onceward.server.routes.ag_ui import ag_ui_routes
from onceward.server.routes.audit import audit_routes
from onceward.server.routes.console import console_routes
from onceward.server.routes.conversation import conversation_routes
from onceward.server.routes.effects import effect_routes
from onceward.server.routes.inbox import inbox_routes
from onceward.server.routes.openai import openai_routes
from onceward.server.site import site
from onceward.server.streaming import STREAMS, EventStream

Mount = Callable[[FastAPI, Runtime], AbstractAsyncContextManager[Any]]
"""Adds another protocol's routes, which work for as long as the returned context is open."""


class Service:
    """One app's HTTP service: its routes, its logs and metrics, and its async runs.

    `app` is the ASGI application. It checks no credential, so callers wrap it in `AuthMiddleware`,
    with `people`. `env` says whom it admits. `api_key` is used only to sign tokens, and to encrypt
    stored callbacks and the tokens of queued calls.
    """

    def __init__(
        self,
        runtime: Runtime,
        mounts: Iterable[Mount] = (),
        logs: Logs | None = None,
        api_key: str | None = None,
        env: Env | None = None,
    ) -> None:
        self.runtime, self.logs = runtime, logs or Logs()
        self.people = People(runtime.ledger.internal.resources, env or {}, api_key or "")
        self._mounts = mounts
        self._inbox = InboxStream(runtime.ledger, partial(hand_offs, runtime))
        self._metrics = Metrics(runtime.ledger)
        async_runs = AsyncRuns(runtime, api_key, self.people.settings.user_max_requests)
        runtime.internal.worker.add(async_runs)
        runtime.internal.worker.add(runtime.internal.search)
        runtime.watch(self.logs.hear)
        runtime.watch(self._metrics.record)
        self.app = site(
            runtime.internal.definition.app_id,
            runtime.ledger.internal.check_database,
            conversation_routes(runtime, async_runs),
            execute_routes(runtime, async_runs),
            openai_routes(runtime),
            ag_ui_routes(runtime),
            about_routes(runtime),
            operator_routes(runtime, self.logs),
            effect_routes(runtime.ledger),
            audit_routes(runtime.ledger),
            inbox_routes(runtime.ledger, self._inbox),
            access_routes(self.people, runtime.internal.check_bindings),
            self._routes(),
            console_routes(is_platform=False),
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Mount the other protocols. On exit, stop the worker and wait for its jobs."""
        async with AsyncExitStack() as stack:
            for mount in self._mounts:
                await stack.enter_async_context(mount(self.app, self.runtime))
            try:
                yield
            finally:
                await self.runtime.internal.worker.stop()

    def end_streams(self) -> None:
        """End the streams of sessions and of the inbox. Their clients then connect again."""
        self.runtime.internal.streams.readers.close()
        self._inbox.close()

    def _routes(self) -> APIRouter:
        routes = wire.routes(tags=["Operations"])

        @routes.get(
            "/notifications/message", response_class=Response, responses=STREAMS, **admits(*STAFF)
        )
        async def log_stream(
            session_id: Annotated[str | None, Query(alias="sessionId")] = None,
        ) -> Response:
            """Stream this process's log entries, as events named `notification/message`."""
            return EventStream(self.logs.frames(session_id))

        text: Any = {200: {"content": {"text/plain": {}}}}
        routes.get("/metrics", response_class=Response, responses=text, **admits(*STAFF))(
            self._metrics.page
        )
        return routes
