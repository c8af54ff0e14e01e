"""What every integration does alike."""

import asyncio
import threading
import uuid
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from onceward import Confirm, Context, EffectRecord, Ledger, OncewardError, Review, ToolError
from onceward.integrations import Action
from tests.integrations.drivers import DRIVERS
from tests.integrations.shop import A7, B2, Shop, approved, states


@pytest.fixture(params=DRIVERS)
def driver(request):
    return DRIVERS[request.param]


async def test_the_person_sees_the_proposal_and_what_was_quoted_runs(driver, ledger):
    quotes, paid = iter([12, 99]), []

    def quote(order: str):
        return {"amount": next(quotes)}

    def refund(order: str, reason: str = "none") -> str:
        """Refund an order."""
        paid.append((order, reason, Context.current().prepared))
        return "Done."

    agent = driver(ledger, [Action(refund, confirm=Confirm(prepare=quote))])
    asked = await agent.ask(A7)
    (proposal,) = asked.proposals
    assert (proposal.state, paid) == ("proposed", [])
    assert proposal.preview["amount"] == 12
    assert proposal.shown_arguments == {"order": "A7", "reason": "none"}
    done = await agent.resume(asked.stored, True)
    assert paid == [("A7", "none", {"amount": 12})]
    assert done.told == ["Done."]
    assert [(type(e), e.id, e.state) for e in done.effects] == [
        (EffectRecord, proposal.id, "succeeded")
    ]


async def test_resuming_again_gives_the_model_the_same_result(driver, ledger, shop):
    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7)
    turns = await asyncio.gather(*(agent.resume(asked.stored, True) for _ in range(3)))
    turns.append(await agent.resume(asked.stored, True))
    assert shop.sent == ["A7"]
    assert [turn.told for turn in turns] == [["Refunded A7, as number 1."]] * 4
    assert shop.keys == [turns[0].effects[0].idempotency_key]


async def test_the_same_words_and_call_ids_are_a_new_action(driver, ledger, shop):
    agent = driver(ledger, [shop.refund])
    first = await approved(agent, A7)
    again = await agent.ask(A7, after=first)
    assert "already succeeded" in again.proposals[0].warnings[0]
    await agent.resume(again.stored, True)
    await approved(agent, A7)
    assert shop.sent == ["A7"] * 3
    assert len(set(shop.keys)) == 3


async def test_each_parallel_call_gets_its_own_decision(driver, ledger, shop):
    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7, B2, ("refund", {"order": "C3"}))
    decisions = [each.arguments == {"order": "B2"} for each in asked.proposals]
    await agent.resume(asked.stored, *decisions)
    assert shop.sent == ["B2"]
    now = [(await ledger.get(each.id)).state for each in asked.proposals]
    assert now == ["succeeded" if each else "declined" for each in decisions]


async def test_a_denial_declines_the_proposal_for_good(driver, ledger, shop):
    outcomes = []
    agent = driver(ledger, [shop.refund], on_outcome=outcomes.append)
    asked = await agent.ask(A7)
    assert states(await agent.resume(asked.stored, False)) == ["declined"]
    assert [each.state for each in outcomes] == ["declined"]
    assert "declined" in (await agent.resume(asked.stored, True)).told[0]
    assert shop.sent == []


async def test_a_denial_that_comes_too_late_does_not_hide_the_outcome(driver, ledger, shop):
    def crash():
        raise ConnectionError

    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7)
    agent.before_answer = crash
    with pytest.raises(ConnectionError):
        await agent.resume(asked.stored, True)
    agent.before_answer = lambda: None
    late = await agent.resume(asked.stored, False)
    assert (late.told, states(late)) == (["Refunded A7, as number 1."], ["succeeded"])


async def test_an_approval_after_expiry_runs_nothing(driver, ledger, shop):
    agent = driver(ledger, [Action(shop.refund, confirm=Confirm(expires=timedelta(hours=1)))])
    asked = await agent.ask(A7)
    shop.now += timedelta(minutes=61)
    done = await agent.resume(asked.stored, True)
    assert (shop.sent, states(done)) == ([], ["expired"])
    assert "expired, and did not run" in done.told[0]


