"""Budgets. The most that a model call can cost is reserved first, and the rest is given back after.

So no number of concurrent turns can pass a budget. What a crash leaves reserved stays spent.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from agent_core.types import Json
from agent_runtime.clock import Clock, as_datetime, zone
from agent_runtime.context import Scope
from agent_runtime.definition import Definition
from agent_runtime.errors import AgentRuntimeError, ErrorCode
from agent_runtime.settings import Price
from agent_runtime.store import rates
from agent_runtime.store.database import Database, Sql

FRAMING_TOKENS = 600
"""What a provider may add to a request, such as its words about tools."""
IMAGE_TOKENS = 50_000
MILLION = 1_000_000


class Meter(NamedTuple):
    period: str
    unit: str
    limit: float
    counter: str | None
    """A turn's has none, since a turn is in one process."""
    expires_at: int

    def measure(self, used: tuple[int, int], price: Price | None) -> int:
        """Tokens, or millionths of the currency."""
        if self.unit == "tokens":
            return sum(used)
        return math.ceil(used[0] * price.input + used[1] * price.output) if price else 0

    @property
    def most(self) -> int:
        return round(self.limit * (1 if self.unit == "tokens" else MILLION))


class Reservation(NamedTuple):
    meters: list[Meter]
    tokens: tuple[int, int]
    price: Price | None


class Spending:
    def __init__(self, definition: Definition, database: Database, now: Clock) -> None:
        self.max_tokens = definition.budgets.default_max_tokens
        self._budgets = definition.budgets
        self._ttl_ms = definition.session.ttl_ms
        self._zone = zone(definition.timezone)
        self._database = database
        self._now = now

    async def reserve(
        self, messages: list[Json], config: Json, price: Price | None, scope: Scope
    ) -> Reservation:
        held = Reservation(
            list(self._meters(scope)), (_upper_bound(messages, config), config["max_tokens"]), price
        )
        amounts = {meter: meter.measure(held.tokens, price) for meter in held.meters}
        for meter, amount in amounts.items():
            if amount + (0 if meter.counter else scope.counts[f"spent_{meter.unit}"]) > meter.most:
                raise _refusal(meter, amount)

        def take(sql: Sql) -> None:
            for meter, amount in amounts.items():
                if meter.counter and not rates.spend(
                    sql, meter.counter, amount, meter.most, meter.expires_at
                ):
                    raise _refusal(meter, amount)

        if any(meter.counter for meter in amounts):
            await self._database.write(take)
        scope.counts.update({f"spent_{m.unit}": n for m, n in amounts.items() if not m.counter})
        return held

    async def settle(self, held: Reservation, used: tuple[int, int], scope: Scope) -> None:
        changes = {
            m: m.measure(used, held.price) - m.measure(held.tokens, held.price) for m in held.meters
        }
        scope.counts.update({f"spent_{m.unit}": n for m, n in changes.items() if not m.counter})
        if stored := {meter.counter: change for meter, change in changes.items() if meter.counter}:
            await self._database.write(lambda sql: rates.correct(sql, stored))

    def _meters(self, scope: Scope) -> Iterator[Meter]:
        now, session = self._now(), f"session:{scope.session_uid}"
        day = as_datetime(now).astimezone(self._zone).date()
        counters = {
            "turn": (None, 0),
            "session": (session, now + self._ttl_ms),
            "user_day": (
                f"{day}:{f'user:{scope.user_id}' if scope.user_id else session}",
                now + 2 * 86_400_000,
            ),
        }
        for period, (counter, expires_at) in counters.items():
            for unit, limit in getattr(self._budgets, period) or ():
                if limit is not None:
                    yield Meter(period, unit, limit, counter and f"{unit}:{counter}", expires_at)


def _upper_bound(messages: list[Json], config: Json) -> int:
    """No token is shorter than a byte."""
    functions = [tool["function"] for tool in config.get("tools") or ()]
    size = FRAMING_TOKENS + len(orjson.dumps([functions, config.get("response_schema")]))
    for message in messages:
        marks, parts = message.get("metadata") or {}, message.get("multipart_content") or ()
        sent = message["content"], marks.get("tool_calls"), marks.get("provider_data")
        size += 20 + len(orjson.dumps([*sent, *(part.get("text") for part in parts)]))
        size += IMAGE_TOKENS * sum(part["type"] != "text" for part in parts)
    return size


def _refusal(meter: Meter, amount: int) -> AgentRuntimeError:
    name, needed = (
        f"{meter.period}.{meter.unit}",
        amount if meter.unit == "tokens" else amount / MILLION,
    )
    message = f"The budget {name} of {meter.limit:,} has no room for a call of up to {needed:,}."
    return AgentRuntimeError(ErrorCode.RATE_BUDGET_EXCEEDED, message, budget=name)
