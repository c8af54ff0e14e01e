"""Sends one HTTP request, and decides from the outcome whether the backend may have acted.

A `ToolError` means that the backend did not act. After any other `ToolFault`, it may have.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import aiohttp
from yarl import URL

from onceward._base import http_pool, json_path, numbers, retry
from onceward._base.http_pool import capped_body
from onceward._base.json_values import as_text
from onceward.errors import ErrorCode, ToolError, ToolFault
from onceward.tools.http.message import HttpRequest
from onceward.tools.http.operation import Operation

NOT_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,  # The proxy refused to open a tunnel.
)
"""The errors that mean that no connection was made, so the request was not sent."""
_TIMED_OUT = (408, 460, 499)
"""Statuses of a gateway that stopped waiting, possibly after it passed the request on."""


def is_refusal(status: int) -> bool:
    """Return whether a status proves that the backend did not act.

    A redirect is no such proof: frameworks answer with 303 or 307 after the handler has run.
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
    """Send a request without following redirects, and return the decoded response body.

    Unless `is_read_only`, the request is sent at most once. `private` lists the JSON paths to
    remove from an error's body before the body is quoted.

    Raises:
        ToolError: The backend was not reached, or refused the request.
        ToolFault: The request failed in another way, and the backend may have acted.
    """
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
                raise await _error_for_status(response, operation.max_response_bytes, private)
            return await _output(response, operation.max_response_bytes, is_read_only)
    except NOT_CONNECTED as error:
        if once.may_have_arrived:  # The application's own middleware failed after the send.
            raise _connection_broke(error) from None
        unreached = http_pool.unreached("The backend", error)
        raise ToolError(unreached, retryable=True, diagnosis=why_not_connected(error)) from None
    except TimeoutError:
        late = f"The backend gave no answer within {seconds:g} s."
        raise ToolFault(late, code=ErrorCode.TOOL_TIMEOUT, retryable=True) from None
    except aiohttp.ClientError as error:
        raise _connection_broke(error) from None


class SendOnce:
    """An aiohttp middleware that lets a request be sent only once.

    aiohttp resends a GET, PUT or DELETE when the connection drops, which would repeat an effect.
    """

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
    """Describe a connection failure for the operator, without revealing a proxy's URL."""
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its text includes the proxy's URL.
        return f"The proxy answered {error.status}."
    return str(error)


def _connection_broke(error: aiohttp.ClientError) -> ToolFault:
    # Name only the error's class. Its text can quote the URL, which may contain hidden inputs.
    return ToolFault(
        f"The connection to the backend broke ({type(error).__name__}).", retryable=True
    )


async def _output(response: aiohttp.ClientResponse, limit: int, is_read_only: bool) -> Any:
    """Read a successful response. The backend has acted, so only the output can be at fault."""
    try:
        return await _content(response, limit)
    except (ValueError, LookupError, RecursionError) as error:
        raise ToolFault(str(error), code=ErrorCode.TOOL_OUTPUT_INVALID) from None
    except (aiohttp.ClientError, TimeoutError):
        if is_read_only:
            raise
        raise ToolFault("it was cut short.", code=ErrorCode.TOOL_OUTPUT_INVALID) from None


async def _error_for_status(
    response: aiohttp.ClientResponse, limit: int, private: Collection[str]
) -> ToolFault:
    """Return the error for a status of 300 or above. A 5xx body goes only to the diagnosis."""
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
    elif status >= 500:  # The body may describe an internal exception of the backend.
        said, diagnosis = "", said[:1000] or None
    return (ToolError if is_refusal(status) else ToolFault)(
        f"The backend answered {status}. {said[:1000]}".strip(),
        diagnosis=diagnosis,
        status=status,
        retryable=status in (408, 429) or status >= 500,
        retry_after=retry.requested_wait(response.headers),
    )


async def _content(response: aiohttp.ClientResponse, limit: int) -> Any:
    if not (body := await capped_body(response, limit, "max_response_bytes")):
        return None
    if response.content_type.endswith("json"):
        return numbers.loads_leniently(body, str)
    return body.decode(response.charset or "utf-8", errors="replace")
