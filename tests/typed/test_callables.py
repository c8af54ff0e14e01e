"""Any ordinary callable is a tool, with its name, its types and its description."""

from __future__ import annotations

import dataclasses
import functools
import threading
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict, Unpack

import pytest
from pydantic import Field, validate_call

from agenticai_core.designtime.models import Tool
from onceward import Agent, App, OncewardError, Pending, tool
from onceward.app.compile.program import Program
from tests.support.apps import User, code

if TYPE_CHECKING:
    from sqlite3 import Connection, Row

KEY = "made-up-key"


def forecast(key: Connection, city: str, days: int = 1) -> Row:
    """Tell the forecast.

    Args:
        city: Where.
    """
    return [key, city, days]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Forecast:
    """Tell the forecast."""

    async def __call__(self, city: Annotated[str, "Where."], days: int = 1):
        return [KEY, city, days]


class Weather:
    def inner(self, key, city: Annotated[str, "Where."], days: int = 1):
        """Tell the forecast."""
        return [key, city, days]

    @classmethod
    def forecast(cls, city: Annotated[str, "Where."], /, *, days: int = 1):
        """Tell the forecast."""
        return [KEY, city, days]


def keyword_last(city: Annotated[str, "Where."], days: int = 1, *, key: Connection, **more):
    """Tell the forecast."""
    return [key, city, days]


keyword_last.__name__ = Weather.inner.__name__ = "forecast"
Weather.bound = functools.partialmethod(Weather.inner, KEY)

CALLABLES = {
    "partial": lambda: functools.partial(forecast, KEY),
    "partial by keyword": lambda: functools.partial(keyword_last, key=KEY),
    "named partial": lambda: functools.update_wrapper(functools.partial(forecast, KEY), forecast),
    "decorated partial": lambda: logged(functools.partial(keyword_last, key=KEY)),
    "partial of a decorated": lambda: functools.partial(logged(forecast), KEY),
    "cached": lambda: functools.partial(functools.lru_cache(forecast), KEY),
    "partialmethod": lambda: Weather().bound,
    "classmethod": lambda: Weather.forecast,
    "object": Forecast,
    "partial of an object": lambda: functools.partial(Forecast()),
}


def registered(function):
    return Tool.register(effect="read-only")(function)


@pytest.mark.parametrize("listing", [registered, tool, lambda function: function])
@pytest.mark.parametrize("kind", CALLABLES)
async def test_a_callable_keeps_its_name_types_and_description(start, kind, listing):
    runtime = await start(listing(CALLABLES[kind]()))
    [listed] = runtime.list_tools()
    assert (listed["name"], listed["description"]) == ("forecast", "Tell the forecast.")
    assert listed["input_schema"]["properties"] == {
        "city": {"type": "string", "description": "Where."},
        "days": {"type": "integer", "default": 1},
    }
    assert (await User(runtime).invoke("forecast", {"city": "Oslo"})).data == [KEY, "Oslo", 1]
    forged = await User(runtime).invoke("forecast", {"city": "Oslo", "key": "mine"})
    assert code(forged) == "INPUT_INVALID" or forged.data[0] == KEY


class Options(TypedDict):
    size: int
    note: NotRequired[str]


@dataclasses.dataclass
class Quote:
    """Make a quote."""

    amount: int


def total(scale: int, *numbers: int):
    return scale * sum(numbers)


def unpacking(**options: Unpack[Options]):
    return options


def tally(**counts: int):
    return counts


def aliased(origin: str = Field(alias="from"), lock: threading.Event = threading.Event()):  # noqa: B008
    return [origin, lock.is_set()]


@validate_call
def validated(amount: int):
    return amount


@pytest.mark.parametrize(
    ("function", "arguments", "expected", "wrong"),
    [
        (total, {"scale": 2, "numbers": [1, 2]}, 6, {"numbers": ["x"]}),
        (unpacking, {"size": 1}, {"size": 1}, {"colour": "red"}),
        (functools.singledispatch(validated), {"amount": 1}, 1, {"amount": "x"}),
        (tally, {"a": "1"}, {"a": 1}, {"b": "x"}),
        (aliased, {"from": "Oslo"}, ["Oslo", False], {"lock": "x"}),
        (validated, {"amount": 1}, 1, {"amount": "x"}),
        (Quote, {"amount": 1}, {"amount": 1}, {"amount": "x"}),
    ],
)
async def test_each_kind_of_parameter(start, function, arguments, expected, wrong):
    user = User(await start(tool(function, name="it", effect="read-only")))
    assert (await user.invoke("it", arguments)).data == expected
    assert code(await user.invoke("it", arguments | wrong)) == "INPUT_INVALID"


async def test_a_registered_function_sees_the_types_around_it(start):
    class Local(TypedDict):
        size: int

    @Tool.register(effect="read-only")
    def measure(box: Local):
        return box["size"]

    assert (await User(await start(measure)).invoke("measure", {"box": {"size": 2}})).data == 2


async def test_only_a_parameters_type_is_needed_when_the_program_runs(start):
    def order() -> Row | Pending:
        return Pending("order-1")

    user = User(await start(tool(order, effect="side-effect")))
    assert (await user.do("order")).effects[0].state == "pending"
    with pytest.raises((ValueError, OncewardError), match=r"type of key is needed.*TYPE_CHECKING"):
        await start(forecast)


def test_an_approval_of_the_first_release_matches_a_function_that_is_now_read_more_fully():
    @Tool.register(effect="side-effect")
    def pay(cents: Annotated[int, "In cents"]):
        """Pay a fee."""

    definition = Program(App(name="A", agents=[Agent(name="B", tools=[pay])])).compiled({})
    assert definition.tools["pay"].matches(
        "439a9a522edde259011e2248fe48311e"
    )  # as that release computed it


def test_a_misspelt_effect_is_reported_where_the_tool_is_defined():
    with pytest.raises(ValueError, match=r"Tool pay: .*'side_effect'. Did you mean 'side-effect'"):

        @tool(effect="side_effect")
        def pay(): ...
