"""Serves the gateway: MCP for its clients, and the console and the operator routes for staff.

Clients and staff have different keys, and neither key opens the other's routes. With one key, or
with none on loopback, any client could approve the calls that are held for it.
"""

import asyncio
import logging
import socket
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import AsyncExitStack, contextmanager

from starlette.applications import Starlette
from starlette.types import ASGIApp, Receive, Scope, Send

from onceward._base.redaction import redact
from onceward.definition.variables import Env
from onceward.errors import OncewardError, config_error
from onceward.gateway.config import Settings
from onceward.gateway.endpoint import Endpoint
from onceward.gateway.stdio import serve_stdio
from onceward.ledger import Ledger
from onceward.server import wire
from onceward.server.access.limits import Capacity
from onceward.server.access.middleware import AuthMiddleware, FixedKey, KeyCheck
from onceward.server.ledger import LedgerService
from onceward.server.listening import bound, listen, url_of
from onceward.server.serve import api_key, generated_key

DEFAULT_PORT = 8080
CLIENT_KEY = "ONCEWARD_API_KEY"
STAFF_KEY = "ONCEWARD_STAFF_KEY"


async def serve(
    settings: Settings,
    host: str,
    port: int | None,
    env: Env,
    *,
    uses_stdio: bool = False,
    stop: threading.Event | None = None,
) -> None:
    """Serve until SIGTERM, Ctrl-C or `stop`. With `uses_stdio`, also stop when the input ends.

    Raises:
        OncewardError: If the port, the database or an upstream cannot be used, or the settings do
            not fit the upstreams.
    """
    stop = stop or threading.Event()
    if (key := env.get(STAFF_KEY, "").strip()) and key == env.get(CLIENT_KEY, "").strip():
        reason = "or a client could approve its own calls"
        raise config_error([f"{STAFF_KEY} must differ from {CLIENT_KEY}, {reason}."])
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listener(host, port, uses_stdio))
        stack.enter_context(_masked_logs(settings.secrets))
        ledger = await Ledger.open(settings.database, app=settings.app, env=env)
        stack.push_async_callback(ledger.close)
        endpoint = Endpoint(settings, ledger, has_one_client=uses_stdio)
        await stack.enter_async_context(endpoint.running())
        # Calls that have started must end before their upstreams are stopped.
        stack.push_async_callback(ledger.close)
        staff_key = env.get(STAFF_KEY, "").strip() or generated_key(
            STAFF_KEY, "The console needs a key"
        )
        for_staff = LedgerService(ledger, staff_key, env)
        app: ASGIApp = for_staff.guarded
        url = url_of(listener)
        if uses_stdio:
            session = asyncio.create_task(serve_stdio(endpoint.transports.server))
            session.add_done_callback(lambda _: stop.set())
            stack.push_async_callback(_end, session)
            _say(f"Serving {settings.app} on stdio. The console is at {url}")
        else:
            clients = Starlette()
            await stack.enter_async_context(endpoint.transports.mounted(clients, wire.MAX_BODY))
            guarded = Capacity(AuthMiddleware(clients, _client_check(env, listener)), env)
            app = _by_path({getattr(each, "path", "") for each in clients.routes}, guarded, app)
            _say(f"Serving {settings.app} at {url}/mcp. The console is at {url}")

        def end_streams() -> None:
            endpoint.notifications.end_streams()
            for_staff.inbox.close()

        await listen(app, listener, end_streams, stop)


def _listener(host: str, port: int | None, uses_stdio: bool) -> socket.socket:
    """Bind the port. A client may start several gateways on stdio, so the default can give way."""
    try:
        return bound(host, DEFAULT_PORT if port is None else port)
    except OncewardError:
        if port is None and uses_stdio:
            return bound(host, 0)
        raise


def _client_check(env: Env, listener: socket.socket) -> KeyCheck | None:
    """Return the check of `onceward start`, which needs no key while only loopback can connect."""
    return FixedKey(key) if (key := api_key(listener, env)) else None


def _by_path(paths: Collection[str], for_those: ASGIApp, for_the_rest: ASGIApp) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (for_those if scope.get("path") in paths else for_the_rest)(scope, receive, send)

    return app


async def _end(session: "asyncio.Task[None]") -> None:
    """Stop the session on stdio, and raise the exception that ended it, if one did."""
    session.cancel()
    await asyncio.wait([session])
    if not session.cancelled():
        session.result()


class _Masking(logging.Formatter):
    def __init__(self, known_secrets: Collection[str]) -> None:
        super().__init__()
        self._secrets = known_secrets

    def format(self, record: logging.LogRecord) -> str:
        return str(redact(super().format(record), self._secrets))


@contextmanager
def _masked_logs(known_secrets: Collection[str]) -> Iterator[None]:
    """Log to stderr with secrets masked, since the SDK logs what it cannot parse from a server."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Masking(known_secrets))
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
