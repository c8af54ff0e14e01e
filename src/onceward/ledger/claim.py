"""The transaction that keeps the promise. No tool is called until `claim` has been committed.

Every send goes through it: from a conversation, from a review, from `Ledger`, from the worker,
each step of a saga and each resend. A conversation runs it inside the transaction that checks the
session's lease.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from onceward._base.json_values import dumps
from onceward.definition.specs import ToolSpec
from onceward.ledger import audit, effects, limits, sagas, transitions
from onceward.ledger.effects import MARK_UNTOLD, EffectRow
from onceward.ledger.moves import Move, make
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.settling import MARGIN_MS
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Sql

TIME_TO_SEND_MS = 2000
"""The time allowed between claiming a send and making it, on top of the tool's timeout."""
MAX_SENDS = 3
"""How many times in all an idempotent effect may be sent."""
FIRST_LOOK_MS = 5000
"""How long after a send the worker first tries to settle it, if it is still open."""

_MOVE_FROM = {
    "proposed": Move.START,
    "awaiting_review": Move.START_REVIEWED,
    "scheduled": Move.START_SCHEDULED,
    "started": Move.RESEND,
    "unknown": Move.RESEND,
}
_FIRST_SENDS = (Move.START, Move.START_REVIEWED, Move.START_SCHEDULED, Move.SAGA_BEGIN)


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
    saga_moves: int | None = None
    """For a new step, how many moves its saga had made when the caller chose that step."""
    is_checked: bool = False
    """Whether the tool's checks have just been run."""
    refusal: Failure | None = None
    """Why a check or a limit has refused the effect, which is then to fail with nothing sent."""


class EffectMoved(Exception):
    """A claim was lost, because the effect has changed since the caller read it."""


class ChecksAreDue(Exception):
    """A claim would be for a first send, and the tool's checks have not been run for it."""


class TwinIsOpen(Exception):
    """An effect cannot start, because the same action of the same owner is still open."""


def claim(sql: Sql, wanted: Claim, tool: ToolSpec, lease_ms: int, now: int) -> EffectRow:
    """Take the sole right to make an effect's next send, and return the row as `started`.

    An effect that must wait is returned as `awaiting_review` or `scheduled`, and must not be sent.
    One that a check or a limit refuses is returned as `failed`. A saga is returned as `pending`,
    and each of its steps is then claimed here in turn. Any exception rolls the transaction back.

    Raises:
        EffectMoved: If another caller was first, or the effect no longer waits.
        TwinIsOpen: If a twin is open.
        ChecksAreDue: If the caller must run the checks first.
    """
    row = wanted.row
    move, claimed = _next_move(row, tool, now)
    is_first_send = move in _FIRST_SENDS
    if is_first_send and tool.has_checks and not wanted.is_checked:
        raise ChecksAreDue
    if is_first_send and tool.limits:
        limits.lock(sql, row, tool)

    # 1. An action that needs no separate approval is stored here. Its id can be stored only once.
    #    A step is stored only if its saga has not moved since the step was chosen.
    if row.parent and not effects.lock(sql, row.parent, wanted.saga_moves):
        raise EffectMoved
    if wanted.is_new and not transitions.propose(sql, row):
        raise EffectMoved

    # 2. No twin may be open. The unique index `onceward_effects_once` enforces that in step 5,
    #    against any race. It cannot see a twin whose hash an older release or definition computed,
    #    and it counts a review that has expired unnoticed, so the known twins are checked here.
    for twin_id in wanted.twins:
        transitions.catch_up(sql, twin_id, now)
        if (twin := effects.find(sql, twin_id, now)) and twin.is_open:
            raise TwinIsOpen

    # 3. No rule may refuse it. The limits are locked, so the room that is found here is still there
    #    when it is taken below.
    refusal = wanted.refusal
    if not refusal and is_first_send and tool.limits:
        refusal = limits.refusal(sql, row, tool, now)
    if refusal:
        return _refused(sql, wanted, tool, refusal, now)

    # 4. A send comes with a lease of its own, which the sender renews. If the sender dies, the
    #    lease runs out, and every reader then sees the effect as `unknown`.
    lease = "NOW_MS + :lease_ms" if move.target == "started" else "0"
    if move is Move.RESEND:
        # The backend must still know the key, and must not have accepted an earlier send.
        is_free = "expires_at IS NULL AND first_sent_at + :window_ms > :now"
        if row.state == "unknown":  # Otherwise the sender is retrying under its own lease.
            transitions.catch_up(sql, row.id, now)
            is_free += " AND lease_until <= NOW_MS"  # A call that timed out may still be running.
    else:
        is_free = "(deadline IS NULL OR deadline > :now) AND (due_at IS NULL OR due_at <= :now)"

    # 5. Compare and set. The state and the count of sends must still be what the caller saw, so of
    #    any number of callers, exactly one gets each send. `untold` makes sure that the user hears
    #    of the effect even if this process dies.
    if not make(
        sql,
        move,
        now,
        where=f"id = :id AND state = :state AND sends = :sends_before AND {is_free}",
        setting=f"""sends = :sends, lease_until = {lease}, deadline = :deadline, {MARK_UNTOLD},
            first_sent_at = :first_sent_at, exclusion = :exclusion, reviewer = :reviewer,
            request_key = :request_key, request_input = :request_input, fence = :fence,
            due_at = :due_at, frozen = COALESCE(:frozen, frozen)""",
        by=wanted.by,
        reason=wanted.reason,
        state=row.state,
        sends_before=row.sends,
        window_ms=time_to_resend_ms(tool),
        due_at=claimed.due_at,
        lease_ms=lease_ms,
        id=row.id,
        sends=claimed.sends,
        deadline=claimed.deadline,
        first_sent_at=claimed.first_sent_at,
        exclusion=row.exclusion,
        reviewer=row.reviewer,
        request_key=row.request_key,
        request_input=row.request_input,
        fence=claimed.fence,
        frozen=dumps(row.frozen) if move is Move.HOLD else None,
    ):
        raise EffectMoved
    if is_first_send and tool.limits:
        limits.take(sql, row, tool, now)
    if row.parent:
        sagas.follow(sql, row.parent, now)
    state, moves = move.target, row.moves + 1
    return claimed._replace(
        state=state, stored_state=state, moves=moves, untold=True, updated_at=now
    )


