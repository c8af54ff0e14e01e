"""Pages of sessions and effects for operators, newest first. A page ends at a `Cursor`."""

from typing import NamedTuple

from onceward.ledger import effects
from onceward.store.database import HERE, Sql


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
    # A user's few sessions are found by their own index. Adding 0 keeps the planner from walking
    # everybody's in order of expiry instead.
    expiry = "expires_at + 0" if user_id else "expires_at"
    rows = sql.all(
        f"""SELECT id, user_id, is_handed_off = 1, created_at, expires_at FROM onceward_sessions
        WHERE {HERE} AND {expiry} > :now AND ({expiry}, id) < (:time, :id) {only}
        ORDER BY {expiry} DESC, id DESC LIMIT :most""",
        now=now,
        user=user_id,
        most=limit,
        **after._asdict(),
    )
    return [Listed(*row) for row in rows]


def effect_page(
    sql: Sql, after: Cursor, limit: int, now: int, user_id: str | None, state: str | None
) -> list[effects.EffectRow]:
    page = "(created_at, id) < (:time, :id) ORDER BY created_at DESC, id DESC LIMIT :most"
    values = {"state": state, "owner": effects.owner_of(user_id, ""), "most": limit}
    conditions = effects.state_conditions(state)
    if user_id:  # in one condition, which only the index of owners can serve
        conditions = [f"owner = :owner AND {effects.STATE} = :state" if state else "owner = :owner"]
    rows = [
        row
        for condition in conditions
        for row in effects.select(sql, f"{condition} AND {page}", now, **values, **after._asdict())
    ]
    return sorted(rows, key=effects.by_age, reverse=True)[:limit]
