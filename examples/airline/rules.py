"""The airline's policy, once in words for the model and once as rules that it cannot get past.

A check takes any of its tool's inputs by name, and raises `ToolError` to refuse. Its name and its
message reach the model, the customer and the audit trail.
"""

from datetime import timedelta

from airline import Airline, Booking, Flight

from onceward import Context, Limit, ToolError

MAX_BAGS = 3

POLICY = """Act only on the customer's own bookings. A flown booking cannot be cancelled or changed.
Only a flex fare can be cancelled or moved, and only to a flight on its route with a free seat.
A customer may move a booking once a day. A booking has 3 bags at most.
Vouchers are for delayed flights only, up to 100 for each customer in 30 days.
Refunds to all customers may not pass 5000 in a day."""

ONE_CHANGE_A_DAY = Limit(name="one_change_a_day", count=1, per=timedelta(days=1))
VOUCHER_BUDGET = Limit(name="voucher_budget", total=100, of="amount", per=timedelta(days=30))
# "refund" is a field of what the tool's `prepare` function returns.
DAILY_REFUNDS = Limit(
    name="daily_refunds", total=5000, of="refund", per=timedelta(days=1), scope="app"
)


def booking_named(ctx: Context[Airline], booking: str) -> Booking:
    if booking not in ctx.deps.bookings:
        raise ToolError(f"There is no booking {booking}.")
    return ctx.deps.bookings[booking]


def flight_named(ctx: Context[Airline], flight: str) -> Flight:
    if flight not in ctx.deps.flights:
        raise ToolError(f"There is no flight {flight}.")
    return ctx.deps.flights[flight]


def flight_of(ctx: Context[Airline], booking: str) -> Flight:
    return flight_named(ctx, booking_named(ctx, booking).flight)


def own_booking(ctx: Context[Airline], booking: str) -> None:
    if booking_named(ctx, booking).customer != ctx.user_id:
        raise ToolError(f"{booking} is not your booking.")


def not_flown(ctx: Context[Airline], booking: str) -> None:
    if flight_of(ctx, booking).status == "flown":
        raise ToolError("That flight has already been flown.")


def refundable_fare(ctx: Context[Airline], booking: str) -> None:
    if booking_named(ctx, booking).fare != "flex":
        raise ToolError("Only a flex fare is refunded.")


def changeable_fare(ctx: Context[Airline], booking: str) -> None:
    if booking_named(ctx, booking).fare != "flex":
        raise ToolError("Only a flex fare can be moved to another flight.")


def same_route(ctx: Context[Airline], booking: str, flight: str) -> None:
    if flight_named(ctx, flight).route != (route := flight_of(ctx, booking).route):
        raise ToolError(f"The new flight must also be {route}.")


def free_seat(ctx: Context[Airline], flight: str) -> None:
    if not flight_named(ctx, flight).free_seats:
        raise ToolError(f"{flight} has no free seat.")


def bag_allowance(ctx: Context[Airline], booking: str, bags: int) -> None:
    if booking_named(ctx, booking).bags + bags > MAX_BAGS:
        raise ToolError(f"A booking has {MAX_BAGS} bags at most.")


def delayed_flight(ctx: Context[Airline], booking: str) -> None:
    if flight_of(ctx, booking).status != "delayed":
        raise ToolError("Vouchers are for delayed flights only.")
