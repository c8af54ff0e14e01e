"""A server on a socket, from its key to its graceful stop."""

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

from onceward._base.encryption import Cipher
from onceward.errors import config_error
from onceward.runtime.runtime import Runtime
from onceward.server.app import Mount, Service
from onceward.server.auth import MAX_REQUESTS, AuthMiddleware, KeyCheck, admitting
from onceward.tools.http.message import is_loopback

TIME_TO_DRAIN = 30
"""Seconds for requests to end after a stop. An effect that has started is waited for regardless."""
KEEP_ALIVE = 75
"""Longer than the usual proxy's, so that we never close a connection just as it is reused."""


def bound(host: str, port: int) -> socket.socket:
    """Bound before anything else starts, so that a port in use is the first thing said."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise config_error([f"Cannot listen on {host}:{port}: {error}."]) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def capacity(env: Mapping[str, str]) -> int:
    given = env.get("ONCEWARD_MAX_REQUESTS") or str(MAX_REQUESTS)
    if not given.isdecimal() or not int(given):
        raise config_error(["ONCEWARD_MAX_REQUESTS must be a whole number above zero."])
    return int(given)


async def serve_runtime(
    runtime: Runtime,
    listener: socket.socket,
    env: Mapping[str, str] = os.environ,
    mounts: Iterable[Mount] = (),
    stop: threading.Event | None = None,
) -> None:
    url, key = url_of(listener), env.get("ONCEWARD_API_KEY", "").strip()
    runtime.internal.set_url(url)
    if not key and not is_loopback(listener.getsockname()[0]):
        key = secrets.token_urlsafe(24)
        print(
            f"Other machines can reach this, and ONCEWARD_API_KEY is not set. Its key: {key}",
            file=sys.stderr,
        )
    service = Service(runtime, mounts, api_key=key)
    door = AuthMiddleware(
        service.app, KeyCheck(admitting(key), Cipher(key, "login")) if key else None, capacity(env)
    )
    async with service.running():
        service.take_runs()
        print(f"Serving {runtime.internal.definition.app_id} at {url}", file=sys.stderr, flush=True)
        await listen(door, listener, service.logs.close, stop)


async def listen(
    app: ASGIApp,
    listener: socket.socket,
    on_stop: Callable[[], object] = lambda: None,
    stop: threading.Event | None = None,
) -> None:
    """Until SIGTERM, Ctrl-C or `stop`. `on_stop` ends the streams that would never end."""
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
    with _fewer_collections():
        await _Server(config, on_stop, stop).serve([listener])


class _Server(uvicorn.Server):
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
        """uvicorn would raise the signal again as it ends, before running effects are recorded."""
        with super().capture_signals():
            yield
            self._captured_signals.clear()


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """By default the collector walks every open conversation again and again, to find nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 50_000), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _allow_many_sockets() -> None:
    """Each conversation holds two, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
