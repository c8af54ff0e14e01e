"""An internet provider's help desk, with three agents that share a memory of each customer.

An orchestrator that is written in Python decides which agent gets each message. Try it with:

    onceward chat examples/customer_service
"""

import re
from collections.abc import Callable
from typing import Any, Literal

from onceward import (
    AbstractOrchestrator,
    Agent,
    App,
    Confirm,
    Context,
    MemoryStore,
    MessageItem,
    RetentionPeriod,
    RetentionPolicy,
    Scope,
    ToolCall,
    ToolError,
    tool,
)

Plan = Literal["basic", "family", "gigabit"]

PRICES = {"basic": 25, "family": 40, "gigabit": 60}
OUTAGES = {"BA1": "A cable is being repaired. Service is due back by 18:00."}
TOPICS = {
    "Billing": r"bill|invoice|pay|plan|price|upgrade",
    "Network": r"outage|down|slow|internet|wifi|connection",
    "Profile": r"name|call me|postcode|address|moved",
}
INSTRUCTIONS = """\
You are {{agent_name}} at {{app_name}}. Answer in a sentence or two.

The customer's name, if we know it: {{memory.customer.name}}"""

# Each user has one record, which outlives the conversation. Tools reach it through `ctx.memory`,
# and instructions through `{{memory.customer.FIELD}}`.
customer = MemoryStore(
    name="Customer",
    technical_name="customer",
    schema_definition={
        "properties": {field: {"type": "string"} for field in ("name", "postcode", "plan")}
    },
    strict_schema=True,
    scope=Scope.USER_SPECIFIC,
    retention_policy=RetentionPolicy(type=RetentionPeriod.MONTH, value=12),
)


async def recall(ctx: Context) -> dict[str, Any]:
    """Return what is known of the customer. An anonymous visitor has no record."""
    return await ctx.memory.get("customer") if ctx.user_id else {}


async def remember(ctx: Context, fields: dict[str, str]) -> None:
    """Save these fields of the customer's record, and keep its other fields."""
    if not ctx.user_id:
        # A ToolError says that nothing has happened. Any other exception leaves that unknown.
        raise ToolError("Please sign in first.")
    await ctx.memory.update("customer", fields)


@tool(effect="read-only", trigger_hints=["invoice", "what do I pay"])
async def show_bill(ctx: Context) -> dict[str, str | int]:
    """Show this month's bill."""
    plan = (await recall(ctx)).get("plan", "basic")
    return {"plan": plan, "dollars": PRICES[plan]}


@tool(effect="side-effect", confirm=Confirm(title="this change of plan"), trigger_hints=["upgrade"])
async def change_plan(ctx: Context, plan: Plan) -> str:
    """Change to another plan."""
    await remember(ctx, {"plan": plan})
    ctx.log.info(f"Plan changed to {plan}")
    return f"You are on {plan}, at ${PRICES[plan]} a month."


@tool(effect="read-only", trigger_hints=["internet down", "slow wifi connection"])
async def check_outage(ctx: Context) -> str:
    """Look for an outage where the customer lives."""
    if not (postcode := (await recall(ctx)).get("postcode")):
        return "Tell me your postcode first."
    return OUTAGES.get(postcode.split()[0].upper(), f"No outage is known in {postcode}.")


# With `confirm=False`, an action is still recorded, but the user is not asked to approve it.
@tool(effect="side-effect", confirm=False, trigger_hints=["call me"])
async def save_name(ctx: Context, name: str) -> str:
    """Remember the customer's name."""
    await remember(ctx, {"name": name})
    return f"Hello, {name}."


@tool(effect="side-effect", confirm=False, trigger_hints=["address", "moved"])
async def save_postcode(ctx: Context, postcode: str) -> str:
    """Remember the customer's postcode."""
    await remember(ctx, {"postcode": postcode})
    return f"Your postcode is {postcode}."


class ByTopic(AbstractOrchestrator):
    """Routes by keyword, which costs no model call. A follow-up stays with the last worker."""

    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem:
        last = conversation[-1]
        if last.role == "tool":  # a worker has replied
            return ToolCall("route_to_user", message=last.text)
        named = (name for name, words in TOPICS.items() if re.search(words, last.text, re.I))
        earlier = (item.name for item in reversed(conversation) if item.role == "tool")
        if worker := next(named, None) or next(earlier, None):
            return ToolCall(worker, message=last.text, thought=f"This is for {worker}.")
        offers = "\n".join(f"- {agent.description}" for agent in self.agents)
        return ToolCall("route_to_user", message=f"I can help with:\n{offers}")


def worker(name: str, description: str, *tools: Callable[..., Any]) -> Agent:
    """Return an agent that has these tools and the help desk's instructions."""
    return Agent(name=name, description=description, instructions=INSTRUCTIONS, tools=tools)


# The `onceward` command looks for these two names. In your own code, call `app.open(ByTopic)`.
orchestrator_cls = ByTopic
app = App(
    name="Brook Internet",
    agents=[
        worker("Billing", "Bills and plans", show_bill, change_plan),
        worker("Network", "Outages and slow connections", check_outage),
        worker("Profile", "Your name and postcode", save_name, save_postcode),
    ],
    memory_stores=[customer],
)
