"""How much of each request repeats the start of the one before, which a provider can then cache.

    python -m benchmarks.prompt_cache

The conversation has 50 turns over three days. Its agent has 40 tools, of which 20 are offered at
once, and its prompt holds a value from memory that changes every fifth turn.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from onceward import Agent, App, Context, MemoryStore, SessionSettings, tool
from tests.support.model_server import ModelServer
from tests.support.vendor import Vendor

MODELS = {
    "openai": "gpt-5.4-mini",
    "openai_responses": "gpt-5.6-luna",
    "anthropic": "claude-sonnet-5-5",
    "gemini": "gemini-3.8-flash",
}
TOPICS = ["orders", "invoices", "parcels", "returns", "vouchers", "addresses", "cards", "reviews"]
TURNS = 50


def shop(provider):
    @tool(effect="read-only")
    async def remember(ctx: Context, basket: str):
        """Note what is in the basket."""
        await ctx.memory.update("notes", {"basket": basket})

    tools = [
        tool(
            lambda: [{"id": number, "state": "open"} for number in range(5)],
            name=f"{verb}_{topic}",
            description=f"{verb.title()} the customer's {topic}.",
            effect="read-only",
        )
        for topic in TOPICS
        for verb in ("list", "count", "check", "compare", "export")
    ]
    instructions = "You work in a shop.\nThe basket holds: {{memory.notes.basket}}"
    notes = {"scope": "USER_SPECIFIC", "retention_policy": "MONTH", "schema_definition": {}}
    return App(
        name="Shop",
        model=f"{provider}:{MODELS[provider]}",
        agents=[Agent(name="Clerk", instructions=instructions, tools=[remember, *tools[:-1]])],
        memory_stores=[MemoryStore(name="Notes", technical_name="notes", **notes)],
        session=SessionSettings(summarize=False),  # a summary would add requests of its own
    )


async def repeated_share(provider):
    """The share of all request bytes, from the second request on, that repeat the one before."""
    now = [datetime(2030, 1, 7, tzinfo=UTC)]
    with ModelServer() as server:
        vendor = Vendor(server)
        options = {"database": "sqlite://", "env": vendor.env, "now": lambda: now[0]}
        async with shop(provider).open(**options) as runtime:
            session = runtime.session("s", user_id="u")
            for turn in range(TURNS):
                topic = TOPICS[turn // 7]
                if turn % 5 == 4:
                    said, vendor.plan = (
                        "Add one to my basket",
                        [("remember", {"basket": f"{turn}"})],
                    )
                elif turn % 2:
                    said, vendor.plan = f"Please list my {topic}", [(f"list_{topic}", {})]
                else:
                    said = "Thank you. What happens next?"
                result = await session.chat(said)
                assert result.message == "Done.", result
                now[0] += timedelta(hours=1.2)
    pairs = list(pairwise(request.raw for request in server.requests))
    return sum(shared_start(*pair) for pair in pairs) / sum(len(later) for _, later in pairs)


def shared_start(one, other):
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


if __name__ == "__main__":
    for name in MODELS:
        print(f"{name}: {asyncio.run(repeated_share(name)):.1%}")
