"""The app that the screens are tried on. Each payment that is sent adds a line to `sent.txt`."""

import asyncio
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

from pydantic import Field

from onceward import Agent, App, Choose, Confirm, Review, ToolError, tool


@tool(effect="side-effect", review=Review.above("amount", 1000), allow_guests=True)
async def send_money(to: str, amount: Annotated[int, Field(gt=0)]):
    """Pay somebody."""
    if to == "Nobody":
        raise ToolError("That account is closed.")
    with Path("sent.txt").open("a") as sent:
        sent.write(f"{to}\n")
    if to == "Lost":
        raise ConnectionError
    await asyncio.sleep(5 if to == "Slow" else 0)
    return {"receipt": f"R-{to}"}


@tool(effect="side-effect", run_at="when")
def standing_order(when: datetime, account: int):
    """Schedule a standing order."""


@tool(effect="side-effect", confirm=Confirm(expires=timedelta(seconds=3)))
def hold_seat():
    """Reserve a seat."""
    return "Seat 4 is yours."


@tool(effect="read-only", internal=True)
def free_slots():
    return [{"id": at} for at in ("09:00", "10:00", "11:00") if not Path(f"taken {at}").exists()]


@tool(effect="side-effect")
def book_slot(name: str, slot: Annotated[str, Choose(free_slots, id="id", label="id")]):
    """Book an appointment."""
    if Path(f"taken {slot}").exists():
        raise ToolError(f"{slot} has just been taken.")
    return "Booked."


@tool(effect="read-only", allow_guests=True)
async def think_long():
    """Ponder."""
    await asyncio.sleep(60)


@tool(effect="read-only", handoff=True)
def call_person():
    """Talk to a human."""


app = App(
    name="Desk",
    model="offline",
    agents=[
        Agent(
            name="Clerk",
            tools=[send_money, standing_order, hold_seat, book_slot, think_long, call_person],
        )
    ],
    session={"lease_ms": 1500},
)
