"""The routes that deploy apps, publish and roll back environments, and report their status."""

import asyncio
import re
from typing import Annotated

import orjson
from fastapi import APIRouter, Form, HTTPException, Path, Request, Response, UploadFile
from pydantic import Field, TypeAdapter, ValidationError

from onceward._base.clock import clock_from
from onceward._base.json_values import Json, digest
from onceward.platform.api.authorization import app_of_key, check_access
from onceward.platform.api.gateway import NAME, ForwardedResponse
from onceward.platform.store import access, apps
from onceward.platform.store.apps import Environment
from onceward.platform.supervisor import Plan, Supervisor
from onceward.server import wire
from onceward.server.access.principals import admits
from onceward.server.execute.bodies import Execution
from onceward.server.streaming import STREAMS
from onceward.server.wire import Shape
from onceward.store.database import Sql
from onceward.workspace.archive import MAX_PACKED, Archive

DRAFT = "draft"
Id = Annotated[str, Field(pattern=f"^{NAME}$")]
IdInPath = Annotated[str, Path(pattern=f"^{NAME}$")]
Number = Annotated[int, Field(ge=1, le=2**31)]
Line = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
now = clock_from(None)


class Publication(Shape):
    version: Number | None = Field(
        default=None, description="The version to run. By default, the newest."
    )
    description: Line | None = None
    variables: dict[str, str] | None = Field(
        default=None, description="If given, these replace all of the environment's variables."
    )
    overrides: dict[str, str] = Field(
        default={}, description="Variables to set besides those that the environment has."
    )


class Rollback(Shape):
    version: Number | None = Field(
        default=None, description="The version to return to. By default, the previous one."
    )


class Undeployment(Shape):
    app_id: Id
    purge: bool = False


class HostedExecution(Execution):
    app_id: Id
    environment: Id = DRAFT


