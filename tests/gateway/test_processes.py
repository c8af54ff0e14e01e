"""The `onceward gateway` command, with real processes on both sides."""

import asyncio
import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.gateway.support import (
    STAFF_KEY,
    Gateway,
    Shop,
    User,
    both_clients,
    reference,
    state,
    until,
    words,
    write_config,
)
from tests.gateway.test_passthrough import list_roots, sample
from tests.support.model_server import unused_port
from tests.support.programs import CACHE, is_running, listening, program, unavailable
from tests.support.serving import Api, script

pytestmark = pytest.mark.heavy

slow = pytest.mark.slow


@contextmanager
def gateway_process(*arguments, **env):
    port = unused_port()
    command = [script("onceward"), "gateway", "-P", port, *arguments]
    env = os.environ | {"ONCEWARD_STAFF_KEY": STAFF_KEY, **env}
    with (
        listening(command, port, env=env) as process,
        Gateway(f"http://127.0.0.1:{port}", process) as gateway,
    ):
        gateway.ok("GET", "/readyz")
        yield gateway


@pytest.fixture
def everything():
    """The command of the reference server that the MCP project publishes on npm."""
    main = CACHE / "everything/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    if not main.exists():
        unavailable("@modelcontextprotocol/server-everything is not installed")
    return [program("node", CACHE / "node/bin"), str(main), "stdio"]


@pytest.fixture
def child(tmp_path):
    shop = Shop(tmp_path / "shop")
    yield shop
    shop.go()


async def test_a_published_server_with_and_without_elicitation(everything):
    given, user = {"location": "Chicago"}, User()
    with gateway_process("--", *everything) as gateway:
        async with gateway.client(elicitation_callback=user) as client:
            approved = await client.call_tool("get-structured-content", given)
        async with gateway.client("legacy") as client:
            held = await client.call_tool("get-structured-content", given)
            assert gateway.review(held)["state"] == "succeeded"
            reviewed = await client.call_tool("get-structured-content", given)
    assert user.asked == ["Do you approve this call of get-structured-content?\nlocation: Chicago"]
    assert [state(each) for each in (approved, held, reviewed)] == [
        "succeeded",
        "awaiting_review",
        "succeeded",
    ]
    assert reviewed.structured_content == approved.structured_content
    assert "temperature" in approved.structured_content


@slow
@both_clients
async def test_the_rest_of_a_published_server(everything, mode):
    progress = []

    async def report(*step):
        progress.append(step)

    callbacks = {"elicitation_callback": User(), "sampling_callback": sample}
    async with Client(
        StdioServerParameters(command=everything[0], args=everything[1:]), **callbacks
    ) as direct:
        names = {tool.name for tool in (await direct.list_tools()).tools}
        image = await direct.call_tool("get-tiny-image")
        resources = (await direct.list_resources()).resources
        prompt = await direct.get_prompt("args-prompt", {"city": "Oslo"})
    with gateway_process("--trust-annotations", "--", *everything) as gateway:
        async with gateway.client(mode, **callbacks) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} > names
            assert (await client.call_tool("get-tiny-image")).content == image.content
            assert (await client.list_resources()).resources == resources
            assert (await client.read_resource(resources[0].uri)).contents[0].text
            assert (
                await client.get_prompt("args-prompt", {"city": "Oslo"})
            ).messages == prompt.messages
            ref = types.PromptReference(name="completable-prompt")
            completed = await client.complete(ref, {"name": "department", "value": "Eng"})
            assert completed.completion.values == ["Engineering"]
            steps = {"duration": 0.3, "steps": 3}
            await client.call_tool(
                "trigger-long-running-operation", steps, progress_callback=report
            )
            assert progress[0][:2] == (1, 3)
            sampled = await client.call_tool("trigger-sampling-request", {"prompt": "A poem."})
            assert (state(sampled), "A haiku." in words(sampled)) == ("succeeded", True)
            assert state(await client.call_tool("trigger-elicitation-request")) == "succeeded"


