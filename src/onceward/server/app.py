"""Assembles one app's routes into a FastAPI application."""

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
from onceward.server.execute.async_runs import AsyncRuns
from onceward.server.execute.routes import execute_routes
from onceward.server.logs import Logs
from onceward.server.metrics import Metrics
from onceward.server.routes.admin import operator_routes
from onceward.server.routes.ag_ui import ag_ui_routes
from onceward.server.routes.console import console_routes
from onceward.server.routes.conversation import STREAMS, conversation_routes
from onceward.server.routes.effects import effect_routes
from onceward.server.routes.openai import openai_routes
from onceward.server.streaming import EventStream

Mount = Callable[[FastAPI, Runtime], AbstractAsyncContextManager[Any]]
"""Adds another protocol's routes, which work for as long as the returned context is open."""
Check = Callable[[], Awaitable[object]]

_SECURITY_SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "bearer": {"type": "http", "scheme": "bearer"},
}


class Service:
    """One app's HTTP service: its routes, its logs and metrics, and its async runs.

    `app` is the ASGI application. It checks no key, so callers wrap it in `AuthMiddleware`.
    `api_key` is used only to encrypt stored callbacks.
    """

    def __init__(
        self,
        runtime: Runtime,
        mounts: Iterable[Mount] = (),
        logs: Logs | None = None,
        api_key: str | None = None,
    ) -> None:
        self.runtime, self.logs = runtime, logs or Logs()
        self._mounts = mounts
        async_runs, self._metrics = AsyncRuns(runtime, api_key), Metrics(runtime.ledger)
        runtime.internal.worker.add(async_runs)
        runtime.watch(self.logs.hear)
        runtime.watch(self._metrics.record)
        self.app = site(
            runtime.internal.definition.app_id,
            runtime.ledger.internal.check_database,
            conversation_routes(runtime),
            execute_routes(runtime, async_runs),
            openai_routes(runtime),
            ag_ui_routes(runtime),
            operator_routes(runtime, self.logs),
            effect_routes(runtime.ledger),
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

    def _routes(self) -> APIRouter:
        routes = wire.routes(tags=["Operations"])

        @routes.get("/notifications/message", response_class=Response, responses=STREAMS)
        async def log_stream(
            session_id: Annotated[str | None, Query(alias="sessionId")] = None,
        ) -> Response:
            """Stream this process's log entries, as events named `notification/message`."""
            return EventStream(self.logs.frames(session_id))

        text: Any = {200: {"content": {"text/plain": {}}}}
        routes.get("/metrics", response_class=Response, responses=text)(self._metrics.page)
        return routes


def site(title: str, check_database: Check, *routers: APIRouter) -> FastAPI:
    """Return a FastAPI application with `routers`, the health checks and the login route."""
    app = FastAPI(
        title=title,
        version=installed_version(),
        docs_url=None,  # FastAPI's documentation pages load scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=wire.MAX_BODY,
        exception_handlers={HTTPException: wire.worded},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (*routers, _common_routes(check_database)):
        app.include_router(router)
    default_openapi = app.openapi

    def openapi_with_security() -> Json:
        document = default_openapi()
        document["components"]["securitySchemes"] = _SECURITY_SCHEMES
        return document | {"security": [{name: []} for name in _SECURITY_SCHEMES]}

    app.openapi = openapi_with_security  # type: ignore[method-assign]
    return app


def _common_routes(check_database: Check) -> APIRouter:
    routes = wire.routes(tags=["Operations"])
    public: Any = {"openapi_extra": {"security": []}}

    @routes.get("/healthz", **public)
    async def health() -> Json:
        """Check that the process is running."""
        return {"status": "ok"}

    @routes.get("/readyz", **public)
    async def readiness() -> Json:
        """Check that the server can reach its database."""
        await check_database()
        return {"status": "ok"}

    @routes.post(LOGIN, status_code=204)
    async def login() -> None:
        """Exchange the request's API key for a same-site cookie."""
        # AuthMiddleware answers this request. The route puts it in the OpenAPI document.

    return routes
