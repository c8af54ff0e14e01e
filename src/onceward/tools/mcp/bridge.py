"""Sends the MCP SDK's HTTP requests through aiohttp, so that Onceward's address policy covers them.

The bridge also records what the server really answered. The SDK makes up JSON-RPC errors for
replies that it does not understand, so only what crossed the wire can prove that a server refused.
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
    """The HTTP transport of one connection, which makes one tool call at a time."""

    def __init__(self, client: aiohttp.ClientSession) -> None:
        self._client = client
        self._endpoint: httpx2.URL | None = None
        self._received = b""
        self._call_headers: Mapping[str, str] = {}
        self.is_unsent = False
        """Whether the call was never sent, because no connection could be made."""
        self.status: int | None = None
        """The HTTP status of the latest reply to a POST, which the SDK's errors leave out."""
        self.call_statuses: list[int | None] = []
        """The HTTP status for each `tools/call` request, or None where no reply came. One tool
        call can take several rounds of requests."""

    def begin_call(self, headers: Mapping[str, str]) -> None:
        """Forget the previous call. `headers`, such as an idempotency key, are for this one."""
        self._received, self._call_headers, self.call_statuses = b"", headers, []
        self.is_unsent = False

    def has_received_error(self, code: int) -> bool:
        """Return whether the server itself sent this JSON-RPC error code during the call."""
        return bool(re.search(rb'"code"\s*:\s*%d\b' % code, self._received))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body, is_post = await request.aread(), request.method == "POST"
        is_call = is_post and orjson.loads(body).get("method") == "tools/call"
        # Following a redirect would send the call twice, so the call goes straight to the URL at
        # which the handshake ended.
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
        return httpx2.Response(
            response.status, headers=headers, stream=_Body(response, self._record)
        )

    def _record(self, block: bytes) -> None:
        if self.call_statuses:
            self._received = (self._received + block)[-_REMEMBERED_BYTES:]


class _Body(httpx2.AsyncByteStream):
    """A response body of limited size, which passes each block to `record` as it is read."""

    def __init__(self, response: aiohttp.ClientResponse, record: Callable[[bytes], None]) -> None:
        self._response = response
        self._record = record

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for block in self._response.content.iter_any():
                if (size := size + len(block)) > MAX_BYTES:
                    raise httpx2.ReadError(f"The reply is larger than {MAX_BYTES >> 20} MB.")
                self._record(block)
                yield block
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(str(error)) from None

    async def aclose(self) -> None:
        self._response.release()
