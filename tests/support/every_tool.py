"""Runs a tool of each kind that has dependencies of its own, and prints what each gives."""

import asyncio
import sys
from pathlib import Path

from agenticai_core.designtime.models import Agent, App, Tool

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py")), "stdio", "ledger"]


async def main():
    Path("guide.html").write_text("<p>Check-in is at three.</p>")
    tools = [
        Tool(name="js", type="inlineTool", code_type="javascript", func="return 6 * 7"),
        Tool(name="py", type="inlineTool", code_type="python", func="return 6 * 7"),
        Tool(name="book", type="MCP", server={"command": SERVER}),
        Tool(name="search", type="KNOWLEDGE", sources=["guide.html"]),
    ]
    calls = {"js": {}, "py": {}, "book": {"slot": "noon"}, "search": {"query": "check-in"}}
    app = App(name="Every", agents=[Agent(name="A", tools=tools)])
    async with await app.runtime(session_store="sqlite://") as runtime:
        for tool, arguments in calls.items():
            result = await runtime.invoke(tool=tool, arguments=arguments, session_id="s")
            print(result.error or (result.data[0]["text"] if tool == "search" else result.data))


asyncio.run(main())