@slow
async def test_a_published_server_learns_the_roots_of_the_client_on_stdio(everything):
    asked = asyncio.Event()

    async def roots(context):
        asked.set()
        return await list_roots(context)

    arguments = ["gateway", "--stdio", "-P", "0", "--trust-annotations", "--", *everything]
    command = StdioServerParameters(command=str(script("onceward")), args=arguments)
    async with Client(command, mode="legacy", list_roots_callback=roots) as client:
        await asyncio.wait_for(asked.wait(), 30)
        assert "file:///projects" in words(await client.call_tool("get-roots-list"))


@slow
@both_clients
async def test_on_stdio_staff_still_reach_the_console(child, tmp_path, mode):
    token, log = "the-token-of-the-shop", tmp_path / "stderr"
    arguments = ["gateway", "--stdio", "-P", "0", "--trust-annotations", "--env", "SHOP_TOKEN"]
    arguments += ["--app", "shop", "--database", "sqlite:///shop.db", "--", *child.command()]
    command = StdioServerParameters(
        command=str(script("onceward")), args=arguments, env={"SHOP_TOKEN": token}
    )
    unparsed = []

    async def hear(message):
        unparsed.extend([message] * isinstance(message, Exception))

    with log.open("w") as stderr:
        async with Client(stdio_client(command, stderr), mode=mode, message_handler=hear) as client:
            held = await client.call_tool("pay", {"amount": 5})
            key = re.search(r"generated key: (\S+)", log.read_text())[1]
            url = re.search(r"Serving shop on stdio. The console is at (\S+)", log.read_text())[1]
            with Api(url, key) as staff:
                assert "<html" in staff.get("/").text
                assert staff.post("/mcp", json={}).status_code == 404
                decision = {"reviewerId": "staff-1", "approve": True}
                staff.ok("POST", f"/v1/effects/{reference(held)}/review", decision)
            assert state(await client.call_tool("pay", {"amount": 5})) == "succeeded"
            assert words(await client.call_tool("whoami")) == "None [redacted]"
            await until(lambda: "The token is [redacted]" in log.read_text())
    assert (unparsed, len(child.acts), (tmp_path / "shop.db").exists()) == ([], 1, True)
    assert token not in log.read_text()
    assert "Traceback" not in log.read_text()


@slow
def test_on_stdio_a_number_that_would_be_rounded_is_refused(child):
    command = [script("onceward"), "gateway", "--stdio", "-P", "0", "--", *child.command()]
    about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    requests = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", **about}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": 0.5}}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n" for each in requests)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as process:
        try:
            process.stdin.write(lines.replace("0.5", "0.123456789012345678901"))
            process.stdin.flush()
            reply = next(each for each in map(json.loads, process.stdout) if each.get("id") == 2)
        finally:
            process.terminate()
    assert "cannot be held exactly" in reply["error"]["message"]


