"""The effects table, which has one row for each tool call that is not read-only.

    proposed ─► started ─► succeeded | failed | unknown ─► (resolved, late, or sent again)
        └─► declined | expired

A row outlives its session. Three rules keep an action from running twice:

- Every transition is a compare-and-set: an UPDATE whose WHERE clause names the state that it
  expects. If two workers race, only one changes the row.
- `started` is committed before the tool is called. If the process then dies, the row reads as
  `unknown`, and only an idempotent tool is ever sent again.
- *Twins* are calls by one owner that would do the same thing. They have the same `exclusion`, and
  the unique index `onceward_effects_once` refuses a second open row with that value.

An effect is *open* while it is `awaiting_review`, `started` or `unknown`. A transition that settles
an effect also drops its `payload`, which only a send needs.

In the SQL, `NOW_MS` is the database's clock, which times leases so that all processes agree. `:now`
is the runtime's clock, which times deadlines.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from onceward._base.json_values import Json, dumps
from onceward.store.database import HERE, Row, Sql, damaged

_LEASED = """EXISTS (SELECT 1 FROM onceward_sessions s WHERE s.uid = onceward_effects.session
    AND s.fence = onceward_effects.fence AND s.lease_until > NOW_MS)"""
"""SQL: the turn that started the effect still holds the session's lease."""

_ATTENDED = f"({_LEASED} OR (state = 'started' AND running_until > NOW_MS))"
"""SQL: a live worker is still in charge of the effect, under a lease or a heartbeat."""
STATE = f"""CASE WHEN state = 'started' AND NOT {_ATTENDED} THEN 'unknown'
    WHEN state IN ('proposed', 'awaiting_review') AND deadline <= :now THEN 'expired'
    ELSE state END"""
"""SQL: the effect's current state, which can differ from the stored one.

A started effect whose worker has died reads as `unknown`. A proposal or review that is past its
deadline reads as `expired`. Every reader computes this, so that none depends on `sweep` having run.
"""
_OPEN = ("awaiting_review", "started", "unknown")
_STORED_AS = {"unknown": ("started",), "expired": ("proposed", "awaiting_review")}
"""For each state that `STATE` can compute, the stored states that it is computed from."""
_OUTSTANDING = "(untold = 1 OR state IN ('awaiting_review', 'started', 'unknown'))"


class EffectRow(NamedTuple):
    """One row of the effects table. Times are milliseconds since the Unix epoch."""

    id: str
    owner: str
    """The user whose action this is, or the session if it has no user. See `owner_of`."""
    session: str
    """The `uid` of the session that proposed the effect."""
    tool: str
    frozen: Json
    """What was fixed at the proposal, such as the arguments. Empty in a tombstone."""
    exclusion: str | None
    """A hash that twins share. None for a call that has no declared effect."""
    payload: Json | None = None
    """The `context`, `values` and `prepared` that a send needs. Dropped once the effect settles."""
    session_id: str | None = None
    state: str = "proposed"
    outcome: Json | None = None
    """The latest `Outcome`, as JSON."""
    request_key: str | None = None
    """Identifies the request that started the effect, or that submitted it for review."""
    request_input: str | None = None
    """A hash of that request's input. Rows written by the first release have none."""
    sends: int = 0
    """How many sends have been claimed."""
    first_sent_at: int | None = None
    deadline: int | None = None
    """When the proposal or review expires or, after a claim, the latest time to make the send."""
    is_running: bool = False
    """Whether a reviewer's call, or a thread that outlasted its timeout, is still sending."""
    is_attended: bool = False
    """Whether the worker that started the effect is still alive, and so will report it."""
    untold: bool = False
    """Whether the user has yet to be told the current state."""
    resolved: bool = False
    """Whether an operator settled the effect while it was `unknown`."""
    conflict: bool = False
    """Whether a late result contradicted the outcome that had been recorded."""
    created_at: int = 0
    updated_at: int = 0
    reviewer: str | None = None

    @property
    def user_id(self) -> str | None:
        kind, _, name = self.owner.partition(":")
        return name if kind == "user" else None

    @property
    def was_approved(self) -> bool:
        """Whether the effect got past `proposed`, by starting or by being submitted for review."""
        return self.request_key is not None

    @property
    def is_open(self) -> bool:
        """Whether the effect awaits review, is running or is unknown. Open effects block twins."""
        return self.state in _OPEN


def owner_of(user_id: str | None, session_uid: str) -> str:
    """Return the `owner` of a session's effects: its user, or the session if it has none."""
    return f"user:{user_id}" if user_id else f"session:{session_uid}"


def find(sql: Sql, effect_id: str, now: int) -> EffectRow | None:
    return next(iter(select(sql, "id = :id", now, id=effect_id)), None)


def outstanding(sql: Sql, owner: str, now: int) -> list[EffectRow]:
    """Return an owner's effects that are open, or whose outcome the owner has not been told."""
    return select(sql, f"owner = :owner AND {_OUTSTANDING}", now, owner=owner)


