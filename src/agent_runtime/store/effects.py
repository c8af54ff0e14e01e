"""The effects table: one row for each call that is not read-only. A row outlives its session.

    proposed ─► started ─► succeeded | failed | unknown ─► (resolved, late, or sent again)
        └─► declined | expired

Every move is a compare-and-set. The index `onceward_effects_once` refuses a second open row with
the same `exclusion`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from agent_core.types import Json
from agent_runtime.store.database import HERE, Sql, damaged
from agent_runtime.values import dumps

_LEASED = """EXISTS (SELECT 1 FROM onceward_sessions s WHERE s.uid = onceward_effects.session
    AND s.fence = onceward_effects.fence AND s.lease_until > NOW_MS)"""

_ATTENDED = f"({_LEASED} OR (state = 'started' AND running_until > NOW_MS))"
# What every reader sees, so that nothing waits for a sweep. Before a send, deadlines are expiries.
_STATE = f"""CASE WHEN state = 'started' AND NOT {_ATTENDED} THEN 'unknown'
    WHEN state IN ('proposed', 'awaiting_review') AND deadline <= :now THEN 'expired'
    ELSE state END"""
_OPEN = ("awaiting_review", "started", "unknown")
_OUTSTANDING = "(untold = 1 OR state IN ('awaiting_review', 'started', 'unknown'))"


class EffectRow(NamedTuple):
    id: str
    owner: str
    session: str
    tool: str
    frozen: Json
    """All that a send needs, as it was when proposed. Empty once its user is erased."""
    exclusion: str | None
    state: str = "proposed"
    outcome: Json | None = None
    request_key: str | None = None
    sends: int = 0
    first_sent_at: int | None = None
    deadline: int | None = None
    is_running: bool = False
    """A reviewer's call, or a thread that outlasted its timeout, is still at work on it."""
    is_attended: bool = False
    """The turn that started it is still running, and will report it."""
    untold: bool = False
    resolved: bool = False
    conflict: bool = False
    created_at: int = 0
    updated_at: int = 0
    reviewer: str | None = None

    @property
    def was_approved(self) -> bool:
        return self.request_key is not None

    @property
    def is_open(self) -> bool:
        return self.state in _OPEN


def owner_of(user_id: str | None, session_uid: str) -> str:
    return f"user:{user_id}" if user_id else f"session:{session_uid}"


def find(sql: Sql, effect_id: str, now: int) -> EffectRow | None:
    return next(iter(select(sql, "id = :id", now, id=effect_id)), None)


def outstanding(sql: Sql, owner: str, now: int) -> list[EffectRow]:
    """An owner's effects that are open, or whose outcome they have not been given."""
    return select(sql, f"owner = :owner AND {_OUTSTANDING}", now, owner=owner)


def of_request(sql: Sql, request_key: str, now: int) -> list[EffectRow]:
    return select(sql, "request_key = :key", now, key=request_key)


def in_state(sql: Sql, state: str | None, now: int) -> list[EffectRow]:
    return select(sql, state_is(state), now, state=state)


def state_is(state: str | None) -> str:
    """The condition for `:state`, if there is one, in the form that an index serves."""
    indexed = _OUTSTANDING if state in _OPEN else "1 = 1"
    return f"{indexed} AND {_STATE} = :state" if state else indexed


def count_open(sql: Sql, now: int) -> dict[str, int]:
    query = f"""SELECT {_STATE}, COUNT(*) FROM onceward_effects
        WHERE {HERE} AND {_OUTSTANDING} GROUP BY 1"""
    counts: dict[str, int] = dict(sql.all(query, now=now))
    return {state: counts.get(state, 0) for state in _OPEN}


def propose(sql: Sql, row: EffectRow, now: int) -> None:
    sql.change(
        """INSERT INTO onceward_effects (id, app, environment, owner, session, tool, state, frozen,
            exclusion, deadline, created_at, updated_at)
        VALUES (:id, :app, :environment, :owner, :session, :tool, 'proposed', :frozen,
            :exclusion, :deadline, :now, :now)""",
        id=row.id,
        owner=row.owner,
        session=row.session,
        tool=row.tool,
        frozen=dumps(row.frozen),
        exclusion=row.exclusion,
        deadline=row.deadline,
        now=now,
    )


def close_proposal(sql: Sql, session_uid: str, state: str, now: int) -> None:
    """A session has at most one proposal."""
    sql.change(
        """UPDATE onceward_effects SET state = :state, updated_at = :now
        WHERE session = :session AND state = 'proposed'""",
        session=session_uid,
        state=state,
        now=now,
    )


def start(sql: Sql, row: EffectRow, fence: int, now: int) -> bool:
    """Claim send number `row.sends`. The caller has passed the fence in this transaction."""
    origin = "state = 'proposed'" if row.sends == 1 else "state IN ('started', 'unknown')"
    return bool(
        sql.change(
            f"""UPDATE onceward_effects SET state = 'started', fence = :fence, sends = :sends,
                first_sent_at = :first, deadline = :deadline, request_key = :key, untold = 1,
                updated_at = :now
            WHERE id = :id AND sends = :sends - 1 AND {origin} AND running_until <= NOW_MS""",
            id=row.id,
            fence=fence,
            sends=row.sends,
            first=row.first_sent_at,
            deadline=row.deadline,
            key=row.request_key,
            now=now,
        )
    )


