"""Reviewing, resolving and cancelling, for effects from conversations and from `Ledger` alike."""

from typing import Any

from onceward._base.clock import as_datetime
from onceward.context import TurnContext
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import audit, effects, transitions
from onceward.ledger.claim import Claim
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.resources import Host, LedgerResources
from onceward.ledger.sender import Sender
from onceward.ledger.stored_outcome import with_outcome
from onceward.ledger.user_calls import unchanged_tool
from onceward.store.database import Sql

RESOLVE_MARGIN_MS = 60_000
"""How long after its deadline a send may still reach the backend, as far as we assume."""


async def review(
    host: Host,
    ledger: LedgerResources,
    scope: TurnContext,
    effect_id: str,
    reviewer_id: str,
    approve: bool,
    reason: str | None,
) -> EffectRow:
    """Decide a review, and send the effect if it is approved. A later decision changes nothing."""

    def decide(sql: Sql) -> tuple[EffectRow, str | None]:
        now = ledger.now()
        row = effects.find(sql, effect_id, now)
        if not row or not row.frozen.get("is_reviewed") or not row.was_approved:
            raise input_error(f"There is no effect {effect_id!r} to review.")
        if reviewer_id == row.user_id:
            raise OncewardError(ErrorCode.AUTH_REJECTED, "Nobody can review their own action.")
        if not approve:
            transitions.reject(sql, effect_id, reviewer_id, reason, now)
        elif row.key and row.tool not in ledger.tools:
            transitions.schedule(sql, effect_id, reviewer_id, reason, now)
        return effects.existing(sql, effect_id, now), host.remembered_token(sql, row.session)

    row, remembered = await ledger.database.write(decide)
    if row.state != "awaiting_review":
        return row
    scope.token = scope.token or remembered
    approved = row._replace(reviewer=reviewer_id, fence=0)
    return await send_approved(ledger, scope, Claim(approved, audit.staff(reviewer_id), reason))


async def send_approved(ledger: LedgerResources, scope: TurnContext, wanted: Claim) -> EffectRow:
    """Send an effect that staff have approved, in the name of its user."""
    row = wanted.row
    tool = unchanged_tool(row, ledger)
    scope.user_id, scope.effect_id = row.user_id, row.id
    scope.session_id, scope.session_uid = row.session_id or "", row.session
    if tool.admit:
        tool.admit(scope.token)
    return await Sender(ledger, scope).claim_and_send(wanted)


async def resolve(
    ledger: LedgerResources,
    effect_id: str,
    has_succeeded: bool,
    data: Any,
    by: str | None,
    reason: str | None,
) -> EffectRow:
    """Settle an unknown effect with what an operator has found out."""
    failure = Failure(ErrorCode.TOOL_FAILED, "It was looked into, and it did not take effect.")
    outcome = Outcome("succeeded", data) if has_succeeded else Outcome("failed", data, failure)

    def settle(sql: Sql) -> EffectRow:
        now = ledger.now()
        row = effects.existing(sql, effect_id, now)
        if row.state != "unknown":
            raise input_error(f"{row.id} is {row.state}, not unknown.", state=row.state)
        if not has_succeeded:
            _check_cannot_land(row, now)
        row = with_outcome(row, outcome, ledger.tools.get(row.tool))
        if not transitions.resolve(sql, row, by, reason, now):
            raise input_error(f"{row.id} changed just now. Look at it again.")
        return row._replace(resolved=True, updated_at=now)

    return await ledger.database.write(settle)


async def cancel(
    ledger: LedgerResources, effect_id: str, by: str | None, reason: str | None
) -> EffectRow:
    """Cancel an effect that has not been sent, and return it as it then stands."""

    def write(sql: Sql) -> EffectRow:
        now = ledger.now()
        row = effects.existing(sql, effect_id, now)
        actor = row.owner if by and by == row.user_id else audit.staff(by) if by else audit.SYSTEM
        transitions.cancel(sql, effect_id, actor, reason, now)
        return effects.existing(sql, effect_id, now)

    return await ledger.database.write(write)


def _check_cannot_land(row: EffectRow, now: int) -> None:
    if (safe_at := (row.deadline or 0) + RESOLVE_MARGIN_MS) > now:
        moment = as_datetime(safe_at).isoformat()
        message = f"{row.id} may still take effect. It can be resolved as failed from {moment}."
        raise OncewardError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, notBefore=moment)
