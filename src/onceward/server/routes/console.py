"""Serves the console's static files. They contain no data, so they need no key."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from onceward.server import wire
from onceward.server.access.principals import ANYONE, admits

FOLDER = Path(__file__).parents[1] / "console"
_MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def console_routes(is_platform: bool, ledger_name: str | None = None) -> APIRouter:
    """Return the router for the console, which is told what it is serving.

    `ledger_name` names a ledger that has no app. The console then shows only the inbox.
    """
    routes = wire.routes(include_in_schema=False)

    @routes.get("/console/site.json", **admits(*ANYONE))
    async def about(request: Request) -> Response:
        return wire.json(
            {
                "isPlatform": is_platform,
                "needsKey": request.scope.get("onceward.needs_key", False),
                "ledger": ledger_name,
            }
        )

    @routes.get("/", **admits(*ANYONE))
    @routes.get("/console/{name:path}", **admits(*ANYONE))
    async def file(name: str = "index.html") -> Response:
        if not (path := _files().get(name)):
            raise HTTPException(404)
        return Response(path.read_bytes(), headers=_headers(), media_type=_MEDIA[path.suffix])

    return routes


@cache
def _files() -> dict[str, Path]:
    return {p.relative_to(FOLDER).as_posix(): p for p in FOLDER.rglob("*") if p.suffix in _MEDIA}


@cache
def _headers() -> dict[str, str]:
    """Return the security headers. The policy allows one inline script, the import map, by hash."""
    [import_map] = re.findall(rb'"importmap">(.*)</script>', (FOLDER / "index.html").read_bytes())
    hashed = base64.b64encode(hashlib.sha256(import_map).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'self' 'sha256-{hashed}'; style-src 'self'; "
        "img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return {
        "content-security-policy": policy,
        "x-content-type-options": "nosniff",
        "referrer-policy": "same-origin",
        "cache-control": "no-cache",
    }
