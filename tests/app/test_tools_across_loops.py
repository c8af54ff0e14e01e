"""Tools that hold processes, connections or indexes work from any event loop, in any thread."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from agenticai_core.designtime.models import Agent, App, Tool
from onceward._subprocess import pool
from onceward.documents.parsing import text_of
from tests.support.documents import pdf
from tests.support.model_server import unused_port
from tests.support.programs import ROOT, is_running, listening

MCP_SERVER = [sys.executable, str(ROOT / "tests/support/mcp_server.py")]
TRANSPORTS = "stdio", "streamable-http", "sse"
CODE = {
    "javascript": "console.log('asking'); return (await (await fetch('{url}')).json()).ok",
    "python": "print('asking')\nreturn (await fetch('{url}')).json()['ok']",
}


def inline(language, func, **fields):
    return Tool(name="t", type="inlineTool", code_type=language, func=func, **fields)


def runtime_with(tool):
    app = App(name="Loops", agents=[Agent(name="Helper", tools=[tool])])
    return asyncio.run(app.runtime(session_store="sqlite:///state.db"))


@pytest.fixture(params=[*CODE, *TRANSPORTS, "knowledge"])
def case(request, backend):
    """A tool named `t`, its arguments, and a test of the data that it should return."""
    kind = request.param
    with ExitStack() as stack:
        if kind in CODE:
            code = CODE[kind].format(url=backend.url)
            yield inline(kind, code, allowed_hosts=["127.0.0.1"]), {}, lambda data: data is True
        elif kind == "knowledge":
            Path("guide.pdf").write_bytes(pdf("Check-in is at three."))
            tool = Tool(name="t", type="KNOWLEDGE", sources=["guide.pdf"])
            yield tool, {"query": "check-in"}, lambda data: "three" in data[0]["text"]
        else:
            server = {"command": [*MCP_SERVER, kind, "ledger"]}
            if kind != "stdio":
                port = unused_port()
                stack.enter_context(listening([*server["command"], port], port))
                server = {"url": f"http://127.0.0.1:{port}/{'sse' if kind == 'sse' else 'mcp'}"}
            tool = Tool(name="t", type="MCP", server=server | {"tool": "whoami"})
            yield tool, {}, lambda data: data["pid"] > 0


def invoke(runtime, arguments=None, session_id="s"):
    return asyncio.run(runtime.invoke(tool="t", arguments=arguments, session_id=session_id))


@pytest.mark.heavy
def test_one_loop_after_another_and_then_several_at_once(case, caplog):
    tool, arguments, is_right = case
    runtime = runtime_with(tool)
    try:
        results = [invoke(runtime, arguments) for _ in range(3)]
        with ThreadPoolExecutor(6) as threads:
            results += threads.map(lambda n: invoke(runtime, arguments, f"s{n}"), range(24))
    finally:
        asyncio.run(runtime.dispose())
    assert [result.error for result in results] == [None] * 27
    assert is_right(results[0].data)
    assert all(result.data == results[0].data for result in results)  # one MCP server served all
    assert not caplog.records


@pytest.mark.parametrize("language", CODE)
def test_threads_that_make_the_first_call_together_share_a_small_pool(language, monkeypatch):
    monkeypatch.setattr(pool, "MAX_BUSY", 2)
    runtime = runtime_with(inline(language, "return 6 * 7"))
    try:
        with ThreadPoolExecutor(8) as threads:
            results = list(threads.map(lambda n: invoke(runtime, None, f"s{n}"), range(16)))
    finally:
        asyncio.run(runtime.dispose())
    assert [result.error or result.data for result in results] == [42] * 16


def test_a_cancelled_caller_gives_its_worker_back(monkeypatch):
    """Whether it is cancelled before, while or after the worker is handed over."""
    monkeypatch.setattr(pool, "MAX_BUSY", 1)
    workers, pids = pool.WorkerPool("documents"), set()

    async def borrow(seconds, is_held):
        async with asyncio.timeout(seconds), workers.worker() as worker:
            pids.add(worker.process.pid)
            if is_held:
                await worker.receive()

    for step in range(20):
        with pytest.raises(TimeoutError):
            asyncio.run(borrow(step / 4000, is_held=True))
        asyncio.run(borrow(20, is_held=False))
    asyncio.run(workers.close())
    assert not any(map(is_running, pids))


def test_attachments_are_read_from_several_threads():
    file = pdf("Hello")
    with ThreadPoolExecutor(3) as threads:
        texts = set(threads.map(lambda _: asyncio.run(text_of("pdf", file)), range(3)))
    assert texts == {"[page 1]\nHello"}


@pytest.mark.heavy
@pytest.mark.parametrize("ending", ["asyncio.run(runtime.dispose())", ""])
def test_a_script_ends_quietly_and_leaves_no_server(ending):
    script = f"""
import asyncio
from agenticai_core.designtime.models import Agent, App, Tool
tools = [
    Tool(name="whoami", type="MCP", server={[*MCP_SERVER, "stdio", "ledger"]!r}),
    Tool(name="js", type="inlineTool", code_type="javascript", func="return 1"),
    Tool(name="py", type="inlineTool", code_type="python", func="return 1"),
]
runtime = asyncio.run(App(name="A", agents=[Agent(name="A", tools=tools)]).runtime())
js, py, who = [asyncio.run(runtime.invoke(tool=t, session_id="s")) for t in ("js", "py", "whoami")]
print(js.data + py.data, who.data["pid"])
{ending}
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    total, pid = map(int, done.stdout.split())
    assert (total, is_running(pid)) == (2, False)
