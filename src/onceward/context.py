"""What is known about the request being served. It lives for one turn, and is never stored."""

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
from onceward.results import Error, Meta, SessionFile, StreamEvent


class TurnTrace(Protocol):
    """The OpenTelemetry trace of one turn. `onceward.tracing` implements it."""

    tracer: Any
    ids: dict[str, str]
    """The attributes that every span of the turn carries."""
    has_content: bool
    """Whether spans may hold messages, arguments and results."""

    def within(self, agent: str) -> AbstractContextManager[Any]: ...


class Memory(Protocol):
    """The memory records that a request can reach. A ValueError says why it cannot reach one."""

    async def get(self, store: str, scope: "CallContext") -> Json | None: ...

    async def merge(self, store: str, fields: Json, scope: "CallContext") -> Json: ...

    async def delete(self, store: str, scope: "CallContext") -> None: ...


Settle = Callable[[Mapping[str, int]], Awaitable[None]]
"""Replaces a budget reservation with the `usage` that the model call really had."""


class Spending(Protocol):
    """The app's budgets. Each model call reserves the most that it can cost before it is sent."""

    max_tokens: int
    """The cap on output for a model that sets none."""

    async def reserve(
        self, messages: list[Json], config: Json, price: Price | None, scope: "TurnContext"
    ) -> Settle: ...


@dataclass(frozen=True, slots=True, repr=False)
class File:
    """An attachment as the user sent it."""

    name: str
    media_type: str
    data: bytes


@dataclass(slots=True, kw_only=True, repr=False)
class Services:
    """What all the requests of one runtime share."""

    memory: Memory
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The variables that each tool may read, by its name. The empty name has all of them."""
    secrets: tuple[str, ...] = ()
    deps: Any = None
    host: str = ""
    environment: str = "local"
    debug: bool = False
    """Whether users and models are shown diagnoses, which are otherwise only for operators."""
    timezone: str = "UTC"
    spending: Spending | None = None
    now: Clock = field(default=clock_from(None))
    fetch: Callable[[Json], Awaitable[Json]] | None = None
    """Makes inline code's HTTP requests when this process cannot, as in a sandbox."""
    attachment: Callable[[str], Awaitable[File | None]] | None = None
    """Loads the attachment with this id, for a tool that sends it."""
    open_span: Callable[[str, Json, "TurnContext"], AbstractContextManager[Any]] | None = None
    """Opens the app's own spans when the turn's trace is in another process."""


@dataclass(slots=True)
class Counts:
    """What a turn has used so far. The fields mean the same as those of `Meta`."""

    model_calls: int = 0
    tool_calls: int = 0
    retries: int = 0
    fallbacks: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    """The tokens that providers have reported, by the keys of their `usage`."""
    cost: float | None = None
    budget_spent: Counter[str] = field(default_factory=Counter)
    """What counts against the turn's own budget, by its unit."""


@dataclass(slots=True)
class Remarks:
    """How a turn went. The fields mean the same as those of `Meta`."""

    finish_reason: str | None = None
    workers: list[str] = field(default_factory=list)
    typed: bool = False
    handed_off: bool = False
    offline: bool = False
    model_error: Error | None = None
    trace: list[str] = field(default_factory=list)
    files: list[Json] = field(default_factory=list)


