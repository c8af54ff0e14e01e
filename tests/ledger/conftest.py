from contextlib import AsyncExitStack

import pytest

from onceward import Context, Ledger, tool


class Shop:
    """Makes `refund` tools. Each of `then` runs inside one refund, after it has arrived."""

    def __init__(self):
        self.refunded, self.keys, self.then = [], [], []

    def refund(self, **options):
        async def refund(ctx: Context, order: str, amount: float = 10):
            self.refunded.append(order)
            self.keys.append(ctx.idempotency_key)
            if self.then:
                if isinstance(step := self.then.pop(0), BaseException):
                    raise step
                await step()
            return {"refunded": order}

        return tool(refund, **{"effect": "side-effect"} | options)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def open_ledger(store, clock):
    async with AsyncExitStack() as stack:

        async def open_ledger(*tools, **options):
            opening = Ledger.open(store, tools=tools, **{"now": clock, "worker": False} | options)
            return await stack.enter_async_context(opening)

        yield open_ledger
