"""Pages of sessions and effects for operators, newest first. A page ends at a `Cursor`."""

from typing import NamedTuple

from agent_runtime.store import effects
from agent_runtime.store.database import HERE, Sql


class Cursor(NamedTuple):
    time: int = 2**62
    id: str = ""


class Listed(NamedTuple):
    id: str
    user_id: str
    is_handed_off: bool
    created_at: int
    expires_at: int


def sessions(
    sql: Sql, after: Cursor, limit: int, now: int, user_id: str | None, is_handed_off: bool
) -> list[Listed]:
    only = " AND user_id = :user" * bool(user_id) + " AND is_handed_off = 1" * is_handed_off
    rows = sql.all(
        f"""SELECT id, user_id, is_handed_off = 1, created_at, expires_at FROM onceward_sessions
        WHERE {HERE} AND expires_at > :now AND (expires_at, id) < (:time, :id) {only}
        ORDER BY expires_at DESC, id DESC LIMIT :most""",
        now=now,
        user=user_id,
        most=limit,
        **after._asdict(),
    )
    return [Listed(*row) for row in rows]


def effect_page(
    sql: Sql, after: Cursor, limit: int, now: int, user_id: str | None, state: str | None
) -> list[effects.EffectRow]:
    only = f"{effects.state_is(state)} {'AND owner = :owner' * bool(user_id)}"
    order = "ORDER BY created_at DESC, id DESC LIMIT :most"
    values = {"state": state, "owner": effects.owner_of(user_id, ""), "most": limit}
    condition = f"{only} AND (created_at, id) < (:time, :id) {order}"
    return effects.select(sql, condition, now, **values, **after._asdict())[::-1]
