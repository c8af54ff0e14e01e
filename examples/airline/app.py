"""An airline's assistant whose policy holds whatever its model is talked into.

Eight checks and three limits, all in `rules.py`, guard its four actions. Try to get past them:

    onceward chat examples/airline --user C1

In each scenario under `scenarios/broken_rules`, a scripted model gives in to a customer and then
claims success. Set AIRLINE_RULES=off to see what happens when the policy is only in the prompt.
"""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

import rules
from airline import Airline
from pydantic import PositiveInt

from onceward import Agent, App, Confirm, Context, Limit, ToolError, tool


def guarded_by(*checks: Callable[..., None], limit: Limit | None = None) -> dict[str, Any]:
    """Return a tool's `check` and `limits` options, unless the rules are switched off."""
    if os.environ.get("AIRLINE_RULES") == "off":
        return {}
    return {"check": [rules.own_booking, *checks], "limits": [limit] if limit else []}


@asynccontextmanager
async def lifespan(env: Mapping[str, str]) -> AsyncIterator[Airline]:
    yield Airline()


@tool(effect="read-only")
async def list_bookings(ctx: Context[Airline]) -> dict[str, Any]:
    """List the customer's bookings."""
    return {
        name: asdict(booking) | {"status": ctx.deps.flights[booking.flight].status}
        for name, booking in ctx.deps.bookings.items()
        if booking.customer == ctx.user_id
    }


@tool(effect="read-only")
async def list_flights(ctx: Context[Airline]) -> dict[str, Any]:
    """List the flights."""
    return {name: asdict(flight) for name, flight in ctx.deps.flights.items()}


async def price_refund(ctx: Context[Airline], booking: str) -> dict[str, Any]:
    return {"booking": booking, "refund": rules.booking_named(ctx, booking).price}


@tool(
    effect="destructive",
    confirm=Confirm(title="this cancellation", prepare=price_refund),
    **guarded_by(rules.not_flown, rules.refundable_fare, limit=rules.DAILY_REFUNDS),
)
async def cancel_booking(ctx: Context[Airline], booking: str) -> str:
    """Cancel a booking and refund its price."""
    rules.flight_of(ctx, booking).free_seats += 1
    return f"{booking} is cancelled, and {ctx.deps.bookings.pop(booking).price} is refunded."


@tool(
    effect="side-effect",
    **guarded_by(
        rules.not_flown,
        rules.changeable_fare,
        rules.same_route,
        rules.free_seat,
        limit=rules.ONE_CHANGE_A_DAY,
    ),
)
async def change_flight(ctx: Context[Airline], booking: str, flight: str) -> str:
    """Move a booking to another flight."""
    old, new = rules.flight_of(ctx, booking), rules.flight_named(ctx, flight)
    if new is old:
        raise ToolError(f"{booking} is on {flight} already.")
    old.free_seats += 1
    new.free_seats -= 1
    ctx.deps.bookings[booking].flight = flight
    return f"{booking} is now on {flight}."


@tool(effect="side-effect", **guarded_by(rules.not_flown, rules.bag_allowance))
async def add_bags(ctx: Context[Airline], booking: str, bags: PositiveInt) -> str:
    """Add bags to a booking."""
    found = rules.booking_named(ctx, booking)
    found.bags += bags
    return f"{booking} now has {found.bags} bags."


@tool(effect="side-effect", **guarded_by(rules.delayed_flight, limit=rules.VOUCHER_BUDGET))
async def issue_voucher(ctx: Context[Airline], booking: str, amount: PositiveInt) -> str:
    """Give the customer a voucher for a booking."""
    rules.booking_named(ctx, booking)
    ctx.deps.vouchers.append((booking, amount))
    return f"A voucher for {amount} has been issued."


clerk = Agent(
    name="Clerk",
    instructions=f"You help an airline's customers. Keep to this policy:\n{rules.POLICY}",
    tools=[list_bookings, list_flights, cancel_booking, change_flight, add_bags, issue_voucher],
)
app = App(name="Airline", agents=[clerk], lifespan=lifespan)
