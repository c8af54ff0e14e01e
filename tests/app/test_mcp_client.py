import asyncio
import os
import signal
import sys
from contextlib import ExitStack

import pytest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import LlmModel, Tool
from tests.support.apps import User, code, states, until
from tests.support.model_server import call, says, unused_port, whole
from tests.support.programs import ROOT, is_running, listening

pytestmark = pytest.mark.heavy


class Served:
    def __init__(self, transport, ledger, stack):
        self.ledger, self._stack = ledger, stack
        command = [sys.executable, ROOT / "tests/support/mcp_server.py", transport, ledger]
        self._port = None if transport == "stdio" else unused_port()
        self._command = list(map(str, command))
        url = f"http://127.0.0.1:{self._port}/{'sse' if transport == 'sse' else 'mcp'}"
        self.server = {"url": url} if self._port else {"command": self._command}
        self.start()

    def start(self):
        if self._port:
            command = [*self._command, self._port]
            self.process = self._stack.enter_context(listening(command, self._port))

    def tool(self, name, server=None, **fields):
        return Tool(name=name, type="MCP", server=self.server | (server or {}), **fields)


@pytest.fixture
def served(request, tmp_path):
    with ExitStack() as stack:
        yield Served(getattr(request, "param", "stdio"), tmp_path / "ledger", stack)


everywhere = pytest.mark.parametrize("served", ["stdio", "streamable-http", "sse"], indirect=True)


@everywhere
async def test_each_call_carries_its_own_users_token(start, served):
    headers = {"X-Tenant": {"source": "session", "path": "$.tenant"}}
    runtime = await start(served.tool("whoami", {"auth": {"type": "session"}, "headers": headers}))
    assert runtime.list_tools()[0]["description"] == "Tell who is calling."
    users = [User(runtime, n, n, auth={"token": n}, context={"tenant": n}) for n in "abc"]
    results = await asyncio.gather(*(user.invoke("whoami") for user in users))
    seen = [(result.data["authorization"], result.data["x-tenant"]) for result in results]
    assert seen == [(f"Bearer {name}", name) for name in "abc"]
    assert code(await User(runtime, "d", "d").invoke("whoami")) == "AUTH_REQUIRED"


@pytest.mark.parametrize("served", ["streamable-http", "sse"], indirect=True)
async def test_a_server_that_restarts_between_calls(start, served):
    user = User(
        await start(
            served.tool("whoami", effect="read-only"), served.tool("book", effect="side-effect")
        )
    )
    os.kill((await user.invoke("whoami")).data["pid"], signal.SIGKILL)
    await until(lambda: served.process.poll() is not None)  # by then its port is closed
    served.start()
    assert (await user.do("book", {"slot": "noon"})).data == "Booked noon."


@everywhere
async def test_a_server_that_exits_inside_a_call(start, served):
    """Unknown within the deadline, never resent, and the next call reconnects."""
    user = User(await start(served.tool("book", effect="side-effect", timeout=20)))
    assert (await user.invoke("book")).missing == ["/slot"]
    crashed = await user.do("book", {"slot": "crash"})
    assert states(crashed) == [("book", "unknown")]
    assert "gave no answer" not in crashed.error.message
    if "url" in served.server:
        assert states(await user.do("book", {"slot": "unsent"}))[-1] == ("book", "failed")
    served.start()
    assert (await user.do("book", {"slot": "noon"})).data == "Booked noon."
    assert states(await user.do("book", {"slot": "raise"}))[-1] == ("book", "unknown")
    assert served.ledger.read_text().split() == ["crash", "noon", "raise"]


async def test_runtimes_close_in_any_order_from_any_task(start, served, caplog):
    first, second = [await start(served.tool("whoami"), served.tool("book")) for _ in range(2)]
    pids = [(await User(each).invoke("whoami")).data["pid"] for each in (first, second)]
    await asyncio.create_task(first.dispose())
    assert list(map(is_running, pids)) == [False, True]
    await second.dispose()
    assert not is_running(pids[1])
    assert not caplog.records


async def test_a_process_that_died_while_idle_costs_no_outcome(start, served):
    user = User(await start(served.tool("whoami"), served.tool("book", effect="side-effect")))
    os.kill(pid := (await user.invoke("whoami")).data["pid"], signal.SIGKILL)
    await until(lambda: not is_running(pid))
    assert (await user.do("book", {"slot": "noon"})).data == "Booked noon."


async def test_annotations_only_make_a_tool_stricter(start, served):
    runtime = await start(
        served.tool("whoami"),
        served.tool("guarded", {"tool": "whoami"}, effect="side-effect"),
        served.tool("wipe", effect="side-effect", confirm=False),
        served.tool("note", effect="read-only"),
    )
    assert [(tool["effect"], tool["confirm"]) for tool in runtime.list_tools()] == [
        ("undeclared", False),
        ("side-effect", True),
        ("destructive", True),
        ("side-effect", True),
    ]


async def test_what_cannot_be_found_is_named(start, served):
    with pytest.raises(AgentRuntimeError, match="Did you mean 'book'"):
        await start(served.tool("boook"))
    down = f"http://127.0.0.1:{unused_port()}/mcp"
    with pytest.raises(AgentRuntimeError, match="Tool t: The MCP server could not be reached"):
        await start(Tool(name="t", server=down))
    declared = Tool(name="t", server=down, effect="read-only", properties=[])
    assert code(await User(await start(declared)).invoke("t")) == "TOOL_FAILED"


def images_in(request):
    listed = (m["content"] for m in request.body["messages"] if isinstance(m["content"], list))
    return [p["image_url"]["url"] for parts in listed for p in parts if p["type"] == "image_url"]


@pytest.mark.parametrize("effect", ["read-only", "side-effect"])
async def test_a_results_images_reach_the_model_and_go_with_the_session(
    start, served, server, store, effect
):
    tool = served.tool("chart", effect=effect, confirm=False)
    options = {
        "model": None,
        "ai_model": LlmModel(provider="openai", model="m"),
        "env": {"OPENAI_BASE_URL": server.url},
    }
    server.reply(says(None, call("chart", {"of": "abc"}, "a"), call("chart", {"of": "def"}, "b")))
    server.otherwise = says("Both rise.")
    result = await User(await start(tool, **options)).chat("Draw them")
    assert result.data == "Of def.\n[image]\n[image left out]"
    await (later := User(await start(tool, **options))).chat("And now?")
    urls = ["data:image/png;base64,YWJj", "data:image/png;base64,ZGVm"]
    assert list(map(images_in, server.requests)) == [[], urls, urls]
    await later.runtime.clear_session("s1", "u1")
    stored = later.runtime._engine.database.read
    assert await stored(lambda sql: sql.all("SELECT id FROM onceward_attachments")) == []


@pytest.mark.parametrize(("name", "expected"), [("gpt-3.5-turbo", [0, 0]), ("m", [0, 1, 0])])
async def test_a_model_that_reads_no_images_gets_the_text(start, served, server, name, expected):
    options = {
        "ai_model": LlmModel(provider="openai", model=name),
        "env": {"OPENAI_BASE_URL": server.url},
    }
    user = User(await start(served.tool("chart", effect="read-only"), model=None, **options))
    refusal = whole({"error": {"message": "Image input is not supported."}}, 400)
    server.reply(says(None, call("chart", {"of": "abc"})))
    server.otherwise = lambda request: refusal if images_in(request) else says("It rises.")
    assert (await user.chat("Draw it")).message == "It rises."
    assert [len(images_in(each)) for each in server.requests] == expected
    assert "cannot be shown to you" in server.last.body["messages"][-1]["content"]
