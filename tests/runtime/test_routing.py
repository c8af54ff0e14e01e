"""Tool retrieval, and the offline provider that is built on it."""

from datetime import date
from typing import Literal

import pytest

from agent_runtime.testing import call
from agenticai_core.designtime.models import Tool
from onceward.agents.offline import OfflineProvider
from tests.support.apps import User


@pytest.fixture
def catalogue():
    def tool(name, description, **declared):
        return Tool.register(name, description, effect="read-only", **declared)(lambda: name)

    return [
        *(tool(f"filler{n}", f"Does chore{n}.") for n in range(30)),
        tool("getHTTPStatus", "Reports."),
        tool("weather", "Forecasts.", trigger_hints=["will it rain"], keywords={"ru": ["погода"]}),
        tool("train", "预订火车票"),
        tool("bill", "बिजली का बिल"),
        tool("hotel", "Reserves a hôtel room."),
    ]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("the http status?", "getHTTPStatus"),
        ("Is it raining?", "weather"),
        ("Какая ПОГОДА?", "weather"),
        ("我想买火车票", "train"),
        ("मेरा बिल", "bill"),
        ('reserving "a NEAR(room* OR -', "hotel"),
    ],
)
async def test_a_tool_is_found_by_any_of_its_words(start, model, catalogue, message, expected):
    model.add("Hello")
    await User(await start(*catalogue, routing={"candidate_limit": 1})).chat(message)
    assert list(model.requests[0].tools) == [expected]


async def test_the_pending_and_recent_tools_stay_on_offer(start, model, catalogue, bank):
    user = User(await start(*catalogue, *bank.tools, routing={"candidate_limit": 3}))
    await user.invoke("transfer")
    model.add(call("train"), "Here.", "Hello", "Hello")
    for message in ("火车票", "chore20", "chore21"):
        await user.chat(message)
    assert set(model.requests[-1].tools) == {"transfer", "train", "filler21"}


async def test_the_host_can_bring_its_own_retriever(start, model, catalogue):
    class Last:
        async def retrieve(self, query, tools, limit):
            return ["no such tool", tools[-1].name]

    model.add("Hello")
    await User(await start(*catalogue, retriever=Last(), routing={"candidate_limit": 1})).chat("Hi")
    assert list(model.requests[0].tools) == ["hotel"]


async def test_offline_shows_a_menu_when_no_tool_leads(start, bank):
    user = User(await start(*bank.tools, model=OfflineProvider))
    menu = await user.chat("Good morning")
    assert "2. balance: Show the balance." in menu.message
    assert menu.meta.offline
    assert (await user.chat("2")).message == "1000"


async def test_offline_reads_each_answer_by_its_schema(start):
    @Tool.register(effect="side-effect")
    def order(size: Literal["S", "L"], count: int, gift: bool, on: date, extras: list[float]):
        """Order a pizza."""

    user = User(await start(order, model=OfflineProvider))
    answers = [
        "pizza please",
        "huge",
        "an l",
        "1 or 2",
        "about 1,200",
        "No.",
        "soon",
        "2030-01-11",
        "1.5, 2",
    ]
    results = [await user.chat(answer) for answer in answers]
    assert [len(result.missing) for result in results] == [5, 5, 4, 4, 3, 2, 2, 1, 0]
    given = {"size": "L", "count": 1200, "gift": False, "on": "2030-01-11", "extras": [1.5, 2]}
    assert results[-1].confirmation.preview == given
    assert (await user.confirm(results[-1])).message == "Done."
