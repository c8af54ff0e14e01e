"""The platform's end of MCP with one sandbox. A call is one POST, and is never sent again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from onceward._base.json_values import Json
from onceward._base.sse import EventDecoder
from onceward.errors import ToolFault
from onceward.platform.sandboxes.base import Box
from onceward.sandbox import protocol

REVISION = "2026-07-28"
MAX_REPLY = 64 * 2**20
MAX_QUESTIONS = 200
"""At once, in one call."""
LONGEST_CALL = 86_400
_META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/logLevel": "debug",
}

Logs = Callable[[str, str, str], None]
Answers = Callable[[list[Any]], Awaitable[Any]]


class Unreached(Exception):
    """Nothing was sent."""


class SandboxClient:
    def __init__(self, box: Box, key: str) -> None:
        self._client = aiohttp.ClientSession(
            box.url,
            connector=box.connector(),
            headers={"x-api-key": key},
            timeout=aiohttp.ClientTimeout(LONGEST_CALL, sock_connect=5),
            auto_decompress=False,
        )

    async def is_open(self, seconds: float) -> bool | None:
        """Whether its app is loaded, or None if it does not answer."""
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            async with asyncio.timeout(seconds), self._request("GET", "/state") as response:
                return bool(orjson.loads(await response.content.read(100))["isOpen"])
        return None

    async def send_files(self, name: str, zipped: bytes) -> None:
        try:
            async with self._request("PUT", f"/files/{name}", data=zipped) as response:
                response.raise_for_status()
        except aiohttp.ClientError as error:
            raise ToolFault(f"Its files could not be unpacked ({type(error).__name__}).") from None

    async def call(
        self, name: str, arguments: Json, log: Logs | None = None, answer: Answers | None = None
    ) -> Any:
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
                ending = await self._ending(response, log, answer)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise Unreached from None
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            raise ToolFault("The app's sandbox broke off.", retryable=True) from None
        return protocol.result_of(ending)

    async def close(self) -> None:
        await self._client.close()

    def _request(self, method: str, path: str, **options: Any) -> Any:
        return self._client.request(method, path, allow_redirects=False, **options)

    async def _ending(
        self, response: aiohttp.ClientResponse, log: Logs | None, answer: Answers | None
    ) -> Json:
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
                    notice = message["params"]
                    if notice["logger"] != protocol.ASKS and log:
                        log(
                            str(notice["logger"]),
                            str(notice["level"]).upper(),
                            str(notice["data"]["message"]),
                        )
                    elif answer and len(answering) < MAX_QUESTIONS:
                        answering.add(
                            task := asyncio.create_task(self._answer(notice["data"], answer))
                        )
                        task.add_done_callback(answering.discard)
                    else:
                        raise ValueError
            return dict(orjson.loads(whole)["result"]["structuredContent"])
        finally:
            for task in answering:
                task.cancel()

    async def _answer(self, question: Json, answer: Answers) -> None:
        try:
            reply = {"result": await answer(question["ask"])}
        except Exception as error:
            reply = {"error": str(error)}
        with suppress(Unreached, ToolFault):
            await self.call("answer", {"id": question.get("id"), **reply})
