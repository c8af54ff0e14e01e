"""An action that did not run is never reported as done."""

import asyncio
import itertools
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import Agent, App, Tool, ToolError
from agenticai_core.testing import call
from tests.support.apps import RENT, Bank, User, code, states


def lazy_functions(act):
    def generator():
        yield act()

    async def async_generator():
        yield act()

    async def coroutine():
        return act()

    async def returns_a_coroutine():
        return coroutine()

    async def returns_a_task():
        return asyncio.create_task(coroutine())

    def returns_a_future():
        with ThreadPoolExecutor() as pool:
            return pool.submit(act)

    return {
        "generator": generator,
        "async generator": async_generator,
        "generator expression": lambda: (act() for _ in range(1)),
        "map": lambda: map(lambda _: act(), [1]),  # noqa: C417
        "lambda around a coroutine": lambda: coroutine(),
        "coroutine in a coroutine": returns_a_coroutine,
        "task": returns_a_task,
        "future": returns_a_future,
    }


@pytest.mark.parametrize("kind", lazy_functions(None))
@pytest.mark.parametrize(
    ("error", "state"),
    [(None, "succeeded"), (ToolError("No funds."), "failed"), (OSError(), "unknown")],
)
async def test_lazy_work_is_run_to_its_end_as_part_of_the_call(start, kind, error, state):
    ran = []

    def act():
        ran.append(True)
        if error:
            raise error
        return "paid"

    pay = Tool.register("pay", effect="side-effect")(lazy_functions(act)[kind])
    result = await User(await start(pay)).do("pay")
    assert (ran, states(result)) == ([True], [("pay", state)])
    assert result.data in ((None,) if error else ("paid", ["paid"]))


@pytest.mark.parametrize(
    "returned",
    [
        {"step": Future()},
        [print],
        itertools.count(),
        SimpleNamespace(step=Future()),
        deque([Future()]),
    ],
)
async def test_work_that_was_only_described_is_unknown(start, returned):
    pay = Tool.register("pay", effect="side-effect")(lambda: returned)
    assert states(await User(await start(pay)).do("pay")) == [("pay", "unknown")]


@pytest.mark.parametrize(
    ("language", "func", "state"),
    [
        ("python", "async def go(): await fetch(url, method='POST')\nreturn go()", "failed"),
        ("python", "async def go(): await fetch(url, method='POST')\nreturn [go]", "failed"),
        ("javascript", "return (async function* () { yield fetch($url) })()", "failed"),
        ("javascript", "return () => fetch($url)", "failed"),
        ("javascript", "return [1].map(() => fetch($url, {method: 'POST'}))", "unknown"),
    ],
)
async def test_inline_code_that_returns_unfinished_work(start, backend, language, func, state):
    fields = {"properties": [{"property": "url"}], "allowed_hosts": ["127.0.0.1"]}
    written = {"type": "inlineTool", "code_type": language, "func": func}
    user = User(await start(Tool(name="pay", effect="side-effect", **written, **fields)))
    assert states(await user.do("pay", {"url": backend.url})) == [("pay", state)]
    assert len(backend.requests) == (state == "unknown")


async def end_session(user, how, clock):
    if how == "cleared":
        await user.runtime.clear_session("s1")
    else:
        clock.advance(days=31)


@pytest.mark.parametrize("how", ["cleared", "expired"])
async def test_a_request_id_that_comes_again_in_a_new_conversation(start, bank, store, clock, how):
    user = User(await start(*bank.tools))
    for amount in (40, 900):
        asked = await user.invoke("transfer", RENT | {"amount": amount}, request_id="1")
        done = await user.confirm(asked, request_id="2")
        assert (done.data, done.replayed) == ({"sent": amount}, False)
        await end_session(user, how, clock)
    assert (await user.confirm(asked, request_id="2")).replayed
    assert bank.received == [("Landlord", 40), ("Landlord", 900)]


@pytest.mark.parametrize("how", ["cleared", "expired"])
async def test_only_the_same_input_is_a_retry_once_the_session_has_gone(start, store, clock, how):
    bank = Bank(confirm=False)
    user = User(await start(*bank.tools), request_id="1")
    for amount, is_retry in ((40, False), (40, True), (900, False), (40, True)):
        done = await user.invoke("transfer", RENT | {"amount": amount})
        assert (done.data, done.replayed) == ({"sent": amount}, is_retry)
        await end_session(user, how, clock)
    assert bank.received == [("Landlord", 40), ("Landlord", 900)]


async def test_the_same_words_in_the_middle_of_a_new_conversation_are_refused(start, model):
    bank = Bank(confirm=False)
    user = User(await start(*bank.tools))
    model.add(call("transfer", **RENT), "Sent.", "Shall I pay the gym?")
    await user.chat("Yes", request_id="2")
    await user.runtime.clear_session("s1")
    await user.chat("What about the gym?", request_id="1")
    result = await user.chat("Yes", request_id="2")
    assert code(result) == "INPUT_INVALID"
    assert "nothing was done now" in result.error.message
    assert len(bank.received) == 1


def branch(name, listed):
    @Tool.register(effect="read-only", internal=True)
    def safe():
        return {"id": name}

    @Tool.register(effect="read-only", depends_on=[{"tool": "safe", "map": {"id": "$.id"}}])
    def till(id: str):
        return [name, id]

    return App(name=name, agents=[Agent(name="Clerk", tools=[listed(till)])])


@pytest.mark.parametrize(
    "listed", [lambda till: till, lambda _: "till", lambda _: Tool(name="till", type="MCP")]
)
async def test_each_app_runs_the_functions_that_it_listed(start, listed):
    apps = [branch("north", listed), branch("south", listed)]
    for app in (*apps, apps[0].model_copy(deep=True)):
        assert (await User(await start(app)).invoke("till")).data == [app.name] * 2


async def test_two_functions_under_one_name_in_one_app_are_refused(start):
    first, second = (Tool.register("till")(lambda n=n: n) for n in (1, 2))
    agents = [Agent(name="A", tools=[first]), Agent(name="B", tools=[second])]
    with pytest.raises(AgentRuntimeError, match="Two different functions"):
        await start(App(name="Shop", agents=agents))
