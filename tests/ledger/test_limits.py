"""Limits on how often, and for how much, a tool may act."""

import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from itertools import count

import pytest

from onceward import Confirm, Ledger, Limit, Saga, Step, ToolError, tool
from tests.ledger.helpers import ME, moves, refused
from tests.support.programs import ROOT
from tests.support.stores import everything_in

DAY = timedelta(days=1)
_orders = (f"order {n}" for n in count())


def refund(ledger, amount=10, *, name="refund", user_id="u1", how="run"):
    order = next(_orders)
    return getattr(ledger, how)(
        name, {"order": order, "amount": amount}, key=order, user_id=user_id
    )


@pytest.mark.heavy
async def test_twenty_racing_payments_from_two_processes_never_pass_a_limit(store, open_ledger):
    ledger = await open_ledger(now=None)
    with ExitStack() as stack:
        payers = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "tests.ledger.racing_payer", store, name],
                    cwd=ROOT,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for name in "ab"
        ]
        assert [payer.stdout.readline() for payer in payers] == ["ready\n"] * 2
        for payer in payers:
            payer.stdin.close()
        paid = Counter(line for payer in payers for line in payer.stdout)
    assert [payer.returncode for payer in payers] == [0, 0]
    assert paid.keys() == {"paid u0 10\n", "paid u1 10\n"}
    assert sorted(paid.values()) == [3, 4]
    ends = Counter((e.state, e.error and e.error.code) for e in await ledger.list(limit=50))
    assert ends == {("succeeded", None): 7, ("failed", "RATE_ACTION_LIMIT"): 13}


async def test_a_count_is_for_each_user_and_its_window_slides(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund(limits=[Limit(count=2, per=DAY)]))
    await refund(ledger)
    clock.advance(hours=12)
    await refund(ledger)
    over = await refund(ledger)
    assert (over.state, over.error.code) == ("failed", "RATE_ACTION_LIMIT")
    assert (
        over.error.message == "A limit on refund refused it: a user may do this 2 times in 1 day."
    )
    assert [each[0] for each in await moves(ledger, over)] == ["proposed", "failed"]
    assert (await ledger.audit(over.id))[-1].reason == over.error.message
    assert (await refund(ledger, user_id="u2")).state == "succeeded"
    clock.advance(hours=12)
    assert [(await refund(ledger)).state for _ in "ab"] == ["succeeded", "failed"]
    assert len(shop.refunded) == 4


async def test_a_total_adds_up_exactly_and_says_what_is_left(open_ledger, shop):
    ledger = await open_ledger(shop.refund(limits=[Limit(total=0.3, of="amount", per=DAY)]))
    assert (await refund(ledger, 0.1)).state == "succeeded"
    assert "0.3 in 1 day, and 0.2 of that is left" in (await refund(ledger, 0.21)).summary
    assert (await refund(ledger, 0.2)).state == "succeeded"
    assert (await refund(ledger, 1e-9)).state == "failed"
    assert (await refund(ledger, 1e300)).state == "failed"


async def test_an_apps_limit_is_shared_and_outlasts_an_erasure(open_ledger, shop, store):
    limit = Limit(total=25, of="amount", per=DAY, scope="app")
    ledger = await open_ledger(shop.refund(limits=[limit]))
    await refund(ledger, 20, user_id="a-former-customer")
    await ledger.erase_user("a-former-customer")
    assert b"a-former-customer" not in everything_in(store)
    over = await refund(ledger, 6)
    assert over.error.message.endswith("it would pass what all users together may do in 1 day.")
    elsewhere = await open_ledger(shop.refund(limits=[limit]), app="other")
    assert (await refund(elsewhere, 6)).state == "succeeded"


async def test_only_a_failure_gives_room_back(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund(limits=[Limit(count=1, per=DAY)]))
    shop.then += [ToolError("No."), TimeoutError()]
    await refund(ledger)
    lost = await refund(ledger)
    assert (lost.state, (await refund(ledger)).error.code) == ("unknown", "RATE_ACTION_LIMIT")
    clock.advance(hours=1)
    await ledger.resolve(lost.id, "failed")
    assert (await refund(ledger)).state == "succeeded"


async def test_a_user_hears_before_approving_and_room_is_taken_at_the_send(open_ledger, shop):
    ledger = await open_ledger(shop.refund(limits=[Limit(count=1, per=DAY)]))
    first, second = [await refund(ledger, how="propose") for _ in "ab"]
    assert (await ledger.approve(second.id, **ME)).state == "succeeded"
    assert (await ledger.approve(first.id, **ME)).error.code == "RATE_ACTION_LIMIT"
    assert (await refund(ledger, how="propose")).error.code == "RATE_ACTION_LIMIT"
    assert len(shop.refunded) == 1


