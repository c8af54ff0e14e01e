"""OpenAI Agents SDK on its chat-completions model (its default is the Responses API)."""

from collections.abc import AsyncIterator

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from workload import API_KEY, MODEL, SYSTEM, TOOLS, Driver


class OpenAIAgents:
    def __init__(self, base_url: str, db: str | None, approvals: bool) -> None:
        set_tracing_disabled(True)
        self.client = AsyncOpenAI(base_url=base_url, api_key=API_KEY)
        model = OpenAIChatCompletionsModel(MODEL, self.client)
        tools = [
            function_tool(tool, needs_approval=approvals and tool is TOOLS[0]) for tool in TOOLS
        ]
        self.agent = Agent(name="bench", instructions=SYSTEM, model=model, tools=tools)
        self.db = db
        self.sessions: dict[str, SQLiteSession] = {}

    async def turn(self, prompt: str, session: str) -> str:
        if session not in self.sessions:
            self.sessions[session] = SQLiteSession(session, self.db)
        result = await Runner.run(self.agent, prompt, session=self.sessions[session])
        return str(result.final_output)

    async def propose(self, prompt: str, session: str) -> str:
        """The SDK leaves it to the app to store a paused run. That write is not counted."""
        if session not in self.sessions:
            self.sessions[session] = SQLiteSession(session, self.db)
        paused = await Runner.run(self.agent, prompt, session=self.sessions[session])
        return paused.to_state().to_string()

    async def approve(self, question: str, session: str) -> str:
        state = await RunState.from_string(self.agent, question)
        for each in state.get_interruptions():
            state.approve(each)
        result = await Runner.run(self.agent, state, session=self.sessions[session])
        return str(result.final_output)

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async for event in Runner.run_streamed(self.agent, prompt).stream_events():
            is_raw = event.type == "raw_response_event"
            if is_raw and event.data.type == "response.output_text.delta":
                yield event.data.delta

    async def close(self) -> None:
        for session in self.sessions.values():
            session.close()
        await self.client.close()


async def build(base_url: str, db: str | None, approvals: bool = False) -> Driver:
    return OpenAIAgents(base_url, db, approvals)
