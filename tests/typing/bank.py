"""A whole program in the typed interface. It is run, and checked by mypy and pyright."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, assert_type

from pydantic import BaseModel

from onceward import (
    Agent,
    App,
    Bound,
    Choose,
    Confirm,
    Context,
    HttpTool,
    Idempotent,
    Model,
    Result,
    Review,
    Status,
    ToolError,
    tool,
)
from onceward.testing import ScriptedModel, call, context


class Payee(BaseModel):
    id: int
    name: str


class Receipt(BaseModel):
    customer_id: int
    payee_id: int
    amount: Decimal


@dataclass
class Bank:
    paid: list[Receipt] = field(default_factory=list[Receipt])

    @tool(effect="read-only")
    def count(self, above: int = 0) -> int:
        """Count the payments."""
        return sum(each.amount > above for each in self.paid)


@tool(effect="read-only", binds={"customer": "id"})
def identify(ctx: Context[Bank]) -> dict[str, int]:
    return {"id": len(ctx.user_id or "")}


@tool(effect="read-only", internal=True)
async def saved_payees(ctx: Context[Bank]) -> list[Payee]:
    return [Payee(id=1, name="Landlord"), Payee(id=2, name="Gym")]


def quote(ctx: Context[Bank], amount: Decimal) -> dict[str, Decimal]:
    return {"amount": amount, "fee": Decimal(1)}


@tool(
    effect="side-effect",
    confirm=Confirm(title="this transfer", prepare=quote, expires=timedelta(minutes=5)),
    review=Review.above("amount", 500),
)
async def transfer(
    ctx: Context[Bank],
    amount: Decimal,
    customer_id: Annotated[int, Bound("customer")],
    payee_id: Annotated[int, Choose(saved_payees, id="id", label="name")],
) -> Receipt:
    if amount <= 0:
        raise ToolError("The amount must be above zero.")
    ctx.deps.paid.append(Receipt(customer_id=customer_id, payee_id=payee_id, amount=amount))
    return ctx.deps.paid[-1]


bank = Bank()
close = HttpTool(
    "close",
    method="DELETE",
    url="https://bank.example/account",
    effect="destructive",
    idempotent=Idempotent(timedelta(hours=24)),
)
teller = Agent(
    name="Teller", instructions="You work at a bank.", tools=[identify, transfer, bank.count, close]
)
app = App(name="Bank", model="openai:gpt-5.4-mini", agents=[teller])
careful = Model("openai:gpt-5.4", timeout=timedelta(seconds=20), settings={"temperature": 0})


async def main() -> None:
    script = ScriptedModel(call("identify"), call("transfer", amount=900), "It awaits review.")
    async with app.open(database="sqlite:///bank.db", deps=bank, model=script) as runtime:
        session = runtime.session("s1", user_id="u1")
        result = await session.chat("Pay my landlord 900")
        if result.selection:
            result = await session.select(result.selection.id, result.selection.options[0].id)
        if result.status == "needs_confirmation" and result.confirmation:
            print(result.message, result.confirmation.preview)
            result = await session.confirm(result.confirmation.id)
        assert result.status is Status.COMPLETED
        for held in await runtime.effects("awaiting_review"):
            print((await runtime.review(held.id, "staff", True)).data)
    assert_type(await transfer(context(deps=Bank()), Decimal(1), 1, 1), Receipt)


asyncio.run(main())
assert_type(bank.count(above=1), int)

with app.open_sync(database="sqlite:///bank.db", model=ScriptedModel("Hello.")) as blocking:
    print(assert_type(blocking.session("s2", user_id="u2").chat("Hello"), Result).message)
    print([effect.state.value for effect in blocking.effects()])
