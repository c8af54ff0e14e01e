"""Onceward's public `App`, with its defaults. An undeclared tool is recorded as an effect."""

from workload import API_KEY, MODEL, SYSTEM, TOOLS

from agenticai_core.designtime.models import Agent, App, LlmModel, Prompt, Tool


class Onceward:
    def __init__(self, runtime):
        self.runtime = runtime
        self.streams = 0

    async def turn(self, prompt, session):
        return (await self.runtime.chat(session_id=session, message=prompt)).message

    async def stream(self, prompt):
        self.streams += 1
        async for event in self.runtime.stream.chat(session_id=f"s{self.streams}", message=prompt):
            if event.type == "text":
                yield event.text

    async def close(self):
        await self.runtime.dispose()


def create_app(**session):
    agent = Agent(
        name="Bench",
        llm_model=LlmModel(provider="Open AI", model=MODEL),
        prompt=Prompt(system=SYSTEM),
        tools=[Tool.register(tool) for tool in TOOLS],
    )
    return App(name="Bench", agents=[agent], session=session)


async def build(base_url, db):
    app = create_app(max_history_messages=1000)  # so that it sends all that the others do
    env = {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": API_KEY}
    store = f"sqlite:///{db or ':memory:'}"
    return Onceward(await app.runtime(session_store=store, env=env))
