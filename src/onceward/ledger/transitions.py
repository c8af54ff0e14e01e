"""The moves other than a claim, each with what else it changes in the effect's row."""

from typing import Any

from onceward._base.json_values import digest, dumps
from onceward.definition.rules import GRACE_MS
from onceward.ledger import audit, effects
from onceward.ledger.effects import MARK_UNTOLD, EffectRow
from onceward.ledger.moves import Move, make
from onceward.store.database import HERE, Sql

_IN_TIME = "id = :id AND deadline > :now"
_OUTCOME = "outcome = CASE WHEN frozen IS NULL THEN NULL ELSE :outcome END"
"""SQL: stores an outcome, unless the effect has been erased."""
_CONFLICT_IF_FAILED = "conflict = CASE WHEN state = 'failed' THEN 1 ELSE conflict END"
_CONFLICT_IF_DISPUTED = (
    "conflict = CASE WHEN state = 'failed' OR was_reported_failed = 1 THEN 1 ELSE conflict END"
)
"""SQL: flags a success after a failure, whether or not that failure was enough to settle it."""


def propose(sql: Sql, row: EffectRow) -> bool:
    """Insert the row as `proposed`. Return False if an effect with its id exists."""
    is_inserted = sql.change(
        """INSERT INTO onceward_ledger (id, app, environment, owner, session, session_id, tool,
            state, frozen, payload, exclusion, request_input, deadline, created_at, updated_at,
            tool_exclusion, fingerprint, key_hash, parent, steps)
        VALUES (:id, :app, :environment, :owner, :session, :session_id, :tool,
            'proposed', :frozen, :payload, :exclusion, :input, :deadline, :at, :at,
            :tool_exclusion, :fingerprint, :key_hash, :parent, :steps)
        ON CONFLICT (id) DO NOTHING""",
        id=row.id,
        owner=row.owner,
        session=row.session,
        session_id=row.session_id,
        tool=row.tool,
        frozen=dumps(row.frozen),
        payload=dumps(row.payload),
        exclusion=row.exclusion,
        input=row.request_input,
        deadline=row.deadline,
        at=row.created_at,
        tool_exclusion=row.tool_exclusion,
        fingerprint=row.frozen["fingerprint"],
        key_hash=digest(row.frozen["idempotency_key"]),
        parent=row.parent,
        steps="[]" if row.is_saga else None,
    )
    if is_inserted:
        move, by = Move.PROPOSE, audit.SYSTEM if row.parent else row.owner
        audit.append(sql, row.id, 1, row.created_at, by, None, move.target, move.reason)
    return bool(is_inserted)


def refuse(sql: Sql, row: EffectRow, now: int) -> None:
    """Fail a proposal with `row.outcome`, which says why a guard refused it."""
    values: dict[str, Any] = {"id": row.id, "outcome": dumps(row.outcome)}
    values["reason"] = ((row.outcome or {}).get("failure") or {}).get("message")
    make(sql, Move.REFUSE, now, where="id = :id", setting="outcome = :outcome", **values)


def decline(sql: Sql, effect_id: str, now: int) -> None:
    """Decline a proposal for its user, if it still waits."""
    make(sql, Move.DECLINE, now, where=_IN_TIME, by=audit.ITS_USER, id=effect_id)


def close_proposal(
    sql: Sql, session_uid: str, state: str, now: int, reason: str | None = None
) -> None:
    """Move a session's proposal to `declined` or `expired`. A session has at most one."""
    move, by = (
        (Move.DECLINE, audit.ITS_USER) if state == "declined" else (Move.EXPIRE, audit.SYSTEM)
    )
    where = "session = :uid AND state = 'proposed'"
    make(sql, move, now, where=where, by=by, reason=reason, uid=session_uid)


def reject(sql: Sql, effect_id: str, reviewer_id: str, reason: str | None, now: int) -> None:
    """Decline an effect for a reviewer, if it still awaits review."""
    make(
        sql,
        Move.REJECT,
        now,
        where=_IN_TIME,
        setting="reviewer = :reviewer, untold = 1",
        by=audit.staff(reviewer_id),
        reason=reason,
        id=effect_id,
        reviewer=reviewer_id,
    )


