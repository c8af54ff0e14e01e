"""Builds one trace for each turn, with OpenTelemetry's GenAI attributes and Langfuse's.

The turn's known secrets are masked in every span. Spans nest like this:

turn ─► lead agent or orchestrator ─► worker ─► model | tool ─► the app's own spans
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic_core import to_jsonable_python

from onceward._base.json_values import Json, as_text
from onceward._base.redaction import redact
from onceward.context import CallContext, TurnContext, TurnTrace
from onceward.definition.specs import LEAD, Definition
from onceward.llm.calls import tool_calls
from onceward.llm.defaults import plugin_name
from onceward.results import Result

if TYPE_CHECKING:
    from opentelemetry import trace

MAX_ATTRIBUTE = 32_000
"""The number of characters at which an attribute's text is cut off."""
KIND, INPUT, OUTPUT = (f"langfuse.observation.{name}" for name in ("type", "input", "output"))

_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
}
_REQUESTED = (
    "model",
    "temperature",
    "max_tokens",
    "top_p",
    "top_k",
    "frequency_penalty",
    "presence_penalty",
)


class Span:
    """Records the outcome of one step, or nothing if there is no OpenTelemetry span to wrap."""

    def __init__(
        self,
        span: "trace.Span | None" = None,
        scope: TurnContext | None = None,
        has_content: bool = False,
    ) -> None:
        self._span = span
        self._scope = scope
        self._has_content = has_content

    def set(self, attributes: Mapping[str, Any]) -> None:
        """Set attributes, skipping None. Anything but a number becomes text with secrets masked."""
        for name, value in attributes.items():
            if self._span and value is not None:
                self._span.set_attribute(name, self._attribute(value))

    def ended(self, output: Any) -> None:
        """Record the step's output, if capturing content is switched on."""
        if self._has_content:
            self.set({OUTPUT: output})

    def replied(self, reply: Json) -> None:
        """Record a model reply's usage and finish reason, and its content if that is captured."""
        if not self._span:
            return
        metadata = reply.get("metadata") or {}
        usage, finish = metadata.get("usage") or {}, metadata.get("finish_reason") or "stop"
        self.set({attribute: usage.get(name) for name, attribute in _USAGE.items()})
        self._span.set_attribute("gen_ai.response.finish_reasons", [finish])
        self.ended(_content(reply))
        if self._has_content:
            self.set(
                {"gen_ai.output.messages": [_genai_message(reply) | {"finish_reason": finish}]}
            )

    def failed(self, kind: str, message: str) -> None:
        """Mark the span as failed, with the error's type and its masked message."""
        from opentelemetry.trace import StatusCode

        if self._span:
            text = self._text(message)
            self._span.set_status(StatusCode.ERROR, text)
            self._span.add_event("exception", {"exception.type": kind, "exception.message": text})
            self.set({"error.type": kind})

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        """Mark the span as failed if a `with` block raises."""
        try:
            yield
        except BaseException as error:
            self.failed(type(error).__name__, str(error))
            raise

    def _attribute(self, value: Any) -> float | str:
        is_number = isinstance(value, int | float) and abs(value) < 2**63
        return value if is_number else self._text(value)

    def _text(self, value: Any) -> str:
        try:
            value = to_jsonable_python(
                value, fallback=repr, bytes_mode="base64", inf_nan_mode="null"
            )
            text = as_text(redact(value, self._scope.secrets if self._scope else ()))
        except (ValueError, TypeError):
            return f"<{type(value).__name__}>"
        return text[:MAX_ATTRIBUTE]


_NOTHING = nullcontext(Span())


class Trace:
    """The root span of one turn, and the spans of its agents. `Tracing.begin` creates a trace.

    `has_content` says whether spans may hold messages, arguments and results, and `ids` holds the
    attributes that every span of the turn carries.
    """

    def __init__(
        self,
        tracer: "trace.Tracer",
        scope: TurnContext,
        definition: Definition,
        call: str,
        has_content: bool,
    ) -> None:
        self.tracer = tracer
        self.has_content = has_content
        self._scope = scope
        self._definition = definition
        ids = {
            "user.id": scope.user_id,
            "session.id": scope.session_id,
            "gen_ai.conversation.id": scope.session_id,
            "onceward.app.id": definition.app_id,
            "onceward.request.id": scope.request_id,
            "deployment.environment.name": definition.environment,
        }
        self.ids = {name: value for name, value in ids.items() if value}
        self._turn = tracer.start_span(
            f"{call} {definition.app_id}", attributes=self.ids | {KIND: "span"}
        )
        self._agents: dict[str, trace.Span] = {}
        self.id = f"{self._turn.get_span_context().trace_id:032x}"

    def within_turn(self) -> AbstractContextManager[Any]:
        """Return a context manager that makes the root span current, also for tasks made in it."""
        from opentelemetry import trace

        return trace.use_span(self._turn, record_exception=False, set_status_on_exception=False)

    def within(self, agent: str) -> AbstractContextManager[Any]:
        """Return a context manager that makes an agent's span current, starting it if necessary.

        The lead agent's span lasts for the whole turn. A worker's span ends when another agent
        acts.
        """
        from opentelemetry import trace

        for other in self._agents.keys() - {LEAD, agent}:
            self._agents.pop(other).end()
        parent = self._turn
        for key in dict.fromkeys([LEAD, agent]):
            if key not in self._agents:
                name = key or self._definition.agent.name
                is_orchestrator = key == LEAD and bool(self._definition.workers)
                agent_attributes = {
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.agent.name": name,
                    KIND: "agent",
                }
                self._agents[key] = self.tracer.start_span(
                    f"{'orchestrator' if is_orchestrator else 'invoke_agent'} {name}",
                    trace.set_span_in_context(parent),
                    attributes=self.ids | agent_attributes,
                )
            parent = self._agents[key]
        return trace.use_span(parent, record_exception=False, set_status_on_exception=False)

    def end(self, turn: "asyncio.Task[Result]") -> None:
        """End all open spans, and record the finished turn's result on the root span."""
        while self._agents:
            self._agents.popitem()[1].end()
        if not turn.cancelled():
            span, result = Span(self._turn, self._scope, self.has_content), turn.result()
            span.set({"onceward.status": result.status, "onceward.replayed": result.replayed})
            span.ended(result.message)
            if result.error:
                span.failed(result.error.code.value, result.error.message)
        self._turn.end()


