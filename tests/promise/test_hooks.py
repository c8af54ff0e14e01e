"""A `review` or `prepare` function decides on the inputs that it names, or the app cannot start."""

from collections.abc import Mapping
from functools import partial

import pytest
from pydantic import BaseModel

from agent_runtime import AgentRuntimeError
from tests.support.apps import RENT, Bank, User, states


class Transfer(BaseModel):
    amount: float


def annotated_typo(amout: float):
    return amout > 10


def typo_annotated_as_a_dict(amout: dict):
    return False


def annotated(everything: Mapping[str, object]):
    return everything["amount"] > 10


def modelled(whole: Transfer):
    return whole.amount > 10


@pytest.mark.parametrize("option", ["review", "prepare"])
@pytest.mark.parametrize(
    "function",
    [
        lambda amout: amout == 50,
        lambda x: x == 50,
        lambda to, amout=0: amout > 10,
        lambda amout=None: bool(amout),
        lambda *args: bool(args),
        annotated_typo,
        typo_annotated_as_a_dict,
    ],
)
async def test_a_parameter_that_matches_no_input_stops_the_start(start, option, function):
    with pytest.raises(AgentRuntimeError, match="To take all inputs as a dict"):
        await start(*Bank(**{option: function}).tools)


@pytest.mark.parametrize(
    "function",
    [
        lambda amount: amount > 10,
        lambda amount, limit=10: amount > limit,
        lambda arguments: arguments["amount"] > 10,
        lambda **given: given["amount"] > 10,
        partial(lambda amount, most: amount > most, most=10),
        annotated,
        modelled,
    ],
)
async def test_a_function_that_plainly_asks_gets_what_it_asks_for(start, function):
    user = User(await start(*Bank(review=function).tools))
    assert states(await user.do("transfer", RENT | {"amount": 5})) == [("transfer", "succeeded")]
    assert states(await user.do("transfer", RENT)) == [("transfer", "awaiting_review")]


async def test_a_review_function_that_raises_lets_nothing_run(start):
    bank = Bank(review=lambda amount: amount / 0)
    result = await User(await start(*bank.tools)).invoke("transfer", RENT)
    assert (result.status, bank.received) == ("error", [])
