"""What each key opens. The admin key opens all, and an app's key only that app."""

import hmac
import re

from fastapi import HTTPException, Request

from onceward.platform.store import access
from onceward.server.auth import LOGIN
from onceward.store.database import Database

_OWN = re.compile(r"/api/v2/apps/([^/]+)(?!/connections)(/.*)?", re.DOTALL)
_FOR_ANY_APP = ("/deploy/", "/undeploy/", "/execute/", "/api/v2/apps", "/openapi.json", LOGIN)
"""Their handlers look at `holder`."""


class Guard:
    def __init__(self, database: Database, admin_hash: str) -> None:
        self._database = database
        self._admin_hash = admin_hash

    async def admits(self, key: str, request: Request) -> bool:
        if hmac.compare_digest(access.hashed(key), self._admin_hash):
            request.scope["onceward.app"] = None
            return True
        app = request.scope["onceward.app"] = await self._database.read(
            lambda q: access.app_of(q, key)
        )
        own = _OWN.fullmatch(path := request.scope["path"])
        return bool(app) and (path in _FOR_ANY_APP or (own is not None and own[1] == app))


def holder(request: Request) -> str | None:
    """The app whose key a request carries, or None for the admin key."""
    app: str | None = request.scope["onceward.app"]
    return app


def check_opens(request: Request, app: str) -> None:
    if holder(request) not in (None, app):
        raise HTTPException(
            403, "That is another app's key. An app's first deploy needs the admin key."
        )
