"""What passes through the gateway besides tool calls, between both generations of the protocol."""

import asyncio

import mcp_types as types
import pytest
from mcp import MCPError
from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated, ToolsListChanged

from tests.gateway.support import (
    PAY,
    User,
    both_clients,
    both_upstreams,
    plain_tool,
    state,
    until,
    words,
)

pytestmark = pytest.mark.heavy


async def every_page(list_page):
    pages = [await list_page()]
    while cursor := pages[-1].next_cursor:
        pages.append(await list_page(cursor=cursor))
    return pages


async def sample(context, params):
    said = types.TextContent(text="A haiku.")
    return types.CreateMessageResult(role="assistant", content=said, model="test")


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///projects")])


async def test_long_lists_are_paged_on_both_sides(upstream, gateway_for):
    upstream.offer(PAY, *(plain_tool(f"look_{n}", readOnlyHint=True) for n in range(150)))
    async with gateway_for().client() as client:
        pages = await every_page(client.list_tools)
        with pytest.raises(MCPError, match="Start again"):
            await client.list_tools(cursor="no such tool")
        with pytest.raises(MCPError, match="Start again"):
            await client.list_resources(cursor="7:")
        assert not (await client.call_tool("look_149")).is_error
    tools = {tool.name: tool for page in pages for tool in page.tools}
    assert ([len(page.tools) for page in pages], len(tools)) == ([100, 55], 155)
    assert (tools["pay"].input_schema, tools["pay"].output_schema) == (
        PAY["inputSchema"],
        PAY["outputSchema"],
    )


@both_clients
async def test_resources_prompts_and_completions_of_two_servers(new_shop, start_gateway, mode):
    north, south = new_shop("north"), new_shop("south", "legacy")
    gateway = start_gateway(
        {"north": {"url": north.url}, "south": {"url": south.url, "prefix": "s_"}}
    )
    async with gateway.client(mode) as client:
        assert "Pay with care." in client.instructions
        pages = await every_page(client.list_resources)
        assert [each.name for page in pages for each in page.resources] == ["stock", "prices"] * 2
        pages = await every_page(client.list_resource_templates)
        templates = [each.uri_template for page in pages for each in page.resource_templates]
        assert templates == ["north://orders/{id}", "south://orders/{id}"]
        assert (
            (await client.read_resource("south://orders/7")).contents[0].text.endswith("at south")
        )
        for uri, message in {
            "shop://prices": "'north' and 'south' each have",
            "west://orders/7": "No server lists",
            "north://orders/missing": "No such resource",
        }.items():
            with pytest.raises(MCPError, match=message):
                await client.read_resource(uri)
        assert [each.name for each in (await client.list_prompts()).prompts] == ["greet", "s_greet"]
        prompt = await client.get_prompt("s_greet", {"who": "you"})
        assert prompt.messages[0].content.text == "greet you at south"
        for ref, expected in (
            (types.PromptReference(name="s_greet"), "7 at south"),
            (types.ResourceTemplateReference(uri=templates[0]), "7 at north"),
        ):
            completed = await client.complete(ref, {"name": "id", "value": "7"})
            assert completed.completion.values == [expected]


@both_clients
@both_upstreams
async def test_an_upstreams_questions_progress_and_logs(upstream, gateway_for, mode):
    heard = []

    async def hear(*message):
        heard.append(getattr(message[0], "data", message))
        if len(heard) == 2:
            upstream.go()

    callbacks = {"sampling_callback": sample, "list_roots_callback": list_roots}
    callbacks |= {"elicitation_callback": User(), "logging_callback": hear, "log_level": "info"}
    async with gateway_for().client(mode, **callbacks) as client:
        for kind, answer in {"elicit": "red", "sample": "A haiku.", "roots": "/projects"}.items():
            result = await client.call_tool("pay", {"amount": 5, "then": kind})
            assert (state(result), answer in words(result)) == ("succeeded", True)
            assert not result.meta["onceward/replayed"]
        await client.call_tool("pay", {"amount": 5, "then": "report"}, progress_callback=hear)
    assert set(heard) == {(1, 2, "Halfway."), "Paying."}
    assert len(upstream.acts) == 4


