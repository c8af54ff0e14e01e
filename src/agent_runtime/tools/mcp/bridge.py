"""The MCP SDK's HTTP requests, sent by our own client, so that one address policy covers both."""

from collections.abc import AsyncIterator

import aiohttp
import httpx2
from yarl import URL

from agent_runtime.tools.http.exchange import SendOnce

MAX_BYTES = 16 * 1024 * 1024
_FRAMING = ("content-length", "transfer-encoding", "content-encoding", "accept-encoding")


class Bridge(httpx2.AsyncBaseTransport):
    def __init__(self, client: aiohttp.ClientSession) -> None:
        self._client = client
        self.status: int | None = None
        """Of the latest reply to a POST. The SDK's errors do not say."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await self._client.request(
                request.method,
                URL(str(request.url), encoded=True),
                headers={k: v for k, v in request.headers.items() if k not in _FRAMING},
                data=await request.aread() or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(),
                middlewares=[SendOnce()],
            )
        except Exception as error:
            is_early = isinstance(error, aiohttp.ClientConnectorError)
            raise (httpx2.ConnectError if is_early else httpx2.ReadError)(str(error)) from None
        if request.method == "POST":
            self.status = response.status
        headers = [(k, v) for k, v in response.raw_headers if k.decode().lower() not in _FRAMING]
        return httpx2.Response(response.status, headers=headers, stream=_Body(response))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for block in self._response.content.iter_any():
                if (size := size + len(block)) > MAX_BYTES:
                    raise httpx2.ReadError(f"The reply is larger than {MAX_BYTES >> 20} MB.")
                yield block
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(str(error)) from None

    async def aclose(self) -> None:
        self._response.release()
