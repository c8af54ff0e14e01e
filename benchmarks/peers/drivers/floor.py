"""A bare loop on aiohttp and orjson: no validation, retries or events, and one commit a turn."""

import sqlite3

import aiohttp
import orjson
from workload import API_KEY, MODEL, SYSTEM, TOOLS

HEADERS = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"}
FUNCTIONS = {tool.__name__: tool for tool in TOOLS}
JSON_TYPES = {int: "integer", str: "string", bool: "boolean"}
TABLES = """
PRAGMA journal_mode=WAL;
CREATE TABLE messages (session TEXT, seq INTEGER, body BLOB, PRIMARY KEY (session, seq));
"""


def schema(tool):
    fields = {k: {"type": JSON_TYPES[v]} for k, v in tool.__annotations__.items() if k != "return"}
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


SCHEMAS = list(map(schema, TOOLS))


async def run_tool(call):
    function = call["function"]
    result = await FUNCTIONS[function["name"]](**orjson.loads(function["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


class Floor:
    def __init__(self, base_url, db):
        self.url = f"{base_url}/chat/completions"
        self.client = aiohttp.ClientSession(headers=HEADERS, raise_for_status=True)
        self.db = sqlite3.connect(db or ":memory:", check_same_thread=False)
        self.db.executescript(TABLES)

    def post(self, messages, **more):
        system = {"role": "system", "content": SYSTEM}
        body = {"model": MODEL, "messages": [system, *messages], "tools": SCHEMAS, **more}
        return self.client.post(self.url, data=orjson.dumps(body))

    def history(self, session):
        rows = self.db.execute("SELECT body FROM messages WHERE session=? ORDER BY seq", [session])
        return [orjson.loads(body) for (body,) in rows]

    def store(self, session, messages, first):
        new = [(session, i, orjson.dumps(m)) for i, m in enumerate(messages[first:], first)]
        with self.db:
            self.db.executemany("INSERT INTO messages VALUES (?, ?, ?)", new)

    async def ask(self, messages):
        async with self.post(messages) as response:
            messages.append(orjson.loads(await response.read())["choices"][0]["message"])

    async def finish(self, messages):
        while calls := messages[-1].get("tool_calls"):
            messages += [await run_tool(call) for call in calls]
            await self.ask(messages)
        return messages[-1]["content"]

    async def turn(self, prompt, session):
        stored = len(messages := self.history(session))
        messages.append({"role": "user", "content": prompt})
        await self.ask(messages)
        text = await self.finish(messages)
        self.store(session, messages, stored)
        return text

    async def propose(self, prompt, session):
        stored = len(messages := self.history(session))
        messages.append({"role": "user", "content": prompt})
        await self.ask(messages)
        self.store(session, messages, stored)

    async def approve(self, question, session):
        stored = len(messages := self.history(session))
        text = await self.finish(messages)
        self.store(session, messages, stored)
        return text

    async def stream(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        while messages[-1]["role"] != "assistant":
            calls = []
            async with self.post(messages, stream=True) as response:
                async for line in response.content:
                    if line[6:7] == b"{" and (choices := orjson.loads(line[6:])["choices"]):
                        if text := choices[0]["delta"].get("content"):
                            yield text
                        else:
                            calls += choices[0]["delta"].get("tool_calls", ())
            messages.append({"role": "assistant", "tool_calls": calls})
            messages += [await run_tool(call) for call in calls]

    async def close(self):
        await self.client.close()
        self.db.close()


async def build(base_url, db, approvals=False):
    return Floor(base_url, db)
