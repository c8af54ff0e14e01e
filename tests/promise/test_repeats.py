"""We send nothing twice unasked, and an open action blocks its twin however that is spelt."""

import json
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from agenticai_core.designtime.models import Tool
from tests.support.apps import User, code
from tests.support.model_server import DROP
from tests.support.programs import onceward

ID = "0a1b2c3d-0000-4000-8000-00000000abcd"


class Order(BaseModel):
    item: str
    count: int = 1
    trace: UUID = Field(default_factory=uuid4)


@pytest.mark.parametrize(
    ("kind", "first", "twin", "other"),
    [
        (float, 50, 50.0, 50.01),
        (Decimal, "50.00", 50, "50.001"),
        (datetime, "2030-01-01T10:00:00Z", "2030-01-01T11:00:00+01:00", "2030-01-01T11:00:00Z"),
        (time, "10:00:00Z", "11:00:00+01:00", "11:00:00Z"),
        (dict[Decimal, int], {"1.0": 1}, {"1.00": 1}, {"1.5": 1}),
        (UUID, ID, ID.upper(), ID.replace("a", "e")),
        (str, "Caf\u00e9", "Cafe\u0301", "Cafe"),
        (str, "007", "007", "7"),
        (set[int], [1, 2], [2, 1], [1, 3]),
        (list[int], [1, 2], [1, 2], [2, 1]),
        (dict[str, int], {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2, "b": 1}),
        (Order, {"item": "tea"}, {"count": 1, "item": "tea"}, {"item": "tea", "count": 2}),
    ],
)
async def test_twins_are_compared_by_value(start, store, kind, first, twin, other):
    @Tool.register(effect="side-effect")
    async def act(value: kind, currency: str = "EUR", note: str | None = None):
        raise ConnectionResetError

    runtime = await start(act)
    early = User(runtime, "early")
    waiting = await early.invoke("act", {"value": twin})
    await User(runtime).do("act", {"value": first})

    assert code(await early.confirm(waiting)) == "TOOL_EXECUTION_UNCERTAIN"
    spelt_out = await early.invoke("act", {"value": twin, "currency": "EUR", "note": None})
    assert "must be settled first" in spelt_out.error.message
    assert (await early.invoke("act", {"value": other})).confirmation
    assert sum(effect.sends for effect in await runtime.effects()) == 1


async def test_an_http_tools_twins_are_read_by_its_schema(start, backend):
    properties = {"sum": {"type": "number"}, "at": {"type": "string", "format": "date-time"}}
    pay = Tool(
        name="pay",
        type="customTool",
        effect="side-effect",
        input_schema={"type": "object", "properties": properties},
        request={"method": "POST", "url": backend.url},
    )
    user = User(await start(pay))
    backend.reply(DROP)
    await user.do("pay", {"sum": 50, "at": "2030-01-01T10:00:00Z"})
    twin = await user.invoke("pay", {"sum": 50.0, "at": "2030-01-01T05:00:00.000-05:00"})
    assert code(twin) == "TOOL_EXECUTION_UNCERTAIN"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("flags", "minutes", "sends"),
    [
        ((), 0, 1),
        (("--idempotency-window-ms", 360_000), 4, 2),
        (("--idempotency-window-ms", 360_000), 5, 1),  # It could arrive after the window.
        (("--idempotency-window-ms", 360_000), 7, 1),
    ],
)
async def test_an_imported_action_is_resent_only_in_a_stated_window(
    start, backend, clock, flags, minutes, sends
):
    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
    paths = {"/pay": {"post": {"operationId": "pay", "parameters": [key]}}}
    Path("api.json").write_text(json.dumps({"openapi": "3.1.0", "info": {}, "paths": paths}))
    imported = onceward("import-openapi", "api.json", "--base-url", backend.url, *flags)
    assert ("no action is sent again" in imported.stderr) == (not flags)

    user = User(await start(config_yml=imported.stdout))
    backend.reply(DROP)
    asked = await user.invoke("pay")
    await user.confirm(asked)
    clock.advance(minutes=minutes)
    await user.confirm(asked)
    [effect] = await user.runtime.effects()
    keys = [request.headers["idempotency-key"] for request in backend.requests]
    assert keys == [effect.idempotency_key] * sends
