"""Each kind of client, reduced to the text that it shows a person.

`ask(tool)` asks for a tool and approves it if need be. It returns a `Seen`.
"""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager
from typing import NamedTuple

import httpx2
import openai
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from onceward.workspace.apps import load
from tests.support.programs import ROOT
from tests.support.serving import KEY, execution, fresh, script

APP = ROOT / "tests/promise/outcomes_app.py"


class Seen(NamedTuple):
    question: str
    """All that was shown before the approval. It is empty if none was asked for."""
    reply: str


def asking(say, approve):
    """A client that makes one call for each step. Both give the text and any question's id."""

    async def ask(tool):
        text, question = await say(tool)
        return Seen(text, (await approve(question))[0]) if question else Seen("", text)

    return ask


def shown_of(result):
    """What docs/runtime.md tells a host to show, from a result's wire form."""
    text = result["error"]["message"] if result["error"] else result["message"] or result["data"]
    if not (asked := result["confirmation"]):
        return text, None
    return "\n".join([text, *(f"{k}: {v}" for k, v in asked["arguments"].items())]), asked["id"]


@asynccontextmanager
async def library(api, me):
    from agent_runtime import AgentRuntime

    async with await AgentRuntime.create(config=load(APP).compiled({})) as runtime:

        async def call(method, **given):
            return shown_of((await method(session_id=me, user_id=me, **given)).to_dict())

        yield asking(
            lambda text: call(runtime.chat, message=text),
            lambda id: call(runtime.confirm, confirmation_id=id),
        )


@asynccontextmanager
async def terminal(api, me):
    command = script("onceward"), "chat", APP, "--session", me, "--user", me
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, **pipes, env=os.environ)

    async def read():
        text = b""
        while not text.endswith((b"\n> ", b"[y/n] ")):
            more = await process.stdout.read(4096)
            assert more, text
            text += more
        return text.decode(), text.endswith(b"[y/n] ")

    async def enter(line):
        process.stdin.write(f"{line}\n".encode())
        return await read()

    try:
        await read()
        yield asking(enter, lambda _: enter("y"))
    finally:
        await process.communicate(b"/quit\n")


@asynccontextmanager
async def http(api, me):
    async def call(name, **body):
        return shown_of(api.call(me, name, **body))

    yield asking(
        lambda text: call("chat", message=text), lambda id: call("confirm", confirmationId=id)
    )


def execute(**how):
    @asynccontextmanager
    async def client(api, me):
        async def run(said):
            body = execution(me, said, **how)
            path = "/runs/execute"
            replies = api.events(path, body) if how else [api.ok("POST", path, body)]
            text = "".join(item["content"] for reply in replies for item in reply["output"])
            return text, (replies[-1]["result"]["confirmation"] or {}).get("id")

        yield asking(run, lambda id: run({"type": "confirmation", "id": id, "approve": True}))

    return client


def openai_client(is_streamed):
    @asynccontextmanager
    async def client(api, me):
        """It names no session, so each of its requests has a new one."""

        async def say(**message):
            given = {"model": "Bank", "messages": [message], "user": me}
            if is_streamed:
                async with ours.chat.completions.stream(**given) as stream:
                    completion = await stream.get_final_completion()
            else:
                completion = await ours.chat.completions.create(**given)
            reply = completion.choices[0].message
            return reply.content, reply.tool_calls and reply.tool_calls[0].id

        async with openai.AsyncOpenAI(base_url=f"{api.url}/v1", api_key=KEY) as ours:
            yield asking(
                lambda text: say(role="user", content=text),
                lambda id: say(role="tool", tool_call_id=id, content='{"approve": true}'),
            )

    return client


@asynccontextmanager
async def ag_ui(api, me):
    async def run(**body):
        events = api.events(
            "/ag-ui", {"threadId": me, "runId": fresh(), **body}, **{"x-user-id": me}
        )
        text = "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")
        [interrupt] = events[-1].get("outcome", {}).get("interrupts", [{}])
        return text + events[-1].get("message", ""), interrupt.get("id")

    approval = {"status": "resolved", "payload": {"approved": True}}
    yield asking(
        lambda text: run(messages=[{"role": "user", "content": text}]),
        lambda id: run(resume=[{"interruptId": id, **approval}]),
    )


def mcp(transport, mode):
    @asynccontextmanager
    async def client(api, me):
        headers = {"x-api-key": KEY, "x-request-context": json.dumps({"userId": me})}
        questions = []

        async def approve(_, params):
            questions.append(params.message)
            return ElicitResult(action="accept", content={})

        async def ask(tool):
            questions.clear()
            blocks = (await connected.call_tool(tool)).content
            return Seen("".join(questions), "\n".join(block.text for block in blocks))

        async with httpx2.AsyncClient(headers=headers) as web:
            if transport == "sse":
                link = sse_client(f"{api.url}/sse", headers)
            else:
                link = streamable_http_client(f"{api.url}/mcp", http_client=web)
            async with Client(link, mode=mode, elicitation_callback=approve) as connected:
                yield ask

    return client


CLIENTS = {
    "library": library,
    "terminal": terminal,
    "HTTP": http,
    "Execute": execute(),
    "Execute, by token": execute(stream={"enable": True, "streamMode": "tokens"}),
    "OpenAI": openai_client(is_streamed=False),
    "OpenAI, streamed": openai_client(is_streamed=True),
    "AG-UI": ag_ui,
    "MCP": mcp("streamable-http", "auto"),
    "MCP over SSE": mcp("sse", "legacy"),
}