@both_upstreams
async def test_a_question_that_nobody_can_answer_leaves_the_outcome_unknown(upstream, gateway_for):
    gateway = gateway_for()
    async with gateway.client(elicitation_callback=User()) as client:
        assert state(await client.call_tool("pay", {"amount": 5, "then": "sample"})) == "unknown"
    async with gateway.client(sampling_callback=sample) as client:
        held = await client.call_tool("pay", {"amount": 6, "then": "sample"})
        assert gateway.review(held)["state"] == "unknown"


async def test_only_its_own_user_can_answer_an_upstreams_question(upstream, gateway_for):
    gateway, given = gateway_for(confirm=False), {"amount": 5, "then": "elicit"}
    async with (
        gateway.client(user="u1", elicitation_callback=User()) as own,
        gateway.client(user="u2", elicitation_callback=User()) as other,
    ):
        asked = await own.session.call_tool("pay", given, allow_input_required=True)
        answers = dict.fromkeys(asked.input_requests, types.ElicitResult(action="decline"))
        answer = {"request_state": asked.request_state, "input_responses": answers}
        with pytest.raises(MCPError, match="Nothing waits"):
            await other.call_tool("pay", given, **answer)
        assert "decline" in words(await own.call_tool("pay", given, **answer))
        with pytest.raises(MCPError, match="Nothing waits"):
            await own.call_tool("pay", given, **answer)
    assert len(upstream.acts) == 1


@both_upstreams
async def test_changes_reach_clients_of_both_generations(upstream, gateway_for):
    gateway, heard, uri = gateway_for(), set(), "shop://stock"

    async def hear(message):
        heard.add(message.method.removeprefix("notifications/"))

    wanted = {"tools_list_changed": True, "resources_list_changed": True}
    async with (
        gateway.client("legacy", message_handler=hear) as old,
        gateway.client() as new,
        new.listen(**wanted, resource_subscriptions=[uri]) as events,
    ):
        assert old.server_capabilities.tools.list_changed
        subscribe = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
        await old.session.send_request(subscribe, types.EmptyResult)
        upstream.offer(PAY, plain_tool("refund"))
        await old.call_tool("announce")
        missing = {ToolsListChanged(), ResourcesListChanged(), ResourceUpdated(uri)}
        while missing:
            missing.discard(await asyncio.wait_for(anext(events), 20))
        await until(lambda: len(heard) == 3)
        assert heard == {"tools/list_changed", "resources/list_changed", "resources/updated"}
        assert "refund" in [each.name for each in (await new.list_tools()).tools]


@pytest.mark.parametrize("upstream", ["legacy"], indirect=True)
async def test_a_subscription_ends_with_its_last_client(upstream, gateway_for):
    gateway = gateway_for()
    params = types.SubscribeRequestParams(uri="shop://stock")
    async with gateway.client("legacy") as first:
        async with gateway.client("legacy") as second:
            for client in (first, second):
                await client.session.send_request(
                    types.SubscribeRequest(params=params), types.EmptyResult
                )
        await first.call_tool("look")
        assert upstream.lines("unsubscribed") == []
    assert await until(lambda: upstream.lines("unsubscribed")) == ["shop://stock"]


async def test_a_new_tool_cannot_take_another_servers_name(new_shop, start_gateway, caplog):
    first, second = new_shop("first"), new_shop("second")
    first.offer()
    second.offer(plain_tool("a_pay"))
    trusted = {"url": first.url, "prefix": "a_", "trust_annotations": True}
    gateway = start_gateway({"first": trusted, "second": {"url": second.url}})
    async with gateway.client(elicitation_callback=User()) as client:
        first.offer(PAY)
        await client.call_tool("a_announce")
        await until(lambda: "also has a tool named 'a_pay'" in caplog.text)
        await client.call_tool("a_pay", {"amount": 5})
    assert (len(first.acts), len(second.acts)) == (0, 1)
