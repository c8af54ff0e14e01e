"""An app with one of each kind of code. Its tools try what a sandbox should or should not allow."""

import asyncio
import os
import sys
import time
import traceback
from contextlib import asynccontextmanager
from pathlib import Path

from agenticai_core.designtime.models import Agent, App, AppVariable, MemoryStore, Tool, ToolError
from agenticai_core.runtime.sessions.request_context import Logger, RequestContext


@asynccontextmanager
async def lifespan(env):
    yield {"length": len(env.get("SECRET", ""))}


@Tool.register(effect="read-only")
def look(path: str = "run.py"):
    context = RequestContext()
    try:
        raise LookupError("only to be printed")
    except LookupError:
        traceback.print_exc(file=sys.stdout)
    print("printed", asyncio.run(context.get_environment_variables()).get("SECRET"))
    return {
        "exists": os.access(path, os.R_OK),
        "can_write": os.access(path, os.W_OK),
        "env": dict(os.environ),
        "pid": os.getpid(),
        "uid": os.getuid(),
        "deps": context.deps,
        "memory": asyncio.run(context.get_memory_store_manager("notes").get()),
    }


@Tool.register
async def note(text: str):
    await RequestContext().get_memory().set_content("notes", {"text": text})


@Tool.register(effect="side-effect", prepare=lambda how: {"how": how}, timeout=3)
def pay(how: str):
    asyncio.run(Logger("Pay").info(f"paying {RequestContext().prepared['how']}"))
    if how in ("refuse", "raise"):
        raise ToolError("No.") if how == "refuse" else KeyError("x")
    time.sleep({"late": 3.5, "hang": 600}.get(how, 0))
    return "paid"


@Tool.register(effect="read-only")
def swell(megabytes: int):
    return len([os.urandom(2**20) for _ in range(megabytes)])


@Tool.register(effect="read-only")
def imported(name: str):
    return __import__(name).__name__


get = Tool(
    name="get",
    type="inlineTool",
    effect="read-only",
    code_type="javascript",
    allowed_hosts=["127.0.0.*", "localhost"],
    properties=[{"property": "url"}],
    func="return (await fetch($url)).status",
)
others = [Tool(name="search", type="KNOWLEDGE", sources=["requirements.txt"])]
others.append(Tool(name="calculator", type="toolLibrary"))
notes = {"scope": "USER_SPECIFIC", "retention_policy": "DAY", "schema_definition": {}}
app = App(
    name=Path(__file__).parents[1].name,
    agents=[Agent(name="Probe", tools=[look, note, pay, swell, imported, get, *others])],
    memory_stores=[MemoryStore(name="Notes", technical_name="notes", **notes)],
    app_variables=[AppVariable(name="SECRET", value="$env.HUSH", is_secured=True)],
    lifespan=lifespan,
    session={"lease_ms": 1500},
)
