"""The HTTP clients of each event loop, which close themselves with that loop."""

import asyncio
import atexit
import errno
import os
import socket
import ssl
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from functools import cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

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


def is_restricted() -> bool:
    """Whether this process makes requests for apps that it does not trust."""
    return _permits is not None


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
        session = new_client(fresh=fresh)
        closer = _close_with_loop(key, session)
        _pools[key] = session, closer
        await anext(closer)
    return _pools[key][0]


def new_client(*, fresh: bool = False) -> aiohttp.ClientSession:
    """A client with connections of its own, which the caller must close."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, force_close=fresh, socket_factory=_permitted_socket, ssl=_system_trust()
        ),
        cookie_jar=aiohttp.DummyCookieJar(),  # a client serves many users and keys
        # aiohttp's own `trust_env` would also send passwords from `.netrc` to every host.
        middlewares=[_Proxies(proxies)] if (proxies := _proxies()) else [],
    )


@cache
def _system_trust() -> ssl.SSLContext | bool:
    """The operating system's certificates, which is where a company installs its own.

    On Linux that is Python's default, and `truststore` would read it again for each connection.
    """
    if sys.platform not in ("darwin", "win32"):
        return True
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    return context


def _proxies() -> dict[str, str]:
    named = {} if _permits else getproxies()
    return {scheme: url for scheme, url in named.items() if scheme in ("http", "https")}


class _Proxies:
    """Sends each request through the proxy that the environment names for its scheme and host."""

    def __init__(self, proxies: dict[str, str]) -> None:
        self._proxies = {k: URL(v if "://" in v else f"http://{v}") for k, v in proxies.items()}

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        proxy = self._proxies.get(request.url.scheme)
        if proxy and not proxy_bypass(request.url.host_port_subcomponent or ""):
            request.update_proxy(proxy, None, None)
        return await send(request)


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
