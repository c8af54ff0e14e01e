"""Serves one app behind its API key."""

import os
import secrets
import socket
import sys
import threading
from collections.abc import Iterable, Mapping

from starlette.types import ASGIApp

from onceward.ledger.ledger import Ledger
from onceward.runtime.runtime import Runtime
from onceward.server.access.limits import Capacity
from onceward.server.access.logins import Logins
from onceward.server.access.middleware import AuthMiddleware, FixedKey
from onceward.server.access.people import People
from onceward.server.app import Mount, Service
from onceward.server.listening import listen, url_of
from onceward.tools.http.urls import is_loopback


async def serve_runtime(
    runtime: Runtime,
    listener: socket.socket,
    env: Mapping[str, str] = os.environ,
    mounts: Iterable[Mount] = (),
    stop: threading.Event | None = None,
    *,
    has_worker: bool = True,
) -> None:
    """Serve one app on `listener` until SIGTERM, Ctrl-C or `stop`. See `api_key` for the key."""
    url, key = url_of(listener), api_key(listener, env)
    runtime.internal.set_url(url)
    service = Service(runtime, mounts, api_key=key, env=env)
    guarded = Capacity(behind_key(service.app, key, runtime.ledger, service.people), env)

    def end_streams() -> None:
        service.logs.close()
        service.end_streams()

    async with service.running():
        if has_worker:
            runtime.internal.worker.start()
        print(f"Serving {runtime.internal.definition.app_id} at {url}", file=sys.stderr, flush=True)
        await listen(guarded, listener, end_streams, stop)


def api_key(listener: socket.socket, env: Mapping[str, str]) -> str:
    """Return the key that requests need, which is ONCEWARD_API_KEY, or the empty string for none.

    If no key is set and other machines can reach the socket, a key is generated and printed.
    """
    key = env.get("ONCEWARD_API_KEY", "").strip()
    if not key and not is_loopback(listener.getsockname()[0]):
        return generated_key("ONCEWARD_API_KEY", "Other machines can reach this server")
    return key


def generated_key(variable: str, why_needed: str) -> str:
    """Return a new key in place of a variable that is not set, and print it."""
    key = secrets.token_urlsafe(24)
    notice = f"{why_needed}, and {variable} is not set. Use this generated key: {key}"
    print(notice, file=sys.stderr, flush=True)
    return key


def behind_key(app: ASGIApp, key: str, ledger: Ledger, people: People) -> ASGIApp:
    """Wrap an app so that it needs `key`, or a credential of one of `people`.

    With no key, only this machine can use it.
    """
    logins = Logins(ledger.internal.resources.database, key)
    return AuthMiddleware(app, FixedKey(key) if key else None, logins, people)
