"""The ledger's table, which has one row for each tool call that is not read-only.

This module reads rows, and changes what is not their state. `moves` changes the state.

In the SQL, `NOW_MS` is the database's clock, which times leases so that all processes agree. `:now`
is the runtime's clock, which times deadlines.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson

from onceward._base.json_values import Json, dumps
from onceward.errors import input_error
from onceward.ledger.moves import OPEN, PARKED, WAITING, state_in
from onceward.results import AuditEntry, EffectState
from onceward.store.database import HERE, Row, Sql, damaged
from onceward.store.paging import Cursor

STATE = f"""CASE WHEN state = 'started' AND lease_until <= NOW_MS THEN 'unknown'
    WHEN {state_in(WAITING)} AND deadline <= :now THEN 'expired'
    WHEN state = 'pending' AND expires_at <= :now THEN 'unknown'
    ELSE state END"""
"""SQL: the effect's current state, which can differ from the stored one.

A started effect whose lease has run out reads as `unknown`, and so does a pending one that is
overdue. One that has waited past its deadline reads as `expired`. Every reader computes this, so
that none depends on a sweep having run.
"""
REVISION = f"moves + CASE WHEN {STATE} = state THEN 0 ELSE 1 END"
"""SQL: `EffectRow.revision`."""
OF_A_SESSION = "session <> '' AND parent IS NULL"
"""SQL: the effect was proposed in a conversation, and is not a step of a saga."""
_STORED_AS = {"unknown": ("started", "pending"), "expired": WAITING}
"""For each state that `STATE` can compute, the stored states that it is computed from."""
_OUTSTANDING = f"(untold = 1 OR {state_in(OPEN)})"
_UNPARKED = tuple(state for state in OPEN if state not in PARKED)
MARK_UNTOLD = "untold = CASE WHEN parent IS NULL THEN 1 ELSE 0 END"
"""SQL: the user must be told of this effect. Of a step, they are told through its saga."""


class EffectRow(NamedTuple):
    """One row of the effects table. Times are milliseconds since the Unix epoch."""

    id: str
    owner: str
    """The user whose action this is, or the session if it has no user. See `owner_of`."""
    session: str
    """The `uid` of the session that proposed the effect. Empty if `Ledger` proposed it."""
    tool: str
    frozen: Json
    """What was fixed at the proposal, such as the arguments. Empty in a tombstone."""
    exclusion: str | None
    """A hash that twins share: see `proposal`. None for a call that has no declared effect."""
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
    """Whether a sender's lease is live, as it also is for a thread that outlasted its timeout."""
    is_attended: bool = False
    """Whether the caller that started the effect is still alive, and so will report it."""
    untold: bool = False
    """Whether the user has yet to be told the current state."""
    resolved: bool = False
    """Whether an operator settled the effect."""
    conflict: bool = False
    """Whether a late result contradicted the outcome that had been recorded.

    The column is 1 until staff have dismissed the conflict, and then 2.
    """
    created_at: int = 0
    updated_at: int = 0
    reviewer: str | None = None
    fence: int = 0
    """Says which turn of its session made the latest claim. It is 0 if no turn did."""
    stored_state: str = "proposed"
    """The state in the table. It differs from `state` until the clock's moves have been stored."""
    moves: int = 1
    """How many moves the effect has made. A decision that rests on a read compares it."""
    tool_exclusion: str | None = None
    """A hash that all of an owner's calls of a tool share, if the tool needs no confirmation."""
    due_at: int | None = None
    """When a worker must next look at the effect."""
    ref: str | None = None
    expires_at: int | None = None
    """When a pending effect becomes `unknown`. It is set once the backend has accepted a send."""
    parent: str | None = None
    """For a step or an undo, the id of its saga."""
    steps: Sequence[Json] = ()
    """For a saga, a summary of each step and undo so far."""

    @property
    def key(self) -> str | None:
        """The key that was given to `Ledger`, or None if a conversation proposed the effect."""
        return self.frozen.get("key")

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
        """Whether the effect is approved and not yet settled. Open effects block their twins."""
        return self.state in OPEN

    @property
    def revision(self) -> int:
        """The number of moves, counting one that the clock has made and that is not yet stored."""
        return self.moves + (self.state != self.stored_state)

    @property
    def was_pending(self) -> bool:
        return self.expires_at is not None

    @property
    def is_saga(self) -> bool:
        return "steps" in self.frozen

    @property
    def current_steps(self) -> Sequence[Json]:
        """A saga's `steps`. If the clock has made the saga `unknown`, it did the same to a step."""
        if self.state != "unknown" or any(each["state"] == "unknown" for each in self.steps):
            return self.steps
        return [e | {"state": "unknown"} if e["state"] in OPEN else e for e in self.steps]

    @property
    def is_between_steps(self) -> bool:
        """Whether this is a saga whose next step or undo can be sent."""
        return self.is_saga and self.state == "pending" and not self.was_pending

    @property
    def is_to_send(self) -> bool:
        """Whether a row that `claim` returned is to be sent now, and not reviewed or scheduled."""
        return self.state == "started" or self.is_between_steps

    def as_it_was(self, number: int, move: AuditEntry) -> "EffectRow":
        """Return the row after an earlier move, without what only its latest state records."""
        state, at = str(move.to_state), round(move.at.timestamp() * 1000)
        then = self._replace(state=state, stored_state=state, moves=number, updated_at=at)
        return then._replace(outcome=None, steps=(), conflict=False, deadline=None, expires_at=None)


