"""A salon's REST API, which `config.yml` turns into an assistant with no Python code.

The API keeps its data in memory, and knows nothing of Onceward. Start it, and then chat from a
second terminal:

    python examples/booking/backend.py
    onceward chat examples/booking/config.yml
"""

import sys
from datetime import date

from aiohttp import web

SERVICES = [
    {"id": "cut", "name": "Haircut", "price": 30},
    {"id": "colour", "name": "Hair colouring", "price": 80},
    {"id": "shave", "name": "Shave", "price": 15},
]
TIMES = ["10:00", "11:30", "15:00"]

Booking = dict[str, str]


class Salon:
    """The salon's bookings, and the routes that read and change them."""

    def __init__(self) -> None:
        self.bookings: dict[str, Booking] = {}  # by the booking's id
        self.answers: dict[str, Booking] = {}  # by idempotency key

    async def services(self, request: web.Request) -> web.Response:
        """List the services and their prices."""
        return web.json_response({"services": SERVICES})

    async def slots(self, request: web.Request) -> web.Response:
        """List the free times of one day."""
        day = date.fromisoformat(request.query["date"])
        times = [] if day.weekday() == 6 else TIMES  # closed on Sundays
        slots = [{"id": f"{day}T{time}", "label": f"{day:%A} {day} at {time}"} for time in times]
        return web.json_response({"slots": [slot for slot in slots if self._is_free(slot["id"])]})

    async def book(self, request: web.Request) -> web.Response:
        """Book a time. A request that repeats an idempotency key gets the first answer again."""
        key, wish = request.headers["Idempotency-Key"], await request.json()
        if key not in self.answers:
            if not self._is_free(wish["slot_id"]):
                return web.json_response({"error": "That time has just been taken."}, status=409)
            name = next(each["name"] for each in SERVICES if each["id"] == wish["service_id"])
            booking = {
                "id": f"b{len(self.answers) + 1}",
                "summary": f"{name}, {wish['slot_id'].replace('T', ' at ')}",
                **wish,
            }
            self.bookings[booking["id"]] = self.answers[key] = booking
        return web.json_response(self.answers[key], status=201)

    async def listed(self, request: web.Request) -> web.Response:
        """List one customer's bookings."""
        mine = [each for each in self.bookings.values() if _is_theirs(each, request)]
        return web.json_response({"bookings": mine})

    async def cancel(self, request: web.Request) -> web.Response:
        """Cancel a booking, if it belongs to the customer."""
        booking = self.bookings.get(request.match_info["id"])
        if not booking or not _is_theirs(booking, request):
            return web.json_response({"error": "There is no such booking."}, status=404)
        del self.bookings[booking["id"]]
        return web.json_response({"cancelled": booking["summary"]})

    def application(self) -> web.Application:
        """Return the aiohttp application that serves the routes."""
        app = web.Application()
        app.router.add_get("/services", self.services)
        app.router.add_get("/slots", self.slots)
        app.router.add_post("/bookings", self.book)
        app.router.add_get("/bookings", self.listed)
        app.router.add_delete("/bookings/{id}", self.cancel)
        return app

    def _is_free(self, slot_id: str) -> bool:
        return all(booking["slot_id"] != slot_id for booking in self.bookings.values())


def _is_theirs(booking: Booking, request: web.Request) -> bool:
    return booking["customer"] == request.query["customer"]


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8001
    web.run_app(Salon().application(), host="127.0.0.1", port=port)
