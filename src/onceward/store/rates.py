"""Counting uses in a window that opens with the first of them, across every process."""

from onceward._base.clock import Clock
from onceward._base.json_values import digest
from onceward.store.database import HERE, Database, Sql


class StoredRateLimiter:
    def __init__(self, database: Database, now: Clock) -> None:
        self._database = database
        self._now = now

    async def allow(self, key: str, limit: int, window_ms: int) -> bool:
        now = self._now()
        statement = """INSERT INTO onceward_rates AS r
            VALUES (:app, :environment, :counter, 1, :expires)
            ON CONFLICT (app, environment, counter) DO UPDATE SET
                used = CASE WHEN r.expires_at <= :now THEN 1 ELSE r.used + 1 END,
                expires_at = CASE WHEN r.expires_at <= :now THEN :expires ELSE r.expires_at END
            WHERE r.expires_at <= :now OR r.used < :most"""
        values = {"counter": digest(key), "expires": now + window_ms, "now": now, "most": limit}
        return bool(await self._database.write(lambda sql: sql.change(statement, **values)))


def sweep(sql: Sql, now: int) -> None:
    sql.change(f"DELETE FROM onceward_rates WHERE {HERE} AND expires_at <= :now", now=now)


def spend(sql: Sql, key: str, amount: int, most: int, expires_at: int) -> bool:
    """Add to a budget's counter, unless that would take it past `most`."""
    statement = """INSERT INTO onceward_rates AS r
        VALUES (:app, :environment, :counter, :amount, :expires)
        ON CONFLICT (app, environment, counter) DO UPDATE
        SET used = r.used + :amount, expires_at = :expires WHERE r.used + :amount <= :most"""
    return bool(
        sql.change(statement, counter=digest(key), amount=amount, most=most, expires=expires_at)
    )


def correct(sql: Sql, changes: dict[str, int]) -> None:
    statement = f"UPDATE onceward_rates SET used = used + :by WHERE {HERE} AND counter = :counter"
    sql.change_each(statement, ({"counter": digest(key), "by": by} for key, by in changes.items()))
