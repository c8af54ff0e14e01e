"""A LangChain agent whose refund is approved twice at once, and paid once. It needs no key:

python examples/frameworks/with_langchain.py
"""

import asyncio
from typing import Any, Self

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from onceward import Confirm, Ledger
from onceward.integrations import Action
from onceward.integrations.langchain import LedgerTools


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self


def quote() -> dict[str, int]:
    return {"amount": 40}


@tool
def refund(runtime: ToolRuntime[dict[str, str]]) -> str:
    """Refund the user's last order."""
    print(f"Paying {runtime.context['user']}.")
    return "Refunded."


async def main() -> None:
    calling = AIMessage("", tool_calls=[{"id": "call_1", "name": "refund", "args": {}}])
    model = ScriptedModel(messages=iter([calling, *["Your order is refunded."] * 2]))

    async with Ledger.open("sqlite://") as ledger:
        tools = [Action(refund, confirm=Confirm(prepare=quote))]
        actions = LedgerTools(ledger, tools, user_id=lambda runtime: runtime.context["user"])
        agent = create_agent(model, actions.tools, checkpointer=InMemorySaver())
        thread = {"config": {"configurable": {"thread_id": "t1"}}, "context": {"user": "u1"}}

        paused = await agent.ainvoke({"messages": [("user", "Refund my order.")]}, **thread)
        (interrupt,) = paused["__interrupt__"]
        (proposal,) = await actions.proposals(interrupt)
        print("Approve?", proposal.preview)

        async def approve() -> None:
            approval = Command(resume={interrupt.id: {"decisions": [{"type": "approve"}]}})
            state = await agent.ainvoke(approval, **thread)
            (effect,) = await actions.effects(state["messages"])
            print(effect.state, effect.data)

        await asyncio.gather(approve(), approve())


if __name__ == "__main__":
    asyncio.run(main())
