"""Sends HTTP requests to a model's endpoint, and turns every failure into a `ProviderError`."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

import orjson

from onceward._base import numbers, retry
from onceward._base.json_values import Json
from onceward._base.redaction import redact, secrets_in
from onceward.llm import refusals
from onceward.llm.errors import ConfigError, ProviderError

if TYPE_CHECKING:
    import aiohttp

MAX_REPLY_BYTES = 64 * 1024 * 1024
DONE: Json = {"type": "done"}
"""The event that represents the `[DONE]` marker at the end of an OpenAI-style stream."""

_TRANSIENT = {"overloaded_error", "api_error", "server_error", "rate_limit_error", "timeout_error"}
_TRANSIENT |= {"rate_limit_exceeded", "server_is_overloaded"}
_TRANSIENT |= {"throttlingException", "internalServerException", "serviceUnavailableException"}
_TRANSIENT |= {"modelStreamErrorException", "modelTimeoutException"}

Authorize = Callable[[str, dict[str, str], bytes], Awaitable[dict[str, str]]]
"""Takes a request's URL, headers and body, and returns the authentication headers to add."""


class Framing(Protocol):
    """Splits the bytes of a stream into events, each of which is JSON text."""

    def feed(self, block: bytes) -> list[bytes]:
        """Take the next bytes, and return the events that they complete."""

    def close(self) -> list[bytes]:
        """Return any events that remain when the stream has ended."""


class WholeReply(Json):
    """A reply that came as one JSON document, not as a stream of events."""