@dataclass(slots=True, kw_only=True, repr=False)
class TurnContext:
    """One request: who made it, where its events go, and what it has used."""

    services: Services
    session_id: str
    request_id: str
    user_id: str | None = None
    token: str | None = None
    session_uid: str = ""
    """The session's inner id, which differs each time that a session id is used anew."""
    effect_id: str | None = None
    """The effect that this request sends, if the request is a call of `Ledger` and not a turn."""
    context: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    trace: TurnTrace | None = None
    trace_id: str | None = None
    images: list[str] = field(default_factory=list)
    """The images that the running effect has returned, as `data:` URLs."""
    granted: frozenset[str] = frozenset()
    """The access tokens that tools have got for themselves, which are secrets too."""
    listeners: tuple[Callable[[StreamEvent], object], ...] = ()
    is_followed: bool = True
    """Whether a client or `on_event` gets the events as they happen."""
    streamed: bool = False
    shown: list[str] = field(default_factory=list)
    """The pieces of text that have been streamed, and that `retract` would take back."""
    for_customer: bool = False
    hides_thoughts: bool = False
    """True if guardrails check the answers. They do not check thoughts, so those are left out."""
    failed_models: list[object] = field(default_factory=list)
    """The models that were unavailable in this turn, so that it goes straight to a fallback."""
    counts: Counts = field(default_factory=Counts)
    remarks: Remarks = field(default_factory=Remarks)
    began: float = field(default_factory=time.perf_counter)

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.services.secrets, *self.granted, *filter(None, [self.token]))

    def meta(self) -> Meta:
        """Return the result's `meta`, as of now."""
        counts, remarks = self.counts, self.remarks
        return Meta(
            model_calls=counts.model_calls,
            tool_calls=counts.tool_calls,
            input_tokens=counts.tokens.get("input_tokens"),
            output_tokens=counts.tokens.get("output_tokens"),
            cached_tokens=counts.tokens.get("cached_tokens"),
            cache_write_tokens=counts.tokens.get("cache_write_tokens"),
            cost=counts.cost,
            retries=counts.retries,
            fallbacks=counts.fallbacks,
            duration_ms=round((time.perf_counter() - self.began) * 1000, 1),
            finish_reason=remarks.finish_reason,
            workers=remarks.workers,
            typed=remarks.typed,
            handed_off=remarks.handed_off,
            offline=remarks.offline,
            model_error=remarks.model_error,
            trace=remarks.trace or None,
            files=[
                SessionFile(id=f["id"], name=f["name"], is_active=f["is_active"])
                for f in remarks.files
            ],
        )

    def emit(self, type: Any, **fields: Any) -> None:
        if type == "thought" and self.hides_thoughts:
            fields = {"tool": fields.get("tool"), "text": ""}
        event = StreamEvent(type, self.session_id, self.request_id, **fields)
        for listener in self.listeners:
            listener(event)

    def show(self, kind: str, text: str) -> None:
        """Stream a piece of an agent's words, as a `text` or a `draft` event."""
        self.shown.append(text)
        self.emit(kind, text=text)

    def retract(self) -> None:
        """Tell the client that the words streamed so far, if any, are not the reply."""
        if self.shown:
            self.shown.clear()
            self.emit("retracted")

    @property
    def place(self) -> str:
        """The session, or else the effect, by which an operator can find this request."""
        return f"session {self.session_id}" if self.session_id else f"effect {self.effect_id}"

    def diagnose(self, error: BaseException, culprit: str) -> str:
        """Log an unexpected exception, and return a summary that only operators may see."""
        trace = "".join(traceback.format_exception(error)).rstrip()
        log.error("%s failed in %s\n%s", culprit, self.place, self.mask(trace))
        return self.mask(f"{type(error).__name__}: {error}".removesuffix(": "))[:2000]

    def with_diagnosis(self, message: str, diagnosis: str | None) -> str:
        """Return a message for the user and the model. It has the diagnosis only under `debug`."""
        return f"{message} {diagnosis}" if diagnosis and self.services.debug else message

    def mask(self, text: str) -> str:
        """Return the text with secrets masked and invalid characters replaced."""
        return str(redact(text, self.secrets)).encode(errors="replace").decode()


@dataclass(frozen=True, slots=True, repr=False)
class CallContext:
    """One call of a tool, or one step of a custom agent. Apps see it through `Context`."""

    request: TurnContext
    context: Json
    values: Json = field(default_factory=dict)
    """What the tool needs besides its arguments, such as the values of an HTTP request."""
    idempotency_key: str | None = None
    tool: str = ""
    agent: str = ""
    prepared: Any = None
    results: Json = field(default_factory=dict)
    """In a step of a saga, the results of the earlier steps by their tools' names."""
    images: list[str] | None = None
    """Collects the images that the call returns. An effect's go into those of the request."""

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
    """Write to the standard logger `onceward.LOGGER`."""
    number = logging.getLevelNamesMapping()[level]
    logging.getLogger(f"onceward.{logger}").log(number, "%s", message, extra=extra)


current: ContextVar[CallContext] = ContextVar("onceward_tool_scope")
"""The call that the running task or thread is serving."""
