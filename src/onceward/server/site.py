"""What every server has, whatever it serves: health checks, the login route and `/openapi.json`."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException

from onceward._base.distribution import installed_version
from onceward._base.json_values import Json
from onceward.server import wire
from onceward.server.access.logins import LOGIN
from onceward.server.access.principals import ANYONE, STAFF, admits

Check = Callable[[], Awaitable[object]]
_SECURITY_SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "bearer": {"type": "http", "scheme": "bearer"},
}


def site(title: str, check_database: Check, *routers: APIRouter) -> FastAPI:
    """Return a FastAPI application with `routers`, the health checks and the login route."""
    app = FastAPI(
        title=title,
        version=installed_version(),
        docs_url=None,  # FastAPI's documentation pages load scripts from the internet
        redoc_url=None,
        openapi_url=None,  # `_common_routes` has it, as a route that says whom it admits
        redirect_slashes=False,
        max_body_size=wire.MAX_BODY,
        exception_handlers={HTTPException: wire.worded},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (*routers, _common_routes(app, check_database)):
        app.include_router(router)
    default_openapi = app.openapi

    def openapi_with_security() -> Json:
        document = default_openapi()
        document["components"]["securitySchemes"] = _SECURITY_SCHEMES
        return document | {"security": [{name: []} for name in _SECURITY_SCHEMES]}

    app.openapi = openapi_with_security  # type: ignore[method-assign]
    return app


def _common_routes(app: FastAPI, check_database: Check) -> APIRouter:
    routes = wire.routes(tags=["Operations"])
    public = admits(*ANYONE)

    @routes.api_route(
        "/openapi.json", methods=["GET", "HEAD"], include_in_schema=False, **admits(*STAFF)
    )
    async def openapi(request: Request) -> Response:
        prefix = request.scope.get("root_path", "").rstrip("/")
        return wire.json(app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))

    @routes.get("/healthz", **public)
    async def health() -> Json:
        """Check that the process is running."""
        return {"status": "ok"}

    @routes.get("/readyz", **public)
    async def readiness() -> Json:
        """Check that the server can reach its database."""
        await check_database()
        return {"status": "ok"}

    # AuthMiddleware answers these requests. The routes put them in the OpenAPI document.
    @routes.post(LOGIN, status_code=204, **admits(*STAFF))
    async def login() -> None:
        """Exchange the request's key for a same-site cookie."""

    @routes.delete(LOGIN, status_code=204, **admits(*STAFF))
    async def logout() -> None:
        """End the request's cookie, so that no copy of it works."""

    return routes
