"""The platform's MCP client for one sandbox. Each call is one POST, which is never retried."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import orjson

from onceward._base.json_values import Json
from onceward._base.sse import EventDecoder
from onceward.errors import ToolFault
from onceward.platform.sandboxes.base import SandboxInstance
from onceward.sandbox import protocol

REVISION = "2026-07-28"
MAX_REPLY = 64 * 2**20
MAX_QUESTIONS = 200
"""The most questions that one call may have waiting for an answer at the same time."""
LONGEST_CALL = 86_400
_META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/logLevel": "debug",
}


class Handlers(NamedTuple):
    """What takes the messages that a sandbox sends while it serves a call."""

    log: Callable[[str, str, str], None]
    """Takes the logger name, level and message of an entry that the app's code logs."""
    answer: Callable[[list[Any]], Awaitable[Any]]
    """Answers a question, such as `["get", store]`."""
    span: Callable[[object], None] | None
    """Takes the report of a span, if the turn is traced."""


class SandboxUnreachable(Exception):
    """No connection to the sandbox could be made, so nothing was sent and a retry is safe."""


class SandboxClient:
    """Calls one sandbox instance. Replies are untrusted, so their size and shape are checked."""

    def __init__(self, instance: SandboxInstance, key: str) -> None:
        self._client = aiohttp.ClientSession(
            instance.url,
            connector=instance.connector(),
            headers={"x-api-key": key},
            timeout=aiohttp.ClientTimeout(LONGEST_CALL, sock_connect=5),
            auto_decompress=False,
        )

    async def is_open(self, seconds: float) -> bool | None:
        """Return whether the app is loaded, or None if no answer comes within `seconds`."""
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            async with asyncio.timeout(seconds), self._request("GET", "/state") as response:
                return bool(orjson.loads(await response.content.read(100))["isOpen"])
        return None

    async def send_files(self, name: str, zipped: bytes) -> None:
        """Upload a ZIP file for the sandbox to unpack. `name` is `app` or `site`."""
        try:
            async with self._request("PUT", f"/files/{name}", data=zipped) as response:
                response.raise_for_status()
        except aiohttp.ClientError as error:
            raise ToolFault(
                f"The sandbox could not unpack the app's files ({type(error).__name__})."
            ) from None

    async def call(self, name: str, arguments: Json, handlers: Handlers | None = None) -> Any:
        """Call one of the tools that `onceward.sandbox.protocol` lists, and return the result.

        An exception of the app's code is raised again here.

        Raises:
            SandboxUnreachable: Nothing was sent.
            ToolFault: The call failed, or the reply was cut off or unreadable.
        """
        params = {"name": name, "arguments": arguments, "_meta": _META}
        headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            "mcp-protocol-version": REVISION,
            "mcp-method": "tools/call",
            "mcp-name": name,
        }
        body = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        try:
            async with self._request("POST", "/mcp", data=body, headers=headers) as response:
                ending = await self._read_ending(response, handlers)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise SandboxUnreachable from None
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            raise ToolFault(
                "The app's sandbox did not send a complete, readable reply.", retryable=True
            ) from None
        return protocol.result_of(ending)

    async def close(self) -> None:
        await self._client.close()

    def _request(self, method: str, path: str, **options: Any) -> Any:
        return self._client.request(method, path, allow_redirects=False, **options)

    async def _read_ending(
        self, response: aiohttp.ClientResponse, handlers: Handlers | None
    ) -> Json:
        """Read a reply, handle the messages in it, and return its ending."""
        decoder, whole, size = EventDecoder(), bytearray(), 0
        answering: set[asyncio.Task[None]] = set()
        try:
            async for block in response.content.iter_any():
                if (size := size + len(block)) > MAX_REPLY:
                    raise ValueError
                if response.content_type != "text/event-stream":
                    whole += block
                    continue
                for message in map(orjson.loads, filter(None, decoder.feed(block))):
                    if "result" in message:
                        return dict(message["result"]["structuredContent"])
                    logger, data = message["params"]["logger"], message["params"]["data"]
                    if not handlers:
                        raise ValueError
                    if logger == protocol.SPANS and handlers.span:
                        handlers.span(data)
                    elif logger != protocol.ASKS:
                        level = str(message["params"]["level"]).upper()
                        handlers.log(str(logger), level, str(data["message"]))
                    elif len(answering) < MAX_QUESTIONS:
                        answering.add(task := asyncio.create_task(self._answer(data, handlers)))
                        task.add_done_callback(answering.discard)
                    else:
                        raise ValueError
            return dict(orjson.loads(whole)["result"]["structuredContent"])
        finally:
            for task in answering:
                task.cancel()

    async def _answer(self, question: Json, handlers: Handlers) -> None:
        try:
            reply = {"result": await handlers.answer(question["ask"])}
        except Exception as error:
            reply = {"error": str(error)}
        with suppress(SandboxUnreachable, ToolFault):
            await self.call("answer", {"id": question.get("id"), **reply})
