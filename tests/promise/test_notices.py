"""Our own sentences about outcomes, and the warnings on a proposal."""

import pytest

from agenticai_core.designtime.models import Tool
from agenticai_core.testing import call
from onceward.result_text import words_of
from tests.support.apps import RENT, User, code

SENTENCE = "An earlier action, transfer (to: Landlord, amount: 50), has succeeded."


@pytest.fixture
async def user(start, bank, store):
    """A user who has not been told that their transfer succeeded."""
    user = User(await start(*bank.tools))
    bank.then.append(OSError())
    [effect] = (await user.do("transfer", RENT)).effects
    await user.runtime.resolve(effect.id, "succeeded")
    return user


async def test_a_model_cannot_keep_an_outcome_from_the_user(user, model):
    model.add("Nothing has happened.")
    events = [event async for event in user.runtime.stream.chat(message="Hi", **user.options)]
    result = events[-1].result
    assert result.message.startswith(f"Nothing has happened.\n\n{SENTENCE}")
    assert "".join(event.text for event in events if event.type == "text") == result.message
    assert [notice.effect_id for notice in result.notices] == [result.effects[0].id]
    assert SENTENCE in str(await user.runtime.history("s1", "u1"))


async def test_an_error_names_it_too_in_any_session_and_once(user):
    elsewhere = User(user.runtime, "s2")
    refused = await elsewhere.invoke("no such tool")
    assert code(refused) == "TOOL_NOT_FOUND"
    assert SENTENCE in refused.error.message
    assert not (await user.invoke("balance")).notices


async def test_a_repeat_of_the_request_that_gave_it_gives_it_again(user):
    first, again = [await user.invoke("balance", request_id="r") for _ in range(2)]
    assert (again.replayed, again.data) == (True, 950)
    assert words_of(again) == words_of(first)
    assert words_of(again).count(SENTENCE) == 1


async def test_an_action_is_named_if_the_turn_goes_on_to_another_question(start, bank, model):
    user = User(await start(*bank.tools))
    model.add([call("transfer", **RENT), call("transfer", to="Gym", amount=5)])
    second = await user.confirm(await user.chat("Pay both"))
    assert second.confirmation.arguments == {"to": "Gym", "amount": 5}
    assert "transfer (to: Landlord, amount: 50) has succeeded." in second.message


async def test_the_same_action_carries_a_warning_for_a_day(start, bank, store, clock):
    user = User(await start(*bank.tools))

    async def warnings(who=user, **changes):
        return (await who.invoke("transfer", RENT | changes)).confirmation.warnings

    await user.do("transfer", RENT)
    clock.advance(hours=23)
    assert await warnings(amount=51) == await warnings(User(user.runtime, "s2", "u2")) == []
    [warning] = await warnings(User(user.runtime, "s3"), amount=50.0)
    assert "already succeeded" in warning
    assert (await user.runtime.pending("s3")).confirmation.warnings == [warning]
    clock.advance(hours=2)
    assert await warnings() == []


async def test_an_open_action_of_the_same_tool_is_a_warning(start, bank, store):
    user = User(await start(*bank.tools))
    bank.then.append(OSError())
    await user.do("transfer", RENT)
    asked = await user.invoke("transfer", RENT | {"amount": 49})
    [warning] = asked.confirmation.warnings
    assert "transfer (to: Landlord, amount: 50), may also have taken effect" in warning
    assert words_of(asked).count(warning) == 1


async def test_a_success_with_no_data_and_no_model_is_put_into_words(start):
    pay = Tool.register("pay", effect="side-effect")(lambda to: None)
    done = await User(await start(pay)).do("pay", {"to": "Gym"})
    assert words_of(done).startswith("pay (to: Gym) has succeeded.")
