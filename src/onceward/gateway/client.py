"""The MCP SDK's client, set up to pass on what an upstream sends of its own accord.

Before the stateless protocol, an upstream's question or log message does not say which request it
belongs to. So it is passed on only if every request in progress on its connection is from one
user. Anything else could show one user's data to another, or let one answer for another.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client, MCPError
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, TypeAdapter

from onceward._base.distribution import installed_version
from onceward._base.json_values import Json, type_adapter
from onceward._base.redaction import redact
from onceward.gateway.relay import Caller, unanswerable

M = TypeVar("M", bound=BaseModel)

_PAUSE_BETWEEN_ROUNDS = 0.25
"""The seconds to wait when an upstream asks to be called again, and has no question."""
_ANNOTATIONS = ("title", "description", "default", "examples", "$comment")


@dataclass(eq=False)
class Exchange:
    """One request to an upstream."""

    caller: Caller | None
    """The client that the request is for. A call that staff approved has none."""
    has_begun: bool = False
    """Whether the upstream has shown that it is working on the request, and so may have acted."""


class RelayingClient(Client):
    """A client on one connection to an upstream.

    Args:
        transport: The connection.
        secrets: The values to mask in whatever is passed on.
        on_event: Called when one of the upstream's lists or resources has changed.
        only_client: Returns the gateway's client, if the gateway can have no other.
    """

    def __init__(
        self,
        transport: Any,
        secrets: Collection[str],
        on_event: Callable[[ServerEvent], None],
        only_client: Callable[[], Caller | None],
    ) -> None:
        super().__init__(
            transport,
            client_info=types.Implementation(name="onceward-gateway", version=installed_version()),
            cache=None,
            validate_tool_results=False,
            log_level="debug",
            message_handler=self._hear,
            elicitation_callback=self._elicit,
            sampling_callback=self._sample,
            list_roots_callback=self._list_roots,
        )
        self._secrets = secrets
        self._on_event = on_event
        self._only_client = only_client
        self._exchanges: list[Exchange] = []

    async def send(self, request: Any, result_type: type[M], exchange: Exchange) -> M:
        """Send a request, have the caller answer any questions, and return the masked result."""
        results: TypeAdapter[Any] = type_adapter(result_type | types.InputRequiredResult)

        async def report(progress: float, total: float | None, message: str | None) -> None:
            exchange.has_begun = True
            if exchange.caller:
                await exchange.caller.report_progress(
                    progress, total, redact(message, self._secrets)
                )

        with self._in_progress(exchange):
            while True:
                result = await self.session.send_request(request, results, progress_callback=report)
                if isinstance(result, result_type):
                    own: M = _as_our_own(result)
                    return self.masked(own)
                exchange.has_begun = True
                more = await self._next_round(result, exchange.caller)
                request = request.model_copy(
                    update={"params": request.params.model_copy(update=more)}
                )

    async def announce_new_roots(self) -> None:
        """Tell an upstream that the roots have changed. A stateless one asks each time anyway."""
        if self.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            await self.session.send_notification(types.RootsListChangedNotification())

    def masked(self, value: M) -> M:
        """Return a copy of a message with the secrets masked."""
        if not self._secrets:
            return value
        written = as_json(value)
        schemas = ("inputSchema", "outputSchema") if isinstance(value, types.Tool) else ()
        usable = {
            key: _masked_schema(written[key], self._secrets) for key in schemas & written.keys()
        }
        return type(value).model_validate(redact(written, self._secrets) | usable)

    async def _next_round(self, asked: types.InputRequiredResult, caller: Caller | None) -> Json:
        """Return the parameters with which to repeat a request of the stateless protocol."""
        questions = asked.input_requests or {}
        answers = {key: await self._ask(caller, each) for key, each in questions.items()}
        if not answers:
            await asyncio.sleep(_PAUSE_BETWEEN_ROUNDS)
        return {"input_responses": answers or None, "request_state": asked.request_state}

    async def _ask(self, caller: Caller | None, request: types.InputRequest) -> Any:
        if not caller:
            raise unanswerable(request, "now, since the gateway has no one client to ask")
        return await caller.ask(self.masked(request))

    @contextmanager
    def _in_progress(self, exchange: Exchange) -> Iterator[None]:
        self._exchanges.append(exchange)
        try:
            yield
        finally:
            self._exchanges.remove(exchange)

    def _addressee(self) -> Caller | None:
        """Return the client that a message which names no request must be meant for, if any."""
        if not self._exchanges:
            return self._only_client()
        users = {each.caller and each.caller.user for each in self._exchanges}
        return self._exchanges[-1].caller if len(users) == 1 else None

    async def _answer(self, request: types.InputRequest) -> Any:
        for each in self._exchanges:
            each.has_begun = True
        try:
            return await self._ask(self._addressee(), request)
        except MCPError as error:
            return error.error

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> Any:
        return await self._answer(types.ElicitRequest(params=params))

    async def _sample(self, context: object, params: types.CreateMessageRequestParams) -> Any:
        return await self._answer(types.CreateMessageRequest(params=params))

    async def _list_roots(self, context: object) -> Any:
        return await self._answer(types.ListRootsRequest())

    async def _hear(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            if caller := self._addressee():
                await caller.log(self.masked(message.params))
        elif not isinstance(message, Exception):
            params = as_json(message).get("params")
            if event := event_from_wire(message.method, params):
                self._on_event(event)


def _masked_schema(schema: Any, secrets: Collection[str]) -> Any:
    """Mask what a schema says about its values, and keep the rules that calls have to meet."""
    if isinstance(schema, list):
        return [_masked_schema(each, secrets) for each in schema]
    if not isinstance(schema, dict):
        return schema
    masked = {}
    for key, value in schema.items():
        if key == "properties" and isinstance(value, dict):  # Its keys are names, not keywords.
            masked[key] = {name: _masked_schema(each, secrets) for name, each in value.items()}
        else:
            masked[key] = (redact if key in _ANNOTATIONS else _masked_schema)(value, secrets)
    return masked


def _as_our_own(result: Any) -> Any:
    """Return a result without the upstream's name, and without leave to share it between users."""
    meta = {k: v for k, v in (result.meta or {}).items() if k != types.SERVER_INFO_META_KEY}
    scope = {"cache_scope": "private"} if isinstance(result, types.CacheableResult) else {}
    return result.model_copy(update={"meta": meta or None, **scope})


def as_json(value: BaseModel) -> Json:
    """Return one of the SDK's values as it is written in a message."""
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)
