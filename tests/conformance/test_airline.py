"""Recorded customer-service conversations, replayed through an App."""

import json
from collections import deque

import pytest

from agenticai_core.designtime.models import Agent, App, LlmModel, Prompt, Tool
from tests.support.apps import User
from tests.support.model_server import assert_paired, says
from tests.support.programs import conformance_data

pytestmark = pytest.mark.heavy

CHANGES_DATA = ("book_", "cancel_", "update_", "send_")
END = "(The recording ends here.)"


async def test_every_conversation_replays(start, server):
    lines = conformance_data("airline-conversations.jsonl").read_text().splitlines()
    assert len(lines) == 48
    for line in lines:
        await replay(json.loads(line)["messages"], start, server)


async def replay(messages, start, server):
    replies = [m for m in messages if m["role"] == "assistant"]
    calls = [call["function"] for m in replies for call in m.get("tool_calls") or ()]
    results, ran = deque(m["content"] for m in messages if m["role"] == "tool"), []

    def recorded(name):
        @Tool.register(name, effect="side-effect" if name.startswith(CHANGES_DATA) else "read-only")
        async def tool(**arguments):
            ran.append((name, arguments))
            return results.popleft()

        return tool

    agent = Agent(
        name="Airline",
        llm_model=LlmModel(model="gpt-4o", provider="Open AI"),
        prompt=Prompt(system=messages[0]["content"]),
        tools=[recorded(name) for name in {call["name"] for call in calls}],
    )
    env = {"OPENAI_BASE_URL": server.url}
    user = User(await start(App(name="Airline", agents=[agent]), model=None, env=env))
    server.requests.clear()
    server.reply(*(says(m["content"], *m.get("tool_calls") or ()) for m in replies), says(END))

    answers, approved = [], []
    for message in (m for m in messages if m["role"] == "user"):
        result = await user.chat(message["content"])
        while result.status == "needs_confirmation":
            assert approved == [name for name, _ in ran if name.startswith(CHANGES_DATA)]
            approved.append(result.tool)
            asked, result = result, await user.confirm(result)
            assert (await user.confirm(asked)).replayed
        assert result.status == "completed", result
        answers.append(result.message)

    assert answers == [m["content"] for m in replies if not m.get("tool_calls")] + [END]
    assert ran == [(call["name"], json.loads(call["arguments"])) for call in calls]
    assert approved == [name for name, _ in ran if name.startswith(CHANGES_DATA)]
    for request in server.requests:
        assert_paired(request.body["messages"])
    told = [m["content"] for m in server.last.body["messages"] if m["role"] == "tool"]
    assert told == [m["content"] for m in messages if m["role"] == "tool"]
