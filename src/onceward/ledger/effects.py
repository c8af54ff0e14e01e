"""The effects table: one row for each call that is not read-only. A row outlives its session.

    proposed ─► started ─► succeeded | failed | unknown ─► (resolved, late, or sent again)
        └─► declined | expired

Every move is a compare-and-set. The index `onceward_effects_once` refuses a second open row with
the same `exclusion`. A move that settles an effect also drops its `payload`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from onceward._base.json_values import Json, dumps
from onceward.store.database import HERE, Row, Sql, damaged

_LEASED = """EXISTS (SELECT 1 FROM onceward_sessions s WHERE s.uid = onceward_effects.session
    AND s.fence = onceward_effects.fence AND s.lease_until > NOW_MS)"""

_ATTENDED = f"({_LEASED} OR (state = 'started' AND running_until > NOW_MS))"
# What every reader sees, so that nothing waits for a sweep. Before a send, deadlines are expiries.
STATE = f"""CASE WHEN state = 'started' AND NOT {_ATTENDED} THEN 'unknown'
    WHEN state IN ('proposed', 'awaiting_review') AND deadline <= :now THEN 'expired'
    ELSE state END"""
_OPEN = ("awaiting_review", "started", "unknown")
_STORED_AS = {"unknown": ("started",), "expired": ("proposed", "awaiting_review")}
"""The other stored states that can read as each of these."""
_OUTSTANDING = "(untold = 1 OR state IN ('awaiting_review', 'started', 'unknown'))"


class EffectRow(NamedTuple):
    id: str
    owner: str
    session: str
    tool: str
    frozen: Json
    """What was proposed and shown, such as the arguments. A tombstone's is empty."""
    exclusion: str | None
    """Equal for twins. A call with no declared effect has none."""
    payload: Json | None = None
    """What a send needs besides: the `context`, `values` and `prepared`. Kept until it settles."""
    session_id: str | None = None
    state: str = "proposed"
    outcome: Json | None = None
    request_key: str | None = None
    request_input: str | None = None
    """A hash of what that request asked. Rows of the first release have none."""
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
    def user_id(self) -> str | None:
        kind, _, name = self.owner.partition(":")
        return name if kind == "user" else None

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


def of_session(sql: Sql, owner: str, session_uid: str, now: int) -> list[Row]:
    """Return a session's calls that were approved or started, oldest first.

    Each row holds the tool, the state, the `frozen` text, whether the effect is declared, the
    call's position (from 1) among the calls with the same tool and state, and the number of those
    calls. A call with no declared effect is returned only if it is among their first or last 25.
    """
    query = f"""WITH calls AS (
            SELECT id, fence, created_at, tool, {STATE} AS state, frozen,
                exclusion IS NOT NULL AS is_declared
            FROM onceward_effects
            WHERE {HERE} AND owner = :owner AND session = :session AND request_key IS NOT NULL
        ), numbered AS (
            SELECT calls.*, COUNT(*) OVER (PARTITION BY tool, state) AS total,
                ROW_NUMBER() OVER (PARTITION BY tool, state ORDER BY created_at, fence, id) AS place
            FROM calls
        )
        SELECT tool, state, frozen, is_declared, place, total FROM numbered
        WHERE is_declared OR place <= 25 OR place > total - 25
        ORDER BY created_at, fence, id"""
    return sql.all(query, owner=owner, session=session_uid, now=now)


def has_succeeded(sql: Sql, exclusions: Iterable[str], since: int) -> bool:
    """Whether an action with one of these exclusions has succeeded since that time."""
    query = """SELECT 1 FROM onceward_effects
        WHERE exclusion = :exclusion AND state = 'succeeded' AND updated_at > :since LIMIT 1"""
    return any(sql.one(query, exclusion=each, since=since) for each in exclusions)


def in_state(sql: Sql, state: str | None, now: int) -> list[EffectRow]:
    rows = [
        row for where in state_conditions(state) for row in select(sql, where, now, state=state)
    ]
    return sorted(rows, key=by_age)


def state_conditions(state: str | None) -> list[str]:
    """Conditions that together find the rows in `:state`. An index serves each, in order of age."""
    if not state:
        return ["1 = 1"]
    stored = ":state", *(f"'{each}'" for each in _STORED_AS.get(state, ()))
    return [f"state = {each} AND {STATE} = :state" for each in stored]


