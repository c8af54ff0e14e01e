"""`@tool` and `Context`. Annotations are postponed here, as they are in many programs."""

from __future__ import annotations

import functools
import inspect
from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, ValidationError

from agenticai_core.designtime.models import Tool, ToolsRegistry
from agenticai_core.runtime.sessions.request_context import RequestContext
from onceward import (
    Agent,
    App,
    AppVariable,
    Bound,
    Choose,
    Confirm,
    Context,
    MemoryStore,
    OncewardError,
    RetentionPolicy,
    Review,
    Scope,
    tool,
)
from onceward.testing import context


def inputs(session, name):
    [found] = [each for each in session.runtime.list_tools() if each["name"] == name]
    return found["input_schema"]["properties"]


def test_a_tool_is_still_its_function_and_is_registered_nowhere():
    before = dict(ToolsRegistry)

    @tool(effect="read-only")
    def greet(ctx: Context[str], name: str = "you") -> str:
        """Say hello."""
        return f"{ctx.deps}, {name}, from {ctx.user_id}"

    assert greet(context(deps="Hi", user_id="u7"), name="Ann") == "Hi, Ann, from u7"
    assert (greet.__name__, greet.__doc__) == ("greet", "Say hello.")
    assert list(inspect.signature(greet).parameters) == ["ctx", "name"]
    assert before == ToolsRegistry


async def test_the_context_is_filled_in_and_cannot_be_given(talk):
    def quote(ctx: Context[dict], amount: int):
        return {"amount": amount, "fee": ctx.deps["fee"]}

    @tool(confirm=Confirm(prepare=quote))
    async def pay(amount: int, ctx: Context[dict]):
        await ctx.memory.update("notes", {"last": amount})
        ctx.log.info("paid")
        assert RequestContext().idempotency_key == ctx.idempotency_key != None  # noqa: E711
        ids = ctx.user_id, ctx.session_id
        return [*ids, ctx.prepared, ctx.env["REGION"], await ctx.memory.get("notes")]

    notes = MemoryStore(
        name="Notes",
        technical_name="notes",
        schema_definition={},
        scope=Scope.USER_SPECIFIC,
        retention_policy=RetentionPolicy.DAY,
    )
    app = {"memory_stores": [notes], "app_variables": [AppVariable(name="REGION", value="eu")]}
    events = []
    session = await talk(pay, app=app, deps={"fee": 2}, on_event=events.append)
    assert list(inputs(session, "pay")) == ["amount"]
    assert (await session.invoke("pay", {"amount": 5, "ctx": 1})).error.code == "INPUT_INVALID"
    asked = await session.invoke("pay", {"amount": 5})
    done = await session.confirm(asked.confirmation.id)
    assert done.data == ["u1", "s1", {"amount": 5, "fee": 2}, "eu", {"last": 5}]
    assert [(e.tool, e.text) for e in events if e.type == "log"] == [("pay", "paid")]


async def test_methods_run_on_their_own_instance_with_their_guards(talk):
    class Shop:
        def __init__(self, name):
            self.name = name

        @tool(effect="read-only")
        def orders(self):
            return [{"id": 1, "title": f"{self.name} order"}]

        def quote(self, order: int):
            return {"shop": self.name}

        def is_large(self, order: int):
            return self.name == "south"

        @tool(confirm=Confirm(prepare=quote), review=Review(when=is_large))
        def refund(self, order: Annotated[int, Choose(orders, id="id", label="title")]):
            return f"{self.name} refunded {order}"

    north, south = Shop("north"), Shop("south")
    first, second = await talk(north.refund, north.orders), await talk(south.refund)
    asked = await first.invoke("refund")
    assert asked.confirmation.preview == {"shop": "north"}
    assert (await first.confirm(asked.confirmation.id)).data == "north refunded 1"
    held = await second.confirm((await second.invoke("refund")).confirmation.id)
    assert [effect.state for effect in held.effects] == ["awaiting_review"]
    assert north.refund(3) == "north refunded 3"
    with pytest.raises(ValidationError, match=r"List it from an instance, as in Shop\(\).refund"):
        Agent(name="A", tools=[Shop.refund])
    with pytest.raises(OncewardError, match="needs orders, and the app has a different tool"):
        await talk(north.refund, south.orders)


