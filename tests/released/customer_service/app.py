"""An internet provider's help desk: three workers, a memory of each customer, an orchestrator.

onceward chat examples/customer_service
"""

import re

from agenticai_core.designtime.models import (
    Agent,
    App,
    MemoryStore,
    OrchestratorType,
    Prompt,
    RetentionPeriod,
    RetentionPolicy,
    Scope,
    Tool,
    ToolError,
)
from agenticai_core.runtime.agents.abstract_orchestrator import AbstractOrchestrator
from agenticai_core.runtime.message_item import MessageItem, ToolCall
from agenticai_core.runtime.sessions.request_context import Logger, RequestContext

PLANS = {"basic": 25, "family": 40, "gigabit": 60}
OUTAGES = {"BA1": "A cable is being repaired. Service is due back by 18:00."}
TOPICS = {
    "Billing": r"bill|invoice|pay|plan|price|upgrade",
    "Network": r"outage|down|slow|internet|wifi|connection",
    "Profile": r"name|call me|postcode|address|moved",
}
logger = Logger("HelpDesk")


def customer():
    return RequestContext().get_memory_store_manager("customer")


@Tool.register(effect="read-only", trigger_hints=["invoice", "what do I pay"])
async def show_bill() -> dict:
    """Show this month's bill."""
    plan = (await customer().get({"plan": 1}) or {}).get("plan", "basic")
    return {"plan": plan, "dollars": PLANS[plan]}


@Tool.register(
    effect="side-effect",
    title="this change of plan",
    trigger_hints=["upgrade"],
    input_schema={"properties": {"plan": {"enum": list(PLANS)}}, "required": ["plan"]},
)
async def change_plan(plan: str) -> str:
    """Change to another plan."""
    if not (saved := await customer().set({"plan": plan})).success:
        raise ToolError(saved.error)
    await logger.info(f"Plan changed to {plan}")
    return f"You are on {plan}, at ${PLANS[plan]} a month."


@Tool.register(effect="read-only", trigger_hints=["internet down", "slow wifi connection"])
async def check_outage() -> str:
    """Look for an outage where the customer lives."""
    if not (postcode := (await customer().get({"postcode": 1}) or {}).get("postcode")):
        return "Tell me your postcode first."
    return OUTAGES.get(postcode.split()[0].upper(), f"No outage is known in {postcode}.")


@Tool.register(effect="side-effect", confirm=False, trigger_hints=["call me"])
async def save_name(name: str) -> str:
    """Remember the customer's name."""
    await customer().set({"name": name})
    return f"Hello, {name}."


@Tool.register(effect="side-effect", confirm=False, trigger_hints=["address", "moved"])
async def save_postcode(postcode: str) -> str:
    """Remember the customer's postcode."""
    await customer().set({"postcode": postcode})
    return f"Your postcode is {postcode}."


class ByTopic(AbstractOrchestrator):
    """Routes by keyword, which costs no model call. A follow-up stays with the last worker."""

    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem:
        last = conversation[-1]
        if last.role == "tool":
            return ToolCall("route_to_user", message=last.content)
        named = (name for name, words in TOPICS.items() if re.search(words, last.content, re.I))
        earlier = (item.name for item in reversed(conversation) if item.role == "tool")
        if worker := next(named, None) or next(earlier, None):
            return ToolCall(worker, message=last.content, thought=f"This is for {worker}.")
        offers = "\n".join(f"- {agent.description}" for agent in self.agents)
        return ToolCall("route_to_user", message=f"I can help with:\n{offers}")


def worker(name: str, description: str, *tools) -> Agent:
    prompt = Prompt(
        system="You are {{agent_name}} at {{app_name}}. Answer in a sentence or two.",
        custom="The customer's name, if we know it: {{memory.customer.name}}",
    )
    return Agent(name=name, description=description, prompt=prompt, tools=tools)


orchestrator_cls = ByTopic
app = App(
    name="Brook Internet",
    orchestrationType=OrchestratorType.CUSTOM_SUPERVISOR,
    agents=[
        worker("Billing", "Bills and plans", show_bill, change_plan),
        worker("Network", "Outages and slow connections", check_outage),
        worker("Profile", "Your name and postcode", save_name, save_postcode),
    ],
    memory_stores=[
        MemoryStore(
            name="Customer",
            technical_name="customer",
            schema_definition={
                "properties": {field: {"type": "string"} for field in ("name", "postcode", "plan")}
            },
            strict_schema=True,
            scope=Scope.USER_SPECIFIC,
            retention_policy=RetentionPolicy(type=RetentionPeriod.MONTH, value=12),
        )
    ],
)
