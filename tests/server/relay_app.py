"""An app whose orchestrator relays a model's replies. $PASSES is set if it says that it does."""

import os

from onceward import AbstractOrchestrator, Agent, App, Confirm, Model, ToolCall, tool


@tool(effect="read-only")
def double(number: int) -> int:
    """Double a number."""
    return 2 * number


@tool(effect="side-effect", confirm=Confirm(title="this payment"))
def pay(amount: int) -> str:
    """Pay an amount."""
    return f"Paid {amount}."


class Relay(AbstractOrchestrator):
    passes_replies_on = bool(os.environ.get("PASSES"))

    async def _handle_message(self, conversation):
        last = conversation[-1]
        if last.role == "user":
            return ToolCall("Clerk", message=last.text, thought="For the clerk.")
        return ToolCall("route_to_user", message="Sorry." if "rude" in last.text else last.text)


about = "Tier {{memory.sessionMeta.metadata.plan.tier}}, or {{memory.sessionMeta.plan.tier}}."
clerk = Agent(name="Clerk", instructions=about, tools=[double, pay])
app = App(name="Desk", model=Model("openai:m"), agents=[clerk, Agent(name="Porter")])
orchestrator_cls = Relay