def count_open(sql: Sql, now: int) -> dict[str, int]:
    query = f"""SELECT {STATE}, COUNT(*) FROM onceward_effects
        WHERE {HERE} AND state IN ('awaiting_review', 'started', 'unknown') GROUP BY 1"""
    counts: dict[str, int] = dict(sql.all(query, now=now))
    return {state: counts.get(state, 0) for state in _OPEN}


def propose(sql: Sql, row: EffectRow, now: int) -> None:
    sql.change(
        """INSERT INTO onceward_effects (id, app, environment, owner, session, session_id, tool,
            state, frozen, payload, exclusion, deadline, created_at, updated_at)
        VALUES (:id, :app, :environment, :owner, :session, :session_id, :tool,
            'proposed', :frozen, :payload, :exclusion, :deadline, :now, :now)""",
        id=row.id,
        owner=row.owner,
        session=row.session,
        session_id=row.session_id,
        tool=row.tool,
        frozen=dumps(row.frozen),
        payload=dumps(row.payload),
        exclusion=row.exclusion,
        deadline=row.deadline,
        now=now,
    )


def close_proposal(sql: Sql, session_uid: str, state: str, now: int) -> None:
    """A session has at most one proposal."""
    sql.change(
        """UPDATE onceward_effects SET state = :state, payload = NULL, updated_at = :now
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
                request_input = :input, exclusion = :exclusion, updated_at = :now
            WHERE id = :id AND sends = :sends - 1 AND {origin} AND running_until <= NOW_MS""",
            id=row.id,
            fence=fence,
            sends=row.sends,
            first=row.first_sent_at,
            deadline=row.deadline,
            key=row.request_key,
            input=row.request_input,
            exclusion=row.exclusion,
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
                    conflict = CASE WHEN state = 'failed' THEN 1 ELSE conflict END, payload = NULL,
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
            untold = CASE WHEN :news = 1 THEN 1 ELSE untold END,
            payload = CASE WHEN :news = 1 THEN NULL ELSE payload END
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
            SET state = :state, outcome = :outcome, resolved = 1, untold = 1, payload = NULL,
                updated_at = :now
            WHERE id = :id AND sends = :sends AND {STATE} = 'unknown'""",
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
        f"UPDATE onceward_effects SET untold = 0 WHERE id = :id AND {STATE} = :state",
        ({"id": effect_id, "state": state, "now": now} for effect_id, state in told),
    )


def mark_untold(sql: Sql, effect_ids: Iterable[str]) -> None:
    sql.change_each(
        "UPDATE onceward_effects SET untold = 1 WHERE id = :id AND request_key IS NOT NULL",
        ({"id": effect_id} for effect_id in effect_ids),
    )


def sweep(sql: Sql, now: int) -> None:
    """Write down what readers already see."""
    sql.change(
        f"""UPDATE onceward_effects SET state = {STATE}, updated_at = :now,
            untold = CASE WHEN state = 'awaiting_review' THEN 1 ELSE untold END,
            payload = CASE WHEN state = 'started' THEN payload END
        WHERE {HERE} AND state IN ('proposed', 'awaiting_review', 'started')
            AND state <> {STATE}""",
        now=now,
    )


def select(sql: Sql, condition: str, now: int, **values: Any) -> list[EffectRow]:
    rows = sql.all(
        f"""SELECT id, owner, session, tool, frozen, exclusion, payload, session_id, {STATE},
            outcome, request_key, request_input, sends, first_sent_at, deadline,
            running_until > NOW_MS, {_ATTENDED}, untold = 1, resolved = 1, conflict = 1,
            created_at, updated_at, reviewer
        FROM onceward_effects WHERE {HERE} AND {condition}""",
        now=now,
        **values,
    )
    return sorted(map(_decoded, map(EffectRow._make, rows)), key=by_age)


def by_age(row: EffectRow) -> tuple[int, str]:
    return row.created_at, row.id


def _decoded(row: EffectRow) -> EffectRow:
    texts = {"frozen": row.frozen or "{}", "payload": row.payload, "outcome": row.outcome}
    try:
        return row._replace(**{k: v and orjson.loads(str(v)) for k, v in texts.items()})  # type: ignore[arg-type]
    except orjson.JSONDecodeError:
        raise damaged(f"the effect {row.id} cannot be read", effect_id=row.id) from None
