"""Enforces the token and cost budgets of model calls.

The most that a call can cost is reserved before the call, and the unused part is given back
afterwards. So no number of concurrent turns can exceed a budget. A reservation that a crash leaves
behind counts as spent.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from onceward._base.clock import Clock, as_datetime, zone
from onceward._base.json_values import Json
from onceward.context import Settle, TurnContext
from onceward.definition.settings import Price
from onceward.definition.specs import Definition
from onceward.errors import ErrorCode, OncewardError
from onceward.store import rates
from onceward.store.database import Database, Sql

FRAMING_TOKENS = 600
"""The tokens that a provider may add to a request, such as its own instructions about tools."""
IMAGE_TOKENS = 50_000
MILLION = 1_000_000


class OverTurnBudget(OncewardError):
    """A model call does not fit the turn's budget, but a call with a shorter history would."""

    share_that_fits: float | None = None
    """The share of the refused call's input that the budget has room for."""


class Meter(NamedTuple):
    """One limit of one budget, such as the tokens of a session."""

    period: str
    unit: str
    limit: float
    counter: str | None
    """The key of the stored counter. A turn's meter has none, since a turn runs in one process."""
    expires_at: int

    def measure(self, usage: Mapping[str, int], price: Price | None) -> int:
        """Return what `usage` comes to, in tokens or in millionths of the currency."""
        if self.unit == "tokens":
            return usage["input_tokens"] + usage["output_tokens"]
        return math.ceil(price.millionths(usage)) if price else 0

    @property
    def most(self) -> int:
        """The limit, in the unit that `measure` returns."""
        return round(self.limit * (1 if self.unit == "tokens" else MILLION))


class StoredSpending:
    """Keeps session and daily spending in the database, and a turn's in its `TurnContext`."""

    def __init__(self, definition: Definition, database: Database, now: Clock) -> None:
        self.max_tokens = definition.budgets.default_max_tokens
        self._budgets = definition.budgets
        self._ttl_ms = definition.session.ttl_ms
        self._zone = zone(definition.timezone)
        self._database = database
        self._now = now

    async def reserve(
        self, messages: list[Json], config: Json, price: Price | None, scope: TurnContext
    ) -> Settle:
        """Reserve the most that a call can cost, and return a function that settles the real cost.

        Raises `RATE_BUDGET_EXCEEDED`, and reserves nothing, if any budget lacks the room.
        """
        most = {
            "input_tokens": _upper_bound(messages, config),
            "output_tokens": config["max_tokens"],
        }
        if price and price.to_write_cache > price.input:
            most["cache_write_tokens"] = most["input_tokens"]
        reserved = {meter: meter.measure(most, price) for meter in self._meters(scope)}
        for meter, amount in reserved.items():
            spent = 0 if meter.counter else scope.counts.budget_spent[meter.unit]
            if spent + amount <= meter.most:
                continue
            empty = dict.fromkeys(most, FRAMING_TOKENS) | {"output_tokens": most["output_tokens"]}
            least, left = meter.measure(empty, price), meter.most - spent
            # Once half is spent, the turn has too many calls, not too long a history. Compacting
            # then would let one runaway turn wear the whole history away.
            is_history_at_fault = not meter.counter and left > least and left >= spent
            share = (left - least) / (amount - least) if is_history_at_fault else None
            raise _refusal(meter, amount, share)

        def take(sql: Sql) -> None:
            for meter, amount in reserved.items():
                key = meter.counter
                if key and not rates.spend(sql, key, amount, meter.most, meter.expires_at):
                    raise _refusal(meter, amount)

        async def settle(used: Mapping[str, int]) -> None:
            changes = {m: m.measure(used, price) - amount for m, amount in reserved.items()}
            _count_in_turn(changes, scope)
            if stored := {m.counter: change for m, change in changes.items() if m.counter}:
                await self._database.write(lambda sql: rates.correct(sql, stored))

        if any(meter.counter for meter in reserved):
            await self._database.write(take)
        _count_in_turn(reserved, scope)
        return settle

    def _meters(self, scope: TurnContext) -> Iterator[Meter]:
        now, session = self._now(), f"session:{scope.session_uid}"
        day = as_datetime(now).astimezone(self._zone).date()
        spender = f"user:{scope.user_id}" if scope.user_id else session
        counters = {
            "turn": (None, 0),
            "session": (session, now + self._ttl_ms),
            "user_day": (f"{day}:{spender}", now + 2 * 86_400_000),
        }
        for period, (counter, expires_at) in counters.items():
            for unit, limit in getattr(self._budgets, period) or ():
                if limit is not None:
                    yield Meter(period, unit, limit, counter and f"{unit}:{counter}", expires_at)


def _count_in_turn(amounts: dict[Meter, int], scope: TurnContext) -> None:
    scope.counts.budget_spent.update({m.unit: n for m, n in amounts.items() if not m.counter})


def _upper_bound(messages: list[Json], config: Json) -> int:
    """Return the most input tokens that a request can have. No token is shorter than a byte."""
    functions = [tool["function"] for tool in config.get("tools") or ()]
    size = FRAMING_TOKENS + len(orjson.dumps([functions, config.get("response_schema")]))
    for message in messages:
        marks, parts = message.get("metadata") or {}, message.get("multipart_content") or ()
        sent = message["content"], marks.get("tool_calls"), marks.get("provider_data")
        size += 20 + len(orjson.dumps([*sent, *(part.get("text") for part in parts)]))
        size += IMAGE_TOKENS * sum(part["type"] != "text" for part in parts)
    return size


def _refusal(meter: Meter, amount: int, share_that_fits: float | None = None) -> OncewardError:
    name = f"{meter.period}.{meter.unit}"
    needed = amount if meter.unit == "tokens" else amount / MILLION
    message = f"The budget {name} of {meter.limit:,} has no room for a call of up to {needed:,}."
    if not share_that_fits:
        return OncewardError(ErrorCode.RATE_BUDGET_EXCEEDED, message, budget=name)
    refusal = OverTurnBudget(ErrorCode.RATE_BUDGET_EXCEEDED, message, budget=name)
    refusal.share_that_fits = share_that_fits
    return refusal
