from typing import Annotated

import httpx2
import pytest
from fastapi import FastAPI, Header

from agent_runtime.server import router
from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.sessions.request_context import RequestContext


@pytest.fixture
async def site(start):
    Tool.register("secret", effect="read-only", internal=True)(lambda: {"id": "from the backend"})

    @Tool.register(depends_on=[{"tool": "secret", "when": "missing", "map": {"id": "$.id"}}])
    def whoami(id: str):
        return RequestContext().context | {"id": id}

    def signed_in(cookie: Annotated[str | None, Header()] = None):
        return cookie

    app = FastAPI()
    app.include_router(
        router(await start(whoami), user=signed_in, context=lambda: {"tenant": "t1"}),
        prefix="/agent",
    )
    transport, url = httpx2.ASGITransport(app), "http://127.0.0.1/agent/v1/sessions/s1/"
    async with httpx2.AsyncClient(
        transport=transport, base_url=url, headers={"cookie": "u1"}
    ) as client:
        yield client


async def test_only_the_site_says_who_is_calling(site):
    result = (
        await site.post("invoke", json={"tool": "whoami", "arguments": {"id": "mine"}})
    ).json()
    assert [result["data"][key] for key in ("userId", "tenant", "id")] == [
        "u1",
        "t1",
        "from the backend",
    ]
    for more in ({"userId": "u2"}, {"context": {"tenant": "t2"}}, {"tool": "secret"}):
        assert (await site.post("invoke", json={"tool": "whoami"} | more)).status_code == 403
    for cookie, status in (("u1", 200), ("u2", 403), ("", 401)):
        assert (await site.get("../s1", headers={"cookie": cookie})).status_code == status


async def test_it_streams_and_keeps_its_limits(site):
    streamed = await site.post(
        "invoke", json={"tool": "whoami"}, headers={"accept": "text/event-stream"}
    )
    assert "event: result" in streamed.text
    assert (await site.post("chat", json={"message": "x" * 2**20})).status_code == 413
