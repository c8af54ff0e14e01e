"""Sending one request, and telling from how it ended whether anything can have happened.

A `ToolError` means that nothing did. Any other `ToolFault` leaves that open.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import aiohttp
from yarl import URL

from onceward._base import http_pool, json_path, numbers, retry
from onceward._base.json_values import as_text
from onceward.errors import ErrorCode, ToolError, ToolFault
from onceward.tools.http.message import HttpRequest
from onceward.tools.http.operation import Operation

NOT_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,  # the proxy would not open a tunnel
)
_TIMED_OUT = (408, 460, 499)
"""Gateways give these when they stop waiting, also for a request that they have passed on."""


def is_refusal(status: int) -> bool:
    """Whether a status proves that the backend did not act.

    A redirect does not: frameworks answer with 303 or 307 after the handler has done its work.
    """
    return 400 <= status < 500 and status not in _TIMED_OUT


async def exchange(
    client: aiohttp.ClientSession,
    operation: Operation,
    message: HttpRequest,
    *,
    is_read_only: bool,
    private: Collection[str],
) -> Any:
    seconds = operation.timeout_ms / 1000
    once = SendOnce()
    guard: list[aiohttp.ClientMiddlewareType] = [] if is_read_only else [once]
    try:
        async with client.request(
            operation.method,
            URL(message.url, encoded=True),
            headers=message.headers,
            data=message.body,
            allow_redirects=False,
            raise_for_status=False,
            timeout=aiohttp.ClientTimeout(seconds, seconds * 0.9, ceil_threshold=seconds + 1),
            middlewares=[*client._middlewares, *guard],
        ) as response:
            if response.status >= 300:
                raise await _refusal(response, operation.max_response_bytes, private)
            return await _output(response, operation.max_response_bytes, is_read_only)
    except NOT_CONNECTED as error:
        if once.may_have_arrived:  # so this came from a host's middleware, after the send
            raise _broken(error) from None
        reason = f": {http_pool.NOT_PERMITTED}" if http_pool.NOT_PERMITTED in str(error) else ""
        unreached = f"The backend could not be reached{reason}."
        raise ToolError(unreached, retryable=True, diagnosis=why_not_connected(error)) from None
    except TimeoutError:
        late = f"The backend gave no answer within {seconds:g} s."
        raise ToolFault(late, code=ErrorCode.TOOL_TIMEOUT, retryable=True) from None
    except aiohttp.ClientError as error:
        raise _broken(error) from None


class SendOnce:
    """aiohttp sends a GET, PUT or DELETE again when its connection drops. An effect must not be."""

    has_sent = False
    may_have_arrived = False

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if self.has_sent:
            raise ToolFault("The connection to the backend broke.", retryable=True)
        self.has_sent = self.may_have_arrived = True
        try:
            return await send(request)
        except NOT_CONNECTED:
            self.may_have_arrived = False
            raise


def why_not_connected(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its text has the proxy's URL
        return f"The proxy answered {error.status}."
    return str(error)


def _broken(error: aiohttp.ClientError) -> ToolFault:
    # Only the kind is named: the error's text can quote the URL, and with it hidden inputs.
    return ToolFault(
        f"The connection to the backend broke ({type(error).__name__}).", retryable=True
    )


async def _output(response: aiohttp.ClientResponse, limit: int, is_read_only: bool) -> Any:
    """The backend has said yes, so from here on only the output can be at fault."""
    try:
        return await _content(response, limit)
    except (ValueError, LookupError, RecursionError) as error:
        raise ToolFault(str(error), code=ErrorCode.TOOL_OUTPUT_INVALID) from None
    except (aiohttp.ClientError, TimeoutError):
        if is_read_only:
            raise
        raise ToolFault("it was cut short.", code=ErrorCode.TOOL_OUTPUT_INVALID) from None


async def _refusal(
    response: aiohttp.ClientResponse, limit: int, private: Collection[str]
) -> ToolFault:
    status, said = response.status, ""
    with suppress(
        ValueError, TypeError, LookupError, RecursionError, aiohttp.ClientError, TimeoutError
    ):
        said = " ".join(
            as_text(json_path.without(await _content(response, limit), private)).split()
        )
    diagnosis = None
    if status < 400:
        said = "A redirect is never followed."
    elif status >= 500:  # the body is the backend's own unexpected exception
        said, diagnosis = "", said[:1000] or None
    return (ToolError if is_refusal(status) else ToolFault)(
        f"The backend answered {status}. {said[:1000]}".strip(),
        diagnosis=diagnosis,
        status=status,
        retryable=status in (408, 429) or status >= 500,
        retry_after=retry.requested_wait(response.headers),
    )


async def capped_body(response: aiohttp.ClientResponse, limit: int) -> bytearray:
    body = bytearray()
    while block := await response.content.readany():
        body += block
        if len(body) > limit:
            raise ValueError(f"it is larger than max_response_bytes ({limit:,}).")
    return body


async def _content(response: aiohttp.ClientResponse, limit: int) -> Any:
    if not (body := await capped_body(response, limit)):
        return None
    if response.content_type.endswith("json"):
        return numbers.loads_leniently(body, str)
    return body.decode(response.charset or "utf-8", errors="replace")
