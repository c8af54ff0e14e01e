"""The app that customers and staff meet in these tests."""

import asyncio
import os
from typing import Annotated

from agenticai_core.designtime.models import LlmModel, MemoryStore
from agenticai_core.runtime.sessions.request_context import Logger
from onceward import (
    Agent,
    App,
    Bound,
    Context,
    Pending,
    Saga,
    SessionSettings,
    Step,
    ToolError,
    tool,
)


@tool(effect="read-only")
async def hours() -> str:
    """Show the opening hours."""
    await Logger("Shop").warning("A line for the log")
    return "9 to 5"


@tool(effect="read-only", internal=True)
def margins() -> int:
    """Show what we earn."""
    return 40


@tool(effect="read-only")
def orders(customer: Annotated[str, Bound("customer")]) -> str:
    """List the customer's orders."""
    return f"The orders of {customer}"


@tool(effect="side-effect", review=True, allow_guests=True, title="this refund")
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}"


@tool(effect="side-effect")
def pay(ctx: Context) -> str:
    """Pay the bill."""
    return f"Paid by {ctx.user_id}"


@tool(effect="side-effect", allow_guests=True)
def ship(order: str) -> Pending:
    """Ship an order."""
    return Pending(order)


@tool(effect="side-effect", allow_guests=True)
def crash(order: str) -> None:
    """Lose the connection."""
    raise ConnectionResetError("password=hunter2")


@tool(effect="side-effect")
def pack(order: str) -> None:
    """Pack an order."""


@tool(effect="side-effect")
def label(order: str) -> None:
    """Print a label."""
    raise ToolError("The printer has no paper.")


@tool(effect="read-only")
async def wait(seconds: float) -> str:
    """Take a while."""
    await asyncio.sleep(seconds)
    return "Waited"


@tool
def note() -> str:
    """Keep a note, with no declared effect."""
    return "Noted"


@tool(effect="read-only", handoff=True)
def person() -> str:
    """Talk to a human."""
    return "One moment."


parcel = Saga("parcel", steps=[Step(pack), Step(label)], description="Send.", allow_guests=True)
TOOLS = [hours, margins, orders, refund, pay, ship, crash, parcel, wait, note, person]
seen = {"scope": "USER_SPECIFIC", "retention_policy": "DAY", "schema_definition": {}}
app = App(
    name="Shop",
    ai_model=LlmModel(
        provider="openai" if "OPENAI_BASE_URL" in os.environ else "offline", model="m"
    ),
    agents=[Agent(name="Clerk", tools=TOOLS)],
    memory_stores=[MemoryStore(name="Seen", technical_name="seen", **seen)],
    session=SessionSettings(lease_ms=1500, host_bindings=["customer"]),
)


def shop(*more):
    """The same tools, for tests that open a runtime themselves."""
    return App(
        name="Shop",
        agents=[Agent(name="Clerk", tools=[*TOOLS, *more])],
        session={"host_bindings": ["customer"]},
    )


async def approve_in(session, tool, options=None, **arguments):
    asked = await session.invoke(tool, arguments, **options or {})
    await session.confirm(asked.confirmation.id)
    return asked.confirmation.id
