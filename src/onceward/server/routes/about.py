"""The routes that describe an app to its clients and its staff."""

from fastapi import APIRouter

from onceward._base.json_values import Json
from onceward.definition.specs import LEAD, Definition
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.access.principals import CUSTOMERS, STAFF, admits
from onceward.server.wire import Who
from onceward.turn.request import MAX_MESSAGE


def about_routes(runtime: Runtime) -> APIRouter:
    """Return the routes that give an app's name, agents, tools and limits."""
    routes, internal = wire.routes(prefix="/v1", tags=["Operator"]), runtime.internal
    definition = internal.definition

    @routes.get("/app", **admits(*STAFF))
    async def app() -> Json:
        """Get the app's agents and memory stores, and its definition without secrets."""
        return _app_summary(definition) | {"config": runtime.get_config()}

    @routes.get("/about", **admits(*CUSTOMERS, *STAFF))
    async def about() -> Json:
        """Get what a chat client needs to know: the app's name, and the limits on a message."""
        files = definition.attachments
        return {
            "name": _name_of(definition),
            "maxMessageLength": MAX_MESSAGE,
            "maxFiles": files.max_file_count if files.enabled else 0,
            "maxFileBytes": files.max_file_bytes,
        }

    @routes.get("/tools", **admits(*CUSTOMERS, *STAFF))
    async def tools(who: Who) -> list[Json]:
        """List the tools that are not internal, with the inputs that a model may give."""
        listed = internal.catalogue()
        if who.kind == "guest":
            listed = [e for e in listed if definition.tools[e["name"]].is_open_to_guests]
        return [e for e in listed if internal.is_offered(e["name"])] if who.is_customer else listed

    return routes


def _name_of(definition: Definition) -> str:
    return str(definition.source.get("name") or definition.agent.name)


def _app_summary(definition: Definition) -> Json:
    agents = [
        {
            "name": agent.name,
            "description": agent.description,
            "isLead": key == LEAD,
            "isCode": bool(agent.respond),
            "tools": agent.tools,
        }
        for key, agent in definition.agents.items()
    ]
    return {
        "id": definition.app_id,
        "name": _name_of(definition),
        "environment": definition.environment,
        "presentation": definition.presentation,
        "agents": agents,
        "stores": [{"name": name, "scope": each.scope} for name, each in definition.stores.items()],
        "takesAttachments": definition.attachments.enabled,
    }
