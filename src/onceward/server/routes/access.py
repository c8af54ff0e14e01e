"""The routes that give out credentials: tokens for users and guests, and keys for staff."""

import secrets
from collections.abc import Callable
from datetime import datetime
from ipaddress import ip_network
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field, StrictInt

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, dumps
from onceward.guards.guests import GUEST_PREFIX
from onceward.runtime.staff_directory import Role
from onceward.server import wire
from onceward.server.access.middleware import GUESTS
from onceward.server.access.people import People, unauthorized
from onceward.server.access.principals import ADMINS, CUSTOMERS, STAFF, Kind, admits
from onceward.server.wire import Name, NameInPath, Shape, Who

MAX_TTL_SECONDS = 30 * 86_400
GUEST_TTL_SECONDS = 86_400
MAX_BINDINGS = 2048
"""The most characters of a token's bindings as JSON. A token must fit in a header."""


class NewToken(Shape):
    """Whom a token is to stand for."""

    user_id: Name
    ttl_seconds: Annotated[StrictInt, Field(ge=1, le=MAX_TTL_SECONDS)] = 3600
    bindings: Json = Field(
        default={}, description="Values for bound inputs. The user can read them."
    )


class Token(Shape):
    """A Bearer token for one user's browser or device."""

    token: str
    expires_at: datetime
    user_id: str


class NewMember(Shape):
    """A member of staff."""

    name: Name
    role: Role
    user_id: Name | None = Field(default=None, description="Their id as a customer, if any.")


class Me(Shape):
    """Whom a credential stands for. For staff, `kind` is their role."""

    kind: Kind
    name: str | None
    user_id: str | None


def access_routes(people: People, check_bindings: Callable[[Json], None]) -> APIRouter:
    """Return the routes for tokens, guests and staff."""
    routes = wire.routes(tags=["Access"])

    async def token_for(user_id: str, seconds: int, bindings: Json) -> Token:
        token, expires_at = await people.tokens.issue(user_id, seconds, bindings)
        return Token(token=token, expires_at=as_datetime(expires_at * 1000), user_id=user_id)

    @routes.post("/v1/tokens", **admits())
    async def create_token(body: NewToken) -> Token:
        """Make a token with which one user can reach their own sessions and actions."""
        check_bindings(body.bindings)
        if len(dumps(body.bindings)) > MAX_BINDINGS:
            raise HTTPException(400, f"bindings can be {MAX_BINDINGS:,} characters at most.")
        return await token_for(body.user_id, body.ttl_seconds, body.bindings)

    @routes.post(GUESTS, **admits("anonymous", "guest"))
    async def create_guest(request: Request, who: Who) -> Token:
        """Make a new guest. With a guest's token, renew that token."""
        if not people.settings.has_guests:
            message = "This app admits no guests. ONCEWARD_GUESTS switches them on."
            raise unauthorized(message) if who.kind == "anonymous" else HTTPException(403, message)
        if who.user_id:
            return await token_for(who.user_id, GUEST_TTL_SECONDS, who.bindings)
        most, counter = people.settings.guests_per_hour, f"guests:{_network_of(request)}"
        if who.kind == "anonymous" and not await people.rates.allow(counter, most, 3_600_000):
            message = f"This address has reached the limit of {most} new guests in an hour."
            raise HTTPException(429, message, {"retry-after": "600"})
        return await token_for(GUEST_PREFIX + secrets.token_hex(12), GUEST_TTL_SECONDS, {})

    @routes.get("/v1/me", **admits(*CUSTOMERS, *STAFF))
    async def me(who: Who) -> Me:
        """Find out whom the request's credential stands for."""
        return Me(kind=who.kind, name=who.name, user_id=who.user_id)

    @routes.post("/v1/staff", **admits(*ADMINS))
    async def add_staff(body: NewMember, who: Who) -> Json:
        """Add a member of staff. This response is the only place where their `key` is shown."""
        return await people.staff.add(body.name, body.role, body.user_id, who.name)

    @routes.get("/v1/staff", **admits(*ADMINS))
    async def list_staff() -> list[Json]:
        """List the members of staff."""
        return [each.to_dict() for each in await people.staff.members()]

    @routes.delete("/v1/staff/{member:path}", status_code=204, **admits(*ADMINS))
    async def revoke_staff(member: NameInPath, who: Who) -> None:
        """Revoke the key of the member with this id or name, and with it their cookies."""
        if not await people.staff.revoke(member, who.name):
            raise HTTPException(404, "There is no such member of staff.")

    return routes


def _network_of(request: Request) -> str:
    """Return the client's address. For IPv6 that is its /64, all of which one client can have."""
    host = request.client.host if request.client else ""
    try:
        return host if "." in host else str(ip_network((host, 64), strict=False))
    except ValueError:
        return host
