"""Whatever Pydantic validates is a parameter, and a tool gets the value that Pydantic gives."""

# ruff: noqa: DTZ001, UP013

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import re
import typing
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypeVar

import annotated_types
import pydantic as p
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import core_schema, to_jsonable_python
from typing_extensions import Doc, TypeAliasType

from onceward import Agent, App, InlineTool, Review, tool
from onceward.testing import call
from tests.support.apps import User, code

T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"

    @classmethod
    def _missing_(cls, value):
        return cls.RED if value == "RED" else None


class Line(typing.TypedDict):
    count: Annotated[int, "How many"]
    parts: NotRequired[list["Line"]]


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclasses.dataclass
class Order:
    lines: Annotated[list[Line], Doc("What is bought")]


class Visit(p.BaseModel, strict=True):
    day: Annotated[dt.date, "The first day"]


class Loose(
    p.BaseModel, populate_by_name=True, str_strip_whitespace=True, coerce_numbers_to_str=True
):
    post_code: Annotated[str, p.Field(alias="postCode", max_length=4)]


class Box(p.BaseModel, Generic[T]):
    item: T


class Cat(p.BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(p.BaseModel):
    kind: Literal["dog"]


@dataclasses.dataclass
class Sku:
    text: str

    @classmethod
    def __get_pydantic_core_schema__(cls, *_):
        return core_schema.no_info_plain_validator_function(cls)


class Plain:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return isinstance(other, Plain) and other.text == self.text


Pet = Annotated[Cat | Dog, p.Discriminator("kind")]
Words = Annotated[list[str], p.BeforeValidator(lambda v: v.split(",") if type(v) is str else v)]
CASES = [
    (int, "5", 5),
    (int, 5.0, 5),
    (float, "2.5", 2.5),
    (bool, "yes", True),
    (bool | None, "false", False),
    (Decimal, 0.1, Decimal("0.1")),
    (Fraction, "1/3", Fraction(1, 3)),
    (complex, "1+2j", 1 + 2j),
    (bytes, "abc", b"abc"),
    (p.Base64Bytes, "YWJj", b"abc"),
    (dt.time, "19:30", dt.time(19, 30)),
    (dt.datetime, "2030-01-11 21:00", dt.datetime(2030, 1, 11, 21)),
    (dt.datetime, "2030-01-11", dt.datetime(2030, 1, 11)),
    (dt.datetime, 0, dt.datetime(1970, 1, 1, tzinfo=dt.UTC)),
    (p.NaiveDatetime, "2030-01-11T21:00:00", dt.datetime(2030, 1, 11, 21)),
    (dt.date, "2030-01-11T00:00:00", dt.date(2030, 1, 11)),
    (dt.timedelta, 1.5, dt.timedelta(seconds=1.5)),
    (dt.timedelta, "-01:00:00", dt.timedelta(hours=-1)),
    (uuid.UUID, "0" * 31 + "1", uuid.UUID(int=1)),
    (Path, "a/b", Path("a/b")),
    (re.Pattern, "a+", re.compile("a+")),
    (p.HttpUrl, "https://bücher.example/a b", p.HttpUrl("https://bücher.example/a b")),
    (ipaddress.IPv4Address, 1, ipaddress.IPv4Address(1)),
    (p.SecretStr, "hush", p.SecretStr("hush")),
    (p.Json[list[int]], "[1]", [1]),
    (p.ByteSize, "1 KB", 1000),
    (Colour, "RED", Colour.RED),
    (NewType("Id", int), "7", 7),
    (TypeAliasType("Ids", list[int]), ["7"], [7]),
    (set[int], [1, 1, "2"], {1, 2}),
    (tuple[int, str], '["1", "a"]', (1, "a")),
    (collections.deque[int], [1], collections.deque([1])),
    (dict[int, dt.date], {"1": "2030-01-11"}, {1: dt.date(2030, 1, 11)}),
    (Point, ["1"], Point(1)),
    (Line, {"count": "1", "parts": '[{"count": 2}]'}, {"count": 1, "parts": [{"count": 2}]}),
    (Order | None, '{"lines": [{"count": 1}]}', Order([{"count": 1}])),
    (Visit, {"day": "2030-01-11"}, Visit(day=dt.date(2030, 1, 11))),
    (Annotated[uuid.UUID, p.Strict()], str(uuid.UUID(int=1)), uuid.UUID(int=1)),
    (Loose, {"post_code": " 0150 "}, Loose(postCode="0150")),
    (Loose, {"postCode": 5003}, Loose(postCode="5003")),
    (Box[int], {"item": "1"}, Box[int](item=1)),
    (Pet, {"kind": "cat", "lives": "3"}, Cat(kind="cat", lives=3)),
    (Words, "a,b", ["a", "b"]),
    (Sku, "A-1", Sku("A-1")),
    (Annotated[Plain, p.BeforeValidator(Plain)], "a", Plain("a")),
    (list[str] | str, '["a"]', '["a"]'),
    (Any, '["a"]', '["a"]'),
]


def taking(kind, received, **options):
    def take(value):
        """Take a value."""
        received.append(value)

    take.__annotations__["value"] = kind
    return tool(take, **{"effect": "side-effect"} | options)


@pytest.mark.parametrize(("kind", "sent", "expected"), CASES, ids=lambda each: str(each)[:30])
async def test_an_approved_call_gets_what_pydantic_makes_of_the_value(start, kind, sent, expected):
    user = User(await start(taking(kind, received := [])))
    result = await user.do("take", {"value": sent})
    assert (code(result), received) == (None, [expected])
    assert isinstance(received[0], type(expected))


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (p.StrictInt, "5"),
        (int, "5.5"),
        (int, "9" * 30),
        (float, "nan"),
        (float, "1e999"),
        (p.AwareDatetime, "2030-01-11T21:00:00"),
        (dt.time, "half past seven"),
        (list[int], "[1e999]"),
        (list[Any], "[" * 100_000 + "]" * 100_000),
        (Annotated[int, annotated_types.Le(10)], "11"),
        # Converting this to 500 would have the validator make 50,000 of it.
        (Annotated[int, p.AfterValidator(lambda dollars: dollars * 100)], "5"),
    ],
    ids=lambda each: str(each)[:30],
)
async def test_a_value_whose_meaning_is_not_plain_is_refused(start, kind, sent):
    result = await User(await start(taking(kind, []))).invoke("take", {"value": sent})
    assert (code(result), "/value" in result.error.message) == ("INPUT_INVALID", True)


