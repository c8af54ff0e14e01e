"""What staff decide about an effect, whether a conversation or `Ledger` proposed it."""

from typing import Any, NamedTuple

from onceward.context import TurnContext
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import audit, effects, sagas, settling, transitions
from onceward.ledger.claim import Claim
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import RESOLVABLE
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.resources import Host, LedgerResources
from onceward.ledger.sender import Sender
from onceward.ledger.stored_outcome import with_outcome
from onceward.ledger.user_calls import unchanged_tool
from onceward.results import EffectRecord
from onceward.store.database import Sql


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
            transitions.schedule(sql, row, reviewer_id, reason, now)
        return effects.existing(sql, effect_id, now), host.remembered_token(sql, row.session)

    row, remembered = await ledger.database.write(decide)
    if row.state != "awaiting_review":
        return row
    scope.token = scope.token or remembered
    approved = row._replace(reviewer=reviewer_id, fence=0)
    return await send_approved(ledger, scope, Claim(approved, audit.staff(reviewer_id), reason))


def check_not_expired(reviewed: EffectRecord) -> EffectRecord:
    """Raise for a review that came too late, as `Runtime.review` and its route do."""
    if reviewed.state == "expired":
        message = f"The review of {reviewed.id} has expired."
        raise OncewardError(ErrorCode.CONFIRMATION_STALE, message)
    return reviewed


async def send_approved(ledger: LedgerResources, scope: TurnContext, wanted: Claim) -> EffectRow:
    """Send an approved effect in the name of its user, who is not here to ask for it."""
    tool = unchanged_tool(wanted.row, ledger)
    on_behalf(wanted.row, scope)
    if tool.admit:
        tool.admit(scope.token)
    return await Sender(ledger, scope).claim_and_send(wanted)


def on_behalf(row: EffectRow, scope: TurnContext) -> None:
    """Make a request act for the user and the session whose effect this is."""
    scope.user_id, scope.effect_id = row.user_id, row.id
    scope.session_id, scope.session_uid = row.session_id or "", row.session


class Decision(NamedTuple):
    """Who decides about an effect, why, and which `revision` of its record they were shown."""

    effect_id: str
    by: str | None
    reason: str | None
    revision: int | None


async def resolve(
    ledger: LedgerResources, decision: Decision, has_succeeded: bool, data: Any
) -> EffectRow:
    """Settle an effect with what an operator has found out."""
    failure = Failure(ErrorCode.TOOL_FAILED, "It was looked into, and it did not take effect.")
    outcome = Outcome("succeeded", data) if has_succeeded else Outcome("failed", data, failure)
    observed_at = ledger.now()  # Not the time of the commit, which a freeze can make much later.

    def settle(sql: Sql) -> EffectRow:
        now = ledger.now()
        with sagas.following(sql, effects.existing(sql, decision.effect_id, now), now):
            row = _as_shown(sql, decision, RESOLVABLE, "unknown", now)
            if row.is_saga:
                _check_no_step_is_open(sql, row, now)
            elif not (has_succeeded or settling.proves_failure(row, observed_at)):
                raise settling.too_early(row, now)
            row = with_outcome(row, outcome, ledger.tools.get(row.tool))
            transitions.resolve(sql, row, decision.by, decision.reason, now)
        return effects.existing(sql, row.id, now)

    return await ledger.write(settle)


async def retry(
    host: Host, ledger: LedgerResources, scope: TurnContext, decision: Decision
) -> EffectRow:
    """Continue a partial saga. If this process lacks its tool, a worker that has it goes on."""

    def reopen(sql: Sql) -> tuple[EffectRow, str | None]:
        now = ledger.now()
        saga = _as_shown(sql, decision, ("partial",), "partial", now)
        if saga.tool in ledger.tools:
            unchanged_tool(saga, ledger, "resolved")
        sagas.retry(sql, saga, decision.by, decision.reason, now)
        return effects.existing(sql, saga.id, now), host.remembered_token(sql, saga.session)

    saga, remembered = await ledger.write(reopen)
    if saga.tool not in ledger.tools:
        return saga
    scope.token = scope.token or remembered
    on_behalf(saga, scope)
    return await Sender(ledger, scope).send(saga)


async def cancel(ledger: LedgerResources, decision: Decision) -> EffectRow:
    """Cancel an effect that has not been sent, and return it as it then stands."""
    effect_id, by, reason, _ = decision

    def write(sql: Sql) -> EffectRow:
        now = ledger.now()
        row = effects.existing(sql, effect_id, now)
        actor = row.owner if by and by == row.user_id else audit.staff(by) if by else audit.SYSTEM
        transitions.cancel(sql, effect_id, actor, reason, now)
        return effects.existing(sql, effect_id, now)

    return await ledger.database.write(write)


def _as_shown(
    sql: Sql, decision: Decision, states: tuple[str, ...], named: str, now: int
) -> EffectRow:
    """Lock and return an effect, unless it is in another state or has moved since it was shown."""
    effects.lock(sql, decision.effect_id)
    row = effects.existing(sql, decision.effect_id, now)
    if row.state not in states:
        raise input_error(f"{row.id} is {row.state}, not {named}.", state=row.state)
    if decision.revision not in (None, row.revision):
        raise input_error(f"{row.id} has changed since it was shown. Look at it again.")
    return transitions.current(sql, row.id, now)


def _check_no_step_is_open(sql: Sql, saga: EffectRow, now: int) -> None:
    if ids := [step.id for step in sagas.steps_of(sql, saga.id, now) if step.is_open]:
        message = f"{saga.id} is a saga. Settle its open step first: {', '.join(ids)}."
        raise input_error(message, state=saga.state, effects=ids)
