"""The load test's turn with no framework, but with the same commits: floor_server.py PORT."""

import asyncio
import os
import sys
from functools import cache

import orjson
import uvicorn
from drivers.floor import run_tool
from drivers.floor_commits import WithCommits

one_writer = asyncio.Lock()


@cache
def driver():
    return WithCommits(os.environ["OPENAI_BASE_URL"], "floor.db")


async def commit(*what, synced):
    async with one_writer:
        await driver().commit(*what, synced=synced)


async def app(scope, receive, send):
    async def write(kind, data, more=True):
        body = b"event: %s\ndata: %s\n\n" % (kind, orjson.dumps(data))
        await send({"type": "http.response.body", "body": body, "more_body": more})

    async def ask():
        texts, calls = [], []
        async with driver().post(messages, stream=True) as response:
            async for line in response.content:
                if line[6:7] == b"{" and (choices := orjson.loads(line[6:])["choices"]):
                    calls += choices[0]["delta"].get("tool_calls", ())
                    if text := choices[0]["delta"].get("content"):
                        texts.append(text)
                        await write(b"text", {"text": text})
        messages.append({"role": "assistant", "content": "".join(texts), "tool_calls": calls})

    session, said = scope["path"], orjson.loads((await receive())["body"])["message"]
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await commit(session, "leased", synced=False)
    stored = len(messages := driver().history(session))
    messages.append({"role": "user", "content": said})
    await ask()
    await commit(session, "started", messages, stored, synced=True)
    messages += [await run_tool(call) for call in messages[-1]["tool_calls"]]
    await commit(session, "succeeded", synced=True)
    await ask()
    await commit(session, "released", messages, stored + 2, synced=True)
    result = {
        "error": None,
        "message": messages[-1]["content"],
        "effects": [{"state": "succeeded"}],
    }
    await write(b"result", {"result": result}, more=False)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", log_level="warning")
