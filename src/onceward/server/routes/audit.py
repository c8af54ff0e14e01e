"""The routes with which staff follow a ledger: the audit export, and the stream of the inbox."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime

from onceward.ledger.export import Format, exported
from onceward.ledger.ledger import Ledger
from onceward.server import wire
from onceward.server.access.principals import STAFF, admits
from onceward.server.inbox_stream import InboxStream
from onceward.server.streaming import STREAMS, EventStream
from onceward.validate import check_period

_MEDIA = {"jsonl": "application/x-ndjson", "csv": "text/csv"}


def audit_routes(ledger: Ledger, inbox: InboxStream) -> APIRouter:
    """Return the routes `/v1/audit` and `/v1/stream`."""
    routes = wire.routes(prefix="/v1", tags=["Operator"])
    files: Any = {200: {"content": {media: {} for media in _MEDIA.values()}}}

    @routes.get("/audit", response_class=Response, responses=files, **admits(*STAFF))
    async def export_audit(
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        format: Format = "jsonl",
    ) -> Response:
        """Export every move of every effect, and every act of staff, oldest first."""
        await ledger.internal.check_database()
        pages = exported(ledger.internal.resources, *check_period(since, until), format)
        headers = {"content-disposition": f'attachment; filename="audit.{format}"'}
        return StreamingResponse(pages, headers=headers, media_type=_MEDIA[format])

    @routes.get("/stream", response_class=Response, responses=STREAMS, **admits(*STAFF))
    async def staff_stream() -> Response:
        """Follow the inbox, as events named `item`, `ready` and `removed`."""
        return EventStream(inbox.frames())

    return routes
