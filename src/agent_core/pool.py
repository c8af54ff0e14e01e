"""The HTTP clients of each event loop, which close themselves with that loop."""

import asyncio
import atexit
import errno
import os
import socket
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from urllib.request import getproxies

import aiohttp

_Key = tuple[asyncio.AbstractEventLoop, bool]
_pools: dict[_Key, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}
_inherited: list[object] = []


NOT_PERMITTED = "the address is not one that apps may reach"
_permits: Callable[[str], bool] | None = None


def restrict(permits: Callable[[str], bool]) -> None:
    """From now on, connect only to the IP addresses that this permits, and use no proxy.

    Call it before any request is made.
    """
    global _permits
    _permits = permits


def _permitted_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Asked for each connection, after any name has been resolved."""
    family, kind, protocol, _, (ip, *_) = address
    if _permits and not _permits(ip):
        raise PermissionError(errno.EACCES, NOT_PERMITTED)
    return socket.socket(family, kind, protocol)


async def client(*, fresh: bool = False) -> aiohttp.ClientSession:
    """A `fresh` client reuses no connection, so none can have gone stale before its request."""
    key = asyncio.get_running_loop(), fresh
    if key not in _pools:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, force_close=fresh, socket_factory=_permitted_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),  # the pool serves many users and keys
            # Reading the environment costs thread hops on every request, so only with a proxy.
            trust_env=not _permits and any(scheme != "no" for scheme in getproxies()),
        )
        closer = _close_with_loop(key, session)
        _pools[key] = session, closer
        await anext(closer)
    return _pools[key][0]


async def _close_with_loop(key: _Key, session: aiohttp.ClientSession) -> AsyncGenerator[None, None]:
    # asyncio has no shutdown hook, but `asyncio.run` does close every suspended async generator.
    try:
        yield
    finally:
        _pools.pop(key, None)
        await session.close()


@atexit.register
def _close_the_rest() -> None:
    """Close the pools of loops that were never shut down, our background loop among them."""
    for (loop, _), (_, closer) in list(_pools.items()):
        with suppress(RuntimeError, TimeoutError):
            if loop.is_running():
                asyncio.run_coroutine_threadsafe(closer.aclose(), loop).result(timeout=1)
            elif loop.is_closed():
                asyncio.run(closer.aclose())
            else:
                loop.run_until_complete(closer.aclose())


def _leave_to_parent() -> None:
    _inherited.extend(_pools.values())  # kept alive: collecting them would close shared sockets
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
