"""An action that was never sent is named in our own words, whatever the model says of it."""

from contextlib import aclosing

import pytest

from onceward import Agent, App, Confirm, ToolError, tool
from onceward.testing import ScriptedModel, call


def quote(order: str):
    if order == "X":
        raise ToolError("There is no order X.")


@tool(effect="side-effect", confirm=Confirm(prepare=quote))
def refund(order: str, amount: int = 1):
    return "Refunded."


@pytest.fixture
async def talk(clock):
    model, app = ScriptedModel(), App(name="Shop", agents=[Agent(name="Clerk", tools=[refund])])
    async with app.open(database="sqlite://", model=model, now=clock) as runtime:
        yield model, runtime.session("s", user_id="u1")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [({"order": "X"}, " There is no order X."), ({"order": "B", "amount": "many"}, "")],
)
async def test_one_of_two_calls_is_not_hidden_by_the_other(talk, bad, reason):
    model, session = talk
    model.add([call("refund", **bad), call("refund", order="C")])
    asked = await session.chat("Refund both.")
    assert asked.message.startswith(f"One call of refund was not run.{reason}\n\nDo you approve")


async def test_a_call_that_the_model_corrected_needs_no_word(talk):
    model, session = talk
    model.add(call("refund", order="B", amount="many"), call("refund", order="B"))
    assert (await session.chat("Refund B.")).message.startswith("Do you approve")


async def test_a_decline_is_named_before_the_next_question(talk):
    model, session = talk
    model.add([call("refund", order="B"), call("refund", order="C")])
    asked = await session.chat("Refund both.")
    again = await session.confirm(asked.confirmation.id, approve=False)
    assert again.message.startswith("One call of refund was declined, and did not run.")


@pytest.mark.parametrize("then", ["All done!", call("refund", order="C")])
async def test_the_stream_tells_our_sentences_from_the_rest(talk, then):
    model, session = talk
    model.add(call("refund", order="X", amount=1), then)
    result = await session.chat("Refund X.")
    async with aclosing(session.watch()) as updates:
        update = await anext(each async for each in updates if "status" in (each.message or {}))
    assert update.message["content"] == result.message
    assert update.unsent.endswith("refund was not run. There is no order X.")
    assert update.unsent in result.message


async def test_a_proposal_that_was_replaced_or_has_expired_is_named(talk, clock):
    model, session = talk
    model.add(call("refund", order="B"), call("refund", order="C"), "All done!")
    await session.chat("Refund B.")
    earlier = "The earlier request to approve refund {}, and did not run."
    assert (await session.chat("Yes, and C.")).message.startswith(earlier.format("was replaced"))
    clock.advance(minutes=10)
    assert (await session.chat("Yes.")).message == f"All done!\n\n{earlier.format('expired')}"