@dataclass(frozen=True, slots=True, repr=False)
class WireRequest:
    """An HTTP request to a model's endpoint. The repr omits the fields, which may hold a key."""

    url: str
    headers: dict[str, str]
    body: Json
    timeout: float
    stream: bool
    authorize: Authorize | None
    framing: Callable[[], Framing]

    @property
    def origin(self) -> str:
        """The URL's scheme, host and port, without credentials, for use in error messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


async def exchange(request: WireRequest) -> AsyncGenerator[Json, None]:
    """Post the request, and yield each event of a streamed reply, or else one `WholeReply`.

    For a plain request, the timeout covers the whole exchange. For a stream, the timeout applies to
    connecting and to each wait for more data.

    Raises:
        ConfigError: The body cannot be written as JSON.
        ProviderError: The connection failed, or the response is an error, malformed or too large.
    """
    import aiohttp
    from yarl import URL

    from onceward._base import http_pool

    try:
        body = orjson.dumps(request.body)
    except TypeError as error:
        raise ConfigError(f"The request cannot be written as JSON: {error}") from None
    seconds = request.timeout
    limits = (None, seconds, seconds) if request.stream else (seconds,)
    timeout = aiohttp.ClientTimeout(*limits)
    url = URL(request.url)
    if request.authorize:
        request.headers.update(await request.authorize(str(url), request.headers, body))
    try:
        async with (await http_pool.client()).post(
            url,
            data=body,
            headers=request.headers,
            timeout=timeout,
            allow_redirects=False,  # a redirect would carry the key to another host
        ) as response:
            if response.status >= 300:
                raise await _error_from_response(request, response)
            if not request.stream or response.content_type == "application/json":
                yield WholeReply(_parse_document(request, await _read(response)))
                return
            decoder, size = request.framing(), 0
            while True:
                block = await response.content.readany()
                size = _within_limit(size + len(block))
                for data in decoder.feed(block) if block else decoder.close():
                    if data.strip():
                        yield (
                            DONE if data == b"[DONE]" else _parse_document(request, data, not block)
                        )
                if not block:
                    return
    except TimeoutError:
        message = f"{request.origin} did not answer within {seconds:g} s."
        raise ProviderError(message, retryable=True) from None
    except aiohttp.ClientConnectorError as error:
        cause = getattr(error, "certificate_error", None) or error.os_error
        message = f"Could not connect to {request.origin}: {cause}"
        raise ProviderError(
            message, retryable=not isinstance(error, aiohttp.ClientSSLError), was_sent=False
        ) from None
    except aiohttp.ClientHttpProxyError as error:
        message = f"The proxy would not connect to {request.origin}. It answered {error.status}."
        raise ProviderError(message, retryable=error.status >= 500, was_sent=False) from None
    except aiohttp.ClientError as error:
        message = f"The connection to {request.origin} broke: {error}"
        raise ProviderError(message, retryable=True) from None


def reported_error(body: Any, status: int | None = None) -> ProviderError:
    """Return a `ProviderError` for the error that a response body or a stream event describes.

    Without `status`, a status code is taken from the body if there is one. Providers also report
    errors inside responses whose HTTP status is 200.
    """
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": error}
    if status is None:
        codes = (str(error.get("status_code")), str(error.get("code")))
        status = next((int(code) for code in codes if code.isdigit() and len(code) == 3), None)
    kinds = {str(error.get("type")), str(error.get("code"))}
    retryable = retry.is_retryable(status) if status else bool(kinds & _TRANSIENT)
    details = error.get("details")
    details = [d for d in details if isinstance(d, dict)] if isinstance(details, list) else []
    quotas = [str(v.get("quotaId")) for d in details for v in d.get("violations") or ()]
    exhausted = "insufficient_quota" in kinds or any("PerDay" in quota for quota in quotas)
    delay = next((str(d["retryDelay"]).rstrip("s") for d in details if "retryDelay" in d), "")
    message = str(error.get("message") or error.get("detail") or body or "no reason given")[:2000]
    if isinstance(inner := error.get("metadata"), dict) and inner.get("raw"):
        message = f"{message}: {inner['raw']}"[:2000]  # OpenRouter nests the upstream error
    is_bad_output = refusals.is_bad_output(kinds)
    is_too_long = not is_bad_output and refusals.is_too_long(status, f"{message} {kinds}")
    return ProviderError(
        f"{message} (HTTP {status})" if status else message,
        status=status,
        retryable=(retryable or is_bad_output) and not (exhausted or is_too_long),
        is_too_long=is_too_long,
        is_bad_output=is_bad_output,
        retry_after=retry.requested_wait({"retry-after": delay}),
    )


async def _error_from_response(
    request: WireRequest, response: "aiohttp.ClientResponse"
) -> ProviderError:
    raw = await _read(response)
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError:
        body = _excerpt(raw) or response.reason
    error = reported_error(_without_key(request, body), response.status)
    if (wait := retry.requested_wait(response.headers)) is not None:
        error.retry_after = wait
    return error


def _parse_document(request: WireRequest, raw: bytes, unfinished: bool = False) -> Json:
    """Parse a reply or an event, and raise if it is not a JSON object or reports an error.

    `unfinished` means that the stream ended in the middle of this event.
    """
    try:
        # Some APIs give a call's arguments as an object, whose numbers must not be rounded here.
        may_hold_call = b'"arg' in raw or b'"input"' in raw
        document = numbers.loads(raw, str) if may_hold_call else orjson.loads(raw)
    except orjson.JSONDecodeError:
        document = None
    if not isinstance(document, dict):
        if unfinished:
            raise cut_short()
        excerpt = _without_key(request, _excerpt(raw))
        raise ProviderError(f"{request.origin} did not answer with a JSON object: {excerpt!r}")
    if document.get("error") or document.get("type") == "error":
        raise reported_error(_without_key(request, document))
    return document


def cut_short() -> ProviderError:
    """Return the retryable error for a stream that ended too early."""
    return ProviderError("The stream ended before the reply was complete.", retryable=True)


async def _read(response: "aiohttp.ClientResponse") -> bytes:
    body = bytearray()
    while block := await response.content.readany():
        body += block
        _within_limit(len(body))
    return bytes(body)


def _within_limit(size: int) -> int:
    if size > MAX_REPLY_BYTES:
        raise ProviderError(f"The reply is larger than {MAX_REPLY_BYTES // 2**20} MB.")
    return size


def _excerpt(raw: bytes) -> str:
    return " ".join(raw[:400].decode(errors="replace").split())


def _without_key(request: WireRequest, value: Any) -> Any:
    return redact(value, list(secrets_in(request.headers)))  # some servers quote a wrong key
