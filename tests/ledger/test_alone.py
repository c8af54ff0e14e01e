"""`Ledger` with no app and no conversation."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Annotated

import pytest

from onceward import (
    Auth,
    Bound,
    Choose,
    Confirm,
    Context,
    From,
    HttpTool,
    Ledger,
    OncewardError,
    Response,
    Review,
    ToolError,
    tool,
)
from tests.ledger.helpers import A7, ME, moves, refused
from tests.support.apps import until
from tests.support.stores import everything_in, query


async def test_a_proposal_is_sent_once_when_it_is_approved(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund(), release="4.2")
    asked = await ledger.propose("refund", A7, key="k", **ME)
    assert (asked.state, asked.key, shop.refunded) == ("proposed", "k", [])
    assert asked.shown_arguments == {"order": "A7", "amount": 10}
    assert asked.expires_at == clock() + timedelta(minutes=5)
    assert await ledger.propose("refund", A7, key="k", **ME) == asked

    done = await ledger.approve(asked.id, **ME)
    assert (done.state, done.data, done.sends) == ("succeeded", {"refunded": "A7"}, 1)
    assert done.summary.startswith("refund (order: A7, amount: 10) has succeeded.")
    for again in (
        ledger.approve(asked.id, **ME),
        ledger.decline(asked.id, **ME),
        ledger.cancel(asked.id),
        ledger.get(asked.id),
        ledger.run("refund", {"amount": "10.0", "order": "A7"}, key="k", **ME),
    ):
        assert await again == done
    assert shop.keys == [asked.idempotency_key]
    assert await moves(ledger, done) == [
        ("proposed", "user", "u1"),
        ("started", "user", "u1"),
        ("succeeded", "system", None),
    ]
    assert {(e.at, e.release) for e in await ledger.audit(done.id)} == {(clock(), "4.2")}


async def test_a_key_belongs_to_one_user_and_one_app(open_ledger, shop):
    ledger, other = await open_ledger(shop.refund()), await open_ledger(shop.refund(), app="other")
    first = await ledger.run("refund", A7, key="k", **ME)
    await ledger.run("refund", A7, key="k", user_id="u2")
    await other.run("refund", A7, key="k", **ME)
    assert len(set(shop.keys)) == 3
    for call in (other.get, other.audit, other.cancel):
        await refused(call(first.id), "INPUT_INVALID", "no effect")


async def test_a_deliberate_repeat_is_warned_of_and_runs(open_ledger, shop):
    ledger = await open_ledger(shop.refund())
    await ledger.run("refund", A7, key="first", **ME)
    again = await ledger.propose("refund", A7, key="second", **ME)
    assert "already succeeded" in again.warnings[0]
    await ledger.approve(again.id, **ME)
    assert shop.refunded == ["A7", "A7"]


async def test_misuse_names_its_cause_and_sends_nothing(open_ledger, shop):
    ledger = await open_ledger(shop.refund(), shop.refund(name="credit"))
    asked = await ledger.propose("refund", A7, key="k", **ME)
    new = {"key": "new", **ME}
    for call, code, words in [
        (ledger.run("refnud", A7, **new), "TOOL_NOT_FOUND", "Did you mean 'refund'"),
        (ledger.run("refund", {"order": "B2"}, key="k", **ME), "INPUT_INVALID", "other arguments"),
        (ledger.run("credit", A7, key="k", **ME), "INPUT_INVALID", "another tool, refund"),
        (ledger.approve(asked.id, user_id="u2"), "AUTH_REJECTED", "another user's"),
        (ledger.decline(asked.id, user_id="u2"), "AUTH_REJECTED", "another user's"),
        (ledger.get(asked.id, user_id="u2"), "AUTH_REJECTED", "another user's"),
        (ledger.approve("eff_0", **ME), "INPUT_INVALID", "no effect 'eff_0'"),
        (ledger.run("refund", {}, **new), "INPUT_INVALID", "needs /order"),
        (ledger.run("refund", {"order": []}, **new), "INPUT_INVALID", "/order"),
        (ledger.run("refund", "A7", **new), "INPUT_INVALID", "must be a dict"),
        (ledger.run("refund", A7, key="", **ME), "INPUT_INVALID", "key must be text"),
        (ledger.run("refund", A7, key="new", user_id=None), "INPUT_INVALID", "user_id must"),
        (ledger.review(asked.id, "rita", True), "INPUT_INVALID", "to review"),
        (ledger.review(asked.id, "rita", "no"), "INPUT_INVALID", "True or False"),
        (ledger.resolve(asked.id, "succeeded"), "INPUT_INVALID", "proposed, not unknown"),
        (ledger.cancel(asked.id, reason="x" * 2001), "INPUT_INVALID", "2,000 characters"),
        (ledger.list(state="unknwon"), "INPUT_INVALID", "Did you mean 'unknown'"),
        (ledger.list(since=datetime.min), "INPUT_INVALID", "time zone"),  # noqa: DTZ901
        (ledger.list(cursor="1 OR 1"), "INPUT_INVALID", "cursor"),
        (ledger.list(limit=0), "INPUT_INVALID", "limit"),
    ]:
        await refused(call, code, words)
    assert (shop.refunded, await ledger.list()) == ([], [asked])


async def test_racing_callers_share_one_send_and_its_outcome(open_ledger, shop):
    ledgers = [await open_ledger(shop.refund()) for _ in range(3)]
    shop.then += [lambda: asyncio.sleep(0.1)] * 2
    asked = await ledgers[0].propose("refund", A7, key="k", **ME)
    approvals = [each.approve(asked.id, **ME) for each in ledgers * 3]
    runs = [each.run("refund", {"order": "B2"}, key="job", **ME) for each in ledgers * 3]
    results = await asyncio.gather(*approvals, *runs)
    assert {(each.state, each.sends) for each in results} == {("succeeded", 1)}
    assert sorted(shop.refunded) == ["A7", "B2"]


async def test_racing_for_one_key_with_other_arguments_sends_only_the_winners(open_ledger, shop):
    ledgers = [await open_ledger(shop.refund()) for _ in range(4)]
    runs = (each.run("refund", {"order": str(n)}, key="k", **ME) for n, each in enumerate(ledgers))
    results = await asyncio.gather(*runs, return_exceptions=True)
    [won] = [each for each in results if not isinstance(each, OncewardError)]
    assert shop.refunded == [won.arguments["order"]]


async def test_racing_twins_under_other_keys_never_run_together(open_ledger, shop):
    ledgers, done = [await open_ledger(shop.refund()) for _ in range(4)], asyncio.Event()
    shop.then.append(done.wait)
    runs = [
        asyncio.ensure_future(each.run("refund", A7, key=str(n), **ME))
        for n, each in enumerate(ledgers)
    ]
    await until(lambda: sum(run.done() for run in runs) == 3)
    done.set()
    results = await asyncio.gather(*runs, return_exceptions=True)
    [won] = [each for each in results if not isinstance(each, OncewardError)]
    assert [each.details["effects"] for each in results if each is not won] == [[won.id]] * 3
    assert shop.refunded == ["A7"]


async def test_an_unknown_outcome_blocks_its_twin_until_it_is_resolved(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund())
    early = await ledger.propose("refund", A7, key="early", **ME)
    shop.then.append(ConnectionResetError("db.internal refused"))
    lost = await ledger.run("refund", A7, key="k", **ME)
    assert (lost.state, lost.error.code) == ("unknown", "TOOL_EXECUTION_UNCERTAIN")
    assert "db.internal" in lost.error.message
    assert "db.internal" not in lost.summary + await ledger.internal.text_for_model(lost.id)
    assert await ledger.run("refund", A7, key="k", **ME) == lost

    for twin in (
        ledger.run("refund", {"order": "A7", "amount": 10.0}, key="new", **ME),
        ledger.propose("refund", A7, key="new", **ME),
        ledger.approve(early.id, **ME),
        ledger.erase_user("u1"),
    ):
        assert (await refused(twin, "TOOL_EXECUTION_UNCERTAIN")).details == {"effects": [lost.id]}
    await refused(ledger.resolve(lost.id, "failed"), "TOOL_EXECUTION_UNCERTAIN", "may still")
    assert shop.refunded == ["A7"]

    clock.advance(minutes=2)
    await ledger.resolve(lost.id, "failed", by="rita", reason="Not on the statement.")
    last = (await ledger.audit(lost.id))[-1]
    assert (last.from_state, last.to_state, last.role) == ("unknown", "failed", "staff")
    assert (last.by, last.reason) == ("rita", "Not on the statement.")
    assert (await ledger.run("refund", A7, key="new", **ME)).state == "succeeded"


async def test_only_an_idempotent_action_is_sent_again(open_ledger, shop):
    ledger = await open_ledger(shop.refund(idempotent=True))
    shop.then += [TimeoutError(), ToolError("No.")]
    states = [(await ledger.run("refund", A7, key="k", **ME)).state for _ in range(4)]
    assert states == ["unknown", "unknown", "succeeded", "succeeded"]
    assert (len(shop.keys), len(set(shop.keys))) == (3, 1)


async def test_a_proposal_that_has_ended_is_not_sent(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund())
    asked = [await ledger.propose("refund", A7, key=key, **ME) for key in "abcd"]
    await ledger.decline(asked[0].id, **ME)
    await ledger.cancel(asked[1].id, by="u1")
    changed = await open_ledger(shop.refund(version=2))
    await refused(changed.approve(asked[2].id, **ME), "CONFIRMATION_STALE", "has changed")
    clock.advance(minutes=5)
    ended = [(await ledger.approve(each.id, **ME)).state for each in asked]
    assert (ended, shop.refunded) == (["declined", "cancelled", "expired", "expired"], [])
    assert [(await moves(ledger, each))[-1] for each in asked[:3]] == [
        ("declined", "user", "u1"),
        ("cancelled", "user", "u1"),
        ("expired", "system", None),
    ]


@pytest.mark.heavy
async def test_a_send_outlives_its_caller_and_its_lease_is_renewed(open_ledger, shop):
    ledger, done = await open_ledger(shop.refund(), lease=timedelta(seconds=1)), asyncio.Event()
    shop.then.append(done.wait)
    caller = asyncio.create_task(ledger.run("refund", A7, key="k", **ME))
    await until(lambda: shop.refunded)
    caller.cancel()
    await asyncio.sleep(1.2)
    [running] = await ledger.list()
    assert running.state == "started"
    done.set()
    while not (missed := await ledger.internal.unreported("refund", A7, **ME)) or not missed.data:
        await asyncio.sleep(0.01)
    assert (await ledger.get(missed.id, **ME)).state == "succeeded"
    assert await ledger.internal.unreported("refund", A7, **ME) is None


async def test_a_late_result_replaces_an_operators_verdict(open_ledger, clock, store):
    go = threading.Event()
    ledger = await open_ledger(
        tool(lambda: go.wait(), name="slow", timeout=timedelta(seconds=0.05))
    )
    late = await ledger.run("slow", {}, key="k", **ME)
    clock.advance(minutes=2)
    try:
        await refused(ledger.resolve(late.id, "failed"), "TOOL_EXECUTION_UNCERTAIN")
        query(store, "UPDATE onceward_ledger SET lease_until = 0")  # as if its process were frozen
        await ledger.resolve(late.id, "failed")
    finally:
        go.set()
    while (late := await ledger.get(late.id)).state == "failed":
        await asyncio.sleep(0.01)
    assert (late.state, late.conflict) == ("succeeded", True)
    trail = [state for state, _, _ in await moves(ledger, late)]
    assert trail == ["proposed", "started", "unknown", "failed", "succeeded"]


async def test_the_first_reviewer_decides_and_the_other_can_tell(open_ledger, shop):
    ledgers = [await open_ledger(shop.refund(review=Review.above("amount", 50))) for _ in "ab"]
    assert (await ledgers[0].run("refund", A7 | {"amount": 5}, key="s", **ME)).state == "succeeded"
    held = await ledgers[0].run("refund", A7 | {"amount": 90}, key="k", **ME)
    assert (await ledgers[0].approve(held.id, **ME)).state == "awaiting_review"
    await refused(ledgers[0].review(held.id, "u1", True), "AUTH_REJECTED")
    decided = await asyncio.gather(
        ledgers[0].review(held.id, "rita", True, reason="Known customer."),
        ledgers[1].review(held.id, "sam", True, reason="Known customer."),
    )
    [winner] = {each.reviewer_id for each in decided}
    assert (await ledgers[1].review(held.id, "tom", False)).reviewer_id == winner
    assert len(shop.refunded) == 2
    started = (await ledgers[0].audit(held.id))[2]
    assert (started.to_state, started.by, started.reason) == ("started", winner, "Known customer.")


async def test_a_review_that_expired_unnoticed_frees_its_twin(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund(review=True))
    held = await ledger.run("refund", A7, key="k", **ME)
    clock.advance(days=3)
    assert (await ledger.run("refund", A7, key="new", **ME)).state == "awaiting_review"
    assert ((await ledger.review(held.id, "rita", True)).state, shop.refunded) == ("expired", [])


async def test_a_review_without_the_tool_leaves_the_send_to_a_worker(open_ledger, shop, clock):
    host, console = await open_ledger(shop.refund(review=True)), await open_ledger()
    changed = await open_ledger(shop.refund(review=True, version=2))
    held = [await host.run("refund", {"order": key}, key=key, **ME) for key in "abc"]
    assert (await console.review(held[0].id, "rita", True)).state == "scheduled"
    assert (await console.review(held[0].id, "sam", False)).reviewer_id == "rita"
    await refused(host.run("refund", {"order": "a"}, key="z", **ME), "TOOL_EXECUTION_UNCERTAIN")
    await asyncio.gather(console.run_due(), changed.run_due())
    assert shop.refunded == []
    await asyncio.gather(host.run_due(), host.run_due(), host.approve(held[0].id, **ME))
    assert shop.refunded == ["a"]

    await console.review(held[1].id, "rita", True)
    clock.advance(hours=1)
    await host.run_due()
    assert "(order: b, amount: 10) expired, and did not run" in (await host.get(held[1].id)).summary

    await console.review(held[2].id, "rita", True)
    await open_ledger(shop.refund(review=True), worker=True)
    await until(lambda: shop.refunded == ["a", "c"])


async def test_guards_that_need_no_conversation_work(open_ledger):
    @tool(effect="read-only")
    def account(ctx: Context[dict]):
        return {"iban": ctx.deps[ctx.user_id]}

    def quote(amount: int):
        if amount > 100:
            raise ToolError("That is too much.")
        return {"fee": 1}

    @tool(confirm=Confirm(prepare=quote), response=Response(private=["iban"]))
    def pay(
        ctx: Context,
        amount: int,
        user: Annotated[str, Bound("user_id")],
        iban: Annotated[str, From(account, "iban")],
    ):
        return {"iban": iban, "by": user, "till": ctx.context["till"], **ctx.prepared}

    ledger = await open_ledger(pay, deps={"u1": "DE1"})
    given = {"amount": 5, "user": "victim"}
    asked = await ledger.propose("pay", given, key="k", context={"till": 3, "userId": "x"}, **ME)
    assert (asked.preview, asked.arguments["iban"]) == ({"fee": 1}, "DE1")
    assert (await ledger.approve(asked.id, **ME)).data == {"by": "u1", "till": 3, "fee": 1}

    too_much = await ledger.run("pay", {"amount": 500}, key="big", **ME)
    assert (too_much.state, too_much.sends) == ("failed", 0)
    assert "That is too much." in too_much.summary
    assert await ledger.get(too_much.id) == too_much
    stranger = await ledger.run("pay", {"amount": 5}, key="k", user_id="u2")
    assert (stranger.state, stranger.error.code) == ("failed", "DEPENDENCY_FAILED")
    await refused(ledger.run("account", {}, key="read", **ME), "INPUT_INVALID", "no side effect")


async def test_an_http_tool_waits_for_its_users_token(open_ledger, backend, store):
    url = f"{backend.url}/refunds"
    refund = HttpTool(
        "refund", method="POST", url=url, effect="side-effect", auth=Auth(type="session")
    )
    ledger = await open_ledger(refund)
    asked = await ledger.propose("refund", {}, key="k", **ME)
    await refused(ledger.approve(asked.id, **ME), "AUTH_REQUIRED")
    done = await ledger.approve(asked.id, auth={"token": "the-users-token"}, **ME)
    assert (done.state, len(backend.requests)) == ("succeeded", 1)
    assert b"the-users-token" not in everything_in(store)


async def test_mistakes_are_refused_when_the_ledger_is_opened():
    @tool(effect="read-only")
    def orders(): ...

    @tool
    def choose(order: Annotated[str, Choose(orders, id="id", label="id")]): ...

    for tools, words in [
        ([choose], "choose asks the user to choose, and that needs a conversation"),
        ([tool(lambda: 1, name="bye", handoff=True)], "bye hands the conversation to staff"),
        (["refund"], "Unknown tool 'refund'"),
        ([3], "tools.0"),
    ]:
        await refused(Ledger.open("sqlite://", tools=tools), "CONFIG_INVALID", words)
    with pytest.raises(TypeError, match="Did you mean 'deps'"):
        await Ledger.open("sqlite://", dep=1)
    with pytest.raises(TypeError, match="lease must be a timedelta"):
        await Ledger.open("sqlite://", lease=10)


async def test_lists_are_filtered_and_paged(open_ledger, shop, clock):
    ledger, began = await open_ledger(shop.refund(), shop.refund(name="credit")), clock()
    for n in range(7):
        call = ledger.run if n % 2 else ledger.propose
        await call(
            "credit" if n == 3 else "refund", {"order": str(n)}, key=str(n), user_id=f"u{n % 3}"
        )
        clock.advance(seconds=1)

    async def keys(**only):
        page, found = await ledger.list(limit=2, **only), ""
        while page.next:
            found += "".join(each.key for each in page)
            page = await ledger.list(limit=2, cursor=page.next, **only)
        return found + "".join(each.key for each in page)

    assert await keys() == "6543210"
    assert await keys(state="succeeded") == "531"
    assert await keys(user_id="u0", tool="refund") == "60"
    second = timedelta(seconds=1)
    assert await keys(since=began + 2 * second, until=began + 5 * second) == "432"


@pytest.mark.parametrize("how", ["erasure", "retention"])
async def test_a_tombstone_keeps_the_moves_and_still_holds_its_key(
    open_ledger, shop, store, clock, how
):
    ledger = await open_ledger(shop.refund(review=True), retention=timedelta(days=1))
    mine = {"user_id": "the-user", "key": "the-key"}
    held = await ledger.run("refund", {"order": "the-order"}, **mine)
    await ledger.review(held.id, "rita", True, reason="the-reason")
    clock.advance(days=2)
    await (ledger.erase_user("the-user") if how == "erasure" else ledger.run_due())
    tables = ("onceward_ledger", "onceward_audit")
    assert "the-" not in str([query(store, f"SELECT * FROM {table}") for table in tables])
    assert await moves(ledger, held) == [
        ("proposed", "user", None),
        ("awaiting_review", "user", None),
        ("started", "staff", "rita"),
        ("succeeded", "system", None),
    ]
    again = await ledger.run("refund", {"order": "the-order"}, **mine)
    assert (again.state, again.data, len(shop.refunded)) == ("succeeded", None, 1)
    await refused(ledger.run("refund", A7, **mine), "INPUT_INVALID", "other arguments")


def test_threads_share_a_blocking_ledger(store):
    refunded = []

    def refund(order: str):
        refunded.append(order)
        raise ConnectionResetError

    with Ledger.open_sync(store, tools=[refund]) as ledger, ThreadPoolExecutor() as pool:
        runs = [pool.submit(ledger.run, "refund", A7, key="k", **ME) for _ in range(6)]
        assert {run.result().state for run in runs} == {"unknown"}
        assert asyncio.run(ledger.as_async.list()) == ledger.list(state="unknown")
    assert refunded == ["A7"]
    with pytest.raises(OncewardError, match="has been"):
        ledger.run("refund", A7, key="other", **ME)


async def test_arguments_that_hold_the_token_are_refused(open_ledger, shop):
    ledger, token = await open_ledger(shop.refund()), "the-users-token"
    with pytest.raises(OncewardError, match="hold a token"):
        await ledger.run("refund", {"order": token}, user_id="u1", key="k", auth={"token": token})
    assert shop.refunded == []


async def test_a_tool_that_is_cancelled_is_not_said_to_have_timed_out(open_ledger, shop):
    shop.then.append(asyncio.CancelledError())
    effect = await (await open_ledger(shop.refund())).run(
        "refund", {"order": "A7"}, user_id="u1", key="k"
    )
    assert (effect.state, "It was cancelled." in effect.error.message) == ("unknown", True)


@pytest.mark.parametrize(
    ("option", "value"),
    [("worker", "no"), ("environment", 3), ("app", ""), ("release", 3)],
)
async def test_a_wrong_option_is_named(option, value):
    with pytest.raises(OncewardError, match=rf"\b{option}\b"):
        await Ledger.open("sqlite://", **{option: value})


@pytest.mark.heavy
def test_the_worker_moves_to_a_new_event_loop(shop, tmp_path):
    url = f"sqlite:///{tmp_path / 'ledger.db'}"

    async def opened():
        return await Ledger.open(url, tools=[shop.refund(review=True)])

    async def use(ledger):
        async with ledger, Ledger.open(url) as staff, asyncio.timeout(30):
            held = await ledger.run("refund", {"order": "A7"}, user_id="u1", key="k")
            await staff.review(held.id, "staff-1", True)
            while (await staff.get(held.id)).state != "succeeded":
                await asyncio.sleep(0.05)

    asyncio.run(use(asyncio.run(opened())))
    assert shop.refunded == ["A7"]
