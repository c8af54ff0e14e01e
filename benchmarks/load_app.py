"""The app that `load.py` talks to. Its tool declares no effect, so each call is recorded as one."""

from agenticai_core.designtime.models import Agent, App, LlmModel, Tool


@Tool.register
async def add(a: int, b: int) -> str:
    """Add two integers."""
    return str(a + b)


model = LlmModel(provider="Open AI", model="m")
app = App(name="Load", agents=[Agent(name="Adder", llm_model=model, tools=[add])])
