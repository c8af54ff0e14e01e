"""Tool retrieval, and the offline provider that is built on it."""

from datetime import date
from typing import Annotated, Literal

import pytest

from agent_runtime.testing import call
from agenticai_core.designtime.models import Tool
from onceward import Choose, tool
from onceward.agents.offline import OfflineProvider
from tests.support.apps import User


@pytest.fixture
def catalogue():
    def named(name, description, **declared):
        return Tool.register(name, description, effect="read-only", **declared)(lambda: name)

    return [
        *(named(f"filler{n}", f"Does chore{n}.") for n in range(30)),
        named("getHTTPStatus", "Reports."),
        named("weather", "Forecasts.", trigger_hints=["will it rain"], keywords={"ru": ["погода"]}),
        named("train", "预订火车票"),
        named("bill", "बिजली का बिल"),
        named("hotel", "Reserves a hôtel room."),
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
    assert "2. Show the balance." in menu.message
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


@pytest.mark.parametrize(
    ("message", "given"),
    [
        ("order 3 pizzas, size L, for 2030-01-11", {"count": 3, "size": "L", "day": "2030-01-11"}),
        ("it's a pizza that I want", {}),
        ("order 1 or 2 pizzas", {}),
        ("order a pizza with code AB-12 for 1,200", {"coupon": "AB-12", "count": 1200}),
        ("pizza, count: 2, coupon=half off", {"count": 2, "coupon": "half off"}),
        ("mail the pizza bill to a1@example.com", {"email": "a1@example.com"}),
    ],
)
async def test_offline_takes_the_values_that_can_be_for_one_field_only(start, message, given):
    @tool(effect="side-effect")
    def order(size: Literal["S", "L"] | None, count: int, day: date, coupon: str, email: str = ""):
        """Order a pizza."""

    answers = {"size": "S", "count": 9, "day": "2031-01-01", "coupon": "none"}
    user = User(await start(order, model=OfflineProvider))
    result = await user.chat(message)
    assert result.missing == [f"/{name}" for name in answers if name not in given]
    while result.missing:
        result = await user.chat(str(answers[result.missing[0][1:]]))
    assert result.confirmation.arguments == {"email": ""} | answers | given


@tool(effect="read-only")
def list_rooms():
    """List the rooms."""
    return [{"id": 7, "name": "Blue Hall"}, {"id": 8, "name": "Attic"}]


@tool(effect="side-effect")
def reserve(
    hours: int,
    room_id: Annotated[int, Choose(list_rooms, id="id", label="name", match="room")],
    room: str = "",
):
    """Reserve for some hours."""


@tool(effect="side-effect")
def clean(room_id: int):
    """Send a cleaner."""


@pytest.mark.parametrize(
    "messages",
    [
        ["reserve 2 hours at the blue hall"],
        ["please reserve Blue Hall", "2"],
        ["reserve the blue hall 2"],
        ["reserve", "2 for the blue hall"],
        ["reserve for 2 hours", "The blue hall, please!"],
        ["list the rooms", "clean", "blue hall"],
    ],
)
async def test_offline_takes_an_options_label(start, messages):
    runtime = await start(list_rooms, reserve, clean, model=OfflineProvider)
    user = User(runtime)
    results = [await user.chat(message) for message in messages]
    assert results[-1].confirmation
    assert (await runtime.effects())[0].arguments["room_id"] == 7
