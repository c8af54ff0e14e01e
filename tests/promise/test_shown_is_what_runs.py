"""The person sees all that will be sent, and an approval stands for exactly that."""

import json
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import LlmModel, Tool
from onceward._base import numbers
from onceward.result_text import words_of
from tests.support.apps import RENT, Bank, User, code
from tests.support.model_server import Raw, call, says

BIG = 25_000_000_000_000_000_001
LONG = "0.12345678901234567890123"


class Parcel(BaseModel):
    city: Annotated[str, AfterValidator(str.upper)]
    insured: bool = True
    label: UUID = Field(default_factory=uuid4)


async def test_a_preview_cannot_hide_an_argument_or_a_default(start):
    @Tool.register(effect="side-effect", prepare=lambda fee: {"fee": "small"})
    def ship(parcel: Parcel, fee: int = 30):
        return {"parcel": parcel, "fee": fee}

    user = User(await start(ship))
    asked = await user.invoke("ship", {"parcel": {"city": "Oslo"}})
    shown = asked.confirmation.arguments
    assert (shown["parcel"]["city"], shown["parcel"]["insured"], shown["fee"]) == ("OSLO", True, 30)
    assert "fee: small\n" in words_of(asked)
    assert "fee, as it will be sent: 30" in words_of(asked)
    assert (await user.runtime.pending("s1")).confirmation.arguments == shown
    assert (await user.confirm(asked)).data == shown


async def test_a_value_cannot_pose_as_another_line(start, bank):
    asked = await User(await start(*bank.tools)).invoke(
        "transfer", RENT | {"to": "A\u2028amount: 1"}
    )
    assert [line for line in words_of(asked).splitlines() if line.startswith("amount")] == [
        "amount: 50"
    ]


@pytest.mark.heavy
@given(
    st.one_of(
        st.integers(-(2**80), 2**80).map(str),
        st.floats(allow_nan=False, allow_infinity=False).map(repr),
        st.from_regex(r"-?[1-9][0-9]{0,25}\.[0-9]{1,25}(e-?[0-9]{1,3})?", fullmatch=True),
    )
)
def test_a_parsed_number_is_exact_or_is_kept_as_its_text(text):
    [value] = numbers.loads_leniently(f"[{text}]", str)
    spellings = [str(value), f"{value:.17g}"] if isinstance(value, float) else [str(value)]
    assert Decimal(text) in map(Decimal, spellings)


@pytest.fixture
def pay():
    @Tool.register(effect="side-effect", confirm=False)
    def pay(amount: Decimal | None = None, rate: float = 1, rates: frozenset[float] = frozenset()):
        pay.got.append(amount)

    pay.got = []
    return pay


@pytest.mark.parametrize(
    "arguments",
    [
        {"amount": BIG},
        {"amount": float("nan")},
        {"amount": float("inf")},
        {"rate": 2**53 + 1},
        {"rates": [2**53 + 1]},
    ],
)
async def test_a_hosts_number_that_would_change_is_refused(start, pay, arguments):
    assert code(await User(await start(pay)).invoke("pay", arguments)) == "INPUT_INVALID"
    assert pay.got == []


@pytest.mark.parametrize("number", [str(BIG), LONG])
async def test_a_model_is_asked_to_give_such_a_number_as_a_string(start, pay, server, number):
    tries = (call("pay", '{"amount": %s}' % text) for text in (number, f'"{number}"'))  # noqa: UP031
    server.reply(*(says(None, each) for each in tries), says("Paid."))
    options = {"ai_model": LlmModel(provider="openai", model="m"), "model": None}
    await User(await start(pay, **options, env={"OPENAI_BASE_URL": server.url})).chat("Pay")
    assert "Give it as a string" in server.requests[1].body["messages"][-1]["content"]
    assert pay.got == [Decimal(number)]


async def test_a_number_that_a_tool_returns_keeps_its_digits(start, backend, store):
    Tool.register("python")(lambda: [BIG, Decimal(LONG), float("nan"), 2**63 - 1, 0.1])
    http = Tool(name="http", type="customTool", request={"method": "GET", "url": backend.url})
    backend.reply(
        Raw([f"[{BIG}, {LONG}, NaN, {2**63 - 1}, 0.1]".encode()], 200, "application/json")
    )
    user = User(await start("python", http))
    for tool in ("python", "http"):
        data = (await user.invoke(tool)).data
        assert json.dumps(data).lower() == json.dumps([str(BIG), LONG, "nan", 2**63 - 1, 0.1])


async def test_javascript_is_not_given_an_integer_that_it_would_round(start):
    code_of = {"type": "inlineTool", "code_type": "javascript", "func": "return $n"}
    user = User(
        await start(Tool(name="t", properties=[{"property": "n", "type": "integer"}], **code_of))
    )
    assert (await user.invoke("t", {"n": 2**53 - 1})).data == 2**53 - 1
    assert code(await user.invoke("t", {"n": 2**53 + 1})) == "INPUT_INVALID"


@pytest.mark.parametrize(
    ("language", "func", "integer"),
    [
        ("javascript", "return [context.id, ...await (await fetch($url)).json()]", str),
        ("python", "return [context['id'], *(await fetch(url)).json()]", int),
    ],
)
async def test_inline_code_reads_long_numbers_exactly(start, backend, language, func, integer):
    fields = {"properties": [{"property": "url"}], "allowed_hosts": ["127.0.0.1"]}
    tool = Tool(name="t", type="inlineTool", code_type=language, func=func, **fields)
    backend.reply(Raw([f"[{2**53 + 1}, {LONG}]".encode()], 200, "application/json"))
    user = User(await start(tool), context={"id": 2**53 + 1})
    assert (await user.invoke("t", {"url": backend.url})).data == [*[integer(2**53 + 1)] * 2, LONG]


def described(words):
    amount = {"type": "number", "description": words, "title": words}
    return {"input_schema": {"properties": {"to": {"type": "string"}, "amount": amount}}}


@pytest.mark.parametrize(
    ("before", "after", "stands"),
    [
        ({"description": "Snd."}, {"description": "Send.", "title": "Transfer"}, True),
        (described("Ho much"), described("How much"), True),
        ({"version": 1}, {"version": "1", "timeout": 5}, True),
        ({}, {"version": 1}, False),
        ({"version": 1}, {"version": 2}, False),
        ({}, {"effect": "destructive"}, False),
        ({}, {"input_schema": {"properties": {"to": {}, "amount": {"maximum": 60}}}}, False),
    ],
)
async def test_what_a_new_release_does_to_approvals_that_wait(start, store, before, after, stands):
    old = await start(*Bank(review=True, **before).tools)
    asked = await User(old).invoke("transfer", RENT)
    [held] = (await User(old, "s2", "u2").do("transfer", RENT)).effects

    bank = Bank(review=True, **after)
    new = await start(*bank.tools)
    assert code(await User(new).confirm(asked)) == (None if stands else "CONFIRMATION_STALE")
    assert code(await User(new, "s3", "u2").invoke("transfer", RENT)) == "TOOL_EXECUTION_UNCERTAIN"
    if stands:
        await new.review(held.id, "staff", True)
    else:
        with pytest.raises(AgentRuntimeError, match="can only be declined"):
            await new.review(held.id, "staff", True)
    assert len(bank.received) == stands