def app_id_for(name: str) -> str:
    """Return the id of the app with this name: a readable slug followed by a hash of the name."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{slug or 'app'}-{digest(name)[:8]}"


def release_routes(supervisor: Supervisor) -> APIRouter:
    """Return the router for apps, versions and environments."""
    routes, database = wire.routes(tags=["Releases"]), supervisor.database
    environment_path = "/api/v2/apps/{app_id}/environments/{name}"

    async def newest(app_id: str) -> int:
        if not (number := await database.read(lambda sql: apps.newest(sql, app_id))):
            raise HTTPException(404, f"There is no app {app_id!r}.")
        return number

    async def stored(app_id: str, name: str) -> Environment | None:
        return await database.read(lambda sql: apps.environment(sql, app_id, name))

    async def existing(app_id: str, name: str) -> Environment:
        if not (found := await stored(app_id, name)):
            raise HTTPException(404, f"{app_id} has no environment {name!r}.")
        return found

    async def planned(
        before: Environment | None, wanted: Environment, variables: dict[str, str] | None = None
    ) -> Plan[Environment]:
        """Plan the move from `before` to `wanted`. Any `variables` replace those of `wanted`."""

        def commit(sql: Sql, release: str) -> Environment:
            moved, app_id, name = wanted._replace(release=release), wanted.app, wanted.name
            if variables is not None:  # As in `deploy`, the vault's lock comes before the app's.
                moved = moved._replace(variables=supervisor.vault.encrypt(sql, variables))
            if not apps.lock(sql, app_id) or apps.environment(sql, app_id, name) != before:
                message = f"Another request changed {name} meanwhile, so this one changed nothing."
                raise HTTPException(409, message)
            apps.put_environment(sql, moved)
            return moved

        archive, kept = await supervisor.version(wanted)
        return Plan(archive, kept if variables is None else variables, commit)

    @routes.post("/deploy/", max_body_size=MAX_PACKED + wire.MAX_BODY, **admits())
    async def deploy(
        request: Request,
        archive: UploadFile,
        variables: Annotated[str, Form()] = "{}",
        description: Annotated[Line, Form()] = "",
    ) -> Json:
        """Add a version and run it in `draft`. If the version fails to start, nothing is stored."""
        try:
            given = TypeAdapter(dict[str, str]).validate_json(variables)
        except ValidationError:
            raise HTTPException(400, "variables must be a JSON object of strings.") from None
        checked = await asyncio.to_thread(Archive, await archive.read())
        check_access(request, app_id := app_id_for(checked.manifest.name))

        def commit(sql: Sql, release: str) -> tuple[Environment, str | None]:
            number = apps.add_version(
                sql, app_id, checked, supervisor.vault.encrypt(sql, given), description, now()
            )
            draft = apps.environment(sql, app_id, DRAFT) or Environment(app_id, DRAFT)
            draft = draft._replace(
                versions=(*draft.versions, number), variables=None, release=release
            )
            apps.put_environment(sql, draft)
            if number > 1:
                return draft, None
            return draft, access.add_key(sql, app_id, "first", now())["key"]

        async def plan() -> Plan[tuple[Environment, str | None]]:
            return Plan(checked, given, commit)

        draft, key = await supervisor.release(app_id, DRAFT, plan)
        status = supervisor.status_of(draft)
        return {
            "appId": app_id,
            "version": status["version"],
            "appKey": key,
            "environment": status,
        }

    @routes.post("/undeploy/", **admits())
    async def undeploy(request: Request, body: Undeployment) -> Json:
        """Stop all of an app's environments.

        With `purge`, also delete the app and its data. Purging is refused while any effect of the
        app is unsettled.
        """
        check_access(request, app_id := body.app_id)
        await newest(app_id)

        def check_settled(sql: Sql) -> None:
            if body.purge and (count := apps.count_open_effects(sql, app_id)):
                raise HTTPException(
                    409, f"Settle the app's {count} open effects before it is purged."
                )

        def purge(sql: Sql) -> None:
            apps.purge(sql, app_id)
            check_settled(sql)

        await database.read(check_settled)
        await supervisor.stop(app_id)
        if body.purge:
            await database.write(purge, bulk=True)
            supervisor.forget_logs(app_id)
        return {"appId": app_id, "purged": body.purge}

    @routes.post("/execute/", response_model=Json, responses=STREAMS, **admits())
    async def execute(request: Request, body: HostedExecution) -> Response:
        """Forward the request to the `/runs/execute` route of the environment that it names."""
        check_access(request, body.app_id)
        rest = body.model_dump(mode="json", by_alias=True, exclude={"app_id", "environment"})
        return ForwardedResponse(
            supervisor, body.app_id, body.environment, "/runs/execute", orjson.dumps(rest)
        )

    @routes.get("/api/v2/apps", **admits())
    async def list_apps(request: Request) -> list[Json]:
        """List the apps that the key can access, with their environments."""
        found, every = await database.read(lambda sql: (apps.listed(sql), apps.environments(sql)))
        return [
            app | {"environments": [supervisor.status_of(e) for e in every if e.app == app["id"]]}
            for app in found
            if app_of_key(request) in (None, app["id"])
        ]

    @routes.get("/api/v2/apps/{app_id}", **admits())
    async def app(request: Request, app_id: IdInPath) -> Json:
        """Get an app, with its environments and its versions."""
        await newest(app_id)
        about = next(each for each in await list_apps(request) if each["id"] == app_id)
        return about | {"versions": await versions(app_id)}

    @routes.get("/api/v2/apps/{app_id}/versions", **admits())
    async def versions(app_id: IdInPath) -> list[Json]:
        """List an app's versions, newest first."""
        return await database.read(lambda sql: apps.versions(sql, app_id))

    @routes.get("/api/v2/apps/{app_id}/environments", **admits())
    async def environments(app_id: IdInPath) -> list[Json]:
        """List an app's environments, each with its status."""
        return list(
            map(supervisor.status_of, await database.read(lambda q: apps.environments(q, app_id)))
        )

    @routes.get(environment_path, **admits())
    async def environment(app_id: IdInPath, name: IdInPath) -> Json:
        """Get an environment's status in the replica that answers.

        The app's own routes are all served under this path.
        """
        return supervisor.status_of(await existing(app_id, name))

    @routes.put(environment_path, **admits())
    async def publish(app_id: IdInPath, name: IdInPath, body: Publication) -> Json:
        """Create or update an environment. Traffic moves once the version has started."""

        async def plan() -> Plan[Environment]:
            number, variables = body.version or await newest(app_id), body.variables
            wanted = (before := await stored(app_id, name)) or Environment(app_id, name)
            if wanted.versions[-1:] != (number,):
                wanted = wanted._replace(versions=(*wanted.versions, number))
            if body.description is not None:
                wanted = wanted._replace(description=body.description)
            if body.overrides:
                base = (await supervisor.version(wanted))[1] if variables is None else variables
                variables = base | body.overrides
            return await planned(before, wanted, variables)

        return supervisor.status_of(await supervisor.release(app_id, name, plan))

    @routes.delete(environment_path, status_code=204, **admits())
    async def stop_environment(app_id: IdInPath, name: IdInPath) -> None:
        """Stop an environment. Its data is kept."""
        await supervisor.stop(app_id, (await existing(app_id, name)).name)

    @routes.post(f"{environment_path}/rollback", **admits())
    async def rollback(app_id: IdInPath, name: IdInPath, body: Rollback | None = None) -> Json:
        """Return an environment to its previous version, or to the version given."""

        async def plan() -> Plan[Environment]:
            history = (found := await existing(app_id, name)).versions[:-1]
            if body and (number := body.version):
                history = (*(each for each in history if each < number), number)
            if not history:
                raise HTTPException(409, f"{name} has had no earlier version.")
            return await planned(found, found._replace(versions=history))

        return supervisor.status_of(await supervisor.release(app_id, name, plan))

    @routes.get(f"{environment_path}/logs", **admits())
    async def logs(app_id: IdInPath, name: IdInPath) -> list[Json]:
        """List the latest log entries and sandbox output in the replica that answers."""
        await existing(app_id, name)
        return list(supervisor.states[app_id, name].logs.recent)

    return routes
