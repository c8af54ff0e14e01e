"""Onceward's public `App`. The tools declare no effect, so each call is recorded as an action."""

from workload import API_KEY, MODEL, SYSTEM, TOOLS

from onceward import Agent, App, SessionSettings, tool


class Onceward:
    def __init__(self, runtime):
        self.runtime = runtime
        self.streams = 0

    async def turn(self, prompt, session):
        return (await self.runtime.session(session).chat(prompt)).message

    async def propose(self, prompt, session):
        return (await self.runtime.session(session).chat(prompt)).confirmation.id

    async def approve(self, question, session):
        return (await self.runtime.session(session).confirm(question)).message

    async def stream(self, prompt):
        self.streams += 1
        async for event in self.runtime.session(f"s{self.streams}").stream.chat(prompt):
            if event.type == "text":
                yield event.text

    async def close(self):
        await self.runtime.dispose()


async def build(base_url, db, approvals=False):
    tools = [tool(TOOLS[0], effect="side-effect"), *TOOLS[1:]] if approvals else TOOLS
    agent = Agent(name="Bench", model=f"openai:{MODEL}", instructions=SYSTEM, tools=tools)
    # The other frameworks send the whole history and write no summary, so this app does the same.
    session = SessionSettings(max_history_messages=1000, summarize=False)
    app = App(name="Bench", agents=[agent], session=session)
    env = {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": API_KEY}
    return Onceward(await app.open(database=f"sqlite:///{db or ':memory:'}", env=env))
