"""The routes with which people see and settle actions, with or without an app."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, Field, StrictBool, StrictInt

from onceward._base.json_values import Json
from onceward.ledger.counts import by_day
from onceward.ledger.effects import Filter
from onceward.ledger.ledger import Ledger
from onceward.ledger.records import effect_record
from onceward.ledger.staff_calls import check_not_expired
from onceward.results import AuditEntry, EffectRecord, EffectState, EffectView, InboxItem
from onceward.server import wire
from onceward.server.access.principals import CUSTOMERS, REVIEWERS, STAFF, Principal, admits
from onceward.server.routes.conversation import AuthBody
from onceward.server.wire import After, Limit, Name, NameInPath, Page, Shape, UserInQuery, Who
from onceward.validate import MAX_REASON, check_period

Reason = Annotated[str, Field(max_length=MAX_REASON, description="Why, for the audit trail.")]
Days = Annotated[int, Query(ge=1, le=92)]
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

    reviewer_id: Name | None = Field(
        default=None, description="Required, except with a personal key."
    )
    approve: StrictBool
    reason: Reason | None = None
    auth: AuthBody | None = None


class Cancellation(Attribution):
    """Who withdraws an effect, and why. With `userId`, it must be that user's own."""

    user_id: Name | None = None


_UNSAID, _NO_DETAILS = Attribution(), Cancellation()


def effect_routes(ledger: Ledger) -> APIRouter:
    """Return the routes that list and settle a ledger's effects.

    A customer gets only their own effects, and each as an `EffectView`.
    """
    routes = wire.routes(prefix="/v1/effects", tags=["Operator"])
    for_readers, for_reviewers = admits(*CUSTOMERS, *STAFF), admits(*REVIEWERS)

    async def check_is_impartial(who: Principal, effect_id: str) -> None:
        if who.user_id and (await ledger.get(effect_id)).user_id == who.user_id:
            raise HTTPException(403, "Nobody can decide their own action.")

    async def decided(who: Principal, effect_id: str, body: Attribution) -> Json:
        """Return the arguments of a decision, which is in the name of whoever holds the key."""
        if not effect_id.startswith("cmp_"):  # An unmatched completion has no user.
            await check_is_impartial(who, effect_id)
        return body.model_dump() | {"by": who.acting_as(body.by)}

    @routes.get("", **for_readers)
    async def effects(
        who: Who,
        state: EffectState | None = None,
        user_id: UserInQuery = None,
        tool: Name | None = None,
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        cursor: After = None,
        limit: Limit = 50,
    ) -> Page[EffectRecord] | Page[EffectView]:
        """List effects, including those that were proposed and never ran, newest first."""
        only = Filter(state and str(state), who.user(user_id), tool, *check_period(since, until))
        if who.is_customer:
            views, following = await ledger.internal.views(only, cursor, limit)
            return Page[EffectView](items=views, next=following)
        rows, following = await ledger.internal.page(only, cursor, limit)
        records = [effect_record(row, ledger.internal.resources) for row in rows]
        return Page[EffectRecord](items=records, next=following)

    @routes.get("/inbox", **admits(*STAFF))
    async def inbox() -> list[InboxItem]:
        """List what needs a person, oldest first."""
        return await ledger.inbox()

    @routes.get("/counts", **admits(*STAFF))
    async def counts(since: AwareDatetime, days: Days = 14) -> list[dict[str, int]]:
        """Count the effects that were proposed in each 24 hours from `since`, by current state."""
        resources, start = ledger.internal.resources, round(since.timestamp() * 1000)
        return await resources.database.read(lambda q: by_day(q, start, days, resources.now()))

    @routes.post("/complete", **admits())
    async def complete(body: CompletionBody) -> CompletionReply:
        """Record how an action ended that its backend finished later. It is safe to repeat."""
        named = body.tool, body.ref
        effect = await ledger.complete(*named, body.outcome, body.data, reason=body.reason)
        return CompletionReply(effect=effect)

    @routes.get("/{effect_id}", **for_readers)
    async def effect(effect_id: NameInPath, who: Who) -> EffectRecord | EffectView:
        """Get one effect."""
        if user_id := who.user(None):
            return await ledger.internal.view(effect_id, user_id=user_id)
        return await ledger.get(effect_id)

    @routes.get("/{effect_id}/audit", **admits(*STAFF))
    async def audit(effect_id: NameInPath) -> list[AuditEntry]:
        """List every move of an effect, oldest first."""
        return await ledger.audit(effect_id)

    @routes.post("/{effect_id}/resolve", **for_reviewers)
    async def resolve(effect_id: NameInPath, body: ResolveBody, who: Who) -> EffectRecord:
        """Record the real outcome of an effect that is `unknown`, `pending` or `partial`."""
        return await ledger.resolve(effect_id, **await decided(who, effect_id, body))

    @routes.post("/{effect_id}/retry", **for_reviewers)
    async def retry(effect_id: NameInPath, body: RetryBody, who: Who) -> EffectRecord:
        """Continue a `partial` saga."""
        return await ledger.retry(effect_id, **await decided(who, effect_id, body))

    @routes.post("/{effect_id}/dismiss", status_code=204, **for_reviewers)
    async def dismiss(effect_id: NameInPath, who: Who, body: Attribution = _UNSAID) -> None:
        """Take a conflict or an unmatched completion out of the inbox."""
        await ledger.dismiss(effect_id, **await decided(who, effect_id, body))

    @routes.post("/{effect_id}/review", **for_reviewers)
    async def review(effect_id: NameInPath, body: ReviewDecision, who: Who) -> EffectRecord:
        """Approve and run, or decline, an effect that awaits review."""
        await check_is_impartial(who, effect_id)
        decision = who.named(body.reviewer_id, "reviewerId"), body.approve
        auth = dict(body.auth) if body.auth else None
        return check_not_expired(
            await ledger.review(effect_id, *decision, reason=body.reason, auth=auth)
        )

    @routes.post("/{effect_id}/cancel", **admits(*CUSTOMERS, *REVIEWERS))
    async def cancel(
        effect_id: NameInPath, who: Who, body: Cancellation = _NO_DETAILS
    ) -> EffectRecord | EffectView:
        """Withdraw an effect that has not been sent. One that has is returned unchanged."""
        if not who.is_customer:
            return await ledger.cancel(effect_id, **await decided(who, effect_id, body))
        if body.by not in (None, who.user_id):
            raise HTTPException(403, "A request cannot name another user.")
        user_id = str(who.user(body.user_id))
        await ledger.cancel(effect_id, user_id=user_id, reason=body.reason)
        return await ledger.internal.view(effect_id, user_id=user_id)

    return routes
