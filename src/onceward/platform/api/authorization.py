"""Decides what each key may access: the admin key everything, and an app's key only that app."""

import hmac
import re

from fastapi import HTTPException, Request

from onceward.platform.store import access
from onceward.server.access.logins import LOGIN
from onceward.store.credentials import hashed
from onceward.store.database import Database

_APP_PATH = re.compile(r"/api/v2/apps/([^/]+)(?!/connections)(/.*)?", re.DOTALL)
_FOR_ANY_APP = ("/deploy/", "/undeploy/", "/execute/", "/api/v2/apps", "/openapi.json", LOGIN)
"""Paths open to any app's key. Handlers that concern an app check `app_of_key` themselves."""


class Authorizer:
    """Checks the keys that `AuthMiddleware` finds against the admin key and the apps' keys."""

    def __init__(self, database: Database, admin_hash: str) -> None:
        self._database = database
        self._admin_hash = admin_hash

    async def admits(self, key: str, request: Request) -> bool:
        """Return whether `key` may access the request's path, and record the key's app."""
        if hmac.compare_digest(hashed(key), self._admin_hash):
            request.scope["onceward.app"] = None
            return True
        if not key.startswith(access.KEY_PREFIX):  # A user's token costs no query.
            return False
        app = request.scope["onceward.app"] = await self._database.read(
            lambda q: access.app_of(q, key)
        )
        match = _APP_PATH.fullmatch(path := request.scope["path"])
        return bool(app) and (path in _FOR_ANY_APP or (match is not None and match[1] == app))


def app_of_key(request: Request) -> str | None:
    """Return the id of the app whose key the request carries, or None for the admin key."""
    app: str | None = request.scope["onceward.app"]
    return app


def check_access(request: Request, app: str) -> None:
    """Raise a 403 error unless the request carries the admin key or a key of `app`."""
    if app_of_key(request) not in (None, app):
        raise HTTPException(
            403, "This key belongs to another app. An app's first deploy needs the admin key."
        )
