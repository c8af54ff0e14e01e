"""The load test's app. Its tool declares no effect, so each call is recorded as one."""

from onceward import Agent, App, SessionSettings, tool


@tool
async def add(a: int, b: int) -> str:
    """Add two integers."""
    return str(a + b)


app = App(
    name="Load",
    agents=[Agent(name="Adder", model="openai:m", tools=[add])],
    session=SessionSettings(summarize=False),  # a summary would add model calls to the workload
)
