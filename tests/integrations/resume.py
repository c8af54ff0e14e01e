"""A process that approves a stored run: `python -m ... FRAMEWORK FOLDER MODE FAULT`."""

import asyncio
import json
import os
import signal
import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

from onceward import Context, Ledger
from onceward.integrations import Action
from tests.integrations.drivers import DRIVERS


@asynccontextmanager
async def shop(framework, folder, mode, fault=None):
    """An agent whose refunds are lines in a file. `mode` is alone, ledger or idempotent."""
    refunds = folder / "refunds"
    refunds.touch()

    def arrive(*_):
        (folder / f"arrived-{os.getpid()}").touch()
        return "u1"

    def die_if(moment):
        if fault == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    async def refund(order: str) -> str:
        """Refund an order."""
        key = Context.current().idempotency_key if mode == "idempotent" else None
        if not (key and key in refunds.read_text()):
            with refunds.open("a") as file:
                print(order, key, file=file)
        die_if("in the tool")
        if fault == "race":  # Neither process finishes until both have reached this call.
            arrive()
            while len(list(folder.glob("arrived-*"))) < 2:
                await asyncio.sleep(0.01)
        return "Refunded."

    async with Ledger.open(f"sqlite:///{folder}/ledger.db", lease=timedelta(seconds=3)) as ledger:
        action = Action(refund, idempotent=mode == "idempotent", timeout=timedelta(seconds=60))
        async with DRIVERS[framework].on_disk(
            folder,
            None if mode == "alone" else ledger,
            [action],
            user_id=arrive if fault == "race" else "u1",
            before_answer=lambda: die_if("after the tool"),
        ) as agent:
            yield agent


async def main(framework, folder, mode, fault):
    async with shop(framework, Path(folder), mode, fault) as agent:
        turn = await agent.resume((Path(folder) / "paused").read_text(), True)
    print(json.dumps({"told": turn.told, "effects": [[e.id, e.state] for e in turn.effects]}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