async def test_staff_cannot_approve_past_a_limit(open_ledger, shop):
    ledger = await open_ledger(shop.refund(review=True, limits=[Limit(count=1, per=DAY)]))
    held = [await refund(ledger) for _ in "ab"]
    ends = [await ledger.review(each.id, reviewer_id="rita", approve=True) for each in held]
    assert [each.state for each in ends] == ["succeeded", "failed"]
    assert (await moves(ledger, held[1]))[-1] == ("failed", "staff", "rita")
    assert len(shop.refunded) == 1


async def test_limits_of_one_name_count_together(open_ledger, shop):
    limits = [Limit(total=15, of="amount", per=DAY, name="goodwill")]
    ledger = await open_ledger(*(shop.refund(name=n, limits=limits) for n in ("refund", "credit")))
    await refund(ledger)
    assert "The limit goodwill refused it" in (await refund(ledger, name="credit")).summary


async def test_an_amount_can_be_a_default_or_a_quote(open_ledger, shop):
    def capped(of):
        return [Limit(total=15, of=of, per=DAY)]

    quoted = Confirm(prepare=lambda: {"fee": 8})
    ledger = await open_ledger(
        shop.refund(limits=capped("amount")),
        shop.refund(name="quoted", confirm=quoted, limits=capped("fee")),
    )
    for name in "refund", "quoted":
        ends = [await ledger.run(name, {"order": k}, key=name + k, **ME) for k in "AB"]
        assert [each.state for each in ends] == ["succeeded", "failed"]


@pytest.mark.parametrize("amount", [-1, None, "many", True, "NaN", [1]])
async def test_an_amount_that_cannot_be_counted_is_refused(open_ledger, amount):
    def pay(amount: object = None):
        raise AssertionError

    limits = [Limit(total=5, of="amount", per=DAY)]
    ledger = await open_ledger(tool(pay, effect="side-effect", limits=limits))
    effect = await ledger.run("pay", {"amount": amount}, key="k", **ME)
    assert effect.error.message.endswith("amount must be a number, and not negative.")


async def test_a_saga_is_not_begun_if_a_step_has_no_room(open_ledger, shop):
    limited = shop.refund(limits=[Limit(count=1, per=DAY)])
    steps = [Step(shop.refund(name="restock")), Step(limited)]
    ledger = await open_ledger(Saga("take_back", steps=steps, description="Take it back."))
    ends = [await refund(ledger, name="take_back") for _ in "ab"]
    assert [each.state for each in ends] == ["succeeded", "failed"]
    assert (ends[1].error.code, len(shop.refunded)) == ("RATE_ACTION_LIMIT", 2)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({}, "give either count or total"),
        ({"count": 1, "total": 1, "of": "amount"}, "give either count or total"),
        ({"total": 1}, "total goes together with of"),
        ({"count": -1}, "count: Input should be greater"),
        ({"count": 1, "scope": "team"}, "scope: Input should be 'user' or 'app'"),
        ({"count": 1, "per": timedelta()}, "per"),
    ],
)
def test_a_mistaken_limit_is_named(limit, words):
    with pytest.raises(ValueError, match=words):
        Limit(**{"per": DAY} | limit)


async def test_limits_that_could_not_be_kept_are_refused_at_the_start(shop):
    def cap(of="amount", per=DAY):
        return Limit(name="cap", total=1, of=of, per=per)

    monthly = shop.refund(name="credit", limits=cap(per=30 * DAY))
    for tools, words in [
        ([shop.refund(limits=cap("amont"))], "amont"),
        ([shop.refund(limits=[cap(), cap("order")])], "two limits named cap"),
        ([shop.refund(limits=cap()), monthly], "same size, window and scope as refund's"),
    ]:
        await refused(Ledger.open("sqlite://", tools=tools), "CONFIG_INVALID", words)


@pytest.mark.parametrize(("quoted", "given"), [(1, 20), (20, 1), ("1 EUR", 20)])
async def test_the_larger_of_an_input_and_its_quote_counts(open_ledger, shop, quoted, given):
    confirm = Confirm(prepare=lambda: {"amount": quoted})
    made = shop.refund(confirm=confirm, limits=Limit(total=15, of="amount", per=DAY))
    assert "15 of that is left" in (await refund(await open_ledger(made), given)).summary


async def test_a_sagas_steps_are_added_up_before_it_begins(open_ledger, shop):
    limit = Limit(name="out", total=15, of="amount", per=DAY)
    steps = [Step(shop.refund(name=name, limits=limit)) for name in ("refund", "credit")]
    ledger = await open_ledger(Saga("both", steps=steps, description="Do both."))
    assert ((await refund(ledger, name="both")).state, shop.refunded) == ("failed", [])
