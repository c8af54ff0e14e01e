"""Limits on how often, and for how much, a tool may act.

Each first send stores what it uses. That counts until the window has passed, unless the effect has
`failed`. Since the state is read when the uses are added up, a failure gives its room back and a
late success takes it again, and no move needs to know of limits.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import ROUND_CEILING, Decimal
from typing import NamedTuple

from onceward._base import json_path
from onceward._base.json_values import digest, merged
from onceward.definition.business_rules import MAX_TOTAL, ActionLimit
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure
from onceward.store.database import HERE, Sql

_UNIT = 10**6
"""Amounts are stored as whole millionths, which both databases add exactly."""
_PERIODS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000))


class _Use(NamedTuple):
    limit: ActionLimit
    pool: str
    """What is counted. It does not depend on the limit's size or window, so those can change."""
    amount: int | None
    """None if the action has no amount that can be counted."""


def refusal(
    sql: Sql, row: EffectRow, tool: ToolSpec, at: int, planned: Counter[str] | None = None
) -> Failure | None:
    """Return why an effect could not be sent at a time, given what has been used so far.

    `planned` has what a saga's earlier steps will use of each pool. This one's use is added to it.
    """
    planned = Counter() if planned is None else planned
    for limit, pool, amount in _uses(row, tool):
        if amount is None:
            return _refused(tool, limit, f"{_field(limit)} must be a number, and not negative.")
        whose = "AND owner = :owner" if limit.scope == "user" else ""
        [(used,)] = sql.all(
            f"""SELECT COALESCE(SUM(amount), 0) FROM onceward_uses
            WHERE {HERE} AND pool = :pool {whose} AND at > :since AND NOT EXISTS (
                SELECT 1 FROM onceward_ledger WHERE id = effect AND state = 'failed'
            )""",
            pool=pool,
            owner=digest(row.owner),
            since=at - limit.per_ms,
        )
        used += planned[pool]
        room = Decimal(limit.total if limit.total is not None else limit.count or 0) * _UNIT - used
        if amount > room:
            return _refused(tool, limit, _allowance(limit, max(room, Decimal(0)) / _UNIT))
    planned.update({pool: amount or 0 for _, pool, amount in _uses(row, tool)})
    return None


def lock(sql: Sql, row: EffectRow, tool: ToolSpec) -> None:
    """Keep every other claim under these limits waiting until this transaction ends."""
    sql.change_each(
        """INSERT INTO onceward_pools VALUES (:app, :environment, :pool)
        ON CONFLICT (app, environment, pool) DO UPDATE SET pool = excluded.pool""",
        ({"pool": pool} for pool in sorted({use.pool for use in _uses(row, tool)})),
    )


def take(sql: Sql, row: EffectRow, tool: ToolSpec, now: int) -> None:
    """Store what a first send uses. The caller must have locked the limits, and found room."""
    longest_last = sorted(_uses(row, tool), key=lambda use: use.limit.per_ms)
    sql.change_each(
        """INSERT INTO onceward_uses
        VALUES (:effect, :pool, :app, :environment, :owner, :amount, :at, :until)""",
        (
            {"pool": pool, "amount": amount, "at": now, "until": now + limit.per_ms}
            | {"effect": row.id, "owner": digest(row.owner)}
            for limit, pool, amount in {use.pool: use for use in longest_last}.values()
        ),
    )


def forget_owner(sql: Sql, owner: str) -> None:
    """Unlink an erased user from what they used, which still counts towards the app's limits."""
    statement = f"UPDATE onceward_uses SET owner = '' WHERE {HERE} AND owner = :owner"
    sql.change(statement, owner=digest(owner))


def sweep(sql: Sql, now: int) -> None:
    sql.change(f"DELETE FROM onceward_uses WHERE {HERE} AND expires_at <= :now", now=now)


def _uses(row: EffectRow, tool: ToolSpec) -> Iterator[_Use]:
    for limit in () if row.frozen.get("is_undo") else tool.limits:
        measure = (limit.name, bool(limit.of)) if limit.name else (None, tool.name, limit.of)
        yield _Use(limit, digest(measure), _amount(row, limit.of) if limit.of else _UNIT)


def _amount(row: EffectRow, path: str) -> int | None:
    """Return the amount that the tool gets, or the one that was quoted if that is larger."""
    inputs = merged(row.frozen["arguments"], row.frozen.get("shown", {}))
    amounts = []
    for source in inputs, (row.payload or {}).get("prepared"):
        with suppress(ArithmeticError):
            amount = min(Decimal(str(json_path.read(path, source))), Decimal(MAX_TOTAL + 1))
            if amount < 0:
                return None
            amounts.append(int((amount * _UNIT).to_integral_value(ROUND_CEILING)))
    return max(amounts, default=None)


def _refused(tool: ToolSpec, limit: ActionLimit, reason: str) -> Failure:
    which = f"The limit {limit.name}" if limit.name else f"A limit on {tool.name}"
    details = {"rule": limit.name or ("count" if limit.of is None else f"total of {_field(limit)}")}
    return Failure(ErrorCode.RATE_ACTION_LIMIT, f"{which} refused it: {reason}", details)


def _allowance(limit: ActionLimit, room: Decimal) -> str:
    """Say what a limit allows. How much of an app's limit is left is not a user's business."""
    if limit.scope == "app":
        return f"it would pass what all users together may do in {_period(limit.per_ms)}."
    if limit.total is None:
        times = "once" if limit.count == 1 else f"{limit.count} times"
        return f"a user may do this {times} in {_period(limit.per_ms)}."
    most = f"{_field(limit)} may add up to {limit.total.normalize():f} in {_period(limit.per_ms)}"
    return f"{most}, and {room.normalize():f} of that is left."


def _field(limit: ActionLimit) -> str:
    return (limit.of or "").removeprefix("$.")


def _period(ms: int) -> str:
    unit, length = next((each for each in _PERIODS if ms % each[1] == 0), _PERIODS[-1])
    return f"{ms / length:g} {unit}{'s' * (ms != length)}"
