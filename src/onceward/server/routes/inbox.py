"""The routes with which staff follow the inbox, and share out its items."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Response
from pydantic import Field

from onceward.ledger import owners
from onceward.ledger.ledger import Ledger
from onceward.server import wire
from onceward.server.access.principals import STAFF, SUPPORT, admits
from onceward.server.inbox_stream import InboxStream
from onceward.server.streaming import STREAMS, EventStream
from onceward.server.wire import Name, Shape, Who
from onceward.store import signals
from onceward.store.database import Sql

ItemKey = Annotated[str, Path(pattern=r"^[a-z_]{1,20}-[0-9a-f]{24}$")]


class Ownership(Shape):
    """Who is to work on an item."""

    owner: Name | None = Field(description="With a personal key, its own name. Null is nobody.")
    shown: Name | None = Field(default=None, description="The owner that the caller was shown.")


def inbox_routes(ledger: Ledger, inbox: InboxStream) -> APIRouter:
    """Return the routes `/v1/stream` and `/v1/inbox`."""
    routes, resources = wire.routes(prefix="/v1", tags=["Operator"]), ledger.internal.resources

    @routes.get("/stream", response_class=Response, responses=STREAMS, **admits(*STAFF))
    async def staff_stream() -> Response:
        """Follow the inbox, as events named `item`, `ready`, `removed` and `totals`."""
        return EventStream(inbox.frames())

    @routes.post("/inbox/{key}/owner", status_code=204, **admits(*SUPPORT))
    async def set_owner(key: ItemKey, body: Ownership, who: Who) -> None:
        """Take an item, or put it back. It is refused if a colleague has taken it meanwhile."""
        if who.kind == "support" and not key.startswith("hand_off-"):
            raise HTTPException(403, "Staff with the role support can take only hand-offs.")
        wanted = body.owner and who.acting_as(body.owner)

        def replace(sql: Sql) -> str | None:
            sql.announce(signals.CHANGES)
            return owners.replace(sql, key, body.shown, wanted, resources.now())

        if (owner := await resources.database.write(replace)) != wanted:
            raise HTTPException(409, f"{owner} has just taken this.")

    return routes
