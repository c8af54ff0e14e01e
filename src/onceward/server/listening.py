"""Runs an ASGI app on a socket with uvicorn: binding, tuning and graceful shutdown."""

import gc
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from onceward._base.fast_loop import handles_of
from onceward.errors import config_error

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
