"""What is known about the request in hand. It lives for one turn and is never stored."""

import logging
import traceback
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agent_core.redaction import redact
from agent_core.types import Json
from agent_runtime.results import StreamEvent

log = logging.getLogger("agent_runtime")


@dataclass(slots=True, kw_only=True, repr=False)
class Scope:
    session_id: str
    request_id: str
    user_id: str | None = None
    token: str | None = None
    deps: Any = None
    app_secrets: tuple[str, ...] = ()
    listeners: tuple[Callable[[StreamEvent], object], ...] = ()
    streamed: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    remarks: Json = field(default_factory=dict)
    """With `counts`, the result's `meta`."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.app_secrets, self.token) if self.token else self.app_secrets

    def emit(self, type: Any, **fields: Any) -> None:
        for listener in self.listeners:
            listener(StreamEvent(type, self.session_id, self.request_id, **fields))

    def describe(self, error: BaseException, culprit: str) -> str:
        """Log an unexpected exception for the developer, and sum it up for everyone else."""
        trace = "".join(traceback.format_exception(error)).rstrip()
        log.error("%s failed in session %s\n%s", culprit, self.session_id, self.mask(trace))
        return self.mask(f"{type(error).__name__}: {error}".removesuffix(": "))[:2000]

    def mask(self, text: str) -> str:
        """Text that is fit to store and show."""
        return str(redact(text, self.secrets)).encode(errors="replace").decode()


@dataclass(frozen=True, slots=True, repr=False)
class ToolScope:
    """What one call of a tool can see."""

    request: Scope
    context: Json
    values: Json = field(default_factory=dict)
    idempotency_key: str | None = None


current: ContextVar[ToolScope] = ContextVar("onceward_tool_scope")
