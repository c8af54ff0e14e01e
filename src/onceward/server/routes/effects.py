"""The routes with which operators and staff see and settle actions, with or without an app."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import AwareDatetime, Field, StrictBool

from onceward.ledger.ledger import Ledger
from onceward.ledger.staff_calls import check_not_expired
from onceward.results import AuditEntry, EffectRecord, EffectState
from onceward.server import wire
from onceward.server.routes.conversation import AuthBody
from onceward.server.wire import After, Limit, Name, NameInPath, Page, Shape, UserInQuery
from onceward.validate import MAX_REASON

Reason = Annotated[str, Field(max_length=MAX_REASON, description="Why, for the audit trail.")]


class ResolveBody(Shape):
    """What really happened to an effect whose outcome was unknown."""

    outcome: Literal["succeeded", "failed"]
    data: Any = None
    by: Name | None = None
    reason: Reason | None = None


class ReviewDecision(Shape):
    """A reviewer's decision about an effect."""

    reviewer_id: Name
    approve: StrictBool
    reason: Reason | None = None
    auth: AuthBody | None = None


class Cancellation(Shape):
    """Who withdraws an effect, and why."""

    by: Name | None = None
    reason: Reason | None = None


def effect_routes(ledger: Ledger) -> APIRouter:
    """Return the routes that list, review, resolve and cancel a ledger's effects."""
    routes = wire.routes(prefix="/v1/effects", tags=["Operator"])

    @routes.get("")
    async def effects(
        state: EffectState | None = None,
        user_id: UserInQuery = None,
        tool: Name | None = None,
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        cursor: After = None,
        limit: Limit = 50,
    ) -> Page[EffectRecord]:
        """List effects, including those that were proposed and never ran, newest first."""
        page = await ledger.list(
            state=state,
            user_id=user_id,
            tool=tool,
            since=since,
            until=until,
            cursor=cursor,
            limit=limit,
        )
        return Page(items=page, next=page.next)

    @routes.get("/{effect_id}")
    async def effect(effect_id: NameInPath) -> EffectRecord:
        """Get one effect."""
        return await ledger.get(effect_id)

    @routes.get("/{effect_id}/audit")
    async def audit(effect_id: NameInPath) -> list[AuditEntry]:
        """List every move of an effect, oldest first."""
        return await ledger.audit(effect_id)

    @routes.post("/{effect_id}/resolve")
    async def resolve(effect_id: NameInPath, body: ResolveBody) -> EffectRecord:
        """Record the real outcome of an effect whose state is `unknown`."""
        outcome, data = body.outcome, body.data
        return await ledger.resolve(effect_id, outcome, data, by=body.by, reason=body.reason)

    @routes.post("/{effect_id}/review")
    async def review(effect_id: NameInPath, body: ReviewDecision) -> EffectRecord:
        """Approve and run, or decline, an effect that awaits review."""
        decision, auth = (body.reviewer_id, body.approve), dict(body.auth) if body.auth else None
        decided = await ledger.review(effect_id, *decision, reason=body.reason, auth=auth)
        return check_not_expired(decided)

    @routes.post("/{effect_id}/cancel")
    async def cancel(effect_id: NameInPath, body: Cancellation) -> EffectRecord:
        """Withdraw an effect that has not been sent. One that has is returned unchanged."""
        return await ledger.cancel(effect_id, by=body.by, reason=body.reason)

    return routes
