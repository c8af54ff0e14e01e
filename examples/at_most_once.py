"""Approve one transfer twice at once, kill the process during another, and see what happened."""

import asyncio
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

from agenticai_core.designtime.models import Agent, App, Tool

ME = {"session_id": "s1", "user_id": "u1"}
LEDGER = Path("ledger.txt")


@Tool.register(effect="side-effect")
def transfer(to: str, amount: int) -> str:
    with LEDGER.open("a") as ledger:
        print(amount, "to", to, file=ledger)
    if to == "Gym":
        os.kill(os.getpid(), signal.SIGKILL)  # the money has moved, and nobody has been told
    return "sent"


app = App(name="Bank", agents=[Agent(name="Teller", tools=[transfer])], session={"lease_ms": 1000})


async def propose(runtime, **arguments):
    asked = await runtime.invoke(tool="transfer", arguments=arguments, **ME)
    return asked.confirmation.id


def confirm_elsewhere(confirmation_id):
    async def confirm():
        async with await app.runtime() as runtime:
            await runtime.confirm(confirmation_id=confirmation_id, **ME)

    asyncio.run(confirm())


async def main():
    async with await app.runtime() as runtime:
        rent = await propose(runtime, to="Landlord", amount=900)
        clicks = [runtime.confirm(confirmation_id=rent, **ME) for _ in range(2)]
        for result in await asyncio.gather(*clicks):
            print("Double click:", result.data, "(replayed)" if result.replayed else "(ran)")

        gym = await propose(runtime, to="Gym", amount=40)
        worker = multiprocessing.get_context("spawn").Process(target=confirm_elsewhere, args=[gym])
        worker.start()
        worker.join()
        result = await runtime.confirm(confirmation_id=gym, **ME)
        print("After the kill:", result.error.message.splitlines()[0])
    print("Ledger:", ", ".join(LEDGER.read_text().splitlines()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        asyncio.run(main())
