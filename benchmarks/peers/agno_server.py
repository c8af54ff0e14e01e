"""The load test's app on Agno's AgentOS: agno_server.py PORT. It stores sessions in SQLite."""

import sys

import uvicorn
from agno.agent import Agent
from agno.db.sqlite import AsyncSqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from workload import API_KEY


async def add(a: int, b: int) -> str:
    """Add two integers."""
    return str(a + b)


agent = Agent(
    id="adder",
    model=OpenAIChat(id="m", api_key=API_KEY),
    tools=[add],
    db=AsyncSqliteDb(db_file="agno.db"),
    add_history_to_context=True,
    num_history_runs=1000,
    telemetry=False,
)
app = AgentOS(agents=[agent], telemetry=False).get_app()
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", backlog=4096)
