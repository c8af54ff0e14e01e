"""A `review` or `prepare` function decides on the inputs that it names, or the app cannot start."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import Tool
from tests.support.apps import RENT, Bank, User, states


class Transfer(BaseModel):
    amount: float


def annotated_typo(amout: float):
    return amout > 10


def typo_annotated_as_a_dict(amout: dict):
    return False


def annotated(everything: Mapping[str, object]):
    return everything["amount"] > 10


class Other(BaseModel):
    total: float = 0


def modelled_wrongly(whole: Other):
    return whole.total > 10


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
        lambda to, amt=0: amt > 10,
        lambda to, *, total=0: total > 10,
        lambda to, amount_cents=1: amount_cents > 1000,
        lambda *args: bool(args),
        modelled_wrongly,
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


@pytest.mark.parametrize(
    "review", [lambda amount: amount > 500, {"when": {"path": "$.amount", "above": 500}}]
)
async def test_a_review_also_judges_the_value_that_validators_make(start, review):
    @Tool.register(effect="side-effect", review=review)
    def wire(amount: Annotated[int, AfterValidator(abs)]):
        return amount

    user = User(await start(wire))
    assert states(await user.do("wire", {"amount": -9})) == [("wire", "succeeded")]
    assert states(await user.do("wire", {"amount": -9000})) == [("wire", "awaiting_review")]