def schedule(sql: Sql, row: EffectRow, reviewer_id: str, reason: str | None, now: int) -> None:
    """Record a reviewer's approval, and leave the send to a process that has the tool."""
    due_at = row.frozen.get("run_at", now)
    make(
        sql,
        Move.SCHEDULE,
        now,
        where=f"{_IN_TIME} AND state = 'awaiting_review'",
        setting="reviewer = :reviewer, due_at = :due_at, deadline = :until, untold = 1",
        by=audit.staff(reviewer_id),
        reason=reason,
        id=row.id,
        reviewer=reviewer_id,
        due_at=due_at,
        until=due_at + row.frozen.get("grace_ms", GRACE_MS),
    )


def cancel(sql: Sql, effect_id: str, by: str, reason: str | None, now: int) -> None:
    """Cancel an effect, if nothing has been sent yet."""
    setting = "untold = 1"
    make(sql, Move.CANCEL, now, where=_IN_TIME, setting=setting, by=by, reason=reason, id=effect_id)


def record(sql: Sql, row: EffectRow, now: int, lease_ms: int = 0) -> bool:
    """Store how send number `row.sends` ended. Return whether nothing else had moved the effect.

    No lease is checked, so a result is stored however late it arrives. A success is proof,
    whichever send it comes from, and replaces anything but an earlier proven success. A failure or
    an unknown outcome is stored only while the effect is unsettled. A result that contradicts a
    settled outcome sets `conflict`.

    The sender's lease ends, unless `lease_ms` extends it for a call that is still running.
    """
    values: dict[str, Any] = {
        "id": row.id,
        "sends": row.sends,
        "outcome": dumps(row.outcome),
        "untold": int(row.untold and not row.parent),
    }
    if row.state == "succeeded":
        where = "id = :id AND (state <> 'succeeded' OR resolved = 1)"
        setting = f"""lease_until = 0, {_OUTCOME}, {_CONFLICT_IF_DISPUTED},
            untold = CASE WHEN state = 'succeeded' THEN untold ELSE :untold END"""
        return make(sql, Move.SUCCEED, now, where=where, setting=setting, **values) == ["started"]

    # Only the latest send may report a failure or an unknown outcome, because a later send could
    # still take effect.
    latest = "id = :id AND sends = :sends"
    if row.state == "unknown":
        setting = f"""outcome = :outcome, lease_until = {"NOW_MS + :ms" if lease_ms else "0"},
            untold = CASE WHEN :untold = 0 THEN 0 ELSE untold END"""
        origins = make(sql, Move.DOUBT, now, where=latest, setting=setting, ms=lease_ms, **values)
    else:
        setting = "outcome = :outcome, lease_until = 0, untold = :untold"
        if not (origins := make(sql, Move.FAIL, now, where=latest, setting=setting, **values)):
            contradict(sql, row, now)
    return origins == ["started"]


def contradict(sql: Sql, row: EffectRow, now: int) -> None:
    """Flag a success against which a failure has been reported. The success stands."""
    where = "id = :id AND sends = :sends AND conflict = 0"
    make(sql, Move.CONTRADICT, now, where=where, setting="conflict = 1", id=row.id, sends=row.sends)


def accept(sql: Sql, row: EffectRow, now: int) -> None:
    """Store that the backend has accepted send number `row.sends`.

    That is proof of arrival, so it also reopens an effect that had been taken for failed. The lease
    of a later send is left alone.
    """
    make(
        sql,
        Move.ACCEPT,
        now,
        where="id = :id AND frozen IS NOT NULL",
        setting=f"""ref = :ref, expires_at = :expires_at, due_at = :due_at, outcome = NULL,
            lease_until = CASE WHEN sends = :sends THEN 0 ELSE lease_until END,
            resolved = 0, untold = :untold, {_CONFLICT_IF_FAILED}""",
        id=row.id,
        sends=row.sends,
        ref=row.ref,
        expires_at=row.expires_at,
        due_at=row.due_at,
        untold=int(row.untold and not row.parent),
    )


