"""Show that an approved action runs at most once, through a double click and through a crash.

The program approves one transfer twice at the same time. It then kills a process in the middle of a
second transfer, and approves that transfer again. No language model is needed:

    python examples/at_most_once.py
"""

import asyncio
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

from onceward import Agent, App, Session, SessionSettings, tool

DATABASE = "sqlite:///bank.db"
LEDGER = Path("ledger.txt")


@tool(effect="side-effect")
def transfer(to: str, amount: int) -> str:
    """Send money to a payee."""
    with LEDGER.open("a") as ledger:
        print(amount, "to", to, file=ledger)
    if to == "Gym":
        os.kill(os.getpid(), signal.SIGKILL)  # the money has moved, and nobody has been told
    return "sent"


app = App(
    name="Bank",
    agents=[Agent(name="Teller", tools=[transfer])],
    # A killed process holds its session until its lease ends. A short lease keeps the wait short.
    session=SessionSettings(lease_ms=1000),
)


async def propose(session: Session, to: str, amount: int) -> str:
    """Ask for a transfer, and return the id of its confirmation. No money moves yet."""
    result = await session.invoke("transfer", {"to": to, "amount": amount})
    assert result.confirmation
    return result.confirmation.id


def confirm_elsewhere(confirmation_id: str) -> None:
    """Approve a transfer from a second runtime on the same database, as another worker would."""
    with app.open_sync(database=DATABASE) as runtime:
        runtime.session("s1", user_id="u1").confirm(confirmation_id)


async def main() -> None:
    async with app.open(database=DATABASE) as runtime:
        session = runtime.session("s1", user_id="u1")

        # Two approvals arrive at once. One runs the tool, and the other gets the same result.
        rent = await propose(session, "Landlord", 900)
        for result in await asyncio.gather(session.confirm(rent), session.confirm(rent)):
            print("Double click:", result.data, "(replayed)" if result.replayed else "(ran)")

        # A worker dies during the tool. A second approval reports that, and does not pay again.
        gym = await propose(session, "Gym", 40)
        worker = multiprocessing.get_context("spawn").Process(target=confirm_elsewhere, args=[gym])
        worker.start()
        worker.join()
        result = await session.confirm(gym)
        assert result.error
        print("After the kill:", result.error.message.splitlines()[0])
    print("Ledger:", ", ".join(LEDGER.read_text().splitlines()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        asyncio.run(main())
