"""A salon's REST API, kept in memory. Run it, then `onceward chat config.yml`."""

import sys
from datetime import date

from aiohttp import web

SERVICES = [
    {"id": "cut", "name": "Haircut", "price": 30},
    {"id": "colour", "name": "Hair colouring", "price": 80},
    {"id": "shave", "name": "Shave", "price": 15},
]
TIMES = ["10:00", "11:30", "15:00"]


class Salon:
    def __init__(self):
        self.bookings = {}
        self.answers = {}  # by idempotency key

    async def services(self, request):
        return web.json_response({"services": SERVICES})

    async def slots(self, request):
        day = date.fromisoformat(request.query["date"])
        times = [] if day.weekday() == 6 else TIMES  # closed on Sundays
        slots = [{"id": f"{day}T{time}", "label": f"{day:%A} {day} at {time}"} for time in times]
        return web.json_response({"slots": [slot for slot in slots if self._is_free(slot["id"])]})

    async def book(self, request):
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

    async def listed(self, request):
        mine = [each for each in self.bookings.values() if _is_theirs(each, request)]
        return web.json_response({"bookings": mine})

    async def cancel(self, request):
        booking = self.bookings.get(request.match_info["id"])
        if not booking or not _is_theirs(booking, request):
            return web.json_response({"error": "There is no such booking."}, status=404)
        del self.bookings[booking["id"]]
        return web.json_response({"cancelled": booking["summary"]})

    def application(self):
        app = web.Application()
        app.router.add_get("/services", self.services)
        app.router.add_get("/slots", self.slots)
        app.router.add_post("/bookings", self.book)
        app.router.add_get("/bookings", self.listed)
        app.router.add_delete("/bookings/{id}", self.cancel)
        return app

    def _is_free(self, slot_id):
        return all(booking["slot_id"] != slot_id for booking in self.bookings.values())


def _is_theirs(booking, request):
    return booking["customer"] == request.query["customer"]


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8001
    web.run_app(Salon().application(), host="127.0.0.1", port=port)