def owner_of(user_id: str | None, session_uid: str) -> str:
    """Return the `owner` of a session's effects: its user, or the session if it has none."""
    return f"user:{user_id}" if user_id else f"session:{session_uid}"


def find(sql: Sql, effect_id: str, now: int) -> EffectRow | None:
    return next(iter(select(sql, "id = :id", now, id=effect_id)), None)


def existing(sql: Sql, effect_id: str, now: int) -> EffectRow:
    """Return an effect, or raise INPUT_INVALID if there is none with this id."""
    if not (row := find(sql, effect_id, now)):
        raise input_error(f"There is no effect {effect_id!r}.")
    return row


def outstanding(sql: Sql, owner: str, now: int) -> list[EffectRow]:
    """Return an owner's effects that are open, or whose outcome the owner has not been told."""
    return select(sql, f"owner = :owner AND {_OUTSTANDING}", now, owner=owner)


def outstanding_of_tool(sql: Sql, owner: str, tool: str, now: int) -> list[EffectRow]:
    """Return those of an owner's `outstanding` effects that are calls of one tool."""
    condition = f"owner = :owner AND {_OUTSTANDING} AND tool = :tool"
    return select(sql, condition, now, owner=owner, tool=tool)


def unparked(sql: Sql, owner: str, tool: str, now: int) -> list[EffectRow]:
    """Return an owner's open calls of a tool, without the many that may be scheduled or pending."""
    condition = f"owner = :owner AND {_OUTSTANDING} AND {state_in(_UNPARKED)} AND tool = :tool"
    return select(sql, condition, now, owner=owner, tool=tool)


def some_parked(sql: Sql, owner: str, tool: str, now: int) -> list[EffectRow]:
    """Return up to five of an owner's calls of a tool that are scheduled or pending."""
    condition = f"owner = :owner AND {_OUTSTANDING} AND {state_in(PARKED)} AND tool = :tool LIMIT 5"
    return select(sql, condition, now, owner=owner, tool=tool)


def holding(sql: Sql, exclusion: str | None, now: int) -> list[EffectRow]:
    """Return the effect, if any, that the unique index counts as open under this exclusion."""
    return select(sql, f"exclusion = :exclusion AND {state_in(OPEN)}", now, exclusion=exclusion)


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
            FROM onceward_ledger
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


def states_in_session(sql: Sql, session_uid: str, now: int) -> dict[str, tuple[str, int]]:
    """Return the state and the revision of each of a session's effects, oldest first."""
    query = f"""SELECT created_at, id, {STATE}, {REVISION} FROM onceward_ledger
        WHERE {HERE} AND session = :uid AND {OF_A_SESSION}"""
    rows = sorted(sql.all(query, uid=session_uid, now=now))
    return {id: (state, revision) for _, id, state, revision in rows}


def in_session(sql: Sql, session_uid: str, now: int) -> list[EffectRow]:
    return select(sql, f"session = :uid AND {OF_A_SESSION}", now, uid=session_uid)


def has_succeeded(sql: Sql, exclusions: Iterable[str], since: int) -> bool:
    """Return whether an action with one of these exclusions has succeeded after `since`."""
    query = """SELECT 1 FROM onceward_ledger
        WHERE exclusion = :exclusion AND state = 'succeeded' AND updated_at > :since LIMIT 1"""
    return any(sql.one(query, exclusion=each, since=since) for each in exclusions)


def in_state(sql: Sql, state: str | None, now: int) -> list[EffectRow]:
    """Return the effects in a state, or all effects if `state` is None, oldest first."""
    rows = [row for where in state_conditions(state) for row in select(sql, where, now)]
    return sorted(rows, key=by_age)


class Filter(NamedTuple):
    """Which effects to list. None matches any value."""

    state: str | None = None
    user_id: str | None = None
    tool: str | None = None
    since: int | None = None
    until: int | None = None
    has_steps: bool = True
    """Whether the steps of a saga are listed as well as the saga."""


