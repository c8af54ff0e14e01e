"""Actions that a backend finishes later: `Pending`, `complete`, `reconcile` and resends."""

import asyncio
from datetime import timedelta

import pytest

from onceward import Context, Failed, Idempotent, Pending, Succeeded, tool
from tests.ledger.helpers import A7, ME, inbox, refused, state
from tests.support.apps import until
from tests.support.stores import everything_in


class Payouts:
    """A backend that accepts payouts. `answers` are what its lookup says, in turn."""

    def __init__(self):
        self.keys, self.answers, self.asked, self.during = [], [], [], None

    def tool(self, ref="po_{order}", **options):
        async def payout(ctx: Context, order: str) -> Pending:
            self.keys.append(ctx.idempotency_key)
            if self.during:
                await self.during()
            return Pending(ref and ref.format(order=order), expires=timedelta(hours=2))

        return tool(payout, effect="side-effect", **options)

    async def look_up(self, effect):
        self.asked.append(effect)
        if isinstance(answer := self.answers.pop(0) if self.answers else None, Exception):
            raise answer
        return answer


@pytest.fixture
def bank():
    return Payouts()


async def test_a_webhook_finishes_it_in_a_process_that_lacks_the_tool(open_ledger, bank, clock):
    ledger, webhook = await open_ledger(bank.tool()), await open_ledger()
    effect = await ledger.run("payout", A7, key="k", **ME)
    assert (effect.state, effect.ref, effect.data) == ("pending", "po_A7", None)
    assert effect.expires_at == clock() + timedelta(hours=2)
    assert "is under way, and has not finished yet" in effect.summary
    await refused(ledger.run("payout", A7, key="again", **ME), "TOOL_EXECUTION_UNCERTAIN")
    await refused(ledger.erase_user("u1"), "TOOL_EXECUTION_UNCERTAIN")

    done = await webhook.complete("payout", "po_A7", "succeeded", {"fee": 1})
    assert (done.id, done.state, done.data) == (effect.id, "succeeded", {"fee": 1})
    assert await webhook.complete("payout", "po_A7", "succeeded", {"fee": 2}) == done
    assert (await ledger.run("payout", A7, key="k", **ME)).data == {"fee": 1}
    assert (len(bank.keys), await inbox(ledger)) == (1, [])


async def test_a_pending_call_that_needs_no_approval_blocks_only_its_twin(open_ledger, bank):
    ledger = await open_ledger(bank.tool(confirm=False))
    for order in "AB":
        assert (await ledger.run("payout", {"order": order}, key=order, **ME)).state == "pending"
    await refused(ledger.run("payout", {"order": "A"}, key="C", **ME), "TOOL_EXECUTION_UNCERTAIN")


@pytest.mark.parametrize("outcome", ["succeeded", "failed"])
@pytest.mark.parametrize("name", ["ref", "key"])
async def test_a_completion_can_come_before_its_pending(open_ledger, bank, outcome, name):
    ledger = await open_ledger(bank.tool())
    bank.during = lambda: ledger.complete(
        "payout", "po_A7" if name == "ref" else bank.keys[0], outcome
    )
    effect = await ledger.run("payout", A7, key="k", **ME)
    assert (effect.state, effect.conflict) == (outcome, False)
    assert (await ledger.complete("payout", "po_A7", outcome)).id == effect.id


