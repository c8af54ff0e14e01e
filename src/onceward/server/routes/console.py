"""Serves the files of the console and the chat widget. They hold no data, and need no key."""

import gzip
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
_COMMENT = re.compile(rb"^ *(//[^\n]*|/\*\*.*?\*/)$", re.MULTILINE | re.DOTALL)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'self'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "access-control-allow-origin": "*",  # A page of another origin imports the widget's modules.
    "vary": "accept-encoding",
}


def console_routes(is_platform: bool, ledger_name: str | None = None) -> APIRouter:
    """Return the router for the console, which is told what it is serving.

    `ledger_name` names a ledger that has no app. The console then shows no conversations.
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

    @routes.get("/widget.js", **admits(*ANYONE))
    async def widget(request: Request) -> Response:
        """Load the widget's modules from a path that names their version, so that they cache."""
        loader = (FOLDER / "widget.js").read_text().replace("VERSION", _version())
        return file_response(request, loader.encode(), ".js")

    @routes.get("/console/v-{version}/{name:path}", **admits(*ANYONE))
    async def versioned_file(request: Request, version: str, name: str) -> Response:
        response = await file(request, name)
        if version == _version():  # During an upgrade, a replica can be asked for another's files.
            response.headers["cache-control"] = "public, max-age=31536000, immutable"
        return response

    @routes.get("/", **admits(*ANYONE))
    @routes.get("/console/{name:path}", **admits(*ANYONE))
    async def file(request: Request, name: str = "index.html") -> Response:
        if name not in _files():
            raise HTTPException(404)
        return file_response(request, _files()[name], Path(name).suffix)

    return routes


def file_response(request: Request, content: bytes, suffix: str) -> Response:
    """Return a page, script, style sheet or icon, with the security headers."""
    headers = _HEADERS | {"cache-control": "no-cache"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["content-encoding"] = _compressed(content), "gzip"
    return Response(content, headers=headers, media_type=_MEDIA[suffix])


@cache
def _compressed(content: bytes) -> bytes:
    return gzip.compress(content)


@cache
def _files() -> dict[str, bytes]:
    paths = sorted(path for path in FOLDER.rglob("*") if path.suffix in _MEDIA)
    return {path.relative_to(FOLDER).as_posix(): _as_served(path) for path in paths}


def _as_served(path: Path) -> bytes:
    """Leave out our scripts' comments, to keep the widget small. Lines keep their numbers."""
    content = path.read_bytes()
    if path.suffix != ".js" or path.parent.name == "vendor":
        return content
    return _COMMENT.sub(lambda found: b"\n" * found[0].count(b"\n"), content)


@cache
def _version() -> str:
    return hashlib.sha256(b"".join(_files().values())).hexdigest()[:12]