def _refused(sql: Sql, wanted: Claim, tool: ToolSpec, refusal: Failure, now: int) -> EffectRow:
    """Fail an effect that still waits as the caller saw it, with the refusal in its audit trail."""
    row = with_outcome(wanted.row, Outcome("failed", failure=refusal), tool)
    is_reviewed = wanted.row.state == "awaiting_review"
    if not make(
        sql,
        Move.REFUSE,
        now,
        where="id = :id AND state = :state AND (deadline IS NULL OR deadline > :now)",
        setting=f"""outcome = :outcome, reviewer = :reviewer, request_key = :request_key,
            request_input = :request_input, fence = :fence, {MARK_UNTOLD}""",
        by=wanted.by if is_reviewed else audit.SYSTEM,
        reason=f"Staff approved it. {refusal.message}" if is_reviewed else refusal.message,
        id=row.id,
        state=wanted.row.state,
        outcome=dumps(row.outcome),
        reviewer=row.reviewer,
        request_key=row.request_key,
        request_input=row.request_input,
        fence=row.fence,
    ):
        raise EffectMoved
    if row.parent:
        sagas.follow(sql, row.parent, now)
    return effects.existing(sql, row.id, now)


def would_be_first_send(row: EffectRow, tool: ToolSpec, now: int) -> bool:
    return _next_move(row, tool, now)[0] in _FIRST_SENDS


def _next_move(row: EffectRow, tool: ToolSpec, now: int) -> tuple[Move, EffectRow]:
    """Return the move that an approved effect makes next, and its row with that move's times."""
    run_at = row.frozen.get("run_at")
    too_late = run_at and run_at + row.frozen["grace_ms"]
    if row.state == "proposed" and row.frozen.get("is_reviewed"):
        deadline = min(filter(None, (now + tool.review_ttl_ms, too_late)))
        return Move.HOLD, row._replace(deadline=deadline)
    if row.state in Move.SCHEDULE.origins and run_at and run_at > now:
        return Move.SCHEDULE, row._replace(due_at=run_at, deadline=too_late)
    sent = row._replace(sends=row.sends + 1, first_sent_at=row.first_sent_at or now)
    if tool.steps:  # Any process may send its steps, so it belongs to no turn.
        return Move.SAGA_BEGIN, sent._replace(due_at=now, deadline=None, fence=0)
    deadline = now + round(tool.timeout * 1000) + TIME_TO_SEND_MS
    due_at = _first_look(tool, sent.sends, now)
    return _MOVE_FROM[row.state], sent._replace(deadline=deadline, due_at=due_at)


def time_to_resend_ms(tool: ToolSpec) -> int:
    """Return for how long after its first send an effect may be sent again.

    A resend must reach the backend while that still knows the key. So it is not claimed in the last
    part of the window, which is as long as a send can be on its way, or half of a short window.
    """
    journey = round(tool.timeout * 1000) + TIME_TO_SEND_MS + MARGIN_MS
    return tool.resend_window_ms - min(journey, tool.resend_window_ms // 2)


def _first_look(tool: ToolSpec, sends: int, now: int) -> int | None:
    """Return when the worker is to resend or reconcile a send, should it still be open then."""
    if tool.retry.idempotent and sends < MAX_SENDS:
        return now + min(FIRST_LOOK_MS if sends == 1 else 60_000, tool.resend_window_ms // 4)
    return now + FIRST_LOOK_MS if tool.can_reconcile else None
