"""Actions of several steps. There is a test for each row of the table in docs/sagas.md."""

import asyncio
from collections import defaultdict

import pytest

from onceward import Confirm, Context, Pending, Review, Saga, Step, ToolError, tool
from tests.ledger.helpers import A7, ME, inbox, refused, state

LOST = TimeoutError()


class Returns:
    """Makes a saga's tools. `then` holds what each does on its next calls, in place of working."""

    def __init__(self):
        self.calls, self.keys, self.results, self.then = [], [], {}, defaultdict(list)

    def tool(self, name, **options):
        async def step(ctx: Context, order: str):
            self.calls.append(name)
            self.keys.append(ctx.idempotency_key)
            self.results[name] = dict(ctx.results)
            instead = self.then[name].pop(0) if self.then[name] else f"{name} {order}"
            if isinstance(instead, Exception):
                raise instead
            return instead

        return tool(step, name=name, **options)

    def saga(self, refund=None, **options):
        make = self.tool
        steps = [
            Step(make("refund", **refund or {}), undo=make("charge")),
            Step(make("restock"), undo=make("unstock")),
            Step(make("label")),
            Step(make("close")),
            Step(make("email"), optional=True),
        ]
        return Saga("take_back", steps=steps, description="Take an order back.", **options)


@pytest.fixture
def returns():
    return Returns()


@pytest.fixture
async def ledger(open_ledger, returns):
    return await open_ledger(returns.saga())


def take_back(ledger, key="k"):
    return ledger.run("take_back", A7, key=key, **ME)


def steps(saga):
    return [f"{step.tool} {step.state}" for step in saga.steps]


async def test_one_approval_runs_each_step_once_under_its_own_key(open_ledger, ledger, returns):
    asked = await ledger.propose("take_back", A7, key="k", **ME)
    assert (asked.preview, returns.calls) == (A7, [])
    other = await open_ledger(returns.saga())
    answers = await asyncio.gather(*(it.approve(asked.id, **ME) for it in [ledger, other] * 2))
    assert {each.state for each in answers} == {"succeeded"}
    assert returns.calls == ["refund", "restock", "label", "close", "email"]
    assert len(set(returns.keys)) == 5
    assert returns.results["label"] == {"refund": "refund A7", "restock": "restock A7"}
    saga = await ledger.get(asked.id)
    assert saga.data["close"] == "close A7"
    assert (await ledger.get(saga.steps[0].id)).saga_id == saga.id
    await refused(ledger.approve(saga.steps[0].id, **ME), "INPUT_INVALID", "approved as a whole")


async def test_a_failed_step_undoes_the_earlier_ones_last_first(ledger, returns):
    returns.then["label"] = [ToolError("No printer.")]
    saga = await take_back(ledger)
    assert returns.calls == ["refund", "restock", "label", "unstock", "charge"]
    assert (saga.state, saga.steps[-1].undoes) == ("failed", "refund")
    assert (
        "refund was done, and then undone; restock was done, and then undone; "
        "label failed (No printer); close was not run; email was not run."
    ) in saga.summary
    assert returns.results["charge"]["refund"] == "refund A7"
    assert (await take_back(ledger, "again")).state == "succeeded"


async def test_a_step_with_no_undo_leaves_it_partial_until_a_retry(ledger, returns):
    returns.then["close"] = [ToolError("Locked."), ToolError("Still locked.")]
    saga = await take_back(ledger)
    assert (saga.state, saga.error.code) == ("partial", "TOOL_EXECUTION_PARTIAL")
    assert await inbox(ledger) == [("partial", saga.id)]
    await refused(take_back(ledger, "twin"), "TOOL_EXECUTION_UNCERTAIN", "partly done")
    again = await ledger.retry(saga.id, by="rita", revision=saga.revision)
    assert again.state == "partial"
    await refused(ledger.retry(saga.id, revision=saga.revision), "INPUT_INVALID", "has changed")
    assert (await ledger.retry(saga.id)).state == "succeeded"
    assert returns.calls == ["refund", "restock", "label", "close", "close", "close", "email"]
    assert len(set(returns.keys)) == 7
    await refused(ledger.retry(saga.id), "INPUT_INVALID", "is succeeded, not partial")


async def test_after_a_failed_undo_a_retry_only_goes_on_undoing(open_ledger, ledger, returns):
    returns.then |= {"label": [ToolError("No printer.")], "charge": [ToolError("No card.")]}
    saga, office = await take_back(ledger), await open_ledger()
    assert "refund was done, and then its undo failed (No card)" in saga.summary
    assert (await office.retry(saga.id, by="rita")).state == "pending"
    await ledger.run_due()
    assert await state(ledger, saga) == "failed"
    assert returns.calls[3:] == ["unstock", "charge", "charge"]


