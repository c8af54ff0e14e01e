"""What every request passes first. It stands outside the routes, so that none can be forgotten."""

import hmac
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from onceward._base.encryption import Cipher
from onceward.errors import OncewardError
from onceward.server import wire
from onceward.tools.http.message import is_loopback

LOGIN = "/v1/login"
LOGIN_SECONDS = 12 * 3600
MAX_REQUESTS = 2000
_PUBLIC = ("/", "/healthz", "/readyz")

Admits = Callable[[str, Request], Awaitable[bool]]
"""Whether a key opens what a request asks for."""


class KeyCheck(NamedTuple):
    admits: Admits
    seal: Cipher | None = None
    """For cookies."""


def is_public(request: Request) -> bool:
    path = request.scope["path"]
    return request.method in ("GET", "HEAD") and (path in _PUBLIC or path.startswith("/console/"))


def admitting(key: str) -> Admits:
    async def admits(given: str, _: Request) -> bool:
        return hmac.compare_digest(given.encode(), key.encode())

    return admits


class AuthMiddleware:
    def __init__(
        self, app: ASGIApp, lock: KeyCheck | None, max_requests: int = MAX_REQUESTS
    ) -> None:
        """With no `lock`, only this machine's own programs and pages get in."""
        self._app = app
        self._lock = lock
        self._room = max_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope)
        if self._room <= 0 and not is_public(request):
            full = wire.refusal(503, "The server is at its capacity. Try again.", retry_after="1")
            await full(scope, receive, send)
            return
        self._room -= 1
        try:
            await (await self._answer(request) or self._app)(scope, receive, send)
        finally:
            self._room += 1

    async def _answer(self, request: Request) -> Response | None:
        """Our own reply, or None to let the request in."""
        is_login = request.scope["path"] == LOGIN
        if not self._lock:
            if not (is_loopback(_host(request)) and _is_from_here(request)):
                return wire.refusal(403, "A server with no key takes no foreign Host or Origin.")
            return Response(status_code=204) if is_login else None
        if is_public(request):
            request.scope["onceward.locked"] = True
            return None
        admits, seal = self._lock
        try:
            if not (key := _key(request, seal)) or not await admits(key, request):
                message = "Send a key that opens this, as x-api-key or as a Bearer token."
                return wire.refusal(401, message, www_authenticate="Bearer")
        except OncewardError as error:
            return wire.refusal_of(error)
        return _logged(request, seal.close(key)) if is_login and seal else None


def _host(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_from_here(request: Request) -> bool:
    """No other site's page sent it."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if site == "same-origin":  # a browser says so, also behind a proxy that changes the Host
        return True
    return origin is None or origin.partition("://")[2] == request.headers.get("host")


def _cookie(request: Request) -> str:
    """Cookies ignore ports, so each port has a name of its own."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"onceward{port if port.isascii() and port.isdecimal() else ''}"


def _key(request: Request, seal: Cipher | None) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if key := request.headers.get("x-api-key") or (scheme.lower() == "bearer" and token.strip()):
        return key
    cookie = request.cookies.get(_cookie(request))
    return seal.open(cookie, LOGIN_SECONDS) if seal and cookie and _is_from_here(request) else None


def _logged(request: Request, sealed: str) -> Response:
    """POST signs in, and DELETE signs out."""
    if request.method not in ("POST", "DELETE"):
        return wire.refusal(405, "Use POST or DELETE.", allow="POST, DELETE")
    response = Response(status_code=204)
    response.set_cookie(
        _cookie(request),
        sealed if request.method == "POST" else "",
        max_age=LOGIN_SECONDS if request.method == "POST" else 0,
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="strict",
    )
    return response
