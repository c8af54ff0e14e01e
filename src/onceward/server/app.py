"""All the routes of one app, and the work that goes on behind them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Response
from starlette.exceptions import HTTPException

from onceward._base.distribution import installed_version
from onceward._base.json_values import Json
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.auth import LOGIN
from onceward.server.execute.routes import execute_routes
from onceward.server.execute.worker import RunWorker
from onceward.server.logs import Logs
from onceward.server.metrics import Metrics
from onceward.server.routes.admin import operator_routes
from onceward.server.routes.ag_ui import ag_ui_routes
from onceward.server.routes.console import console_routes
from onceward.server.routes.conversation import STREAMS, conversation_routes
from onceward.server.routes.openai import openai_routes
from onceward.server.streaming import EventStream

Mount = Callable[[FastAPI, Runtime], AbstractAsyncContextManager[Any]]
"""Adds another protocol's routes, and keeps them working."""
Check = Callable[[], Awaitable[object]]

_KEYS = {
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "bearer": {"type": "http", "scheme": "bearer"},
}


class Service:
    def __init__(
        self,
        runtime: Runtime,
        mounts: Iterable[Mount] = (),
        logs: Logs | None = None,
        api_key: str | None = None,
    ) -> None:
        self.runtime, self.logs = runtime, logs or Logs()
        self._mounts = mounts
        self._working: asyncio.Task[None] | None = None
        self._worker, self._metrics = RunWorker(runtime, api_key), Metrics(runtime)
        runtime.watch(self.logs.hear)
        runtime.watch(self._metrics.hear)
        self.app = site(
            runtime.internal.definition.app_id,
            runtime.internal.check_database,
            conversation_routes(runtime),
            execute_routes(runtime, self._worker),
            openai_routes(runtime),
            ag_ui_routes(runtime),
            operator_routes(runtime, self.logs),
            self._routes(),
            console_routes(is_platform=False),
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for mount in self._mounts:
                await stack.enter_async_context(mount(self.app, self.runtime))
            try:
                yield
            finally:
                self._worker.close()
                if self._working:
                    await self._working

    def take_runs(self) -> None:
        """Start on the stored async runs. Call it once this service is the one that serves."""
        self._working = asyncio.create_task(self._worker.work())

    def _routes(self) -> APIRouter:
        routes = wire.routes(tags=["Operations"])

        @routes.get("/notifications/message", response_class=Response, responses=STREAMS)
        async def log_stream(
            session_id: Annotated[str | None, Query(alias="sessionId")] = None,
        ) -> Response:
            """The app's log entries in this process, as events named `notification/message`."""
            return EventStream(self.logs.frames(session_id))

        text: Any = {200: {"content": {"text/plain": {}}}}
        routes.get("/metrics", response_class=Response, responses=text)(self._metrics.page)
        return routes


def site(title: str, check_database: Check, *routers: APIRouter) -> FastAPI:
    """These routes, with those that every server of ours has."""
    app = FastAPI(
        title=title,
        version=installed_version(),
        docs_url=None,  # those pages load scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=wire.MAX_BODY,
        exception_handlers={HTTPException: wire.worded},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (*routers, _common_routes(check_database)):
        app.include_router(router)
    usual = app.openapi

    def documented() -> Json:
        document = usual()
        document["components"]["securitySchemes"] = _KEYS
        return document | {"security": [{name: []} for name in _KEYS]}

    app.openapi = documented  # type: ignore[method-assign]
    return app


def _common_routes(check_database: Check) -> APIRouter:
    routes = wire.routes(tags=["Operations"])
    public: Any = {"openapi_extra": {"security": []}}

    @routes.get("/healthz", **public)
    async def health() -> Json:
        """The process answers."""
        return {"status": "ok"}

    @routes.get("/readyz", **public)
    async def readiness() -> Json:
        """So does its database."""
        await check_database()
        return {"status": "ok"}

    @routes.post(LOGIN, status_code=204)
    async def login() -> None:
        """Trade the key that this request carries for a same-site cookie. The door does it."""

    return routes