def record(sql: Sql, row: EffectRow, now: int, running_ms: int = 0) -> bool:
    """Write how send number `row.sends` ended. No fence applies, so a late result is kept.

    Return False if the row already knew better.
    """
    values = {"id": row.id, "state": row.state, "outcome": dumps(row.outcome), "now": now}
    if row.state == "succeeded":
        return bool(
            sql.change(
                """UPDATE onceward_effects SET state = :state, running_until = 0, updated_at = :now,
                    conflict = CASE WHEN state = 'failed' THEN 1 ELSE conflict END,
                    untold = CASE WHEN state = 'succeeded' THEN untold ELSE 1 END,
                    outcome = CASE WHEN frozen IS NULL THEN NULL ELSE :outcome END
                WHERE id = :id AND (state <> 'succeeded' OR resolved = 1)""",
                **values,
            )
        )
    # Only the latest send can say that nothing happened, or that nobody knows.
    values |= {"sends": row.sends, "ms": running_ms, "news": int(row.state == "failed")}
    if sql.change(
        """UPDATE onceward_effects SET state = :state, outcome = :outcome, updated_at = :now,
            running_until = CASE WHEN :ms > 0 THEN NOW_MS + :ms ELSE 0 END,
            untold = CASE WHEN :news = 1 THEN 1 ELSE untold END
        WHERE id = :id AND sends = :sends AND state IN ('started', 'unknown')""",
        **values,
    ):
        return True
    sql.change(
        """UPDATE onceward_effects SET conflict = 1
        WHERE id = :id AND sends = :sends AND :news = 1 AND state = 'succeeded' AND resolved = 1""",
        **values,
    )
    return False


def keep_running(sql: Sql, effect_ids: Iterable[str], lease_ms: int) -> None:
    sql.change_each(
        """UPDATE onceward_effects SET running_until = NOW_MS + :ms
        WHERE id = :id AND running_until > 0""",
        ({"id": effect_id, "ms": lease_ms} for effect_id in sorted(effect_ids)),
    )


def resolve(sql: Sql, row: EffectRow, now: int) -> bool:
    """Settle an unknown effect as `row` says, unless it has moved or been sent again since."""
    return bool(
        sql.change(
            f"""UPDATE onceward_effects
            SET state = :state, outcome = :outcome, resolved = 1, untold = 1, updated_at = :now
            WHERE id = :id AND sends = :sends AND {_STATE} = 'unknown'""",
            id=row.id,
            sends=row.sends,
            state=row.state,
            outcome=dumps(row.outcome),
            now=now,
        )
    )


def mark_told(sql: Sql, told: Iterable[tuple[str, str]], now: int) -> None:
    """Note the state that the user was given. If the effect has moved on since, that is news."""
    sql.change_each(
        f"UPDATE onceward_effects SET untold = 0 WHERE id = :id AND {_STATE} = :state",
        ({"id": effect_id, "state": state, "now": now} for effect_id, state in told),
    )


def mark_untold(sql: Sql, effect_ids: Iterable[str]) -> None:
    sql.change_each(
        "UPDATE onceward_effects SET untold = 1 WHERE id = :id AND request_key IS NOT NULL",
        ({"id": effect_id} for effect_id in effect_ids),
    )


def erase(sql: Sql, owner: str) -> None:
    """Leave tombstones: the id, the state and the hashed request key."""
    sql.change(
        f"""UPDATE onceward_effects SET owner = '', session = '', tool = '', frozen = NULL,
            exclusion = NULL, outcome = NULL, first_sent_at = NULL, deadline = NULL, untold = 0,
            created_at = 0, updated_at = 0, reviewer = NULL,
            state = CASE WHEN state = 'proposed' THEN 'declined' ELSE state END
        WHERE {HERE} AND owner = :owner""",
        owner=owner,
    )


def sweep(sql: Sql, now: int) -> None:
    """Write down what readers already see."""
    for among in ("state = 'proposed'", _OUTSTANDING):
        sql.change(
            f"""UPDATE onceward_effects SET state = {_STATE}, updated_at = :now,
                untold = CASE WHEN state = 'awaiting_review' THEN 1 ELSE untold END
            WHERE {HERE} AND {among} AND state <> {_STATE}""",
            now=now,
        )


def select(sql: Sql, condition: str, now: int, **values: Any) -> list[EffectRow]:
    rows = sql.all(
        f"""SELECT id, owner, session, tool, frozen, exclusion, {_STATE}, outcome, request_key,
            sends, first_sent_at, deadline, running_until > NOW_MS, {_ATTENDED},
            untold = 1, resolved = 1, conflict = 1, created_at, updated_at, reviewer
        FROM onceward_effects WHERE {HERE} AND {condition}""",
        now=now,
        **values,
    )
    return sorted(map(_effect, rows), key=lambda row: (row.created_at, row.id))


def _effect(row: tuple[Any, ...]) -> EffectRow:
    fields = list(row)
    try:
        fields[4], fields[7] = orjson.loads(row[4] or "{}"), orjson.loads(row[7] or "null")
    except orjson.JSONDecodeError:
        raise damaged(f"the effect {row[0]} cannot be read", effect_id=row[0]) from None
    return EffectRow(*fields)
