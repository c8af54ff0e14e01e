"""The routes that manage app keys and model connections."""

from fastapi import APIRouter, HTTPException
from pydantic import Field, HttpUrl

from onceward._base.json_values import Json
from onceward.platform.api.releases import IdInPath, Line, now
from onceward.platform.store import access, apps
from onceward.platform.supervisor import Supervisor
from onceward.server import wire
from onceward.server.access.principals import admits
from onceward.server.wire import NameInPath, Shape
from onceward.store.database import Sql


class NewKey(Shape):
    label: Line = ""


class Connection(Shape):
    """A model provider's API key and, optionally, its URL."""

    api_key: str = Field(pattern=r"^[!-~]{1,4096}$")
    base_url: HttpUrl | None = None


def access_routes(supervisor: Supervisor) -> APIRouter:
    """Return the router for keys, connections and grants."""
    routes, database = wire.routes(prefix="/api/v2", tags=["Access"]), supervisor.database

    @routes.get("/apps/{app_id}/keys", **admits())
    async def keys(app_id: IdInPath) -> list[Json]:
        """List an app's keys by id and label. The keys themselves are not stored."""
        return await database.read(lambda sql: access.keys(sql, _existing_app(sql, app_id)))

    @routes.post("/apps/{app_id}/keys", **admits())
    async def create_key(app_id: IdInPath, body: NewKey) -> Json:
        """Create a key for an app. This response is the only place where the key is shown."""
        return await database.write(
            lambda q: access.add_key(q, _existing_app(q, app_id), body.label, now())
        )

    @routes.delete("/apps/{app_id}/keys/{key_id}", status_code=204, **admits())
    async def revoke_key(app_id: IdInPath, key_id: IdInPath) -> None:
        """Revoke one of an app's keys."""
        _require_found(
            await database.write(lambda sql: access.revoke_key(sql, app_id, key_id)), "key"
        )

    @routes.get("/connections", **admits())
    async def connections() -> list[Json]:
        """List the connections, each with the apps that it is granted to."""
        found = await database.read(access.connections)
        return [{"name": name, "apps": granted} for name, granted in sorted(found.items())]

    @routes.put("/connections/{name}", status_code=204, **admits())
    async def put_connection(name: NameInPath, body: Connection) -> None:
        """Store a provider's key under a name. Requires the admin key."""
        secret = [body.api_key, body.base_url and str(body.base_url)]
        await database.write(
            lambda sql: access.put_connection(sql, name, supervisor.vault.encrypt(sql, secret))
        )
        await supervisor.connections.refresh()

    @routes.delete("/connections/{name}", status_code=204, **admits())
    async def delete_connection(name: NameInPath) -> None:
        """Delete a connection and its key. Requires the admin key."""
        _require_found(
            await database.write(lambda sql: access.delete_connection(sql, name)), "connection"
        )
        await supervisor.connections.refresh()

    @routes.put("/apps/{app_id}/connections/{name}", status_code=204, **admits())
    async def grant(app_id: IdInPath, name: NameInPath) -> None:
        """Let an app's models use a connection. Requires the admin key."""
        _require_found(name in await database.read(access.connections), "connection")
        await database.write(lambda sql: access.grant(sql, name, _existing_app(sql, app_id)))
        await supervisor.connections.refresh()

    @routes.delete("/apps/{app_id}/connections/{name}", status_code=204, **admits())
    async def withdraw(app_id: IdInPath, name: NameInPath) -> None:
        """Stop an app's models from using a connection. Requires the admin key."""
        _require_found(
            await database.write(lambda sql: access.withdraw(sql, name, app_id)), "grant"
        )
        await supervisor.connections.refresh()

    return routes


def _existing_app(sql: Sql, app: str) -> str:
    _require_found(bool(apps.newest(sql, app)), "app")
    return app


def _require_found(is_found: bool, what: str) -> None:
    if not is_found:
        raise HTTPException(404, f"There is no such {what}.")
