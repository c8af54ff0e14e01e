"""Agno; sessions use AsyncSqliteDb and send the whole history (its default is 3 runs)."""

from collections.abc import AsyncIterator
from typing import Any

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent
from agno.tools import tool
from workload import API_KEY, MODEL, SYSTEM, TOOLS, Driver


class Agno:
    def __init__(self, base_url: str, db: Any, approvals: bool = False) -> None:
        first = tool(requires_confirmation=True)(TOOLS[0]) if approvals else TOOLS[0]
        self.agent = Agent(
            model=OpenAIChat(id=MODEL, base_url=base_url, api_key=API_KEY),
            instructions=SYSTEM,
            tools=[first, *TOOLS[1:]],
            db=db,
            add_history_to_context=db is not None,
            num_history_runs=1000,
            telemetry=False,
        )

    async def turn(self, prompt: str, session: str) -> str:
        return str((await self.agent.arun(prompt, session_id=session)).content)

    async def propose(self, prompt: str, session: str) -> Any:
        paused = await self.agent.arun(prompt, session_id=session)
        return paused.run_id, paused.requirements

    async def approve(self, question: Any, session: str) -> str:
        run_id, requirements = question
        for each in requirements:
            each.confirm()
        given = {"run_id": run_id, "requirements": requirements, "session_id": session}
        return str((await self.agent.acontinue_run(**given)).content)

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async for event in self.agent.arun(prompt, stream=True):
            if isinstance(event, RunContentEvent):
                yield event.content

    async def close(self) -> None:
        if self.agent.db:
            await self.agent.db.close()


async def build(base_url: str, db: str | None, approvals: bool = False) -> Driver:
    if db is None:
        return Agno(base_url, None)
    from agno.db.sqlite import AsyncSqliteDb  # needs the "sqlite" extra

    return Agno(base_url, AsyncSqliteDb(db_file=db), approvals)
