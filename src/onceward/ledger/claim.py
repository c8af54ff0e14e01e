"""The transaction that keeps the promise. No tool is called until `claim` has been committed.

Every send goes through it: from a conversation, from a review, from `Ledger`, and each resend. A
conversation runs it inside the transaction that checks the session's lease.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from onceward._base.json_values import dumps
from onceward.definition.rules import Review
from onceward.definition.specs import ToolSpec
from onceward.ledger import audit, effects, transitions
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import Move, make
from onceward.store.database import Sql

TIME_TO_SEND_MS = 2000
"""The time allowed between claiming a send and making it, on top of the tool's timeout."""

_MOVE_FROM = {
    "proposed": Move.START,
    "awaiting_review": Move.START_REVIEWED,
    "scheduled": Move.START_SCHEDULED,
    "started": Move.RESEND,
    "unknown": Move.RESEND,
}


@dataclass(frozen=True, slots=True)
class Claim:
    """A wish to make an effect's next send."""

    row: EffectRow
    """The effect as the caller last saw it. Only the current sender claims from `started`."""
    by: str = audit.SYSTEM
    reason: str | None = None
    is_new: bool = False
    """Whether the row is not stored yet, because the action needed no separate approval."""
    twins: Sequence[str] = ()
    """The ids of the twins that were open when the caller last looked."""


class EffectMoved(Exception):
    """A claim was lost, because the effect has changed since the caller read it."""


class TwinIsOpen(Exception):
    """An effect cannot start, because the same action of the same owner is still open."""


def claim(sql: Sql, wanted: Claim, tool: ToolSpec, lease_ms: int, now: int) -> EffectRow:
    """Take the sole right to make an effect's next send, and return the row as `started`.

    An effect that staff have yet to review is returned as `awaiting_review`, and must not be sent.
    Any exception rolls the whole transaction back.

    Raises:
        EffectMoved: If another caller was first, or the effect no longer waits.
        TwinIsOpen: If a twin is open.
    """
    row = wanted.row

    # 1. An action that needs no separate approval is stored here. Its id can be stored only once.
    if wanted.is_new and not transitions.propose(sql, row):
        raise EffectMoved

    # 2. No twin may be open. The unique index `onceward_effects_once` enforces that in step 4,
    #    against any race. It cannot see a twin whose hash an older release or definition computed,
    #    and it counts a review that has expired unnoticed, so the known twins are checked here.
    for twin_id in wanted.twins:
        transitions.catch_up(sql, twin_id, now)
        if (twin := effects.find(sql, twin_id, now)) and twin.is_open:
            raise TwinIsOpen

    # 3. Work out the move. A send comes with a lease of its own, which the sender renews. If the
    #    sender dies, the lease runs out, and every reader then sees the effect as `unknown`.
    if row.state == "proposed" and row.frozen.get("is_reviewed"):
        move, lease = Move.HOLD, "0"
        claimed = row._replace(deadline=now + (tool.review or Review()).ttl_ms)
    else:
        move, lease = _MOVE_FROM[row.state], "NOW_MS + :lease_ms"
        claimed = row._replace(
            sends=row.sends + 1,
            first_sent_at=row.first_sent_at or now,
            deadline=now + round(tool.timeout * 1000) + TIME_TO_SEND_MS,
        )
    if row.state == "unknown":
        transitions.catch_up(sql, row.id, now)
        is_free = "lease_until <= NOW_MS"  # a call that timed out may still be running
    elif row.state == "started":
        is_free = "1 = 1"  # the sender is retrying under its own lease
    else:
        is_free = "(deadline IS NULL OR deadline > :now)"

    # 4. Compare and set. The state and the count of sends must still be what the caller saw, so of
    #    any number of callers, exactly one gets each send. `untold` makes sure that the user hears
    #    of the effect even if this process dies.
    if not make(
        sql,
        move,
        now,
        where=f"id = :id AND sends = :sends_before AND {is_free}",
        setting=f"""sends = :sends, lease_until = {lease}, deadline = :deadline, untold = 1,
            first_sent_at = :first_sent_at, exclusion = :exclusion, reviewer = :reviewer,
            request_key = :request_key, request_input = :request_input, fence = :fence,
            frozen = COALESCE(:frozen, frozen)""",
        by=wanted.by,
        reason=wanted.reason,
        sends_before=row.sends,
        lease_ms=lease_ms,
        id=row.id,
        sends=claimed.sends,
        deadline=claimed.deadline,
        first_sent_at=claimed.first_sent_at,
        exclusion=row.exclusion,
        reviewer=row.reviewer,
        request_key=row.request_key,
        request_input=row.request_input,
        fence=row.fence,
        frozen=dumps(row.frozen) if move is Move.HOLD else None,
    ):
        raise EffectMoved
    return claimed._replace(state=move.target, untold=True, updated_at=now)
