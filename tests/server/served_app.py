"""The app that the servers of these tests serve. Its payments go to the backend at $BANK."""

import asyncio
import os

from agenticai_core.designtime.models import Agent, App, LlmModel, MemoryStore, Tool
from agenticai_core.runtime.agents.abstract_orchestrator import AbstractOrchestrator
from agenticai_core.runtime.message_item import ToolCall
from agenticai_core.runtime.sessions.request_context import Logger, RequestContext
from onceward._base import http_pool

logger = Logger("Bank")


@Tool.register(effect="read-only")
async def balance():
    """Show the balance."""
    await logger.debug("Looking")
    await logger.warning("It is low")
    await RequestContext().get_memory().set_content("seen", {"balance": True})
    return {"balance": 5, "user": RequestContext().context["userId"], "host": RequestContext().host}


@Tool.register(effect="read-only", internal=True)
def cards():
    return [{"id": "debit"}, {"id": "credit"}]


async def send(what):
    async with (await http_pool.client(fresh=True)).post(
        os.environ["BANK"], json={"ref": what}
    ) as sent:
        await sent.read()
    return f"Sent {what}."


@Tool.register(effect="side-effect")
async def pay():
    """Pay the rent."""
    return await send("rent")


PICK = {"id_path": "$.id", "label_path": "$.id"}


@Tool.register(
    effect="destructive", depends_on=[{"tool": "cards", "select": PICK, "map": {"card": "$.id"}}]
)
async def freeze(card: str):
    """Freeze a card."""
    return await send(card)


@Tool.register(effect="side-effect", confirm=False)
async def tip():
    """Leave a tip."""
    return await send("tip")


@Tool.register(effect="side-effect", review=True)
async def refund():
    """Ask for a refund."""
    return await send("refund")


@Tool.register(effect="read-only", handoff=True)
def person():
    """Talk to a human."""


@Tool.register(effect="read-only")
async def flood(entries: int):
    """Fill the log."""
    for _ in range(min(entries, 20_000)):
        await logger.info(os.urandom(5000).hex())
        await asyncio.sleep(0)


class Router(AbstractOrchestrator):
    async def _handle_message(self, conversation):
        last = conversation[-1]
        to = "Teller" if last.role == "user" else "route_to_user"
        return ToolCall(to, message=last.content, thought="For the teller.")


seen = {"scope": "USER_SPECIFIC", "retention_policy": "DAY", "schema_definition": {}}
is_modelled = "OPENAI_BASE_URL" in os.environ
app = App(
    name="Bank",
    ai_model=LlmModel(provider="openai" if is_modelled else "offline", model="m"),
    agents=[Agent(name="Teller", tools=[balance, pay, freeze, tip, refund, person, flood])],
    memory_stores=[MemoryStore(name="Seen", technical_name="seen", **seen)],
    session={"lease_ms": 1500},
)


def start(host, port):
    app.start(None if is_modelled else Router, host=host, port=port)
