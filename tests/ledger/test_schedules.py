"""Actions that wait for their time, and the worker that starts them."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from onceward import Auth, Confirm, Context, HttpTool, tool
from tests.ledger.helpers import ME, inbox, moves, refused, state
from tests.support.apps import until


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(ctx: Context, to: str, at: datetime | None = None):
        paid.append((to, ctx.user_id, ctx.prepared))

    return lambda **options: tool(pay, effect="side-effect", run_at="at", **options)


@pytest.fixture
def tomorrow(clock):
    return {"to": "Gym", "at": (clock() + timedelta(days=1)).isoformat()}


async def test_it_runs_once_at_its_time_with_its_quote(open_ledger, pay, paid, clock, tomorrow):
    quotes = iter([{"fee": 1}, {"fee": 2}])
    made = pay(confirm=Confirm(prepare=lambda: next(quotes)))
    ledgers = [await open_ledger(made) for _ in "abc"]
    effect = await ledgers[0].run("pay", tomorrow, key="k", **ME)
    assert (effect.state, effect.run_at) == ("scheduled", clock() + timedelta(days=1))
    assert "is scheduled for 2030-01-08 23:30 UTC, and has not run yet" in effect.summary
    for wait, sent in (timedelta(hours=23), []), (timedelta(hours=1), [("Gym", "u1", {"fee": 1})]):
        clock.time += wait
        await asyncio.gather(*(ledger.run_due() for ledger in ledgers))
        assert paid == sent
    assert [each[:2] for each in await moves(ledgers[0], effect)] == [
        ("proposed", "user"),
        ("scheduled", "user"),
        ("started", "system"),
        ("succeeded", "system"),
    ]


@pytest.mark.heavy
async def test_the_background_worker_starts_it(open_ledger, pay, paid):
    ledger = await open_ledger(pay(), worker=True, now=None)
    soon = (datetime.now(UTC) + timedelta(seconds=0.3)).isoformat()
    await ledger.run("pay", {"to": "Gym", "at": soon}, key="k", **ME)
    await until(lambda: paid)


async def test_only_its_user_or_staff_can_cancel_it(open_ledger, pay, paid, clock, tomorrow):
    ledger = await open_ledger(pay())
    effect = await ledger.run("pay", tomorrow, key="k", **ME)
    await refused(ledger.run("pay", tomorrow, key="twin", **ME), "TOOL_EXECUTION_UNCERTAIN")
    await refused(ledger.cancel(effect.id, user_id="u2"), "AUTH_REJECTED")
    assert (await ledger.cancel(effect.id, **ME)).state == "cancelled"
    assert (await moves(ledger, effect))[-1] == ("cancelled", "user", "u1")
    clock.advance(days=1)
    await ledger.run_due()
    assert paid == []


async def test_a_cancellation_and_the_worker_never_both_win(
    open_ledger, pay, paid, clock, tomorrow
):
    ledger, worker = await open_ledger(pay()), await open_ledger(pay())
    asked = [await ledger.run("pay", tomorrow | {"to": k}, key=k, **ME) for k in "abcdefghijkl"]
    clock.advance(days=1)

    async def cancel_in_turn():
        return [await ledger.cancel(each.id, **ME) for each in asked]

    answers, _ = await asyncio.gather(cancel_in_turn(), worker.run_due())
    kept = [each.arguments["to"] for each in answers if each.state != "cancelled"]
    assert sorted(to for to, *_ in paid) == kept


async def test_one_that_no_worker_can_take_is_overdue_and_then_expires(
    open_ledger, pay, paid, clock, tomorrow
):
    old = await open_ledger(pay(grace=timedelta(minutes=10)))
    effect, new = await old.run("pay", tomorrow, key="k", **ME), await open_ledger(pay(version=2))
    clock.advance(days=1, minutes=2)
    await new.run_due()
    assert await inbox(new) == [("overdue", effect.id)]
    by_state, lag = await new.internal.backlog()
    assert (by_state["scheduled"], lag) == ((1, 86_520_000), 120_000)
    clock.advance(minutes=8)
    await old.run_due()
    assert "could not be started in time" in (await old.get(effect.id)).summary
    assert (await state(old, effect), paid, await inbox(old)) == ("expired", [], [])


async def test_a_review_comes_before_the_wait(open_ledger, pay, paid, clock, tomorrow):
    ledger = await open_ledger(pay(review=True))
    effect = await ledger.run("pay", tomorrow, key="k", **ME)
    assert effect.expires_at == clock() + timedelta(days=1, hours=1)
    assert (await ledger.review(effect.id, "rita", True)).state == "scheduled"
    clock.advance(days=1)
    await ledger.run_due()
    assert len(paid) == 1


async def test_a_time_that_is_left_out_means_now_and_a_past_one_is_refused(open_ledger, pay):
    ledger = await open_ledger(pay())
    assert (await ledger.run("pay", {"to": "Gym"}, key="a", **ME)).state == "succeeded"
    for at, words in ("2029-01-01T00:00:00Z", "has passed"), ("2060-01-01T00:00:00Z", "ten years"):
        await refused(
            ledger.run("pay", {"to": "A", "at": at}, key=at, **ME), "INPUT_INVALID", words
        )


async def test_what_cannot_be_scheduled_is_refused_at_the_start(open_ledger):
    def pay(when: datetime): ...

    await refused(open_ledger(tool(pay, run_at="wen")), "CONFIG_INVALID", "when")
    await refused(
        open_ledger(tool(pay, run_at="when", effect="read-only")), "CONFIG_INVALID", "run_at"
    )
    as_user = HttpTool(
        "pay",
        method="POST",
        url="http://127.0.0.1:9/pay",
        description="Pay.",
        inputs={"type": "object", "properties": {"at": {"type": "string"}}},
        auth=Auth(type="session"),
        effect="side-effect",
        run_at="at",
    )
    await refused(open_ledger(as_user), "CONFIG_INVALID", "token")
