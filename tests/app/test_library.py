"""Tools of the types `toolLibrary` and `customTool`."""

import json
from pathlib import Path

import pytest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import Agent, App, AppVariable, Tool
from onceward import LibraryTool
from onceward.app.compile.program import Program
from tests.support.apps import User, states
from tests.support.model_server import DROP, whole

LIBRARY = """
http: {base_url: $ENV:SHOP, auth: {type: api-key, env: SHOP_KEY}}
tools:
  - id: shelves
    tool: {description: List shelves, internal: true}
    request: {method: GET, url: /shelves}
  - id: Move_Stock
    tool: {description: Move stock}
    request: {method: POST, url: /moves, map: {body: $}}
    behavior: {effect: side-effect}
    depends_on: [{tool: shelves, map: {shelf: $.free}}]
"""


async def test_the_built_in_tools(start):
    tools = [Tool(name=name, type="toolLibrary") for name in ("calculator", "current_datetime")]
    user = User(await start(*tools, timezone="Asia/Tokyo"))
    assert (await user.invoke("calculator", {"expression": "2 ** 10"})).data == 1024
    assert (await user.invoke("current_datetime")).data["datetime"] == "2030-01-08T08:30:00+09:00"
    unknown = await user.invoke("current_datetime", {"timezone": "Europe/Pariss"})
    assert "Did you mean 'Europe/Paris'" in unknown.error.message


async def test_a_library_tool_keeps_its_guards_and_is_saved_whole(start, backend):
    Path("shop.yml").write_text(LIBRARY)
    properties = [
        {"property": "item", "type": "string", "required": True, "description": "What to move"},
        {"property": "shelf", "type": "number", "required": True, "description": "Where to"},
    ]
    tool = Tool(name="Move_Stock", description="Moves", type="toolLibrary", properties=properties)
    app = App(name="T", agents=[Agent(name="A", tools=[tool])], tool_libraries=[Path("shop.yml")])
    saved = App.from_json(app.save().read_text())
    for each in (app, saved):
        user = User(await start(each, env={"SHOP": backend.url, "SHOP_KEY": "key-123456"}))
        assert list(user.runtime.list_tools()[0]["input_schema"]["properties"]) == ["item"]
        backend.reply(whole({"free": 4}), whole({"by": "key-123456"}))
        assert (await user.do("Move_Stock", {"item": "rope"})).data == {"by": "[redacted]"}
        assert backend.last.body == {"item": "rope", "shelf": 4}
        assert backend.last.headers["x-api-key"] == "key-123456"
        Path("shop.yml").unlink(missing_ok=True)


async def test_a_variable_that_ends_in_a_slash_gives_one_slash_before_the_path(start, backend):
    request = {"method": "GET", "url": "$ENV:SHOP/orders"}
    tool = Tool(name="orders", type="customTool", request=request, properties=[])
    user = User(await start(tool, env={"SHOP": f"{backend.url}/v1/"}))
    backend.reply(whole([]))
    await user.invoke("orders")
    assert backend.last.path == "/v1/orders"


def test_such_a_variable_does_not_void_an_approval_of_the_first_release():
    request = {"method": "POST", "url": "$ENV:SHOP/orders"}
    tool = Tool(name="order", type="customTool", request=request, effect="side-effect")
    program = Program(App(name="T", agents=[Agent(name="A", tools=[tool])]))
    spec = program.compiled({"env": {"SHOP": "https://shop.example/"}}).tools["order"]
    assert spec.matches("b1c33fffeeeb2e6a4a592f6648a60104")  # as that release computed it


async def test_a_custom_tool_is_an_http_operation(start, backend):
    request = {"method": "DELETE", "url": "$ENV:SHOP/orders/{id}", "idempotency": {}}
    tool = Tool(name="drop", type="customTool", request=request, properties=[{"property": "id"}])
    variables = [AppVariable(name="SHOP", value=backend.url)]
    with pytest.raises(AgentRuntimeError, match="A DELETE must state its effect"):
        await start(tool, app_variables=variables)
    tool.effect = "destructive"
    user = User(await start(tool, app_variables=variables))
    assert states(await user.do("drop", {"id": "a/b"})) == [("drop", "succeeded")]
    assert backend.last.path == "/orders/a%2Fb"
    assert backend.last.headers["idempotency-key"]
    assert "closed" in json.dumps(user.runtime.diagnostics())


async def test_an_unknown_library_tool_is_named(start):
    with pytest.raises(AgentRuntimeError, match="Did you mean 'calculator'"):
        await start(Tool(name="Calculator", type="toolLibrary"))


def paying(url, idempotent, **request):
    entry = {"id": "pay", "tool": {"description": "Pay."}, "behavior": {"effect": "side-effect"}}
    entry["request"] = {"method": "POST", "url": url, **request}
    Path("bank.yml").write_text(json.dumps({"tools": [entry]}))
    agent = Agent(name="A", tools=[LibraryTool("pay", idempotent=idempotent)])
    return App(name="T", agents=[agent], tool_libraries=[Path("bank.yml")])


async def test_a_tool_that_the_app_makes_idempotent_is_resent_under_one_key(start, backend):
    user = User(await start(paying(backend.url, True, retry={"attempts": 2, "backoff_ms": 0})))
    backend.reply(DROP, whole({}))
    assert states(await user.do("pay")) == [("pay", "succeeded")]
    [effect] = await user.runtime.effects()
    keys = [each.headers["idempotency-key"] for each in backend.requests]
    assert keys == [effect.idempotency_key] * 2


async def test_such_a_tool_keeps_a_key_that_its_library_maps(start, backend):
    own = {"headers": {"Idempotency-Key": {"source": "constant", "value": "own"}}}
    await User(await start(paying(backend.url, True, map=own))).do("pay")
    assert backend.last.headers["idempotency-key"] == "own"


async def test_a_tool_that_the_app_says_is_not_idempotent_is_never_resent(start, backend):
    app = paying(backend.url, False, idempotency={}, retry={"attempts": 2, "backoff_ms": 0})
    user = User(await start(app))
    backend.reply(DROP)
    asked = await user.invoke("pay")
    for _ in range(2):
        assert states(await user.confirm(asked)) == [("pay", "unknown")]
    assert len(backend.requests) == 1


def test_saying_so_does_not_void_an_approval_of_the_first_release():
    request = {"method": "POST", "url": "https://bank.example/", "idempotency": {}}
    fields = {"request": request, "effect": "side-effect", "idempotent": False}
    tool = Tool(name="pay", type="customTool", **fields)
    spec = Program(App(name="T", agents=[Agent(name="A", tools=[tool])])).compiled({}).tools["pay"]
    assert spec.matches("ab367fec6c0471289a6552299d70cc61")  # as that release computed it