def page(sql: Sql, only: Filter, after: Cursor, limit: int, now: int) -> list[EffectRow]:
    """Return a page of effects, newest first."""
    conditions = state_conditions(only.state)
    if only.user_id:  # use a single condition that only the index by owner can serve
        conditions = ["owner = :owner" + f" AND {STATE} = :state" * bool(only.state)]
    optional = {
        "tool = :tool": only.tool,
        "created_at >= :since": only.since,
        "created_at < :until": only.until,
        "parent IS NULL": None if only.has_steps else True,
    }
    rest = "".join(f" AND {each}" for each, value in optional.items() if value is not None)
    rest += " AND (created_at, id) < (:time, :id) ORDER BY created_at DESC, id DESC LIMIT :most"
    values = only._asdict() | after._asdict() | {"owner": owner_of(only.user_id, ""), "most": limit}
    rows = [row for each in conditions for row in select(sql, each + rest, now, **values)]
    return sorted(rows, key=by_age, reverse=True)[:limit]


def state_conditions(state: str | None) -> list[str]:
    """Return SQL conditions that together match the rows whose current state is `state`.

    There is one condition for each stored state, so that an index can serve each in order of age.
    """
    if not state:
        return ["1 = 1"]
    stored = EffectState(state), *_STORED_AS.get(state, ())
    return [f"state = '{each}' AND {STATE} = '{state}'" for each in stored]


def open_by_state(sql: Sql, now: int) -> dict[str, tuple[int, int]]:
    """Return for each open state how many effects are in it, and the oldest one's age in ms."""
    query = f"""SELECT {STATE}, COUNT(*), MIN(created_at) FROM onceward_ledger
        WHERE {HERE} AND {state_in(OPEN)} GROUP BY 1"""
    found = {state: (count, now - first) for state, count, first in sql.all(query, now=now)}
    return {state: found.get(state, (0, 0)) for state in OPEN}


def renew(sql: Sql, effect_ids: Iterable[str], lease_ms: int) -> None:
    """Extend each sender's lease, even one that has run out, unless it has been ended."""
    sql.add(
        """UPDATE onceward_ledger SET lease_until = NOW_MS + :ms
        WHERE id IN LIST(:ids) AND lease_until > 0""",
        ids=dumps(list(effect_ids)),
        ms=lease_ms,
    )


def lock(sql: Sql, effect_id: str, moves: int | None = None) -> bool:
    """Lock an effect's row until the transaction ends.

    Return False if it has been erased, or if `moves` is given and it has made another number.
    """
    statement = """UPDATE onceward_ledger SET moves = moves
        WHERE id = :id AND frozen IS NOT NULL AND moves = COALESCE(:moves, moves)"""
    return bool(sql.change(statement, id=effect_id, moves=moves))


def mark_told(sql: Sql, told: Iterable[tuple[str, str]], now: int) -> None:
    """Clear `untold` for each pair of an effect's id and the state that the user was told.

    If the effect has reached another state since then, the flag stays set.
    """
    sql.change_each(
        f"UPDATE onceward_ledger SET untold = 0 WHERE id = :id AND {STATE} = :state",
        ({"id": effect_id, "state": state, "now": now} for effect_id, state in told),
    )


def mark_untold(sql: Sql, effect_ids: Iterable[str]) -> None:
    """Set `untold` again on approved effects, because a result did not reach the user."""
    sql.change_each(
        "UPDATE onceward_ledger SET untold = 1 WHERE id = :id AND request_key IS NOT NULL",
        ({"id": effect_id} for effect_id in effect_ids),
    )


def select(sql: Sql, condition: str, now: int, **values: Any) -> list[EffectRow]:
    """Return this app's effects that match an SQL condition, oldest first."""
    rows = sql.all(
        f"""SELECT id, owner, session, tool, frozen, exclusion, payload, session_id, {STATE},
            outcome, request_key, request_input, sends, first_sent_at, deadline,
            lease_until > NOW_MS, state = 'started' AND lease_until > NOW_MS,
            untold = 1, resolved = 1, conflict > 0, created_at, updated_at, reviewer, fence,
            state, moves, tool_exclusion, due_at, ref, expires_at, parent, steps
        FROM onceward_ledger WHERE {HERE} AND {condition}""",
        now=now,
        **values,
    )
    return sorted(map(_decoded, map(EffectRow._make, rows)), key=by_age)


def by_age(row: EffectRow) -> tuple[int, str]:
    return row.created_at, row.id


def _decoded(row: EffectRow) -> EffectRow:
    texts = {"frozen": row.frozen or "{}", "payload": row.payload, "outcome": row.outcome}
    try:
        values: Json = {k: v and orjson.loads(str(v)) for k, v in texts.items()}
        return row._replace(**values, steps=orjson.loads(str(row.steps or "[]")))
    except orjson.JSONDecodeError:
        raise damaged(f"the effect {row.id} cannot be read", effect_id=row.id) from None
