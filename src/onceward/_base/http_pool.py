"""Shared HTTP clients for each event loop, which are closed when that loop shuts down."""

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
    """Limit this module's clients to the IP addresses that `permits` accepts, and use no proxy.

    The limit applies to the whole process. Call this function before any request is made.
    """
    global _permits
    _permits = permits


def is_restricted() -> bool:
    """Return whether `restrict` was called, which means this process serves untrusted apps."""
    return _permits is not None


def unreached(what: str, cause: object) -> str:
    """Say that `what` could not be reached. The only cause that a user is told is `restrict`."""
    reason = f": {NOT_PERMITTED}" if NOT_PERMITTED in str(cause) else ""
    return f"{what} could not be reached{reason}."


async def capped_body(
    response: aiohttp.ClientResponse, limit: int, limit_name: str = "the limit"
) -> bytearray:
    """Read a response's body, or raise a ValueError once it exceeds `limit` bytes."""
    body = bytearray()
    while block := await response.content.readany():
        body += block
        if len(body) > limit:
            raise ValueError(f"it is larger than {limit_name} ({limit:,} bytes).")
    return body


def _permitted_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Create the socket for a connection, if its address is permitted.

    aiohttp calls this function after resolving the host name, so the real address is checked.
    """
    family, kind, protocol, _, (ip, *_) = address
    if _permits and not _permits(ip):
        raise PermissionError(errno.EACCES, NOT_PERMITTED)
    return socket.socket(family, kind, protocol)


async def client(*, fresh: bool = False) -> aiohttp.ClientSession:
    """Return the running loop's shared client, which the caller must not close.

    A `fresh` client opens a new connection for each request, so a request cannot fail because a
    kept-alive connection has gone stale.
    """
    key = asyncio.get_running_loop(), fresh
    if key not in _pools:
        session = new_client(fresh=fresh)
        closer = _close_with_loop(key, session)
        _pools[key] = session, closer
        await anext(closer)
    return _pools[key][0]


def new_client(*, fresh: bool = False) -> aiohttp.ClientSession:
    """Return a client with its own connections, which the caller must close."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, force_close=fresh, socket_factory=_permitted_socket, ssl=_system_trust()
        ),
        cookie_jar=aiohttp.DummyCookieJar(),  # no cookies, because many users share a client
        # aiohttp's own `trust_env` would also send passwords from `.netrc` to every host.
        middlewares=[_Proxies(proxies)] if (proxies := _proxies()) else [],
    )


@cache
def _system_trust() -> ssl.SSLContext | bool:
    """Return a TLS setting that trusts the operating system's certificate store.

    Companies install their own certificates in that store. On Linux, Python already uses the store
    by default, and `truststore` would read it again for each connection.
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
def _close_remaining_pools() -> None:
    """Close the pools of loops that were never shut down, our background loop among them."""
    for (loop, _), (_, closer) in list(_pools.items()):
        with suppress(RuntimeError, TimeoutError):
            if loop.is_running():
                asyncio.run_coroutine_threadsafe(closer.aclose(), loop).result(timeout=1)
            elif loop.is_closed():
                asyncio.run(closer.aclose())
            else:
                loop.run_until_complete(closer.aclose())


def _abandon_pools_after_fork() -> None:
    """Make a forked child create its own clients, without closing those of its parent."""
    _inherited.extend(_pools.values())  # collecting them would close the parent's sockets
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_pools_after_fork)
