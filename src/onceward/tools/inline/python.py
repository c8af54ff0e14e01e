"""Runs inline Python on Monty, which supports a subset of Python and has its own worker pool."""

import ast
import asyncio
import re
import secrets
from typing import TYPE_CHECKING

from onceward._base.threads import on_background_loop
from onceward._subprocess.pool import MAX_BUSY
from onceward.errors import ToolError, require_extra
from onceward.tools.inline.host import Host, Stopped, UncaughtError
from onceward.tools.inline.job import Job

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

_REFUSAL = f"ToolError {secrets.token_hex(8)}: "
"""Starts the message of the code's `ToolError`. The prefix is random, so that a backend's text that
the code passes on in another exception cannot be mistaken for one."""
_UNFINISHED = re.compile(
    r"<(coroutine|function|generator|bound method|gather)\b[^<>]*(<lambda>)?[^<>]*>"
)
"""Matches the repr of a coroutine, function or generator, which is how Monty returns one."""
_PRELUDE = f"""
import json as _json

class _Fields:
    def __init__(self, fields):
        self._fields = fields
        for name, value in fields.items():
            setattr(self, name, value)
    def __getitem__(self, name): return self._fields[name]
    def __contains__(self, name): return name in self._fields
    def get(self, name, default=None): return self._fields.get(name, default)
    def keys(self): return list(self._fields)

class _Response(_Fields):
    def json(self): return _json.loads(self.get("exact") or self.text)

class _Memory:
    async def get_content(self, store, projections=None):
        return _Fields(await _call("get_content", store, projections))
    async def set_content(self, store, content):
        return _Fields(await _call("set_content", store, content))
    async def delete_content(self, store):
        return _Fields(await _call("delete_content", store))

async def fetch(url, method="GET", headers=None, body=None):
    reply = await _call("fetch", url, method, headers, body)
    return _Response({{**reply, "ok": 200 <= reply["status"] < 300}})

def ToolError(message):  # Monty has no subclasses of Exception
    return RuntimeError({_REFUSAL!r} + message)

env, memory = _Fields(_env), _Memory()
"""


class Python:
    """The `Interpreter` for Python."""

    def __init__(self) -> None:
        self._pool: AsyncMonty | None = None
        self._starting = asyncio.Lock()

    def check(self, code: str) -> None:
        require_extra("Inline Python", "inline", "pydantic_monty")
        try:
            nodes = list(ast.walk(ast.parse(code)))
        except SyntaxError as error:
            raise ValueError(f"SyntaxError: {error.msg}, on line {error.lineno}") from None
        called = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
        waits = any(isinstance(node, ast.Await) for node in nodes)
        if not waits and any(name == "fetch" or name.startswith("memory.") for name in called):
            raise ValueError("fetch and the methods of memory must be awaited")

    async def run(self, job: Job, host: Host) -> object:
        import pydantic_monty as monty

        def printed(stream: str, text: str) -> None:
            for line in text.splitlines():
                host.log("INFO", line)

        limits = monty.ResourceLimits(max_memory=job.memory, max_feed_duration_secs=job.seconds + 2)
        outside = {"_call": host.call}
        try:
            pool = self._pool or await on_background_loop(self._start_pool())
            async with pool.checkout(limits=limits) as session:
                given = {"_env": host.env, "context": host.context}
                await session.feed_run(_PRELUDE, inputs=given, external_lookup=outside)
                result = await session.feed_run(
                    f"{job.code}\nreturn None",
                    inputs=dict.fromkeys(job.parameters) | job.arguments,
                    external_lookup=outside,
                    print_callback=printed,
                )
        except monty.MontyCrashedError:
            raise Stopped("its interpreter crashed") from None
        except monty.MontyError as error:
            if str(cause := error.exception()).startswith(_REFUSAL):
                raise ToolError(str(cause).removeprefix(_REFUSAL)) from None
            raise (Stopped if isinstance(cause, MemoryError) else UncaughtError)(
                str(error)
            ) from None
        if _holds_unfinished_work(result):
            raise UncaughtError("it returned a coroutine or a function that had not run")
        return result

    async def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            await pool.__aexit__(None, None, None)

    async def _start_pool(self) -> "AsyncMonty":
        """Start Monty's pool once. The pool works on any event loop, but the lock needs one."""
        from pydantic_monty import AsyncMonty

        async with self._starting:
            self._pool = self._pool or await AsyncMonty(max_processes=MAX_BUSY).__aenter__()
            return self._pool


def _holds_unfinished_work(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(
            map(_holds_unfinished_work, value.values() if isinstance(value, dict) else value)
        )
    return bool(_UNFINISHED.fullmatch(str(value)))