def of_request(sql: Sql, request_key: str, now: int) -> list[EffectRow]:
    """Return the effects that one request started or submitted for review."""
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
    """Return whether an action with one of these exclusions has succeeded after `since`."""
    query = """SELECT 1 FROM onceward_effects
        WHERE exclusion = :exclusion AND state = 'succeeded' AND updated_at > :since LIMIT 1"""
    return any(sql.one(query, exclusion=each, since=since) for each in exclusions)


def in_state(sql: Sql, state: str | None, now: int) -> list[EffectRow]:
    """Return the effects in a state, or all effects if `state` is None, oldest first."""
    rows = [
        row for where in state_conditions(state) for row in select(sql, where, now, state=state)
    ]
    return sorted(rows, key=by_age)


def state_conditions(state: str | None) -> list[str]:
    """Return SQL conditions that together match the rows whose current state is `:state`.

    There is one condition for each stored state, so that an index can serve each in order of age.
    """
    if not state:
        return ["1 = 1"]
    stored = ":state", *(f"'{each}'" for each in _STORED_AS.get(state, ()))
    return [f"state = {each} AND {STATE} = :state" for each in stored]


def count_open(sql: Sql, now: int) -> dict[str, int]:
    """Return the number of effects in each open state."""
    query = f"""SELECT {STATE}, COUNT(*) FROM onceward_effects
        WHERE {HERE} AND state IN ('awaiting_review', 'started', 'unknown') GROUP BY 1"""
    counts: dict[str, int] = dict(sql.all(query, now=now))
    return {state: counts.get(state, 0) for state in _OPEN}


def propose(sql: Sql, row: EffectRow, now: int) -> None:
    """Insert the row in the state `proposed`."""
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
    """Move a session's proposal to `declined` or `expired`. A session has at most one."""
    sql.change(
        """UPDATE onceward_effects SET state = :state, payload = NULL, updated_at = :now
        WHERE session = :session AND state = 'proposed'""",
        session=session_uid,
        state=state,
        now=now,
    )


def start(sql: Sql, row: EffectRow, fence: int, now: int) -> bool:
    """Claim send number `row.sends`, and return whether this caller won the claim.

    The stored count must be one less, so each send can be claimed only once. A send cannot be
    claimed while an earlier one is still running. The claim sets `untold`, so that the user hears
    of the effect even if this process dies.

    The caller must already have checked its lease in this transaction, with `sessions.advance`. The
    lease's `fence` is stored so that readers can tell when that lease has ended.
    """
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
    """Store how send number `row.sends` ended. Return False if the stored outcome was kept.

    No lease is checked, so a result is stored even if it arrives after the worker lost the session.
    A success is proof, whichever send it comes from, and replaces anything but an earlier proven
    success. A failure or an unknown outcome is stored only while the effect is unsettled. A result
    that contradicts a settled outcome sets `conflict`.

    A positive `running_ms` marks the call as still running for that long, which prevents a resend.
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
    # Only the latest send may report a failure or an unknown outcome, because a later send could
    # still take effect.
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
    """Renew the heartbeat of the effects that are still marked as running."""
    sql.change_each(
        """UPDATE onceward_effects SET running_until = NOW_MS + :ms
        WHERE id = :id AND running_until > 0""",
        ({"id": effect_id, "ms": lease_ms} for effect_id in sorted(effect_ids)),
    )


def resolve(sql: Sql, row: EffectRow, now: int) -> bool:
    """Store an operator's verdict on an unknown effect, and return whether it was stored.

    Nothing changes if the effect has settled, or has been sent again, since `row` was read.
    """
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
    """Clear `untold` for each pair of an effect's id and the state that the user was told.

    If the effect has reached another state since then, the flag stays set.
    """
    sql.change_each(
        f"UPDATE onceward_effects SET untold = 0 WHERE id = :id AND {STATE} = :state",
        ({"id": effect_id, "state": state, "now": now} for effect_id, state in told),
    )


def mark_untold(sql: Sql, effect_ids: Iterable[str]) -> None:
    """Set `untold` again on approved effects, because a result did not reach the user."""
    sql.change_each(
        "UPDATE onceward_effects SET untold = 1 WHERE id = :id AND request_key IS NOT NULL",
        ({"id": effect_id} for effect_id in effect_ids),
    )


def sweep(sql: Sql, now: int) -> None:
    """Store the `unknown` and `expired` states that readers already compute with `STATE`."""
    sql.change(
        f"""UPDATE onceward_effects SET state = {STATE}, updated_at = :now,
            untold = CASE WHEN state = 'awaiting_review' THEN 1 ELSE untold END,
            payload = CASE WHEN state = 'started' THEN payload END
        WHERE {HERE} AND state IN ('proposed', 'awaiting_review', 'started')
            AND state <> {STATE}""",
        now=now,
    )


def select(sql: Sql, condition: str, now: int, **values: Any) -> list[EffectRow]:
    """Return this app's effects that match an SQL condition, oldest first."""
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