@contextmanager
def open_span(
    tracer: "trace.Tracer",
    name: str,
    attributes: Mapping[str, Any],
    scope: TurnContext | None,
    has_content: bool,
    *,
    is_client: bool = False,
) -> Iterator[Span]:
    """Open a child of the current span for the duration of a `with` block.

    An exception is recorded here and not by OpenTelemetry, so that secrets in it are masked.
    """
    from opentelemetry.trace import SpanKind

    kind = SpanKind.CLIENT if is_client else SpanKind.INTERNAL
    with tracer.start_as_current_span(
        name, kind=kind, record_exception=False, set_status_on_exception=False
    ) as inner:
        span = Span(inner, scope, has_content)
        span.set({**(scope.trace.ids if scope and scope.trace else {}), **attributes})
        with span.recording_failure():
            yield span


def within_agent(scope: TurnContext, agent: str) -> AbstractContextManager[Any]:
    """Return a context manager that makes `agent`'s span current, if the turn is traced."""
    return scope.trace.within(agent) if scope.trace else _NOTHING


def model_span(
    scope: TurnContext, provider: type, config: Json, messages: list[Json]
) -> AbstractContextManager[Span]:
    """Return a context manager for the span of one model request.

    Args:
        scope: The turn that makes the request.
        provider: The provider plugin's class.
        config: The request's config. The model, the host and the sampling settings are recorded.
        messages: The messages to be sent, which are recorded only if content is captured.

    Returns:
        A context manager that gives a `Span`. If the turn is not traced, the span records nothing.
    """
    if not (trace := scope.trace):
        return _NOTHING
    name = plugin_name(provider)
    attributes: Json = {
        KIND: "generation",
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": getattr(provider, "vendor", name),
        "server.address": urlsplit(str(config.get("base_url") or "")).hostname,
        **{f"gen_ai.request.{key}": config.get(key) for key in _REQUESTED},
    }
    if trace.has_content:
        attributes[INPUT] = list(map(_content, messages))
        attributes["gen_ai.input.messages"] = list(map(_genai_message, messages))
    title = f"chat {config.get('model') or name}"
    return open_span(trace.tracer, title, attributes, scope, trace.has_content, is_client=True)


def tool_span(scope: CallContext, arguments: Json) -> AbstractContextManager[Span]:
    """Return a context manager for the span of one tool call, inside its agent's span.

    Args:
        scope: The tool call's context.
        arguments: The call's arguments, which are recorded only if content is captured.

    Returns:
        A context manager that gives a `Span`. If the turn is not traced, the span records nothing.
    """
    return _tool_span(scope.request.trace, scope, arguments) if scope.request.trace else _NOTHING


@contextmanager
def _tool_span(trace: TurnTrace, scope: CallContext, arguments: Json) -> Iterator[Span]:
    attributes = {
        KIND: "tool",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": scope.tool,
        "gen_ai.tool.type": "function",
        **dict.fromkeys((INPUT, "gen_ai.tool.call.arguments") * trace.has_content, arguments),
    }
    name = f"execute_tool {scope.tool}"
    with (
        trace.within(scope.agent),
        open_span(trace.tracer, name, attributes, scope.request, trace.has_content) as span,
    ):
        yield span


def _content(message: Json) -> Json:
    content = {"role": message["role"], "content": message["content"]}
    return content | {"tool_calls": calls} if (calls := tool_calls(message)) else content


def _genai_message(message: Json) -> Json:
    """Return a message in the format of OpenTelemetry's GenAI conventions."""
    if message["role"] == "tool":
        id = (message.get("metadata") or {}).get("tool_call_id")
        result = {"type": "tool_call_response", "id": id, "response": message["content"]}
        return {"role": "tool", "parts": [result]}
    parts = [{"type": "text", "content": message["content"]}] * bool(message["content"])
    calls = [{"type": "tool_call", "id": c["id"], **c["function"]} for c in tool_calls(message)]
    return {"role": message["role"], "parts": [*parts, *calls]}