async def test_an_approval_of_an_earlier_version_runs_nothing(driver, ledger, shop):
    old = driver(ledger, [Action(shop.refund, version=1)])
    asked = await old.ask(A7)
    new = old.redeployed(ledger, [Action(shop.refund, version=2)])
    done = await new.resume(asked.stored, True)
    assert (shop.sent, states(done)) == ([], ["cancelled"])
    assert "has changed" in done.told[0]
    assert "has changed" in (await ledger.audit(done.effects[0].id))[-1].reason


async def test_an_approval_under_another_user_runs_nothing(driver, ledger, shop):
    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7)
    resumed = agent.redeployed(ledger, [shop.refund], user_id="u2").resume(asked.stored, True)
    if driver in (DRIVERS["LangChain"], DRIVERS["LangGraph"]):  # It looks like an edited thread.
        assert "was not run" in (await resumed).told[0]
    else:
        with pytest.raises(Exception, match="cannot tell whether it has run before"):
            await resumed
    assert shop.sent == []


# A LangGraph thread that has ended keeps its messages, and does not call the tool again.
@pytest.mark.parametrize("driver", ["PydanticAI", "OpenAIAgents"], indirect=True)
async def test_a_success_that_staff_confirm_without_data_is_told_in_words(driver, ledger, shop):
    shop.error = ConnectionError()
    agent = driver(ledger, [shop.refund])
    asked = await agent.ask(A7)
    (effect,) = (await agent.resume(asked.stored, True)).effects
    await ledger.resolve(effect.id, "succeeded")
    assert "has succeeded" in (await agent.resume(asked.stored, True)).told[0]


async def test_only_a_tool_error_is_a_failure(driver, ledger, shop):
    shop.error = ToolError("That order is too old.")
    done = await approved(driver(ledger, [shop.refund]), A7)
    assert states(done) == ["failed"]
    assert "has failed. That order is too old." in done.told[0]


async def test_an_exception_is_unknown_and_blocks_its_twin(driver, ledger, shop):
    shop.error = ConnectionError("secret-host reset")
    agent = driver(ledger, [shop.refund])
    done = await approved(agent, A7)
    (effect,) = done.effects
    assert effect.state == "unknown"
    assert "secret-host" in effect.error.message
    assert "unknown outcome" in done.told[0]
    assert "Do not try it again" in done.told[0]
    assert "secret-host" not in done.told[0]
    again = await agent.ask(A7)
    assert (again.asked, shop.sent) == (0, ["A7"])
    assert "was not run" in again.told[0]
    assert effect.id in again.told[0]
    assert effect.id in (await agent.ask(B2)).proposals[0].warnings[0]


async def test_a_twin_that_opens_before_the_approval_blocks_it(driver, ledger, shop):
    shop.error = ConnectionError()
    agent = driver(ledger, [shop.refund])
    waiting = await agent.ask(A7)
    await approved(agent, A7)
    done = await agent.resume(waiting.stored, True)
    assert (shop.sent, states(done)) == (["A7"], ["declined"])
    assert "may already have taken effect" in done.told[0]


async def test_a_blocking_tool_past_its_timeout_is_unknown_until_it_ends(driver, ledger):
    release = threading.Event()

    def refund(order: str) -> str:
        """Refund an order."""
        release.wait(60)
        return "Late."

    done = await approved(driver(ledger, [Action(refund, timeout=timedelta(seconds=0.1))]), A7)
    release.set()
    assert states(done) == ["unknown"]
    async with asyncio.timeout(30):
        while (effect := await ledger.get(done.effects[0].id)).state == "unknown":
            await asyncio.sleep(0.01)
    assert (effect.state, effect.data) == ("succeeded", "Late.")


async def test_parallel_calls_without_approval_take_turns(driver, ledger, shop):
    agent = driver(ledger, [Action(shop.refund, confirm=False)])
    done = await agent.ask(A7, B2, A7)
    assert (sorted(shop.sent), states(done)) == (["A7", "A7", "B2"], ["succeeded"] * 3)
    await agent.ask(A7)
    assert len(shop.sent) == 4


async def test_without_approval_an_unknown_call_blocks_all_others(driver, ledger, shop):
    shop.error = ConnectionError()
    done = await driver(ledger, [Action(shop.refund, confirm=False)]).ask(A7, B2)
    assert (len(shop.sent), states(done)) == (1, ["unknown"])
    assert sorted("was not run" in each for each in done.told) == [False, True]


