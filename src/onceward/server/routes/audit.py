"""The route that exports the audit trail."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime

from onceward.ledger.export import Format, exported
from onceward.ledger.ledger import Ledger
from onceward.server import wire
from onceward.server.access.principals import STAFF, admits
from onceward.validate import check_period

_MEDIA = {"jsonl": "application/x-ndjson", "csv": "text/csv"}


def audit_routes(ledger: Ledger) -> APIRouter:
    """Return the route `/v1/audit`."""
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

    return routes
