"""`runtime.session`, `open_sync`, and one runtime under several event loops."""

import asyncio
import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta

import aiohttp
import pytest

from onceward import Agent, App, Context, OncewardError, Runtime, SessionSettings, tool
from onceward.testing import ScriptedModel


@tool(effect="side-effect")
async def pay(ctx: Context[list], seconds: float = 0):
    ctx.deps.append(ctx.user_id)
    await asyncio.sleep(seconds)
    return "paid"


@tool(effect="read-only", handoff=True)
def ask_for_staff(): ...


def bank(**fields):
    return App(name="Bank", agents=[Agent(name="Teller", tools=[pay, ask_for_staff])], **fields)


@pytest.mark.parametrize("other", ["u2", None])
async def test_a_session_opens_only_for_its_own_user(store, other):
    async with bank().open(database=store, deps=[]) as runtime:
        own, theirs = runtime.session("s1", user_id="u1"), runtime.session("s1", user_id=other)
        asked = await own.invoke("pay", timeout=timedelta(seconds=20))
        assert (await theirs.confirm(asked.confirmation.id)).error.code == "AUTH_REJECTED"
        for read in (theirs.history, theirs.pending, theirs.clear, lambda: anext(theirs.watch())):
            with pytest.raises(OncewardError, match="not yours"):
                await read()
        with pytest.raises(TypeError, match="take no user_id"):
            theirs.cancel(user_id="u1")
        assert (await own.pending()).confirmation == asked.confirmation
        events = [event async for event in own.stream.confirm(asked.confirmation.id)]
        assert [event.type for event in events] == ["tool_started", "tool_finished", "result"]
        await own.clear()
        assert await own.history() == []


@pytest.mark.heavy
async def test_watching_gives_what_any_runtime_stores_and_can_resume(store):
    model = ScriptedModel("Hi.")
    async with bank().open(database=store, model=model) as one, bank().open(database=store) as two:
        session = one.session("s1", user_id="u1")

        async def collect(after=None):
            return [update async for update in two.session("s1", user_id="u1").watch(after)]

        async with aclosing(two.session("s1", user_id="u1").watch()) as updates:
            first = asyncio.ensure_future(anext(updates))  # before the session exists
            await session.chat("Hello")
            assert (await first).message["content"] == "Hello"
            await session.invoke("ask_for_staff")
            await one.post("s1", "staff", "Here.")
            await one.release("s1")
            seen = [await first, *[await anext(updates) for _ in range(6)]]
            assert [each.message for each in seen if each.message] == await session.history()
            assert [each.type for each in seen if not each.message] == ["handed_off", "released"]
            async with aclosing(session.watch(after=seen[4].id)) as resumed:
                assert [await anext(resumed) for _ in range(2)] == seen[5:]
            await session.clear()
            assert [update async for update in updates] == []
        with pytest.raises(OncewardError, match="after must be the id of an update"):
            await collect("yesterday")


def test_threads_share_a_blocking_runtime_and_one_approval_pays_once(store):
    paid = []
    with bank().open_sync(database=store, deps=paid, model=ScriptedModel("Hi.")) as runtime:
        session = runtime.session("s1", user_id="u1")
        assert [event.type for event in session.stream.chat("Hello")][-1] == "result"
        asked = session.invoke("pay", {"seconds": 0.05}).confirmation
        assert session.pending().confirmation == asked
        with ThreadPoolExecutor(8) as threads:
            results = list(threads.map(lambda _: session.confirm(asked.id), range(8)))
        assert sorted(result.replayed for result in results) == [False] + [True] * 7
        assert [effect.state for effect in runtime.effects()] == ["succeeded"]
        assert next(session.watch()).message == session.history()[0]
    assert (paid, session.chat("Hello").error.code) == (["u1"], "SESSION_STORE_UNAVAILABLE")


def test_a_blocking_runtime_says_so_when_it_was_opened_before_a_fork():
    with bank().open_sync(database="sqlite://") as runtime:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            try:
                runtime.session("s1").cancel()
            except OncewardError as error:
                os._exit(0 if "in each worker process" in error.message else 1)
            finally:
                os._exit(2)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_one_runtime_serves_one_event_loop_after_another(store):
    runtime = asyncio.run(bank().runtime(database=store, deps=[]))
    session = runtime.session("s1", user_id="u1")
    asked = asyncio.run(session.invoke("pay"))
    assert asyncio.run(session.confirm(asked.confirmation.id)).data == "paid"
    asyncio.run(runtime.dispose())
    asyncio.run(runtime.dispose())


@pytest.mark.heavy
def test_event_loops_in_threads_wait_for_each_other_and_keep_their_leases(store):
    """The payment outlasts the lease, so the loop that sends it must renew that."""
    paid, limits = [], SessionSettings(lease_ms=900, wait_ms=15_000)
    runtime = asyncio.run(bank(session=limits).runtime(database=store, deps=paid))
    session = runtime.session("s1", user_id="u1")
    asked = asyncio.run(session.invoke("pay", {"seconds": 1.5})).confirmation
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: asyncio.run(session.confirm(asked.id)), range(4)))
    assert ([result.data for result in results], paid) == (["paid"] * 4, ["u1"])
    asyncio.run(runtime.dispose())


def test_disposing_waits_for_an_action_on_another_loop():
    paid, results = [], []
    runtime = asyncio.run(bank().runtime(database="sqlite://", deps=paid))
    session = runtime.session("s1", user_id="u1")
    asked = asyncio.run(session.invoke("pay", {"seconds": 0.3})).confirmation
    payer = threading.Thread(target=lambda: results.append(asyncio.run(session.confirm(asked.id))))
    payer.start()
    while not paid:
        time.sleep(0.01)
    asyncio.run(runtime.dispose())
    payer.join()
    assert results[0].data == "paid"


def test_what_ended_with_the_first_loop_is_named_and_nothing_is_sent():
    @asynccontextmanager
    async def lifespan(env):
        yield []

    async def with_a_client():
        async with aiohttp.ClientSession() as client:
            return await bank().open(database="sqlite://", http_client=client)

    for opening, said in (
        (bank(lifespan=lifespan).runtime(database="sqlite://"), "lifespan ended"),
        (with_a_client(), "http_client belongs"),
    ):
        runtime = asyncio.run(opening)
        error = asyncio.run(runtime.session("s1").invoke("pay")).error
        assert (said in error.message, "open_sync" in error.message) == (True, True)
        assert asyncio.run(runtime.effects()) == []
        asyncio.run(runtime.dispose())


def test_a_runtime_is_not_made_by_hand():
    with pytest.raises(TypeError, match=r"app.open\(\)"):
        Runtime(bank())
