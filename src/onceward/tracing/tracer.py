"""`Tracer`, whose spans nest inside the turn's. With tracing off, it only calls the function."""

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
from onceward.tracing.spans import INPUT, KIND, Span, opened

F = TypeVar("F", bound=Callable[..., Any])

_KINDS = {"tool": "tool", "agent": "agent", "orchestrator": "chain"}


class Tracer:
    def __init__(self) -> None:
        self._outside_requests = Tracing(os.environ)

    def observe(
        self,
        span_name: str | None = None,
        kind: str = "span",
        metadata: Mapping[str, Any] | None = None,
    ) -> Callable[[F], F]:
        """Record each call of a function, sync or async, with its arguments and its result."""
        attributes = {KIND: _KINDS.get(kind.lower(), "span"), "onceward.kind": kind}
        attributes |= {f"langfuse.observation.metadata.{k}": v for k, v in (metadata or {}).items()}

        def decorate(function: F) -> F:
            def span(args: tuple[Any, ...], kwargs: Json) -> AbstractContextManager[Span]:
                request = scope.request if (scope := current.get(None)) else None
                tracing = request.trace if request else self._outside_requests
                if not tracing or not tracing.tracer:
                    return nullcontext(Span())
                about = attributes | {INPUT: _arguments(function, args, kwargs)}
                name = span_name or function.__qualname__
                return opened(tracing.tracer, name, about, request, has_content=True)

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
    with suppress(TypeError):  # the call itself will say what is wrong with them
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        return {
            name: MASK if SECRET_NAME.search(name) else value
            for name, value in given.items()
            if name not in ("self", "cls")
        }
    return {}
