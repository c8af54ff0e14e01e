"""An app that starts and pays as slowly as a test says, by files in the folder `FOLDER`."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from onceward import Agent, App, tool

FOLDER = Path()


async def pause_if_asked(name):
    """If the file `hold-NAME` exists, make the file `held-NAME`, and wait until the first goes."""
    if (hold := FOLDER / f"hold-{name}").exists():
        (FOLDER / f"held-{name}").touch()
    while hold.exists():
        await asyncio.sleep(0.02)


@asynccontextmanager
async def lifespan(env):
    await pause_if_asked("start")
    yield None


@tool(effect="side-effect", confirm=False)
async def pay(amount: int):
    """Pay."""
    await pause_if_asked("pay")
    return f"paid {amount}"


app = App(name="Slow", agents=[Agent(name="A", tools=[pay])], lifespan=lifespan)
