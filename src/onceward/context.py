"""What is known about the request in hand. It lives for one turn and is never stored."""

import logging
import time
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Protocol

from onceward._base.clock import Clock, clock_from
from onceward._base.json_values import Json
from onceward._base.logs import log
from onceward._base.redaction import redact
from onceward.definition.settings import Price
from onceward.results import Meta, StreamEvent


class TurnTrace(Protocol):
    """The OpenTelemetry trace of one turn. `onceward.tracing` implements it."""

    tracer: Any
    ids: dict[str, str]
    """The attributes that every span of the turn carries."""
    has_content: bool
    """Whether spans may hold messages, arguments and results."""

    def within(self, agent: str) -> AbstractContextManager[Any]: ...


class Memory(Protocol):
    """The records that a request can reach. A ValueError says why one cannot be had or changed."""

    async def get(self, store: str, scope: "CallContext") -> Json | None: ...

    async def merge(self, store: str, fields: Json, scope: "CallContext") -> Json: ...

    async def delete(self, store: str, scope: "CallContext") -> None: ...


Settle = Callable[[Mapping[str, int]], Awaitable[None]]
"""Takes the `usage` of a model call: the tokens that it really used."""


class Spending(Protocol):
    max_tokens: int
    """For a model that sets none."""

    async def reserve(
        self, messages: list[Json], config: Json, price: Price | None, scope: "TurnContext"
    ) -> Settle: ...


@dataclass(slots=True, kw_only=True, repr=False)
class Services:
    """What all the requests of one runtime share."""

    memory: Memory
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    deps: Any = None
    host: str = ""
    debug: bool = False
    """Users and models are shown what is otherwise kept for operators."""
    timezone: str = "UTC"
    spending: Spending | None = None
    """The budgets that model calls are charged to, if there are any."""
    now: Clock = field(default=clock_from(None))
    fetch: Callable[[Json], Awaitable[Json]] | None = None
    """Makes inline code's requests, where this process cannot."""


@dataclass(slots=True, kw_only=True, repr=False)
class TurnContext:
    services: Services
    session_id: str
    request_id: str
    user_id: str | None = None
    token: str | None = None
    session_uid: str = ""
    reviewed_effect: str | None = None
    """The effect that staff are running, when this request is a review and not a turn."""
    context: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    trace: TurnTrace | None = None
    listeners: tuple[Callable[[StreamEvent], object], ...] = ()
    streamed: bool = False
    hides_thoughts: bool = False
    """A model's words are shown only once they have been checked, and thoughts are not checked."""
    failed_models: list[object] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    remarks: Json = field(default_factory=dict)
    """With `counts`, the result's `meta`."""

    began: float = field(default_factory=time.perf_counter)

    def meta(self) -> Meta:
        took = round((time.perf_counter() - self.began) * 1000, 1)
        return Meta.model_validate({**self.counts, **self.remarks, "duration_ms": took})

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.services.secrets, self.token) if self.token else self.services.secrets

    def emit(self, type: Any, **fields: Any) -> None:
        if type == "thought" and self.hides_thoughts:
            fields = {"tool": fields.get("tool"), "text": ""}
        event = StreamEvent(type, self.session_id, self.request_id, **fields)
        for listener in self.listeners:
            listener(event)

    def diagnose(self, error: BaseException, culprit: str) -> str:
        """Log an unexpected exception, and sum it up for operators. Users must not see that."""
        trace = "".join(traceback.format_exception(error)).rstrip()
        log.error("%s failed in session %s\n%s", culprit, self.session_id, self.mask(trace))
        return self.mask(f"{type(error).__name__}: {error}".removesuffix(": "))[:2000]

    def with_diagnosis(self, message: str, diagnosis: str | None) -> str:
        """A message for the user and the model, which gives the diagnosis only under `debug`."""
        return f"{message} {diagnosis}" if diagnosis and self.services.debug else message

    def mask(self, text: str) -> str:
        """Text that is fit to store and show."""
        return str(redact(text, self.secrets)).encode(errors="replace").decode()


@dataclass(frozen=True, slots=True, repr=False)
class CallContext:
    """What an app's own code can see: one call of a tool, or one step of a custom agent."""

    request: TurnContext
    context: Json
    values: Json = field(default_factory=dict)
    idempotency_key: str | None = None
    tool: str = ""
    agent: str = ""
    prepared: Any = None

    @property
    def variables(self) -> Mapping[str, str]:
        known = self.request.services.variables
        return known.get(self.tool, known.get("", {}))

    def log(self, logger: str, level: str, message: str) -> None:
        """Send an entry to the turn's events and to standard logging, with its secrets masked."""
        request = self.request
        entry = {
            "logger": request.mask(logger),
            "level": level,
            "message": request.mask(message),
            "timestamp": datetime.now(UTC).isoformat(),
            "sessionId": request.session_id,
            "userId": request.user_id,
        }
        request.emit("log", text=entry["message"], tool=self.tool or None, data=entry)
        ids = {"session_id": request.session_id, "user_id": request.user_id}
        log_plainly(logger, level, str(entry["message"]), **ids)


def log_plainly(logger: str, level: str, message: str, **extra: object) -> None:
    number = logging.getLevelNamesMapping()[level]
    logging.getLogger(f"onceward.{logger}").log(number, "%s", message, extra=extra)


current: ContextVar[CallContext] = ContextVar("onceward_tool_scope")
