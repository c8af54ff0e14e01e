"""The login cookie, which stands for a key until it is signed out or has expired."""

import secrets
from functools import cached_property

from fastapi import Request, Response

from onceward._base.encryption import Cipher
from onceward.store import credentials
from onceward.store.database import Database

LOGIN = "/v1/login"
LOGIN_SECONDS = 12 * 3600


class Logins:
    """The cookie holds a key and an id, encrypted. It works only while the database has the id."""

    def __init__(self, database: Database, secret: str) -> None:
        self._database = database
        self._secret = secret or secrets.token_hex()

    @cached_property
    def _cipher(self) -> Cipher:
        return Cipher(self._secret, "login")

    async def key_in(self, request: Request) -> str | None:
        """Return the key that a request's cookie stands for, if it still does."""
        id, key = self._contents(request)
        if not id:
            return None
        is_open = await self._database.read(lambda sql: credentials.has_login(sql, id))
        return key if is_open else None

    async def replace(self, request: Request, key: str | None) -> Response:
        """End the request's cookie, and return a response that sets a new one for any `key`."""
        (old, _), new = self._contents(request), secrets.token_hex(16) if key else None
        await self._database.write(
            lambda sql: credentials.replace_login(sql, old, new, LOGIN_SECONDS * 1000)
        )
        response = Response(status_code=204)
        response.set_cookie(
            _cookie_name(request),
            self._cipher.close(f"{new} {key}") if key else "",
            max_age=LOGIN_SECONDS if key else 0,
            secure=request.scope["scheme"] == "https",
            httponly=True,
            samesite="strict",
        )
        return response

    def _contents(self, request: Request) -> tuple[str, str]:
        cookie = request.cookies.get(_cookie_name(request))
        id, _, key = ((cookie and self._cipher.open(cookie, LOGIN_SECONDS)) or "").partition(" ")
        return (id, key) if key else ("", "")


def _cookie_name(request: Request) -> str:
    """Return the login cookie's name. It includes the port, since cookies ignore ports."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"onceward{port if port.isascii() and port.isdecimal() else ''}"
