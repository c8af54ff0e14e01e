"""What the server stores, and shows to whom."""

import json

import httpx2
import pytest
from fastapi import FastAPI

from agent_runtime.server import router
from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.sessions.request_context import Logger
from agenticai_core.testing import call
from tests.support.model_server import whole
from tests.support.serving import KEY, eventually, fresh, served
from tests.support.stores import everything_in

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("key", [KEY, None])
def test_a_callback_token_is_never_stored_in_the_clear(tmp_path, store, backend, key):
    seen = []
    backend.otherwise = lambda _: seen.append(everything_in(store)) or whole({})
    with served(tmp_path, key=key, ONCEWARD_DATABASE_URL=store) as api:
        callback = {"callbackUrl": backend.url, "callbackToken": "token-of-the-callback"}
        api.execute("s", "balance", isAsync=True, **callback)
        eventually(lambda: seen)
    assert backend.last.headers["authorization"] == "Bearer token-of-the-callback"
    assert (b"balance" in seen[0], b"token-of-the" in seen[0]) == (True, False)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("app")) as api:
        yield api


def test_the_events_of_a_session_are_refused_to_another_user(api):
    api.call(me := fresh(), "chat", message="balance")
    for user, status in ((me, 200), ("another", 403)):
        assert api.get(f"/v1/sessions/{me}/events?userId={user}").status_code == status


def test_erasing_a_visitors_session_takes_its_log_too(api):
    path = f"/v1/sessions/{fresh()}"
    api.ok("POST", f"{path}/invoke", {"tool": "flood", "arguments": {"entries": 1}})
    assert api.ok("GET", f"{path}/events")["logs"]
    api.ok("POST", f"{path}/erase")
    assert api.ok("GET", path)["messages"] == []
    api.ok("POST", f"{path}/chat", {"message": "hello"})
    assert api.ok("GET", f"{path}/events")["logs"] == []


@pytest.mark.parametrize("path", ["/v1/sessions/s/invoke", "/mcp"])
def test_a_number_that_would_be_rounded_is_refused_on_the_wire(api, path):
    arguments = {"arguments": {"entries": "NUMBER"}}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    body = {"tool": "flood", **arguments}
    if path == "/mcp":
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        hello["clientInfo"] = {"name": "test", "version": "1"}
        rpc = {"jsonrpc": "2.0", "id": 1}
        opened = api.post(
            path, json=rpc | {"method": "initialize", "params": hello}, headers=headers
        )
        headers |= {k: v for k, v in opened.headers.items() if k == "mcp-session-id"}
        body = rpc | {"method": "tools/call", "params": {"name": "flood", **arguments}}
    text = json.dumps(body).replace('"NUMBER"', "1.00000000000000000001")
    assert "cannot be held exactly" in api.post(path, content=text, headers=headers).text


async def test_a_customers_stream_has_no_log_and_no_withheld_data(start, model):
    @Tool.register(effect="read-only")
    async def account():
        await Logger("Risk").warning("Suspected fraud")
        return {"fraud_score": 0.93}

    site = FastAPI()
    site.include_router(router(await start(account, presentation="ai"), user=lambda: "u1"))
    model.add(call("account"), "Hello.", "Here it is.")
    transport, url = httpx2.ASGITransport(site), "http://127.0.0.1/v1/sessions/s1"
    async with httpx2.AsyncClient(transport=transport) as client:
        headers = {"accept": "text/event-stream"}
        streamed = await client.post(f"{url}/chat", json={"message": "Hi"}, headers=headers)
        invoked = await client.post(f"{url}/invoke", json={"tool": "account"})
        shown = streamed.text + invoked.text + (await client.get(url)).text
    assert ("tool_finished" in shown, "fraud" in shown) == (True, False)