async def test_guards_and_the_user_see_the_converted_value(start):
    user = User(await start(taking(int, [], review=Review.above("value", 100))))
    asked = await user.invoke("take", {"value": "5_000"})
    assert asked.confirmation.arguments == {"value": 5000}
    assert (await user.confirm(asked)).effects[0].state == "awaiting_review"


async def test_a_value_is_converted_while_another_is_still_missing(start):
    @tool(effect="read-only")
    def book(guests: int, day: dt.date):
        """Book a table."""

    assert (await User(await start(book)).invoke("book", {"guests": "2"})).missing == ["/day"]


async def test_json_text_is_read_for_a_tool_of_any_kind_and_nothing_else_is(start, model):
    inputs = {"properties": {"tags": {"type": "array"}, "n": {"type": "integer"}}}
    options = {"language": "javascript", "inputs": inputs, "effect": "read-only"}
    user = User(await start(InlineTool("count", code="return $tags.length", **options)))
    model.add(call("count", tags='["red", "blue"]'), "Two.")
    assert (await user.chat("Count")).data == 2
    assert code(await user.invoke("count", {"tags": [], "n": "1"})) == "INPUT_INVALID"


async def test_text_in_annotated_describes_a_parameter_at_any_depth(start):
    @tool
    def quote(
        cents: Annotated[int, "In cents"],
        order: Order,
        visit: Visit,
        own: Annotated[int, "Ignored", p.Field(description="From the field")],
        note: Annotated[str, Doc("For staff")] | None = None,
    ):
        """Quote a fee."""

    [listed] = (await start(quote)).list_tools()
    schema = listed["input_schema"]
    found = {
        name: field["description"]
        for each in (schema, *schema["$defs"].values())
        for name, field in each["properties"].items()
        if "description" in field
    }
    assert found == {
        "cents": "In cents",
        "own": "From the field",
        "note": "For staff",
        "lines": "What is bought",
        "count": "How many",
        "day": "The first day",
    }


LEAVES = {
    int: st.integers(-(2**63), 2**63 - 1),
    float: st.floats(allow_nan=False, allow_infinity=False),
    bool: st.booleans(),
    str: st.text(max_size=8),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False, places=2),
    dt.date: st.dates(),
    dt.time: st.times(),
    dt.datetime: st.datetimes(timezones=st.sampled_from([None, dt.UTC])),
    dt.timedelta: st.timedeltas(dt.timedelta(days=-999), dt.timedelta(days=999)),
    uuid.UUID: st.uuids(),
}


def around(inner):
    """Given types, each with a strategy for its values, return the same for what holds them."""

    def holders(kind, values):
        record = typing.TypedDict("Record", {"it": kind})
        model = p.create_model("Model", it=(kind, ...))
        yield list[kind], st.lists(values, max_size=2)
        yield tuple[kind, kind], st.tuples(values, values)
        yield dict[str, kind], st.dictionaries(st.sampled_from("ab"), values)
        yield kind | None, st.none() | values
        yield record, st.fixed_dictionaries({"it": values})
        yield model, values.map(lambda value: model.model_construct(it=value))

    return inner.flatmap(lambda pair: st.sampled_from(list(holders(*pair))))


LEAF = st.sampled_from(list(LEAVES.items()))


@pytest.mark.heavy
@settings(max_examples=60)
@given(st.data())
def test_any_value_of_any_nested_type_arrives_as_it_was_sent(data):
    kind, values = data.draw(LEAF | around(LEAF) | around(around(LEAF).filter(is_for_models)))
    value, received = data.draw(values), []
    app = App(name="A", agents=[Agent(name="B", tools=[taking(kind, received)])])
    with app.open_sync(database="sqlite://") as runtime:
        session = runtime.session("s")
        asked = session.invoke("take", {"value": to_jsonable_python(value)})
        assert asked.confirmation, asked.error
        session.confirm(asked.confirmation.id)
    assert received == [value]


def is_for_models(pair):
    """Pydantic itself refuses a model that holds a `typing.TypedDict` on Python 3.11."""
    return not typing.is_typeddict(pair[0])