async def test_completions_and_pendings_that_race_never_miss_each_other(open_ledger, bank):
    ledger, webhook = await open_ledger(bank.tool()), await open_ledger()

    async def complete(order):
        await until(lambda: len(bank.keys) > order // 2)
        await webhook.complete("payout", f"po_{order}", "succeeded")

    runs = (ledger.run("payout", {"order": str(n)}, key=str(n), **ME) for n in range(40))
    await asyncio.gather(*runs, *map(complete, range(40)))
    assert [each.state for each in await ledger.list()] == ["succeeded"] * 40


async def test_an_overdue_one_is_unknown_and_can_still_be_completed(open_ledger, bank, clock):
    ledger = await open_ledger(bank.tool(None, idempotent=Idempotent(timedelta(days=1))))
    effect = await ledger.run("payout", A7, key="k", **ME)
    clock.advance(hours=2)
    assert await inbox(ledger) == [("unknown", effect.id)]
    await ledger.run_due()
    assert (await ledger.run("payout", A7, key="k", **ME)).state == "unknown"
    failed = await ledger.complete("payout", bank.keys[0], "failed", reason="Account closed.")
    assert (failed.state, len(bank.keys)) == ("failed", 1)
    assert "Account closed." in failed.summary


@pytest.mark.parametrize("outcomes", [("failed", "succeeded"), ("succeeded", "failed")])
async def test_when_reports_disagree_the_success_wins_and_staff_hear(open_ledger, bank, outcomes):
    ledger = await open_ledger(bank.tool())
    effect = await ledger.run("payout", A7, key="k", **ME)
    *_, last = [await ledger.complete("payout", "po_A7", each) for each in outcomes]
    assert (last.state, last.conflict) == ("succeeded", True)
    assert await inbox(ledger) == [("conflict", effect.id)]
    await ledger.dismiss(effect.id, by="rita", reason="The bank confirmed it.")
    assert await inbox(ledger) == []
    assert (await ledger.get(effect.id)).conflict
    assert (await ledger.audit(effect.id))[-1].by == "rita"


async def test_a_failure_that_was_kept_still_disputes_a_later_success(open_ledger, bank):
    ledger = await open_ledger(bank.tool())

    async def reports_and_a_lost_reply():
        assert await ledger.complete("payout", bank.keys[0], "failed") is None
        await ledger.complete("payout", bank.keys[0], "succeeded")
        raise TimeoutError

    bank.during = reports_and_a_lost_reply
    effect = await ledger.run("payout", A7, key="k", **ME)
    assert (effect.state, effect.conflict) == ("succeeded", True)


async def test_a_completion_that_finds_no_effect_goes_to_the_inbox(open_ledger, clock):
    ledger = await open_ledger()
    assert await ledger.complete("payout", 42, "succeeded") is None
    assert await ledger.inbox() == []
    clock.advance(minutes=1)
    [item] = await ledger.inbox()
    assert (item.kind, item.completion.ref) == ("unmatched", "42")
    await ledger.dismiss(item.id)
    await refused(ledger.dismiss(item.id), "INPUT_INVALID", "no conflict or unmatched")
    await refused(ledger.complete("payout", "x", "done"), "INPUT_INVALID", "succeeded or failed")


async def test_a_ref_that_another_action_has_proves_nothing(open_ledger, bank):
    ledger = await open_ledger(bank.tool("same"))
    first, second = [await ledger.run("payout", {"order": k}, key=k, **ME) for k in "AB"]
    assert (first.state, second.state) == ("pending", "unknown")
    assert (await ledger.complete("payout", "same", "succeeded")).id == first.id
    assert await state(ledger, second) == "unknown"


async def test_erasure_leaves_no_ref_and_a_late_webhook_stores_nothing(open_ledger, bank, store):
    ledger = await open_ledger(bank.tool())
    await ledger.run("payout", A7, key="k", **ME)
    await ledger.complete("payout", "po_A7", "failed")
    await ledger.erase_user("u1")
    late = await ledger.complete("payout", "po_A7", "succeeded", {"name": "Private"})
    assert (late.state, late.conflict, late.data) == ("succeeded", True, None)
    assert not [word for word in (b"po_A7", b"Private") if word in everything_in(store)]


async def test_a_failure_of_an_unknown_action_needs_the_margin(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund())
    shop.then.append(TimeoutError())
    await ledger.run("refund", A7, key="k", **ME)
    early = await refused(
        ledger.complete("refund", shop.keys[0], "failed"), "TOOL_EXECUTION_UNCERTAIN"
    )
    assert early.details["notBefore"] == (clock() + timedelta(seconds=92)).isoformat()
    clock.advance(seconds=92)
    assert (await ledger.complete("refund", shop.keys[0], "failed")).state == "failed"


async def test_the_margin_is_measured_when_staff_ask_not_at_the_commit(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund())
    shop.then.append(TimeoutError())
    effect = await ledger.run("refund", A7, key="k", **ME)
    database = ledger.internal.resources.database
    write = database.write
    database.write = lambda work: (clock.advance(minutes=5), write(work))[1]
    await refused(ledger.resolve(effect.id, "failed"), "TOOL_EXECUTION_UNCERTAIN")
    del database.write


async def test_reconcile_is_asked_with_growing_pauses_until_it_can_tell(open_ledger, bank, clock):
    ledger = await open_ledger(bank.tool(reconcile=bank.look_up))
    bank.answers += [None, OSError(), Failed(not_found=True), "paid", Succeeded({"fee": 1})]
    effect, times = await ledger.run("payout", A7, key="k", **ME), []
    for second in range(5, 101, 5):
        clock.advance(seconds=5)
        await ledger.run_due()
        times += [second] * (len(bank.asked) - len(times))
    assert times == [5, 10, 20, 40, 80]
    assert (bank.asked[0].ref, bank.asked[0].arguments) == ("po_A7", A7)
    assert (await ledger.get(effect.id)).data == {"fee": 1}


async def test_not_found_fails_an_unknown_action_only_after_the_margin(open_ledger, shop, clock):
    ledger = await open_ledger(shop.refund(reconcile=lambda effect: Failed("No.", not_found=True)))
    shop.then.append(TimeoutError())
    effect = await ledger.run("refund", A7, key="k", **ME)
    for seconds, expected in (91, "unknown"), (91, "failed"):
        clock.advance(seconds=seconds)
        await ledger.run_due()
        assert await state(ledger, effect) == expected


async def test_adding_reconcile_settles_what_was_already_unknown(open_ledger, shop):
    shop.then.append(TimeoutError())
    effect = await (await open_ledger(shop.refund())).run("refund", A7, key="k", **ME)
    ledger = await open_ledger(shop.refund(reconcile=lambda effect: Succeeded("found")))
    await ledger.run_due()
    assert (await ledger.get(effect.id)).data == "found"


@pytest.mark.parametrize(("losses", "ending"), [(2, "succeeded"), (3, "unknown")])
async def test_the_worker_resends_an_idempotent_action(open_ledger, shop, clock, losses, ending):
    ledger = await open_ledger(shop.refund(idempotent=True), shop.refund(name="plain"))
    shop.then += [TimeoutError()] * (losses + 1)
    plain, keyed = [await ledger.run(name, A7, key=name, **ME) for name in ("plain", "refund")]
    for _ in range(5):
        clock.advance(seconds=60)
        await ledger.run_due()
    assert shop.keys == [plain.idempotency_key, *[keyed.idempotency_key] * 3]
    assert await state(ledger, keyed) == ending


@pytest.mark.parametrize("options", [{"ref": ""}, {"ref": 1.5}, {"expires": timedelta()}])
def test_a_pending_that_could_never_be_completed_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Pending(**options)


@pytest.mark.parametrize("told_by", ["complete", "reconcile"])
async def test_a_failure_that_came_too_early_still_disputes_a_later_success(
    open_ledger, bank, clock, told_by
):
    async def lose_the_first_reply():
        if len(bank.keys) == 1:
            raise TimeoutError

    bank.during = lose_the_first_reply
    ledger = await open_ledger(bank.tool(idempotent=True, reconcile=bank.look_up))
    assert (await ledger.run("payout", A7, key="k", **ME)).state == "unknown"
    effect = await ledger.run("payout", A7, key="k", **ME)
    assert (effect.state, len(bank.keys)) == ("pending", 2)
    doubted = await ledger.complete("payout", "po_A7", "failed")
    assert (doubted.state, doubted.conflict) == ("unknown", False)

    if told_by == "complete":
        await ledger.complete("payout", "po_A7", "succeeded")
    else:
        bank.answers.append(Succeeded())
        clock.advance(minutes=1)
        await ledger.run_due()
    effect = await ledger.get(effect.id)
    assert (effect.state, effect.conflict) == ("succeeded", True)
    assert await inbox(ledger) == [("conflict", effect.id)]
