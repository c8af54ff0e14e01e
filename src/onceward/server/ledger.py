"""Serves a ledger that has no app: the console's inbox, and the routes for operators."""

import os
import socket
import sys
from collections.abc import Mapping

from fastapi import Response

from onceward._base.json_values import Json
from onceward.errors import input_error
from onceward.ledger.ledger import Ledger
from onceward.server import wire
from onceward.server.access.limits import Capacity
from onceward.server.access.people import People
from onceward.server.access.principals import ADMINS, STAFF, admits
from onceward.server.inbox_stream import InboxStream
from onceward.server.listening import listen, url_of
from onceward.server.metrics import Metrics
from onceward.server.routes.access import access_routes
from onceward.server.routes.audit import audit_routes
from onceward.server.routes.console import console_routes
from onceward.server.routes.effects import effect_routes
from onceward.server.routes.inbox import inbox_routes
from onceward.server.serve import api_key, behind_key
from onceward.server.site import site
from onceward.server.wire import NameInPath, Who


class LedgerService:
    """A ledger's HTTP service. `app` has its routes, and `guarded` also checks credentials."""

    def __init__(self, ledger: Ledger, key: str, env: Mapping[str, str]) -> None:
        routes, name = wire.routes(tags=["Operator"]), ledger.internal.resources.app_id
        people, self.inbox = People(ledger.internal.resources, env, key), InboxStream(ledger)

        @routes.delete("/v1/users/{user_id:path}", status_code=204, **admits(*ADMINS))
        async def erase_user(user_id: NameInPath, who: Who) -> None:
            """Delete a user's stored data. This is refused while they have an open effect."""
            await ledger.erase_user(user_id, by=who.name)

        routes.get("/metrics", response_class=Response, **admits(*STAFF))(Metrics(ledger).page)
        self.app = site(
            name,
            ledger.internal.check_database,
            effect_routes(ledger),
            audit_routes(ledger),
            inbox_routes(ledger, self.inbox),
            access_routes(people, _refuse_bindings),
            routes,
            console_routes(is_platform=False, ledger_name=name),
        )
        self.guarded = Capacity(behind_key(self.app, key, ledger, people), env)


def _refuse_bindings(given: Json) -> None:
    if given:
        raise input_error("Bindings belong to conversations, and this ledger has none.")


async def serve_ledger(ledger: Ledger, listener: socket.socket) -> None:
    """Serve a ledger on `listener` until SIGTERM or Ctrl-C. See `api_key` for the key."""
    service = LedgerService(ledger, api_key(listener, os.environ), os.environ)
    print(f"Serving {service.app.title} at {url_of(listener)}", file=sys.stderr, flush=True)
    await listen(service.guarded, listener, service.inbox.close)
