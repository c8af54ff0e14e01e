"""A backend that counts its refunds, for the tests of every framework."""

import asyncio
from datetime import UTC, datetime

from onceward import Context

A7, B2 = ("refund", {"order": "A7"}), ("refund", {"order": "B2"})


class Shop:
    def __init__(self):
        self.sent, self.keys, self.now = [], [], datetime.now(UTC)
        self.error = None

        async def refund(order: str) -> str:
            """Refund an order."""
            self.sent.append(order)
            self.keys.append(Context.current().idempotency_key)
            await asyncio.sleep(0.02)
            if self.error:
                raise self.error
            return f"Refunded {order}, as number {len(self.sent)}."

        self.refund = refund


def states(turn):
    return [effect.state for effect in turn.effects]


async def approved(agent, *calls, after=None):
    turn = await agent.ask(*calls, after=after)
    return await agent.resume(turn.stored, *[True] * len(calls))
