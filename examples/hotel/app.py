"""A hotel's concierge, with three kinds of tool that are not Python functions.

The tools search documents, run a piece of JavaScript, and tell the time. Try it with:

    onceward chat examples/hotel
"""

from pydantic import BaseModel, Field

from onceward import Agent, App, InlineTool, KnowledgeTool, LibraryTool


class Stay(BaseModel):
    nights: int = Field(ge=1)


# With no `sources`, a knowledge tool searches the `knowledge` folder beside this file.
guide = KnowledgeTool(
    "search_guide",
    description="Search the guest guide: rooms, meals, parking, pets, the spa and house rules.",
    top_k=3,
)

# Inline code runs in a separate process, and reads each of its inputs as `$name`.
quote = InlineTool(
    "quote_stay",
    description="Quote the price of a stay.",
    effect="read-only",
    inputs=Stay,
    language="javascript",
    code="""
    const discount = $nights >= 7 ? 0.15 : 0;
    return { nights: $nights, pounds: Math.round($nights * 120 * (1 - discount)) };
    """,
)

concierge = Agent(
    name="Concierge",
    instructions="You are a hotel's concierge. Answer from the guide, and name the page.",
    tools=[guide, quote, LibraryTool("current_datetime")],
)
app = App(name="Harbour Hotel", timezone="Europe/London", agents=[concierge])