@slow
@pytest.mark.parametrize("ending", ["input ends", "SIGTERM"])
def test_on_stdio_it_ends_cleanly_with_its_upstream(child, ending):
    command = [script("onceward"), "gateway", "--stdio", "-P", "0", "--", *child.command()]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as process:
        try:
            process.stdin.write('{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["id"] == 1
            children = ["ps", "-o", "pid=", "--ppid", str(process.pid)]
            upstream = int(subprocess.check_output(children))
            process.terminate() if ending == "SIGTERM" else process.stdin.close()
            assert (process.wait(20), process.stdout.read(), is_running(upstream)) == (0, "", False)
        finally:
            process.kill()


@slow
async def test_identical_calls_to_two_gateways_at_once(child, store):
    arguments = "--database", store, "--", *child.command()
    user = User(meanwhile=asyncio.Barrier(2).wait)

    async def pay(gateway, amount, **options):
        async with gateway.client(**options) as client:
            return await client.call_tool("pay", {"amount": amount})

    with gateway_process(*arguments) as one, gateway_process(*arguments) as two:
        for amount in range(5):
            calls = (pay(each, amount, elicitation_callback=user) for each in (one, two))
            assert [state(each) for each in await asyncio.gather(*calls)] == ["succeeded"] * 2
        held = await asyncio.gather(pay(one, 5), pay(two, 5))
        assert [state(each) for each in held] == ["awaiting_review"] * 2
        await asyncio.gather(
            *(asyncio.to_thread(g.review, h) for g, h in zip((one, two), held, strict=True))
        )
        assert one.states() == ["succeeded"] * 6
    assert [each["amount"] for each in child.acts] == list(range(6))


@slow
async def test_killed_after_the_upstream_acted(child, store):
    arguments, given = ("--database", store, "--", *child.command()), {"amount": 5, "then": "wait"}

    async def pay(gateway):
        async with gateway.client(elicitation_callback=User()) as client:
            return await client.call_tool("pay", given)

    with gateway_process(*arguments) as gateway:
        call = asyncio.create_task(pay(gateway))
        await until(lambda: child.acts)
        gateway.process.send_signal(signal.SIGKILL)
        assert isinstance((await asyncio.gather(call, return_exceptions=True))[0], Exception)
    child.go()
    with gateway_process(*arguments) as gateway:
        unknown = await pay(gateway)
        assert (state(unknown), "has an unknown outcome" in words(unknown)) == ("unknown", True)
        finding = {"outcome": "succeeded", "data": {"paid": 5}}
        gateway.ok("POST", f"/v1/effects/{reference(unknown)}/resolve", finding)
        resolved = await pay(gateway)
    assert (state(resolved), resolved.structured_content, len(child.acts)) == (
        "succeeded",
        {"paid": 5},
        1,
    )


@slow
async def test_sigterm_lets_a_started_call_finish(child):
    arguments, given = ("--", *child.command()), {"amount": 5, "then": "wait"}
    with gateway_process(*arguments) as gateway:
        async with gateway.client(elicitation_callback=User()) as client:
            call = asyncio.create_task(client.call_tool("pay", given))
            await until(lambda: child.acts)
            call.cancel()
            await asyncio.wait([call])
        gateway.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            gateway.process.wait(3)
        child.go()
        assert gateway.process.wait(20) == 0
    with gateway_process(*arguments) as gateway:
        async with gateway.client() as client:
            assert state(await client.call_tool("pay", given)) == "succeeded"
    assert len(child.acts) == 1


@slow
@pytest.mark.parametrize("generation", ["stateless", "legacy"])
async def test_an_upstream_that_dies_in_a_call_is_started_again(child, generation):
    with gateway_process("--", *child.command(generation)) as gateway:
        async with gateway.client(elicitation_callback=User()) as client:
            lost = await client.call_tool("pay", {"amount": 5, "then": "crash"})
            again = await client.call_tool("pay", {"amount": 5, "then": "crash"})
            other = await client.call_tool("pay", {"amount": 6})
    assert [state(each) for each in (lost, again, other)] == ["unknown", "unknown", "succeeded"]
    assert len(child.acts) == 2


@slow
async def test_a_question_is_not_guessed_between_two_users(child, tmp_path):
    entry = {"command": child.command("legacy"), "tools": {"pay": {"confirm": False}}}
    users = User(), User()
    with gateway_process("--config", write_config(tmp_path, {"shop": entry})) as gateway:
        async with (
            gateway.client(user="u1", elicitation_callback=users[0]) as first,
            gateway.client(user="u2", elicitation_callback=users[1]) as second,
        ):
            waiting = asyncio.create_task(first.call_tool("pay", {"amount": 5, "then": "wait"}))
            await until(lambda: child.acts)
            assert (
                state(await second.call_tool("pay", {"amount": 5, "then": "elicit"})) == "unknown"
            )
            child.go()
            assert state(await waiting) == "succeeded"
    assert [each.asked for each in users] == [[], []]
