"""The page of HTTP routes, from the OpenAPI documents of a served app and of the platform."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from fastapi import FastAPI

from onceward import App
from onceward.platform.api.access import access_routes
from onceward.platform.api.releases import release_routes
from onceward.server.app import Service
from scripts.reference.markdown import code, table

Json = dict[str, Any]
STAFF = {"viewer", "support", "reviewer", "admin"}


def page() -> Iterator[str]:
    yield "# HTTP routes"
    yield (
        "These are the routes of [a served app](../serving.md), and then those of "
        "[the platform](../hosting.md). Each server's `/openapi.json` has the\nfull schemas. "
        "Required inputs are in bold. The service key opens every route, and *also for* names the "
        "other\n[principals](../access.md#principals) that may use one. "
        "[MCP](../serving.md#mcp) is at `/mcp` and `/sse`."
    )
    yield from _sections("", asyncio.run(_document_of_an_app()))
    platform, never_used = FastAPI(), SimpleNamespace(database=None)
    for routes in (release_routes, access_routes):
        platform.include_router(routes(never_used))
    yield from _sections("Platform: ", platform.openapi())


async def _document_of_an_app() -> Json:
    async with App(name="App").open(database="sqlite://", env={}) as runtime:
        return Service(runtime).app.openapi()


def _sections(prefix: str, document: Json) -> Iterator[str]:
    rows = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            inputs = _inputs(route, document["components"]["schemas"])
            row = [f"`{method.upper()} {path}`", route["description"], inputs]
            rows[route["tags"][0]].append(row if prefix else [*row, _principals(route)])
    for tag, section in rows.items():
        yield f"## {prefix}{tag}"
        yield table(["Route", "What it does", "Inputs", "Also for"][: len(section[0])], section)


def _inputs(route: Json, schemas: Json) -> str:
    places: dict[str, list[str]] = defaultdict(list)

    def note(place: str, name: str, is_required: bool) -> None:
        places[place].append(f"**{code([name])}**" if is_required else code([name]))

    for media, content in route.get("requestBody", {}).get("content", {}).items():
        reference = content["schema"].get("anyOf", [content["schema"]])[0]["$ref"]
        body = schemas[reference.rpartition("/")[2]]
        for name in body["properties"]:
            note("Body" if "json" in media else "Form", name, name in body.get("required", ()))
    for each in route.get("parameters", ()):
        if each["in"] != "path":
            note(each["in"].capitalize(), each["name"], each["required"])
    return " ".join(f"{place}: {', '.join(names)}." for place, names in places.items())


def _principals(route: Json) -> str:
    names = [name for name in route["x-admits"] if name != "service"]
    if "anonymous" in names:
        return "anyone"
    if {*names} >= STAFF:
        names = [*(name for name in names if name not in STAFF), "all staff"]
    return ", ".join(names)
