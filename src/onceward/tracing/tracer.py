"""`Tracer`, which lets an app add spans for its own functions."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import wraps
from typing import Any, TypeVar, cast

from onceward._base.json_values import Json
from onceward._base.redaction import MASK, SECRET_NAME
from onceward.context import current
from onceward.tracing import Tracing
from onceward.tracing.spans import INPUT, KIND, Span, open_span

F = TypeVar("F", bound=Callable[..., Any])

_KINDS = {"tool": "tool", "agent": "agent", "orchestrator": "chain"}


class Tracer:
    """Adds spans for your own functions to Onceward's traces.

    During a tool call, the spans nest inside the turn's trace. Elsewhere they go to the destination
    that the process's environment variables configure. When tracing is off, a decorated function is
    simply called.
    """

    def __init__(self) -> None:
        self._outside_requests = Tracing(os.environ)

    def observe(
        self,
        span_name: str | None = None,
        kind: str = "span",
        metadata: Mapping[str, Any] | None = None,
    ) -> Callable[[F], F]:
        """Return a decorator that records each call of a sync or async function as a span.

        The span always holds the arguments and the result or exception, even when the runtime's own
        spans capture no content. The turn's known secrets are masked, and so is any argument whose
        name ends in a word such as `key`, `token` or `password`.

        Args:
            span_name: The span's name. The default is the function's qualified name.
            kind: `tool`, `agent` or `orchestrator`, in any letter case, sets the observation type
                that Langfuse shows. Any other value gives a plain span.
            metadata: Values to record on each span as Langfuse metadata.

        Returns:
            A decorator. The decorated function returns and raises what the original does.
        """
        attributes = {KIND: _KINDS.get(kind.lower(), "span"), "onceward.kind": kind}
        attributes |= {f"langfuse.observation.metadata.{k}": v for k, v in (metadata or {}).items()}

        def decorate(function: F) -> F:
            def span(args: tuple[Any, ...], kwargs: Json) -> AbstractContextManager[Span]:
                request = call.request if (call := current.get(None)) else None
                tracing = request.trace if request else self._outside_requests
                name = span_name or function.__qualname__
                if request and (relayed := request.services.open_span):
                    with_input = attributes | {INPUT: _arguments(function, args, kwargs)}
                    return relayed(name, with_input, request)
                if not tracing or not tracing.tracer:
                    return nullcontext(Span())
                with_input = attributes | {INPUT: _arguments(function, args, kwargs)}
                return open_span(tracing.tracer, name, with_input, request, has_content=True)

            @wraps(function)
            async def awaited(*args: Any, **kwargs: Any) -> Any:
                with span(args, kwargs) as observed:
                    observed.ended(result := await function(*args, **kwargs))
                    return result

            @wraps(function)
            def called(*args: Any, **kwargs: Any) -> Any:
                with span(args, kwargs) as observed:
                    observed.ended(result := function(*args, **kwargs))
                    return result

            return cast(F, awaited if inspect.iscoroutinefunction(function) else called)

        return decorate


def _arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Json) -> Json:
    with suppress(TypeError):  # if the arguments do not fit, the call itself reports that
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        return {
            name: MASK if SECRET_NAME.search(name) else value
            for name, value in given.items()
            if name not in ("self", "cls")
        }
    return {}
