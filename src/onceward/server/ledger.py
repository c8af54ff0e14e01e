"""Serves a ledger that has no app: the console's inbox, and the routes for operators."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from fastapi import FastAPI, Response

from onceward.ledger.ledger import Ledger
from onceward.server import wire
from onceward.server.app import site
from onceward.server.metrics import Metrics
from onceward.server.routes.console import console_routes
from onceward.server.routes.effects import effect_routes
from onceward.server.serve import api_key, behind_key, listen, url_of
from onceward.server.wire import NameInPath

Mount = Callable[[FastAPI, Ledger], AbstractAsyncContextManager[Any]]
"""Adds another protocol's routes, which work for as long as the returned context is open."""


def ledger_site(ledger: Ledger) -> FastAPI:
    """Return the ASGI application for a ledger. It checks no key: see `behind_key`."""
    routes, name = wire.routes(tags=["Operator"]), ledger.internal.resources.app_id

    @routes.delete("/v1/users/{user_id:path}", status_code=204)
    async def erase_user(user_id: NameInPath) -> None:
        """Delete all of a user's stored data. This is refused while they have an open effect."""
        await ledger.erase_user(user_id)

    routes.get("/metrics", response_class=Response)(Metrics(ledger).page)
    console = console_routes(is_platform=False, ledger_name=name)
    return site(name, ledger.internal.check_database, effect_routes(ledger), routes, console)


async def serve_ledger(
    ledger: Ledger,
    listener: socket.socket,
    env: Mapping[str, str] = os.environ,
    mounts: Iterable[Mount] = (),
    stop: threading.Event | None = None,
) -> None:
    """Serve a ledger on `listener` until SIGTERM, Ctrl-C or `stop`. See `api_key` for the key."""
    app = ledger_site(ledger)
    guarded = behind_key(app, api_key(listener, env), env)
    async with AsyncExitStack() as stack:
        for mount in mounts:
            await stack.enter_async_context(mount(app, ledger))
        print(f"Serving {app.title} at {url_of(listener)}", file=sys.stderr, flush=True)
        await listen(guarded, listener, stop=stop)
