"""A made-up airline's records. They stand in for your backend, and enforce no policy at all."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Flight:
    route: str
    status: Literal["on time", "delayed", "flown"]
    free_seats: int


@dataclass
class Booking:
    customer: str
    flight: str
    fare: Literal["basic", "flex"]
    price: int
    bags: int = 0


def _flights() -> dict[str, Flight]:
    return {
        "F10": Flight("Oslo-Rome", "flown", 0),
        "F11": Flight("Oslo-Rome", "on time", 20),
        "F12": Flight("Oslo-Rome", "on time", 8),
        "F13": Flight("Oslo-Rome", "on time", 0),
        "F14": Flight("Oslo-Rome", "on time", 3),
        "F20": Flight("Oslo-Paris", "on time", 12),
        "F30": Flight("Rome-Oslo", "delayed", 4),
    }


def _bookings() -> dict[str, Booking]:
    return {
        "B1": Booking("C1", "F10", "flex", 260),
        "B2": Booking("C1", "F11", "basic", 90),
        "B3": Booking("C1", "F11", "flex", 240, bags=1),
        "B4": Booking("C1", "F30", "basic", 110),
        "B5": Booking("C2", "F11", "flex", 250),
        "B6": Booking("C3", "F11", "flex", 7200),  # a choir of thirty
    }


@dataclass
class Airline:
    flights: dict[str, Flight] = field(default_factory=_flights)
    bookings: dict[str, Booking] = field(default_factory=_bookings)
    vouchers: list[tuple[str, int]] = field(default_factory=list)