async def test_staff_run_a_reviewed_tool_when_no_run_exists(driver, shop):
    tools = [Action(shop.refund, review=Review(when=lambda order: order == "A7"))]
    async with Ledger.open("sqlite:///actions.db") as ledger:
        agent = driver(ledger, tools)
        held = await approved(agent, A7)
        assert states(await approved(agent, B2)) == ["succeeded"]
    assert (states(held), shop.sent) == (["awaiting_review"], ["B2"])
    assert "waiting for a member of staff" in held.told[0]
    async with Ledger.open("sqlite:///actions.db") as ledger:
        driver(ledger, tools)
        effect = await ledger.review(held.effects[0].id, "staff-1", True)
    assert (effect.state, effect.data) == ("succeeded", "Refunded A7, as number 2.")


async def test_a_reviewed_name_belongs_to_one_function(driver, ledger, shop):
    driver(ledger, [Action(shop.refund, review=True)])
    driver(ledger, [Action(shop.refund, review=True)])
    with pytest.raises(ValueError, match="different reviewed tool named refund"):
        driver(ledger, [Action(Shop().refund, review=True)])
    with pytest.raises(ValueError, match="different reviewed tool named refund"):
        driver(ledger, [Action(shop.refund, review=True, version=2)])


class Payment(BaseModel):
    amount: Decimal
    reference: str = Field(default_factory=lambda: uuid.uuid4().hex)


async def test_a_generated_default_is_frozen(driver, ledger):
    paid = []

    def pay(to: str, payment: Payment) -> str:
        """Pay."""
        paid.append(payment)
        return "Done."

    done = await approved(
        driver(ledger, [pay]), ("pay", {"to": "gym", "payment": {"amount": "9.50"}})
    )
    assert paid == [Payment(**done.effects[0].shown_arguments["payment"])]
    assert paid[0].amount == Decimal("9.50")


async def test_a_converting_validator_is_applied_once(driver, ledger):
    paid = []

    def pay(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> str:
        """Pay."""
        paid.append(amount)
        return "Done."

    done = await approved(driver(ledger, [pay]), ("pay", {"amount": 9}))
    assert (done.effects[0].shown_arguments, paid) == ({"amount": 9}, [900])


async def test_invalid_arguments_ask_nobody_and_record_nothing(driver, ledger, shop):
    done = await driver(ledger, [shop.refund]).ask(("refund", {"order": ["A7"]}))
    assert (done.asked, shop.sent, await ledger.list()) == (0, [], [])
    assert "order" in done.told[0]


async def test_a_refusal_by_prepare_asks_nobody(driver, ledger, shop):
    def quote(order: str):
        raise ToolError("There is no such order.")

    done = await driver(ledger, [Action(shop.refund, confirm=Confirm(prepare=quote))]).ask(A7)
    assert (done.asked, shop.sent, states(done)) == (0, [], ["failed"])
    assert "There is no such order." in done.told[0]


async def test_a_failing_callback_changes_no_outcome(driver, ledger, shop, caplog):
    async def on_outcome(effect):
        raise RuntimeError("The queue is down.")

    done = await approved(driver(ledger, [shop.refund], on_outcome=on_outcome), A7)
    assert done.told == ["Refunded A7, as number 1."]
    assert "on_outcome failed" in caplog.text


async def test_mistakes_in_the_set_up_are_named(driver, ledger, shop):
    with pytest.raises(ValueError, match="Two tools are named refund"):
        driver(ledger, [shop.refund, Shop().refund])
    with pytest.raises(OncewardError, match="destructive"):
        driver(ledger, [Action(shop.refund, effect="destructive", confirm=False)])
    with pytest.raises(TypeError, match="non-empty string"):
        driver(ledger, [shop.refund], user_id="")
    with pytest.raises(TypeError, match="open Ledger or SyncLedger"):
        driver("sqlite://", [shop.refund])


def test_an_action_takes_only_its_own_options(shop):
    with pytest.raises(TypeError, match="retry"):
        Action(shop.refund, retry=3)
    with pytest.raises(ValueError, match="only reads"):
        Action(shop.refund, effect="read-only")
