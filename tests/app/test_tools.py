import functools
import threading
from datetime import date
from enum import Enum
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import Agent, App, Tool, ToolsRegistry
from agenticai_core.runtime.sessions.request_context import RequestContext
from tests.support.apps import User, code


class Size(Enum):
    SMALL = "s"


class Line(BaseModel):
    title: str
    size: Size


async def test_the_schema_comes_from_annotations_and_the_docstring(start):
    @Tool.register
    def plan(day: date, guests: Annotated[int, Field(ge=1)] = 2, note: str | None = None):
        """Plan a dinner.

        Args:
            day: When it is.
        """
        return day.isoformat()

    [tool] = (await start(plan)).list_tools()
    assert (tool["description"], tool["effect"]) == ("Plan a dinner.", "undeclared")
    assert tool["input_schema"] == {
        "type": "object",
        "properties": {
            "day": {"type": "string", "format": "date", "description": "When it is."},
            "guests": {"type": "integer", "minimum": 1, "default": 2},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["day"],
        "additionalProperties": False,
    }
    assert plan(date(2030, 1, 1)) == "2030-01-01"


async def test_arguments_arrive_as_their_types_whatever_their_names(start):
    @Tool.register
    def take(first: date, /, model_config: list[Line], _x=1, json: int = Field(3), **more):
        return [first.year, model_config[0].size is Size.SMALL, _x, json, more]

    given = {"first": "2030-01-01", "model_config": [{"title": "t", "size": "s"}], "other": 5}
    result = await User(await start(take)).invoke("take", given)
    assert result.data == [2030, True, 1, 3, {"other": 5}]


async def test_a_validator_refuses_before_anything_is_proposed(start):
    def even(number):
        assert number % 2 == 0, "it is odd"
        return number

    @Tool.register(confirm=True)
    def pair(count: Annotated[int, AfterValidator(even)]): ...

    user = User(await start(pair))
    assert "it is odd" in (await user.invoke("pair", {"count": 3})).error.message
    assert user.runtime.list_tools()[0]["effect"] == "side-effect"


async def test_a_sync_tool_runs_in_a_thread_with_the_request(start):
    @Tool.register(input_schema={"properties": {"n": {"maximum": 3}}})
    def where(n):
        context = RequestContext()
        return [
            threading.current_thread() is threading.main_thread(),
            context.request_id,
            context.deps,
        ]

    user = User(await start(where, deps="pool"))
    assert (await user.invoke("where", {"n": 1}, request_id="r1")).data == [False, "r1", "pool"]
    assert code(await user.invoke("where", {"n": 4})) == "INPUT_INVALID"
    with pytest.raises(RuntimeError, match="inside a tool"):
        RequestContext()


async def test_a_decorated_function_is_awaited(start):
    async def double(n: int):
        return n * 2

    tool = Tool.register(functools.wraps(double)(lambda **arguments: double(**arguments)))
    assert (await User(await start(tool)).invoke("double", {"n": 2})).data == 4


def test_a_name_is_replaced_in_its_own_module_and_refused_from_another():
    Tool.register("twin")(lambda: 1)
    Tool.register("twin")(lambda: 2)
    assert ToolsRegistry["twin"].function() == 2
    with pytest.raises(ValueError, match=r"test_tools.*lambda.* and threading\.current_thread"):
        Tool.register("twin")(threading.current_thread)


async def test_all_of_an_apps_mistakes_come_at_once():
    Tool.register("wipe", effect="destructive", confirm=False)(lambda: None)

    @Tool.register
    def odd(lock: threading.Event): ...

    app = App(
        name="A", agents=[Agent(name="B", tools=["wipe", "odd", Tool(name="wpie", type="MCP")])]
    )
    with pytest.raises(AgentRuntimeError) as raised:
        await app.runtime()
    for named in ("3 problems", "always confirmed", "no JSON Schema", "Did you mean 'wipe'"):
        assert named in str(raised.value)
