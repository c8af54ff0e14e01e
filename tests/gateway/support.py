"""An upstream, a gateway and a user, for the tests of the gateway."""

import asyncio
import json
import socket
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import mcp_types as types
import pytest
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from onceward.gateway.config import from_file
from onceward.gateway.serving import serve
from tests.gateway.shop import shop
from tests.support.model_server import unused_port
from tests.support.serving import Api, eventually

STAFF_KEY = "the-key-of-the-staff"
PAY = {
    "name": "pay",
    "description": "Pay for an order.",
    "inputSchema": {
        "type": "object",
        "properties": {"amount": {"type": "number"}, "then": {"type": "string"}},
        "required": ["amount"],
    },
    "outputSchema": {"type": "object", "required": ["paid"]},
}
READS = ("look", "announce", "whoami")


def plain_tool(name, **hints):
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": hints}


class Shop:
    """The files through which a test sets up and observes one upstream."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.offer(PAY)

    def offer(self, *tools):
        reads = [plain_tool(name, readOnlyHint=True) for name in READS]
        (self.folder / "new.json").write_text(json.dumps([*tools, *reads]))
        (self.folder / "new.json").replace(self.folder / "tools.json")

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    @property
    def acts(self):
        return [json.loads(line) for line in self.lines("acts")]

    def go(self):
        (self.folder / "go").touch()

    def command(self, generation="stateless"):
        script = Path(__file__).with_name("shop.py")
        return [sys.executable, str(script), str(self.folder), generation]

    @contextmanager
    def served(self, generation):
        app = shop(self.folder, generation).streamable_http_app()
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=0)
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()

            def stop():
                server.should_exit = True
                thread.join()

            self.stop = stop
            try:
                yield self
            finally:
                self.go()
                stop()


class Gateway(Api):
    """A running gateway, as staff see it."""

    def __init__(self, url, process=None):
        super().__init__(url, STAFF_KEY, process)

    def effects(self):
        return self.ok("GET", "/v1/effects")["items"]

    def states(self):
        return [each["state"] for each in self.effects()]

    def review(self, result, approve=True):
        decision = {"reviewerId": "staff-1", "approve": approve}
        return self.ok("POST", f"/v1/effects/{reference(result)}/review", decision)

    @asynccontextmanager
    async def client(self, mode="auto", user=None, key=None, **options):
        headers = {"x-request-context": json.dumps({"userId": user})} if user else {}
        headers |= {"x-api-key": key} if key else {}
        async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
            transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            async with Client(transport, mode=mode, cache=None, **options) as client:
                yield client


class User:
    """An elicitation callback that keeps the questions, and answers each in the same way."""

    def __init__(self, action="accept", meanwhile=None):
        self.asked, self.action, self.meanwhile = [], action, meanwhile

    async def __call__(self, context, params):
        self.asked.append(params.message)
        if self.meanwhile:
            await self.meanwhile()
        content = {"colour": "red"} if "colour" in params.message else None
        return types.ElicitResult(action=self.action, content=content)


def words(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def reference(result):
    return result.meta["onceward/effects"][0]["id"]


def state(result):
    """Return the state of a result's effect, after checking that only a success looks like one."""
    found = result.meta["onceward/effects"][0]["state"]
    assert result.is_error == (found != "succeeded"), words(result)
    return found


async def until(look):
    return await asyncio.to_thread(eventually, look)


def write_config(folder, servers, **more):
    path = folder / "gateway.yml"
    path.write_text(json.dumps({"servers": servers, **more}))
    return path


@contextmanager
def running_gateway(config, env):
    """A gateway in a thread of this process."""
    port, stop, failures = unused_port(), threading.Event(), []
    env = {"ONCEWARD_STAFF_KEY": STAFF_KEY} | env

    def run():
        try:
            asyncio.run(serve(from_file(config, env), "127.0.0.1", port, env, stop=stop))
        except Exception as error:
            failures.append(error)

    def is_ready():
        try:
            return gateway.get("/readyz").is_success
        except httpx2.TransportError:
            return not thread.is_alive()

    def close():
        stop.set()
        thread.join()

    thread = threading.Thread(target=run)
    thread.start()
    with Gateway(f"http://127.0.0.1:{port}") as gateway:
        gateway.stop = close
        try:
            eventually(is_ready)
            if not failures:
                yield gateway
        finally:
            close()
    if failures:
        raise failures[0]


both_clients = pytest.mark.parametrize("mode", ["auto", "legacy"])
both_upstreams = pytest.mark.parametrize("upstream", ["stateless", "legacy"], indirect=True)
