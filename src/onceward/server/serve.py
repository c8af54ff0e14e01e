"""Runs a server on a socket with uvicorn: binding, the API key, and graceful shutdown."""

import gc
import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from onceward._base.fast_loop import handles_of
from onceward.errors import config_error
from onceward.ledger.ledger import Ledger
from onceward.runtime.runtime import Runtime
from onceward.server.access.limits import Capacity
from onceward.server.access.logins import Logins
from onceward.server.access.middleware import AuthMiddleware, FixedKey
from onceward.server.access.people import People
from onceward.server.app import Mount, Service
from onceward.tools.http.urls import is_loopback

TIME_TO_DRAIN = 30
"""Seconds that requests get to finish at shutdown. A started effect is awaited without a limit."""
KEEP_ALIVE = 75
"""Seconds to keep an idle connection open.

This is longer than the usual proxy's timeout, so a connection is not closed as a proxy reuses it.
"""


def bound(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise an OncewardError.

    Call this before starting anything else, so that a port in use is the first error reported.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise config_error([f"Cannot listen on {host}:{port}: {error}."]) from None
    # Connections inherit this. asyncio would not set it for them, because the socket names no
    # protocol, and a response's body would then wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the HTTP URL of a listening socket."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
        key = secrets.token_urlsafe(24)
        print(
            "Other machines can reach this server, and ONCEWARD_API_KEY is not set. "
            f"Use this generated key: {key}",
            file=sys.stderr,
        )
    return key


def behind_key(app: ASGIApp, key: str, ledger: Ledger, people: People) -> ASGIApp:
    """Wrap an app so that it needs `key`, or a credential of one of `people`.

    With no key, only this machine can use it.
    """
    logins = Logins(ledger.internal.resources.database, key)
    return AuthMiddleware(app, FixedKey(key) if key else None, logins, people)


async def listen(
    app: ASGIApp,
    listener: socket.socket,
    on_stop: Callable[[], object] = lambda: None,
    stop: threading.Event | None = None,
) -> None:
    """Serve an ASGI app until SIGTERM, Ctrl-C or `stop`.

    `on_stop` is called as shutdown begins, to end the streams that would otherwise never end.
    """
    _allow_many_sockets()
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=TIME_TO_DRAIN,
    )
    with _fewer_collections(), _quicker_switches():
        await _Server(config, on_stop, stop).serve(handles_of(listener))


class _Server(uvicorn.Server):
    """A uvicorn server that another thread can stop, and that reports the start of shutdown."""

    def __init__(
        self, config: uvicorn.Config, on_stop: Callable[[], object], stop: threading.Event | None
    ) -> None:
        super().__init__(config)
        self._on_stop = on_stop
        self._stop = stop or threading.Event()

    async def on_tick(self, counter: int) -> bool:
        self.should_exit |= self._stop.is_set()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Handle signals as uvicorn does, but do not raise them again afterwards.

        A signal raised again would end the process before running effects are recorded.
        """
        with super().capture_signals():
            yield
            self._captured_signals.clear()


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Run the garbage collector less often.

    By default, the collector keeps scanning every open conversation and finds nothing to free.
    """
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 50_000), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _quicker_switches() -> Iterator[None]:
    """Let a waiting thread run sooner.

    The store's threads give up Python's lock for each statement. On a busy server, each would then
    wait 5 ms to get it back.
    """
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 0.0002))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _allow_many_sockets() -> None:
    """Raise the soft limit on open files, usually 1,024. Each conversation holds two sockets."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
