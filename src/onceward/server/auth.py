"""Authentication and the limit on concurrent requests.

Both are middleware around the whole app, so that no route can be left unprotected by mistake.
"""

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
"""Takes a key and a request, and returns whether the key may access what is requested."""


class KeyCheck(NamedTuple):
    """How a server checks keys."""

    admits: Admits
    cipher: Cipher | None = None
    """Encrypts the key in the login cookie. Without a cipher, cookies are not used."""


def is_public(request: Request) -> bool:
    """Return whether a request needs no key: a health check, or a file of the console."""
    path = request.scope["path"]
    return request.method in ("GET", "HEAD") and (path in _PUBLIC or path.startswith("/console/"))


def admitting(key: str) -> Admits:
    """Return a check that accepts only `key`, compared in constant time."""

    async def admits(given: str, _: Request) -> bool:
        return hmac.compare_digest(given.encode(), key.encode())

    return admits


class AuthMiddleware:
    """ASGI middleware that checks each request's key, and handles signing in and out.

    The key comes from `x-api-key`, a Bearer token or the login cookie. Without a `key_check`, a
    request is accepted only if its Host is loopback and no other site's page sent it. Beyond
    `max_requests` at once, requests that are not public get a 503.
    """

    def __init__(
        self, app: ASGIApp, key_check: KeyCheck | None, max_requests: int = MAX_REQUESTS
    ) -> None:
        """With no `key_check`, only this machine's own programs and pages get in."""
        self._app = app
        self._key_check = key_check
        self._free_slots = max_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope)
        if self._free_slots <= 0 and not is_public(request):
            full = wire.refusal(503, "The server is at its capacity. Try again.", retry_after="1")
            await full(scope, receive, send)
            return
        self._free_slots -= 1
        try:
            await (await self._intercept(request) or self._app)(scope, receive, send)
        finally:
            self._free_slots += 1

    async def _intercept(self, request: Request) -> Response | None:
        """Return a refusal or a login response, or None to pass the request on to the app."""
        is_login = request.scope["path"] == LOGIN
        if not self._key_check:
            if not (is_loopback(_host(request)) and _is_same_origin(request)):
                message = (
                    "This server has no API key, so it accepts only requests to localhost "
                    "that come from no other origin."
                )
                return wire.refusal(403, message)
            return Response(status_code=204) if is_login else None
        if is_public(request):
            request.scope["onceward.locked"] = True
            return None
        admits, cipher = self._key_check
        try:
            if not (key := _key_of(request, cipher)) or not await admits(key, request):
                message = "Send a key with access to this route, as x-api-key or a Bearer token."
                return wire.refusal(401, message, www_authenticate="Bearer")
        except OncewardError as error:
            return wire.refusal_of(error)
        return _login_response(request, cipher.close(key)) if is_login and cipher else None


def _host(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_same_origin(request: Request) -> bool:
    """Return whether the request was not sent by a page of another origin."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if site == "same-origin":  # Browsers send this, and it holds even if a proxy changes Host.
        return True
    return origin is None or origin.partition("://")[2] == request.headers.get("host")


def _cookie_name(request: Request) -> str:
    """Return the login cookie's name. It includes the port, since cookies ignore ports."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"onceward{port if port.isascii() and port.isdecimal() else ''}"


def _key_of(request: Request, cipher: Cipher | None) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if key := request.headers.get("x-api-key") or (scheme.lower() == "bearer" and token.strip()):
        return key
    cookie = request.cookies.get(_cookie_name(request))
    return (
        cipher.open(cookie, LOGIN_SECONDS)
        if cipher and cookie and _is_same_origin(request)
        else None
    )


def _login_response(request: Request, encrypted_key: str) -> Response:
    """Set the login cookie for a POST, or clear it for a DELETE."""
    if request.method not in ("POST", "DELETE"):
        return wire.refusal(405, "Use POST or DELETE.", allow="POST, DELETE")
    response = Response(status_code=204)
    response.set_cookie(
        _cookie_name(request),
        encrypted_key if request.method == "POST" else "",
        max_age=LOGIN_SECONDS if request.method == "POST" else 0,
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="strict",
    )
    return response
