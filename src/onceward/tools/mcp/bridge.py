"""The MCP SDK's HTTP requests, sent by our own client, so that one address policy covers both.

The bridge also witnesses the call. The SDK makes up JSON-RPC errors for replies that it does not
understand, so only what crossed the wire can prove that a server refused.
"""

import re
from collections.abc import AsyncIterator, Callable, Mapping

import aiohttp
import httpx2
import orjson
from yarl import URL

from onceward.tools.http.exchange import NOT_CONNECTED, SendOnce, why_not_connected

MAX_BYTES = 16 * 1024 * 1024
_FRAMING = ("content-length", "transfer-encoding", "content-encoding", "accept-encoding")
_REMEMBERED_BYTES = 64 * 1024


class Bridge(httpx2.AsyncBaseTransport):
    """It serves one connection, which makes one call of a tool at a time."""

    def __init__(self, client: aiohttp.ClientSession) -> None:
        self._client = client
        self._endpoint: httpx2.URL | None = None
        self._heard = b""
        self._call_headers: Mapping[str, str] = {}
        self.is_unsent = False
        """No connection could be made for the call, so it never left."""
        self.status: int | None = None
        """Of the latest reply to a POST. The SDK's errors do not say."""
        self.call_statuses: list[int | None] = []
        """Of the reply to each `tools/call`, if one came. The protocol can take several rounds."""

    def begin_call(self, headers: Mapping[str, str]) -> None:
        """Forget the call before. `headers` are for this call alone, such as its key."""
        self._heard, self._call_headers, self.call_statuses = b"", headers, []
        self.is_unsent = False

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
        sent = {k: v for k, v in request.headers.items() if k not in _FRAMING}
        try:
            response = await self._client.request(
                request.method,
                URL(str(url), encoded=True),
                headers={**sent, **self._call_headers} if is_call else sent,
                data=body or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(),
                middlewares=[*self._client._middlewares, SendOnce()],
            )
        except NOT_CONNECTED as error:
            self.is_unsent |= is_call and len(self.call_statuses) == 1
            raise httpx2.ConnectError(why_not_connected(error)) from None
        except Exception as error:
            raise httpx2.ReadError(str(error)) from None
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
