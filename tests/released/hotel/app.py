"""A hotel's concierge, with no Python tool: documents, inline code and the library.

onceward chat examples/hotel
"""

from agenticai_core.designtime.models import Agent, App, Prompt, Tool

guide = Tool(
    name="search_guide",
    type="KNOWLEDGE",
    description="Search the guest guide: rooms, meals, parking, pets, the spa and house rules.",
    top_k=3,
)
quote = Tool(
    name="quote_stay",
    type="inlineTool",
    description="Quote the price of a stay.",
    effect="read-only",
    properties=[{"property": "nights", "type": "integer", "minimum": 1, "required": True}],
    code_type="javascript",
    func="""
    const discount = $nights >= 7 ? 0.15 : 0;
    return { nights: $nights, pounds: Math.round($nights * 120 * (1 - discount)) };
    """,
)
concierge = Agent(
    name="Concierge",
    prompt=Prompt(system="You are a hotel's concierge. Answer from the guide, and name the page."),
    tools=[guide, quote, Tool(name="current_datetime", type="toolLibrary")],
)
app = App(name="Harbour Hotel", timezone="Europe/London", agents=[concierge])
