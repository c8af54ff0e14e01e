"""Counters for rate limits and budgets, shared by every process that uses the database."""

from onceward._base.clock import Clock
from onceward._base.json_values import digest
from onceward.store.database import HERE, Database, Sql


class StoredRateLimiter:
    """A fixed-window rate limiter. A key's window opens with the first use of that key."""

    def __init__(self, database: Database, now: Clock) -> None:
        self._database = database
        self._now = now

    async def allow(self, key: str, limit: int, window_ms: int) -> bool:
        """Count one use and return True, or return False if the window's limit is reached."""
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
    """Delete the counters that have expired."""
    sql.change(f"DELETE FROM onceward_rates WHERE {HERE} AND expires_at <= :now", now=now)


def spend(sql: Sql, key: str, amount: int, most: int, expires_at: int) -> bool:
    """Add `amount` to a budget's counter, or return False if the total would exceed `most`.

    A counter that does not exist yet is created unchecked, so the caller must first check that
    `amount` alone is within `most`.
    """
    statement = """INSERT INTO onceward_rates AS r
        VALUES (:app, :environment, :counter, :amount, :expires)
        ON CONFLICT (app, environment, counter) DO UPDATE
        SET used = r.used + :amount, expires_at = :expires WHERE r.used + :amount <= :most"""
    return bool(
        sql.change(statement, counter=digest(key), amount=amount, most=most, expires=expires_at)
    )


def correct(sql: Sql, changes: dict[str, int]) -> None:
    """Add a signed amount to each counter, to replace a reservation with the real usage."""
    statement = f"UPDATE onceward_rates SET used = used + :by WHERE {HERE} AND counter = :counter"
    sql.change_each(statement, ({"counter": digest(key), "by": by} for key, by in changes.items()))
