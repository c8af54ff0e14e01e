"""An upstream for the gateway's tests, on the official MCP SDK. Each act is a line in a file.

python shop.py FOLDER (stateless | legacy)

The tools are those in FOLDER/tools.json, which a test may rewrite. Calling `announce` then says so.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as events
from mcp.shared.message import ServerMessageMetadata

PAGE = 40
QUESTIONS = {
    "elicit": types.ElicitRequest(
        params=types.ElicitRequestFormParams(
            message="Which colour?",
            requested_schema={"type": "object", "properties": {"colour": {"type": "string"}}},
        )
    ),
    "sample": types.CreateMessageRequest(
        params=types.CreateMessageRequestParams(messages=[], max_tokens=5)
    ),
    "roots": types.ListRootsRequest(),
}
ANSWERS = {
    "elicit": types.ElicitResult,
    "sample": types.CreateMessageResult,
    "roots": types.ListRootsResult,
}


def text(said, **more):
    return types.CallToolResult(content=[types.TextContent(text=said)], **more)


def shop(folder, generation):
    bus, subscribers = InMemorySubscriptionBus(), {}

    def note(name, line):
        with (folder / name).open("a") as file:
            file.write(f"{line}\n")

    async def list_tools(context, params):
        tools = [
            types.Tool.model_validate(t) for t in json.loads((folder / "tools.json").read_text())
        ]
        start = int(params.cursor or 0)
        cursor = str(start + PAGE) if start + PAGE < len(tools) else None
        return types.ListToolsResult(tools=tools[start : start + PAGE], next_cursor=cursor)

    async def call_tool(context, params):
        given, is_stateless = params.arguments or {}, context.protocol_version >= "2026"
        if params.name == "announce":
            for event in (events.ToolsListChanged(), events.ResourcesListChanged()):
                await bus.publish(event)
                await context.session.send_notification(
                    events.event_to_notification(event, {}),
                    None if is_stateless else context.request_id,
                )
            await bus.publish(events.ResourceUpdated("shop://stock"))
            for uri, session in subscribers.items():
                await session.send_resource_updated(uri)
            return text("Announced.")
        if params.name == "whoami":
            headers = context.request.headers if context.request else {}
            print(f"The token is {os.environ.get('SHOP_TOKEN')}", file=sys.stderr, flush=True)
            return text(f"{headers.get('authorization')} {os.environ.get('SHOP_TOKEN')}")
        if params.name == "look":
            return text("Looked.")
        if given.get("then") == "refuse":
            raise MCPError(types.INVALID_PARAMS, "No such order.")
        if not params.request_state:
            note("acts", json.dumps({"tool": params.name, **given}))
            headers = context.request.headers if context.request else None
            headers = headers or (context.meta or {}).get("onceward/headers", {})
            note("keys", headers.get("idempotency-key"))
        match given.get("then"):
            case "misread":
                types.TextContent.model_validate({})
            case "crash":
                os._exit(1)
            case "error":
                return text(
                    f"The card was refused. {os.environ.get('SHOP_TOKEN', '')}", is_error=True
                )
            case "wait":
                while not (folder / "go").exists():
                    await anyio.sleep(0.02)
            case "report":
                await context.session.report_progress(1, 2, "Halfway.")
                entry = types.LoggingMessageNotificationParams(level="info", data="Paying.")
                logged = types.LoggingMessageNotification(params=entry)
                await context.session.send_notification(logged, context.request_id)
                while not (folder / "go").exists():
                    await anyio.sleep(0.02)
            case "elicit" | "sample" | "roots" as kind:
                if not is_stateless:
                    related = ServerMessageMetadata(related_request_id=context.request_id)
                    answer = await context.session.send_request(
                        QUESTIONS[kind], ANSWERS[kind], metadata=related
                    )
                elif not (answer := (params.input_responses or {}).get("q")):
                    requests = {"q": QUESTIONS[kind]}
                    return types.InputRequiredResult(input_requests=requests, request_state="asked")
                return text(
                    answer.model_dump_json(exclude_none=True), structured_content={"paid": 0}
                )
        return types.CallToolResult(
            content=[
                types.TextContent(text=f"Paid {given.get('amount')}."),
                types.ImageContent(data="aGk=", mime_type="image/png"),
            ],
            structured_content={"paid": given.get("amount")},
            _meta={"shop/receipt": 7},
        )

    async def list_resources(context, params):
        name = "prices" if params.cursor else "stock"
        resource = types.Resource(name=name, uri=f"shop://{name}")
        return types.ListResourcesResult(
            resources=[resource], next_cursor=None if params.cursor else "2"
        )

    async def list_templates(context, params):
        template = types.ResourceTemplate(
            name="order", uri_template=f"{folder.name}://orders/{{id}}"
        )
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read_resource(context, params):
        if params.uri.endswith("missing"):
            raise MCPError(types.INVALID_PARAMS, "No such resource.")
        contents = types.TextResourceContents(uri=params.uri, text=f"{params.uri} at {folder.name}")
        return types.ReadResourceResult(contents=[contents])

    async def subscribe(context, params):
        subscribers[params.uri] = context.session
        return types.EmptyResult()

    async def unsubscribe(context, params):
        with suppress(KeyError):
            del subscribers[params.uri]
        note("unsubscribed", params.uri)
        return types.EmptyResult()

    async def list_prompts(context, params):
        return types.ListPromptsResult(prompts=[types.Prompt(name="greet")])

    async def get_prompt(context, params):
        said = types.TextContent(text=f"{params.name} {params.arguments['who']} at {folder.name}")
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=said)])

    async def complete(context, params):
        values = [f"{params.argument.value} at {folder.name}"]
        return types.CompleteResult(completion=types.Completion(values=values))

    async def refuse_discovery(context, params):
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")

    server = Server(
        "shop",
        instructions="Pay with care.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=subscribe,
        on_unsubscribe_resource=unsubscribe,
        on_subscriptions_listen=ListenHandler(bus),
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=complete,
    )
    if generation == "legacy":
        server.add_request_handler("server/discover", types.RequestParams, refuse_discovery)

    return server


async def serve_stdio(folder, generation):
    server = shop(Path(folder), generation)
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    async with stdio_server() as streams:
        if generation == "legacy":
            await serve_loop(server, *streams, lifespan_state={}, init_options=options)
        else:
            await server.run(*streams, options)


if __name__ == "__main__":
    anyio.run(serve_stdio, *sys.argv[1:])
