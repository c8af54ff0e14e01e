"""The MCP SDK's HTTP requests, sent by our own client, so that one address policy covers both.

The bridge also witnesses the call. The SDK makes up JSON-RPC errors for replies that it does not
understand, so only what crossed the wire can prove that a server refused.
"""

import re
from collections.abc import AsyncIterator, Callable

import aiohttp
import httpx2
import orjson
from yarl import URL

from agent_runtime.tools.http.exchange import SendOnce

MAX_BYTES = 16 * 1024 * 1024
_FRAMING = ("content-length", "transfer-encoding", "content-encoding", "accept-encoding")
_REMEMBERED_BYTES = 64 * 1024


class Bridge(httpx2.AsyncBaseTransport):
    """It serves one connection, which makes one call of a tool at most."""

    def __init__(self, client: aiohttp.ClientSession) -> None:
        self._client = client
        self._endpoint: httpx2.URL | None = None
        self._heard = b""
        self.status: int | None = None
        """Of the latest reply to a POST. The SDK's errors do not say."""
        self.call_statuses: list[int | None] = []
        """Of the reply to each `tools/call`, if one came. The protocol can take several rounds."""

    def has_heard_error(self, code: int) -> bool:
        """Whether the server itself gave this JSON-RPC error code, after the call was sent."""
        return bool(re.search(rb'"code"\s*:\s*%d\b' % code, self._heard))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body, is_post = await request.aread(), request.method == "POST"
        is_call = is_post and orjson.loads(body).get("method") == "tools/call"
        # Following a redirect would send the call twice, so it goes to where the handshake ended.
        url = (is_call and self._endpoint) or request.url
        dropped = (*_FRAMING, "location") if is_call else _FRAMING
        self.call_statuses += [None] * is_call
        try:
            response = await self._client.request(
                request.method,
                URL(str(url), encoded=True),
                headers={k: v for k, v in request.headers.items() if k not in _FRAMING},
                data=body or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(),
                middlewares=[SendOnce()],
            )
        except Exception as error:
            is_early = isinstance(error, aiohttp.ClientConnectorError)
            raise (httpx2.ConnectError if is_early else httpx2.ReadError)(str(error)) from None
        if is_post:
            self.status, self._endpoint = response.status, url
        if is_call:
            self.call_statuses[-1] = response.status
        headers = [(k, v) for k, v in response.raw_headers if k.decode().lower() not in dropped]
        return httpx2.Response(response.status, headers=headers, stream=_Body(response, self._hear))

    def _hear(self, block: bytes) -> None:
        if self.call_statuses:
            self._heard = (self._heard + block)[-_REMEMBERED_BYTES:]


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, hear: Callable[[bytes], None]) -> None:
        self._response = response
        self._hear = hear

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for block in self._response.content.iter_any():
                if (size := size + len(block)) > MAX_BYTES:
                    raise httpx2.ReadError(f"The reply is larger than {MAX_BYTES >> 20} MB.")
                self._hear(block)
                yield block
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(str(error)) from None

    async def aclose(self) -> None:
        self._response.release()
