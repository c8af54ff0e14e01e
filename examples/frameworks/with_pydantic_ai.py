"""A Pydantic AI agent whose refund is approved twice at once, and paid once. It needs no key:

python examples/frameworks/with_pydantic_ai.py
"""

import asyncio

from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.models.test import TestModel

from onceward import Confirm, Ledger
from onceward.integrations import Action
from onceward.integrations.pydantic_ai import LedgerCapability


def quote() -> dict[str, int]:
    return {"amount": 40}


def refund(ctx: RunContext[str]) -> str:
    """Refund the user's last order."""
    print(f"Paying {ctx.deps}.")
    return "Refunded."


async def main() -> None:
    async with Ledger.open("sqlite://") as ledger:
        tools = [Action(refund, confirm=Confirm(prepare=quote))]
        actions = LedgerCapability[str](ledger, tools, user_id=lambda ctx: ctx.deps)
        agent = Agent(
            TestModel(),  # It calls every tool, and then repeats the results.
            deps_type=str,
            output_type=[str, DeferredToolRequests],
            capabilities=[actions],
        )

        paused = await agent.run("Refund my order.", deps="u1")
        requests = paused.output
        proposal = await actions.proposal(requests, requests.approvals[0].tool_call_id)
        print("Approve?", proposal.preview)

        async def approve() -> None:
            result = await agent.run(
                message_history=paused.all_messages(),
                deferred_tool_results=requests.build_results(approve_all=True),
                deps="u1",
            )
            (effect,) = await actions.effects(result.all_messages(), user_id="u1")
            print(effect.state, effect.data)

        await asyncio.gather(approve(), approve())


if __name__ == "__main__":
    asyncio.run(main())