async def test_staff_can_resolve_a_partial_saga(ledger, returns):
    returns.then["close"] = [ToolError("Locked.")]
    saga = await ledger.resolve((await take_back(ledger)).id, "succeeded", by="rita")
    await ledger.run_due()
    assert (await state(ledger, saga), returns.calls[-1]) == ("succeeded", "close")


@pytest.mark.parametrize(("verdict", "rest"), [("succeeded", "label"), ("failed", "charge")])
async def test_an_unknown_step_stops_everything_until_it_is_settled(
    ledger, returns, clock, verdict, rest
):
    returns.then["restock"] = [LOST]
    saga = await take_back(ledger)
    clock.advance(minutes=5)
    await ledger.run_due()
    assert (saga.state, returns.calls) == ("unknown", ["refund", "restock"])
    assert await inbox(ledger) == [("unknown", saga.steps[1].id)]
    await refused(ledger.resolve(saga.id, "failed"), "INPUT_INVALID", "Settle its open step first")
    await ledger.resolve(saga.steps[1].id, verdict)
    await ledger.run_due()
    assert (await state(ledger, saga), returns.calls[2]) == (verdict, rest)


async def test_a_worker_goes_on_after_a_pending_step(open_ledger, ledger, returns):
    returns.then["refund"] = [Pending("re_1")]
    saga = await take_back(ledger)
    assert (saga.state, steps(saga)) == ("pending", ["refund pending"])
    assert (await ledger.cancel(saga.id)).state == "pending"
    await (await open_ledger()).complete("refund", "re_1", "succeeded", {"fee": 1})
    await (await open_ledger(returns.saga(refund={"version": 2}))).run_due()
    assert returns.calls == ["refund"]
    await ledger.run_due()
    assert await state(ledger, saga) == "succeeded"
    assert returns.results["restock"] == {"refund": {"fee": 1}}


async def test_a_step_that_succeeds_late_makes_it_partial(ledger, returns):
    returns.then["restock"] = [Pending("r1")]
    saga = await take_back(ledger)
    await ledger.complete("restock", "r1", "failed")
    await ledger.run_due()
    assert await state(ledger, saga) == "failed"
    await ledger.complete("restock", "r1", "succeeded")
    await ledger.run_due()
    saga = await ledger.get(saga.id)
    assert (saga.state, saga.conflict, returns.calls[-1]) == ("partial", True, "charge")
    assert (await ledger.retry(saga.id)).state == "failed"
    assert returns.calls == ["refund", "restock", "charge", "unstock"]


@pytest.mark.parametrize(
    ("fault", "words"), [(ToolError("Bounced."), "failed (Bounced)"), (LOST, "may or may not")]
)
async def test_an_optional_step_cannot_fail_it(ledger, returns, fault, words):
    returns.then["email"] = [fault]
    saga = await take_back(ledger)
    assert (saga.state, returns.calls[-1]) == ("succeeded", "email")
    assert f"email {words}" in saga.summary


async def test_a_steps_quote_and_review_cover_the_whole(open_ledger, returns):
    guards = {"review": Review(), "confirm": Confirm(prepare=lambda: {"amount": 40})}
    ledger = await open_ledger(returns.saga(refund={"effect": "side-effect", **guards}))
    returns.then["restock"] = [ToolError("Full.")]
    held = await take_back(ledger)
    assert (held.state, held.preview["amount"], returns.calls) == ("awaiting_review", 40, [])
    assert (await ledger.review(held.id, "rita", True)).state == "failed"
    assert returns.calls == ["refund", "restock", "charge"]


async def test_a_saga_can_be_scheduled(open_ledger, returns, clock):
    ledger = await open_ledger(returns.saga(run_at="at"))
    saga = await ledger.run("take_back", A7 | {"at": "2030-01-09T08:00:00Z"}, key="k", **ME)
    assert (saga.state, returns.calls) == ("scheduled", [])
    clock.time = saga.run_at
    await ledger.run_due()
    assert await state(ledger, saga) == "succeeded"


async def test_erasing_its_user_erases_its_steps(ledger):
    await take_back(ledger)
    await ledger.erase_user("u1")
    assert {(e.arguments, e.user_id, e.state) for e in await ledger.list()} <= {
        (None, None, "succeeded")
    }


async def test_mistakes_are_named_at_the_start(open_ledger, returns):
    def count(order: int): ...

    first, second = returns.tool("first"), returns.tool("second")
    for listed, words in [
        ([Step(first), Step(second, optional=True), Step(returns.tool("c"))], "come last"),
        ([Step(first), Step(first)], "is a step twice"),
        ([Step(returns.tool("look", effect="read-only"))], "is read-only"),
        ([Step(first), Step(count)], "differ in the type of order"),
        ([], "steps"),
    ]:
        await refused(open_ledger(Saga("s", steps=listed)), "CONFIG_INVALID", words)
    with pytest.raises(TypeError, match=r"as Step\(tool\)"):
        Saga("s", steps=[first])
