"""Carries the spans of an app's own code out of its sandbox, and into the turn's trace.

The sandbox reports when each span starts and ends, on the stream of the call that it serves. It
therefore needs no network, no collector's key and no OpenTelemetry.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, islice
from typing import Any

from onceward._base.json_values import Json
from onceward.context import TurnContext, TurnTrace
from onceward.tracing.spans import Span

MAX_SPANS = 200
"""The most spans that one call reports. This keeps its reply far below the size that is refused."""
MAX_ATTRIBUTES = 32
MAX_TEXT = 4_000_000
"""The most characters that all of one call's attributes may have. Later text is left out."""

_parent: ContextVar[tuple["SpanReporter", int] | None] = ContextVar("onceward_span", default=None)


class SpanReporter:
    """The sandbox's end, for one call. It passes each report to `send`, from any thread."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._began = time.monotonic_ns()
        self._numbers = count()
        self._room = MAX_TEXT

    @contextmanager
    def span(self, name: str, attributes: Json, scope: TurnContext) -> Iterator[Span]:
        """Report a span that lasts for a `with` block."""
        if (number := next(self._numbers)) >= MAX_SPANS:
            yield Span()
            return
        span, outer = _ReportedSpan(scope), _parent.get()
        parent = outer[1] if outer and outer[0] is self else None
        span.set(attributes)
        self._report(number, span, name=name[:200], parent=parent)
        token = _parent.set((self, number))
        try:
            with span.recording_failure():
                yield span
        finally:
            _parent.reset(token)
            self._report(number, span, error=span.error)

    def _report(self, number: int, span: "_ReportedSpan", **more: Any) -> None:
        self._room -= sum(len(str(value)) for value in span.unsent.values())
        attributes, span.unsent = span.unsent if self._room > 0 else {}, {}
        at = time.monotonic_ns() - self._began
        self._send({"number": number, "at": at, "attributes": attributes, **more})


class _ReportedSpan(Span):
    def __init__(self, scope: TurnContext) -> None:
        super().__init__(None, scope, has_content=True)
        self.unsent: Json = {}
        self.error: tuple[str, str] | None = None

    def set(self, attributes: Mapping[str, Any]) -> None:
        given = ((name, value) for name, value in attributes.items() if value is not None)
        self.unsent |= {name: self._attribute(value) for name, value in given}

    def failed(self, kind: str, message: str) -> None:
        self.error = kind, self._text(message)[:2000]


class SpanReceiver:
    """The platform's end, for one call. Its spans go under the span that is current at creation.

    Reports are untrusted: they choose neither the trace nor its ids, and a bad one is left out.
    """

    def __init__(self, turn: TurnTrace, scope: TurnContext) -> None:
        from opentelemetry import trace

        self._turn = turn
        self._scope = scope
        self._root = trace.get_current_span()
        self._began = time.time_ns()
        self._started: dict[int, trace.Span] = {}
        self._open: set[int] = set()

    def receive(self, report: object) -> None:
        match report:
            case {"number": int(number), "at": int(offset), "attributes": dict(given), **rest}:
                # The sandbox's clock may differ from ours, so it reports only durations.
                at = min(self._began + max(offset, 0), time.time_ns())
                attributes = dict(islice(given.items(), MAX_ATTRIBUTES)) | self._turn.ids
                if number in self._open:
                    self._end(number, at, attributes, rest.get("error"))
                elif number not in self._started and len(self._started) < MAX_SPANS:
                    self._start(number, at, attributes, rest)

    def close(self) -> None:
        """End the spans that the sandbox has not ended, as when it has died."""
        for number in sorted(self._open, reverse=True):
            self._end(number, time.time_ns(), {}, ["Unfinished", "The call ended before the span."])

    def _start(self, number: int, at: int, attributes: Json, about: Mapping[Any, Any]) -> None:
        from opentelemetry import trace

        outer = about.get("parent")
        parent = self._started.get(outer, self._root) if isinstance(outer, int) else self._root
        name = self._scope.mask(str(about.get("name")))[:200]
        span = self._turn.tracer.start_span(name, trace.set_span_in_context(parent), start_time=at)
        Span(span, self._scope).set(attributes)
        self._started[number] = span
        self._open.add(number)

    def _end(self, number: int, at: int, attributes: Json, error: object) -> None:
        self._open.remove(number)
        span = Span(self._started[number], self._scope)
        span.set(attributes)
        match error:
            case [str(kind), str(message)]:
                span.failed(kind[:200], message)
        self._started[number].end(at)
