"""`runtime.ledger`, beside conversations. They share one table, and one set of rules."""

import pytest

from onceward import Agent, App, Blocked, Guardrail, OncewardError, RateLimits
from onceward.testing import ScriptedModel

A7 = {"order": "A7"}


@pytest.fixture
def open_app(store):
    def open_app(*tools, **fields):
        app = App(name="Shop", agents=[Agent(name="Clerk", tools=tools)], **fields)
        return app.open(database=store, model=ScriptedModel(*["Hello."] * 3))

    return open_app


async def test_a_conversation_and_the_ledger_block_each_others_twins(open_app, shop):
    async with open_app(shop.refund()) as runtime:
        session, ledger = runtime.session("s", user_id="u1"), runtime.ledger
        shop.then += [TimeoutError(), TimeoutError()]
        lost = await ledger.run("refund", A7, user_id="u1", key="k")
        assert (await session.invoke("refund", A7)).error.details == {"effects": [lost.id]}

        asked = (await session.invoke("refund", {"order": "B2"})).confirmation
        with pytest.raises(OncewardError, match="proposed in a conversation"):
            await ledger.approve(asked.id, user_id="u1")
        await session.confirm(asked.id)
        with pytest.raises(OncewardError, match="must be settled first"):
            await ledger.run("refund", {"order": "B2"}, user_id="u1", key="other")
        trail = [(each.to_state, each.by) for each in await ledger.audit(asked.id)]
        assert trail == [("proposed", "u1"), ("started", "u1"), ("unknown", None)]

        await ledger.resolve(lost.id, "succeeded")
        assert "refund (order: A7, amount: 10), has succeeded" in (await session.chat("Hi")).message
    assert shop.refunded == ["A7", "B2"]


@pytest.mark.parametrize("is_approved", [False, True])
async def test_a_user_is_told_that_staff_cancelled_their_action(open_app, shop, is_approved):
    async with open_app(shop.refund(review=True)) as runtime:
        session = runtime.session("s", user_id="u1")
        asked = (await session.invoke("refund", A7)).confirmation
        if is_approved:
            await session.confirm(asked.id)
        await runtime.ledger.cancel(asked.id, by="rita", reason="A note for staff.")
        result = await session.confirm(asked.id)
        assert "(order: A7, amount: 10), was cancelled, and did not run" in result.error.message
        assert "A note for staff" not in str(result)
        assert [effect.state for effect in result.effects] == ["cancelled"]
        assert (await session.chat("Hi")).message == "Hello."
        assert await session.pending() is None
    assert shop.refunded == []


async def test_the_apps_guardrails_and_rate_limits_apply(open_app, shop):
    def no_b2(tool, arguments):
        if arguments["order"] == "B2":
            raise Blocked("Not that one.")

    limits = {
        "guardrails": [Guardrail(on_tool_call=no_b2)],
        "rate_limits": RateLimits(tool_calls=1),
    }
    async with open_app(shop.refund(), **limits) as runtime:
        await runtime.ledger.run("refund", A7, user_id="u1", key="a")
        with pytest.raises(OncewardError, match="Not that one"):
            await runtime.ledger.run("refund", {"order": "B2"}, user_id="u2", key="b")
        with pytest.raises(OncewardError, match="limit of 1"):
            await runtime.ledger.run("refund", {"order": "C3"}, user_id="u1", key="c")
    assert shop.refunded == ["A7"]


def test_a_blocking_runtime_has_a_blocking_ledger(shop):
    with App(name="Shop", tools=[shop.refund()]).open_sync(database="sqlite://") as runtime:
        assert runtime.ledger.run("refund", A7, user_id="u1", key="k").state == "succeeded"
