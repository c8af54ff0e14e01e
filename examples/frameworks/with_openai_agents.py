"""An agent in OpenAI's SDK whose refund is approved twice at once, and paid once. It needs no key:

python examples/frameworks/with_openai_agents.py
"""

import asyncio

from agents import Agent, RunContextWrapper, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from onceward import Confirm, Ledger
from onceward.integrations import Action
from onceward.integrations.openai_agents import LedgerTools


def quote() -> dict[str, int]:
    return {"amount": 40}


@function_tool
def refund(ctx: RunContextWrapper[dict[str, str]]) -> str:
    """Refund the user's last order."""
    print(f"Paying {ctx.context['user']}.")
    return "Refunded."


async def main() -> None:
    set_tracing_disabled(True)
    answer = [assistant_message("Your order is refunded.")]
    model = ScriptedModel([[function_call("refund", {}, call_id="call_1")], answer, answer])

    async with Ledger.open("sqlite://") as ledger:
        tools = [Action(refund, confirm=Confirm(prepare=quote))]
        actions = LedgerTools(ledger, tools, user_id=lambda ctx: ctx.context["user"])
        agent = Agent("Shop", model=model, tools=actions.tools)

        paused = await Runner.run(agent, "Refund my order.", context={"user": "u1"})
        proposal = await actions.proposal(paused, paused.interruptions[0])
        print("Approve?", proposal.preview)
        stored = paused.to_state().to_string()

        async def approve() -> None:
            state = await RunState.from_string(agent, stored)
            state.approve(state.get_interruptions()[0])
            (effect,) = await actions.effects(await Runner.run(agent, state))
            print(effect.state, effect.data)

        await asyncio.gather(approve(), approve())


if __name__ == "__main__":
    asyncio.run(main())
