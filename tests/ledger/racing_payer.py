"""A process that makes ten payments at once: `python -m tests.ledger.racing_payer STORE NAME`.

It says "ready" when its ledger is open, and begins at a line on its input. It then prints each
payment that reaches the tool.
"""

import asyncio
import sys
from datetime import timedelta

from onceward import Context, Ledger, Limit, tool

DAY = timedelta(days=1)
LIMITS = [Limit(count=4, per=DAY), Limit(total=70, of="amount", per=DAY, scope="app")]


@tool(effect="side-effect", limits=LIMITS)
async def pay(ctx: Context, bill: str, amount: int):
    print("paid", ctx.user_id, amount, flush=True)
    await asyncio.sleep(0.05)


async def main(store, name):
    async with Ledger.open(store, tools=[pay], worker=False) as ledger:
        asked = [
            await ledger.propose(
                "pay", {"bill": f"{name}{n}", "amount": 10}, key=f"{name}{n}", user_id=f"u{n % 2}"
            )
            for n in range(10)
        ]
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        await asyncio.gather(*(ledger.approve(each.id, user_id=each.user_id) for each in asked))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