def complete(sql: Sql, row: EffectRow, now: int, reason: str | None = None) -> None:
    """Store the outcome in `row`, which the backend has reported. `settling` says when to."""
    is_success = row.state == "succeeded"
    conflict = _CONFLICT_IF_DISPUTED if is_success else _CONFLICT_IF_FAILED
    make(
        sql,
        Move.COMPLETE if is_success else Move.COMPLETE_FAILED,
        now,
        where="id = :id",
        setting=f"lease_until = 0, resolved = 0, {_OUTCOME}, {conflict}, {MARK_UNTOLD}",
        reason=reason,
        id=row.id,
        outcome=dumps(row.outcome),
    )


def doubt_pending(sql: Sql, row: EffectRow, now: int) -> None:
    """Stop waiting for a pending effect, with the `unknown` outcome in `row`."""
    make(
        sql,
        Move.OVERDUE,
        now,
        where="id = :id",
        setting=f"{_OUTCOME}, {MARK_UNTOLD}",
        reason="What the backend reported proves nothing either way.",
        id=row.id,
        outcome=dumps(row.outcome),
    )


def note_reported_failure(sql: Sql, effect_id: str) -> None:
    """Remember a failure that was not proof, so that a later success is flagged as a conflict."""
    sql.change("UPDATE onceward_ledger SET was_reported_failed = 1 WHERE id = :id", id=effect_id)


def abandon(sql: Sql, row: EffectRow, now: int) -> None:
    """End the lease of a send whose sender is known to be lost, so that it is `unknown` at once."""
    where, setting = "id = :id AND sends = :sends", "lease_until = 0"
    make(sql, Move.LAPSE, now, where=where, setting=setting, id=row.id, sends=row.sends)


def resolve(sql: Sql, row: EffectRow, by: str | None, reason: str | None, now: int) -> None:
    """Store an operator's verdict, which is the outcome in `row`. The effect must be locked."""
    make(
        sql,
        Move.RESOLVE_SUCCEEDED if row.state == "succeeded" else Move.RESOLVE_FAILED,
        now,
        where="id = :id",
        setting=f"outcome = :outcome, resolved = 1, {MARK_UNTOLD}",
        by=audit.staff(by),
        reason=reason,
        id=row.id,
        outcome=dumps(row.outcome),
    )


def current(sql: Sql, effect_id: str, now: int) -> EffectRow:
    """Lock an effect, store what the clock has done to it, and return it."""
    effects.lock(sql, effect_id)
    row = effects.existing(sql, effect_id, now)
    if row.state == row.stored_state:
        return row
    catch_up(sql, effect_id, now)
    return effects.existing(sql, effect_id, now)


def catch_up(sql: Sql, effect_id: str, now: int) -> None:
    """Do what `sweep` does for one effect, so that its next move starts from its true state."""
    _follow_the_clock(sql, "id = :id", now, id=effect_id)


def sweep(sql: Sql, now: int) -> None:
    """Store the `unknown` and `expired` states that readers already compute with `STATE`."""
    _follow_the_clock(sql, HERE, now)


def close_all(sql: Sql, owner: str, now: int) -> None:
    """Decline an owner's proposals, so that none can start while the owner is being erased."""
    mine = f"{HERE} AND owner = :owner"
    _follow_the_clock(sql, mine, now, owner=owner)
    make(sql, Move.DECLINE, now, where=mine, owner=owner)


def _follow_the_clock(sql: Sql, where: str, now: int, **values: Any) -> None:
    # A claim has marked any other effect as untold, but a saga passes from step to step silently.
    lapsed = f"{where} AND lease_until <= NOW_MS"
    setting = "untold = CASE WHEN steps IS NULL THEN untold ELSE 1 END"
    make(sql, Move.LAPSE, now, where=lapsed, setting=setting, **values)
    overdue = f"{where} AND expires_at <= :now"
    make(sql, Move.OVERDUE, now, where=overdue, setting=MARK_UNTOLD, **values)
    setting = "untold = CASE WHEN state = 'proposed' THEN untold ELSE 1 END"
    make(sql, Move.EXPIRE, now, where=f"{where} AND deadline <= :now", setting=setting, **values)
