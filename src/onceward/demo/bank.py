"""A banking assistant. Its tools reach the `Books` that is given as the runtime's `deps`."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from agenticai_core.runtime.sessions.request_context import RequestContext
from onceward.app.agent import Agent
from onceward.app.app import App
from onceward.app.prompt import Prompt
from onceward.app.tool import Tool
from onceward.demo.books import Books, InsufficientFunds
from onceward.errors import ToolError

Dollars = Annotated[
    Decimal, Field(gt=0, le=1_000_000, decimal_places=2), WithJsonSchema({"type": "number"})
]


@Tool.register(effect="read-only", trigger_hints=["how much do I have"])
def show_balances() -> dict[str, str]:
    """Show the balance of each account."""
    return {account: _dollars(cents) for account, cents in _ledger().balances().items()}


@Tool.register(effect="read-only", trigger_hints=["recent transactions", "history"])
def show_statement(account: Literal["checking", "savings"] = "checking") -> list[dict[str, str]]:
    """Show a statement of the latest ten entries."""
    entries = _ledger().entries(account, 10)
    return [{"day": day, "memo": memo, "amount": _dollars(cents)} for day, memo, cents in entries]


@Tool.register(effect="read-only", internal=True)
def saved_payees() -> list[dict[str, int | str]]:
    return [{"id": number, "name": name} for number, name in _ledger().payees().items()]


@Tool.register(
    title="this transfer",
    effect="side-effect",
    idempotent=True,
    trigger_hints=["send money", "pay a bill"],
    depends_on=[
        {
            "tool": "saved_payees",
            "select": {
                "id_path": "$.id",
                "label_path": "$.name",
                "match": {"input_path": "$.payee", "item_path": "$.name"},
            },
            "map": {"payee_id": "$.id"},
        }
    ],
)
def transfer_money(amount: Dollars, payee_id: int, payee: str = "") -> dict[str, str]:
    """Transfer money from checking to a saved payee.

    Args:
        amount: in dollars
        payee: who to pay, if the user has said
    """
    key, name = RequestContext().idempotency_key or "", _ledger().payees()[payee_id]
    cents = int(amount * 100)
    try:
        balance = _ledger().withdraw(key, "checking", f"To {name}", cents)
    except InsufficientFunds:
        raise ToolError(f"Checking holds less than {_dollars(cents)}.") from None
    return {"sent": _dollars(cents), "to": name, "checking_balance": _dollars(balance)}


def create_app() -> App:
    prompt = Prompt(system="You are a bank's assistant. Answer briefly, in plain text.")
    teller = Agent(
        name="Teller", prompt=prompt, tools=[show_balances, show_statement, transfer_money]
    )
    return App(name="Demo Bank", agents=[teller])


def _ledger() -> Books:
    ledger: Books = RequestContext().deps
    return ledger


def _dollars(cents: int) -> str:
    return f"{'-' * (cents < 0)}${abs(cents) / 100:,.2f}"
