"""Builds a `ToolSpec` from an HTTP operation, its credentials and its circuit breaker."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from onceward._base.clock import Clock
from onceward._base.json_values import Json
from onceward._base.redaction import secrets_in
from onceward.context import CallContext, current
from onceward.definition.rules import RESEND_WINDOW_MS
from onceward.definition.specs import ToolSpec
from onceward.definition.validation import Flaw, unknown_input
from onceward.definition.variables import REFERENCE, Env, expanded
from onceward.errors import ToolError, ToolFault
from onceward.tools.http.auth import Auth
from onceward.tools.http.breaker import Breaker
from onceward.tools.http.credentials import Credentials
from onceward.tools.http.message import HttpRequest, RequestTemplate
from onceward.tools.http.oauth import OAuthClients
from onceward.tools.http.operation import Defaults, Idempotency, Operation
from onceward.tools.http.urls import is_path, joined

if TYPE_CHECKING:
    from aiohttp import ClientSession

TIME_TO_REPORT = 0.25
"""Seconds added to the tool's timeout, so that the request times out first and reports why."""


@dataclass(frozen=True)
class Network:
    """The variables, clock, HTTP client and defaults that the HTTP tools of a runtime share."""

    env: Env
    now: Clock
    client: "ClientSession | None" = None
    defaults: Defaults | None = None
    oauth_clients: OAuthClients = field(default_factory=dict)


class HttpBackend:
    """An HTTP tool. `spec` is the tool as the runtime runs it."""

    spec: ToolSpec

    def __init__(
        self,
        operation: Operation,
        network: Network,
        *,
        idempotent: bool | None = None,
        **declared: Any,
    ) -> None:
        """Build `spec`, with `declared` as its other fields, or raise a ValueError.

        `idempotent` is what the app says of the tool. It overrides what the operation implies.
        """
        self._operation = operation
        self._is_declared_idempotent = idempotent
        self._client = network.client
        defaults = network.defaults
        auth = operation.auth or (defaults and defaults.auth) or Auth()
        self._credentials = Credentials(
            declared["name"],
            auth,
            network.env,
            network.oauth_clients,
            operation.allow_insecure_http,
        )
        url, approved_url = _urls(operation.url, network)
        try:
            self._template = RequestTemplate(operation, url)
        except ValueError as error:
            raise ValueError(f"The url cannot be used: {error}.") from None
        self.breaker = Breaker(operation.circuit_breaker, network.now)
        retry, window_ms = (
            operation.retry,
            operation.idempotency and operation.idempotency.window_ms,
        )
        if operation.idempotency and not window_ms and retry.idempotent:
            raise ValueError(
                "retry.idempotent needs idempotency.window_ms: how long the backend keeps a key."
            )
        if window_ms and idempotent is not False:
            retry = retry.model_copy(update={"idempotent": True})
        where = operation.model_dump(include={"method", "encoding", "map", "idempotency"})
        where |= {"styles": operation.styles} if operation.styles else {}
        written = {name: source.value for name, source in operation.map.headers.items()}
        self.spec = ToolSpec(
            run=self._run,
            check=self._template.check,
            admit=self._admit,
            needs_token=self._credentials.needs_token,
            values=self._template.values,
            target=[approved_url, where, auth.model_dump()],
            secrets=(*self._credentials.secrets, *secrets_in(written)),
            timeout=operation.timeout_ms / 1000
            + self._credentials.time_to_sign_in
            + TIME_TO_REPORT,
            retry=retry,
            was_first_released_as_idempotent=bool(window_ms),
            resend_window_ms=window_ms or RESEND_WINDOW_MS,
            **declared,
        )

    def flaws(self) -> Iterator[Flaw]:
        """Yield a flaw for each mapping that reads an input which the tool's schema lacks."""
        for place, source in self._template.sources.items():
            reads_input = source.source in ("tool-input", "attachment")
            if reads_input and (problem := unknown_input(source.path, self.spec)):
                yield Flaw(self.spec.name, ("request", "map", *place), problem)

    def _admit(self, token: str | None) -> None:
        self._credentials.admit(token)
        self.breaker.admit(self.spec.name)

    async def _run(self, arguments: Json) -> Any:
        from onceward._base import http_pool
        from onceward.tools.http.exchange import exchange

        context, spec, operation = current.get(), self.spec, self._operation
        async with self._credentials.used_by(context.request, self._client) as credentials:
            message = await self._template.fill(arguments, await self._values(context), credentials)
            if key := context.idempotency_key:
                self._add_key(message, key)
            # An effect gets a new connection. If a pooled connection had gone stale, the effect's
            # outcome would be unknown although the backend never saw the request.
            client = self._client or await http_pool.client(fresh=not spec.is_read_only)
            private = spec.private_fields
            try:
                output = await exchange(
                    client, operation, message, is_read_only=spec.is_read_only, private=private
                )
            except ToolFault as fault:
                self.breaker.note(is_healthy=not fault.retryable)
                raise
        self.breaker.note(is_healthy=True)
        return output

    def _add_key(self, message: HttpRequest, key: str) -> None:
        """Add the header by which the backend recognises a repeat of the action, if it has one."""
        if idempotency := self._operation.idempotency:
            message.headers[idempotency.header.lower()] = key
        elif self._is_declared_idempotent:  # The operation may map a key of its own.
            message.headers.setdefault(Idempotency().header.lower(), key)

    async def _values(self, call: CallContext) -> Json:
        """Return the call's frozen values, with each attachment's file in place of its id."""
        values = dict(call.values)
        for name, source in self.spec.values.items():
            if source.source == "attachment" and (given := values[name]):
                values[name] = await _files(given, call)
        return values


def diagnostics_of(backends: Mapping[str, HttpBackend]) -> Json:
    """Return the state of each tool's circuit breaker."""
    return {"circuits": {name: each.breaker.report() for name, each in backends.items()}}


async def _files(reference: Json | list[Json], call: CallContext) -> Any:
    if isinstance(reference, list):
        return [await _files(each, call) for each in reference]
    load = call.request.services.attachment
    if file := load and await load(reference["id"]):
        return file
    raise ToolError(f"Nothing was sent: the file {reference['name']} is no longer stored.")


def _urls(written: str, network: Network) -> tuple[str, str]:
    """Return the URL that is called, and the form of it to which stored approvals are tied.

    They differ only for `$ENV:NAME/path` when the variable ends in a slash, which is not doubled.
    """
    url = expanded(written, network.env)
    if network.defaults and is_path(url):
        url = joined(expanded(network.defaults.base_url, network.env), url)
    elif found := re.fullmatch(f"({REFERENCE})/(?P<path>.*)", written):
        return joined(expanded(found[1], network.env), found["path"]), url
    return url, url
