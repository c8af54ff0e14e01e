"""How many effects have reached each state, day by day."""

from collections import Counter

from onceward.ledger.effects import STATE
from onceward.ledger.moves import SETTLED
from onceward.results import EffectState
from onceward.store.database import HERE, Sql

DAY_MS = 86_400_000


def by_day(sql: Sql, since: int, days: int, now: int) -> list[dict[str, int]]:
    """Count the effects that were proposed in each 24 hours from `since`, by current state."""
    counts: list[Counter[str]] = [Counter() for _ in range(days)]
    for stored in EffectState:
        # The clock cannot move a settled effect, so those are counted from the index alone.
        state = "state" if stored in SETTLED else STATE
        query = f"""SELECT (created_at - :since) / {DAY_MS}, {state}, COUNT(*) FROM onceward_ledger
            WHERE {HERE} AND state = '{stored}' AND created_at >= :since AND created_at < :until
            GROUP BY 1, 2"""
        for day, found, count in sql.all(query, since=since, until=since + days * DAY_MS, now=now):
            counts[day][found] += count
    return [dict(each) for each in counts]
