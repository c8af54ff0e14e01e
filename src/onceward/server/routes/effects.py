"""The routes with which operators and staff see and settle actions, with or without an app."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import AwareDatetime, Field, StrictBool, StrictInt

from onceward.ledger.ledger import Ledger
from onceward.ledger.staff_calls import check_not_expired
from onceward.results import AuditEntry, EffectRecord, EffectState, InboxItem
from onceward.server import wire
from onceward.server.routes.conversation import AuthBody
from onceward.server.wire import After, Limit, Name, NameInPath, Page, Shape, UserInQuery
from onceward.validate import MAX_REASON

Reason = Annotated[str, Field(max_length=MAX_REASON, description="Why, for the audit trail.")]
Revision = Annotated[StrictInt | None, Field(description="That of the record which was shown.")]


class Attribution(Shape):
    """Who decides, and why."""

    by: Name | None = None
    reason: Reason | None = None


class ResolveBody(Attribution):
    """What really happened to an effect that is unknown, pending or partial."""

    outcome: Literal["succeeded", "failed"]
    data: Any = None
    revision: Revision = None


class RetryBody(Attribution):
    """A decision to continue a partial saga."""

    revision: Revision = None
    auth: AuthBody | None = None


class CompletionBody(Shape):
    """How an action ended that its backend finished later."""

    tool: Name
    ref: Annotated[Name | StrictInt, Field(description="The action's ref, or its idempotency key.")]
    outcome: Literal["succeeded", "failed"]
    data: Any = None
    reason: Annotated[str, Field(max_length=MAX_REASON, description="Why it failed.")] | None = None


class CompletionReply(Shape):
    """The effect that was completed. It is null if the completion is kept for an effect to come."""

    effect: EffectRecord | None


class ReviewDecision(Shape):
    """A reviewer's decision about an effect."""

    reviewer_id: Name
    approve: StrictBool
    reason: Reason | None = None
    auth: AuthBody | None = None


class Cancellation(Attribution):
    """Who withdraws an effect, and why. With `userId`, it must be that user's own."""

    user_id: Name | None = None


def effect_routes(ledger: Ledger) -> APIRouter:
    """Return the routes that list and settle a ledger's effects."""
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

    @routes.get("/inbox")
    async def inbox() -> list[InboxItem]:
        """List what needs a person, oldest first."""
        return await ledger.inbox()

    @routes.post("/complete")
    async def complete(body: CompletionBody) -> CompletionReply:
        """Record how an action ended that its backend finished later. It is safe to repeat."""
        named = body.tool, body.ref
        effect = await ledger.complete(*named, body.outcome, body.data, reason=body.reason)
        return CompletionReply(effect=effect)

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
        """Record the real outcome of an effect that is `unknown`, `pending` or `partial`."""
        return await ledger.resolve(effect_id, **dict(body))

    @routes.post("/{effect_id}/retry")
    async def retry(effect_id: NameInPath, body: RetryBody) -> EffectRecord:
        """Continue a `partial` saga."""
        return await ledger.retry(effect_id, **body.model_dump())

    @routes.post("/{effect_id}/dismiss", status_code=204)
    async def dismiss(effect_id: NameInPath, body: Attribution) -> None:
        """Take a conflict or an unmatched completion out of the inbox."""
        await ledger.dismiss(effect_id, **dict(body))

    @routes.post("/{effect_id}/review")
    async def review(effect_id: NameInPath, body: ReviewDecision) -> EffectRecord:
        """Approve and run, or decline, an effect that awaits review."""
        decision, auth = (body.reviewer_id, body.approve), dict(body.auth) if body.auth else None
        decided = await ledger.review(effect_id, *decision, reason=body.reason, auth=auth)
        return check_not_expired(decided)

    @routes.post("/{effect_id}/cancel")
    async def cancel(effect_id: NameInPath, body: Cancellation) -> EffectRecord:
        """Withdraw an effect that has not been sent. One that has is returned unchanged."""
        return await ledger.cancel(effect_id, **dict(body))

    return routes
