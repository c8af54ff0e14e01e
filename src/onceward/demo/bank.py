"""A banking assistant. Its tools reach the bank's `Books` as `ctx.deps`."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from onceward import Agent, App, Choose, Confirm, Context, Review, ToolError, tool
from onceward.demo.books import Books, InsufficientFunds

Dollars = Annotated[
    Decimal, Field(gt=0, le=1_000_000, decimal_places=2), WithJsonSchema({"type": "number"})
]


@tool(effect="read-only", trigger_hints=["how much do I have"])
def show_balances(ctx: Context[Books]) -> dict[str, str]:
    """Show the balance of each account."""
    return {account: _dollars(cents) for account, cents in ctx.deps.balances().items()}


@tool(effect="read-only", trigger_hints=["recent transactions", "history"])
def show_statement(
    ctx: Context[Books], account: Literal["checking", "savings"] = "checking"
) -> list[dict[str, str]]:
    """Show a statement of the latest ten entries."""
    entries = ctx.deps.entries(account, 10)
    return [{"day": day, "memo": memo, "amount": _dollars(cents)} for day, memo, cents in entries]


@tool(effect="read-only", internal=True)
def saved_payees(ctx: Context[Books]) -> list[dict[str, int | str]]:
    return [{"id": number, "name": name} for number, name in ctx.deps.payees().items()]


@tool(
    effect="side-effect",
    confirm=Confirm(title="this transfer"),
    idempotent=True,
    review=Review.above("amount", 1000),
    trigger_hints=["send money", "pay a bill"],
)
def transfer_money(
    ctx: Context[Books],
    amount: Dollars,
    payee_id: Annotated[int, Choose(saved_payees, id="id", label="name", match="payee")],
    payee: str = "",
) -> dict[str, str]:
    """Transfer money from checking to a saved payee.

    Args:
        amount: in dollars
        payee: who to pay, if the user has said
    """
    return _pay(ctx, amount, payee_id)


@tool(
    effect="side-effect",
    confirm=Confirm(title="this scheduled payment"),
    idempotent=True,
    review=Review.above("amount", 1000),
    run_at="when",
    trigger_hints=["schedule a transfer", "schedule it", "later", "tomorrow", "next week"],
)
def schedule_payment(
    ctx: Context[Books],
    amount: Dollars,
    when: Annotated[datetime, WithJsonSchema({"type": "string"})],
    payee_id: Annotated[int, Choose(saved_payees, id="id", label="name", match="payee")],
    payee: str = "",
) -> dict[str, str]:
    """Schedule a payment for a future date and time.

    Args:
        amount: in dollars
        when: a date and time, as YYYY-MM-DD HH:MM
        payee: who to pay, if the user has said
    """
    return _pay(ctx, amount, payee_id)


def create_app() -> App:
    teller = Agent(
        name="Teller",
        instructions="You are a bank's assistant. Answer briefly, in plain text.",
        tools=[show_balances, show_statement, transfer_money, schedule_payment],
    )
    return App(name="Demo Bank", agents=[teller])


def _pay(ctx: Context[Books], amount: Decimal, payee_id: int) -> dict[str, str]:
    name, cents = ctx.deps.payees()[payee_id], int(amount * 100)
    try:
        balance = ctx.deps.withdraw(ctx.idempotency_key or "", "checking", f"To {name}", cents)
    except InsufficientFunds:
        raise ToolError(f"Checking holds less than {_dollars(cents)}.") from None
    return {"sent": _dollars(cents), "to": name, "checking_balance": _dollars(balance)}


def _dollars(cents: int) -> str:
    return f"{'-' * (cents < 0)}${abs(cents) / 100:,.2f}"