async def test_partials_objects_and_plain_functions_are_tools(talk):
    def send(account: str, text: str, *, key: str, **more: str):
        """Send a note."""
        return [account, text, key, more]

    class LookUp:
        """Look a word up."""

        async def __call__(self, ctx: Context, word: Annotated[str, Field(min_length=2)]):
            return f"{word} for {ctx.user_id}"

    def double(number: int):
        return number * 2

    sending = tool(functools.partial(send, "mine", key="secret"), effect="read-only")
    session = await talk(sending, tool(effect="read-only")(LookUp()), double)
    listed = {each["name"]: each for each in session.runtime.list_tools()}
    assert {name: (each["description"], each["effect"]) for name, each in listed.items()} == {
        "send": ("Send a note.", "read-only"),
        "look_up": ("Look a word up.", "read-only"),
        "double": ("", "undeclared"),
    }
    assert list(inputs(session, "send")) == ["text"]
    assert inputs(session, "look_up") == {"word": {"type": "string", "minLength": 2}}
    sent = await session.invoke("send", {"text": "hi", "key": "other", "cc": "x"})
    assert sent.data == ["mine", "hi", "secret", {"cc": "x"}]
    assert (await session.invoke("look_up", {"word": "ox"})).data == "ox for u1"
    assert (await session.invoke("double", {"number": 4})).data == 8


async def test_each_app_of_a_factory_runs_its_own_functions(talk):
    def tools_for(tenant):
        class Note(BaseModel):
            text: str

        @tool(effect="read-only")
        def books():
            return [{"id": tenant}]

        @tool(effect="read-only")
        def write(note: Note, book: Annotated[str, Choose(books, id="id", label="id")]):
            return f"{note.text} in {book}"

        return write

    sessions = [await talk(each) for each in (tools_for("a"), tools_for("b"))]
    results = [await each.invoke("write", {"note": {"text": "x"}}) for each in sessions]
    assert [result.data for result in results] == ["x in a", "x in b"]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def bare(function):
    def wrapper(amount: int):
        return function(amount)

    return wrapper


class Wrapping:
    def __init__(self, function):
        self.function = function

    def __call__(self, amount: int):
        return self.function(amount)


@pytest.mark.parametrize(
    "wrap", [logged, functools.partial, bare, lambda f: bare(bare(f)), Wrapping]
)
@pytest.mark.parametrize("declare", [tool, Tool.register])
def test_a_wrapper_cannot_strip_a_tool_of_its_approval(declare, wrap):
    @declare(effect="side-effect")
    def wire(amount: int): ...

    with pytest.raises(ValidationError, match="would run it without its guards"):
        Agent(name="A", tools=[wrap(wire)])


async def test_a_decorator_beneath_the_tool_keeps_its_annotations(talk):
    @tool(effect="read-only")
    @logged
    async def whoami(user: Annotated[str, Bound("user_id")], loud: bool = False):
        return user

    session = await talk(whoami)
    assert list(inputs(session, "whoami")) == ["loud"]
    assert (await session.invoke("whoami")).data == "u1"


class Order(BaseModel, defer_build=True):
    user: Annotated[str, Bound("user_id")]


def in_a_model(order: Order): ...
def in_a_list(users: list[Annotated[str, Bound("user_id")]]): ...
def as_a_default(user: str = Bound("user_id")): ...
def twice(user: Annotated[str, Bound("user_id"), Bound("other")]): ...
def not_text(user: Annotated[int, Bound("user_id")]): ...


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (in_a_model, "must annotate a whole parameter"),
        (in_a_list, "must annotate a whole parameter"),
        (as_a_default, "goes in the annotation"),
        (twice, "has two guards"),
        (not_text, "must be a string"),
    ],
)
async def test_a_guard_that_cannot_be_honoured_stops_the_start(talk, function, said):
    with pytest.raises((OncewardError, ValidationError), match=said):
        await talk(function)


async def test_the_older_decorator_does_not_ignore_a_guard(talk):
    @Tool.register
    def mine(user: Annotated[str, Bound("user_id")]): ...

    with pytest.raises(OncewardError, match="need @tool"):
        await talk(mine)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: tool(efect="read-only"), "Did you mean 'effect'"),
        (lambda: tool("name"), "Give a name as name="),
        (lambda: Confirm(titel="x"), "Did you mean 'title'"),
        (lambda: Agent(name="A", tols=[]), "Did you mean 'tools'"),
        (lambda: Agent(name="A", instruction="x"), "Did you mean 'instructions'"),
        (lambda: App(name="A", session={"ttl": 1}), "Did you mean 'ttl_ms'"),
        (lambda: Agent(name="A", tools=[lambda: 1]), "has no name of its own"),
        (lambda: tool(twice, timeout=30), "timeout must be a timedelta"),
        (lambda: tool(logged, confirm=Confirm(expires=5)), "expires must be a timedelta"),
        (lambda: tool(logged, review={"when": 1}), r"review must be Review\(...\)"),
        (lambda: tool(logged, timeout=timedelta(0)), "greater than 0"),
        (lambda: tool(logged, binds={"user_id": "id"}), "is the signed-in user"),
    ],
)
def test_a_mistake_is_named(make, said):
    with pytest.raises((TypeError, ValueError), match=said):
        Agent(name="A", tools=[make()])
