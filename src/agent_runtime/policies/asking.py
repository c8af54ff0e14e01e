"""One request to a model, and what its failures mean to a caller."""

from typing import Any

from agent_core import ConfigError, ProviderError, pipeline
from agent_core.calls import tool_calls
from agent_core.registry import Plugins
from agent_core.types import Json
from agent_runtime import tracing
from agent_runtime.context import Scope
from agent_runtime.definition import Model
from agent_runtime.errors import AgentRuntimeError, ErrorCode
from agent_runtime.values import plain


async def ask(
    model: Model, messages: list[Json], scope: Scope, *, is_shown: bool, **config: Any
) -> Json:
    """One reply, counted in the turn's `meta`. One that `is_shown` is streamed to the user."""

    def show(partial: Json) -> None:
        if partial["content"]:
            scope.emit("text", text=partial["content"])

    try:
        config = {**(model.config() if callable(model.config) else model.config), **config}
        scope.counts["model_calls"] += 1
        with tracing.model_span(scope, model.provider, config, messages) as span:
            replies = await pipeline.send(
                Plugins(model.provider),
                messages,
                config,
                show if is_shown and scope.streamed else None,
                lambda: scope.counts.update(retries=1),
            )
            span.replied(replies[-1])
    except (ConfigError, ProviderError) as error:
        raise _explained(error, scope) from error
    reply: Json = plain(replies[-1], scope.secrets)
    metadata = reply["metadata"] = reply.get("metadata") or {}
    usage = metadata.get("usage") or {}
    scope.counts.update({k: usage[k] for k in ("input_tokens", "output_tokens") if k in usage})
    finish = scope.remarks["finish_reason"] = metadata.get("finish_reason")
    if metadata.get("offline"):
        scope.remarks["offline"] = True
    if not reply["content"].strip() and not tool_calls(reply):
        code = (
            ErrorCode.MODEL_REJECTED if finish == "content_filter" else ErrorCode.MODEL_UNAVAILABLE
        )
        raise AgentRuntimeError(code, f"The model's reply was empty (finish reason: {finish}).")
    return reply


def _explained(error: ConfigError | ProviderError, scope: Scope) -> AgentRuntimeError:
    reason = scope.mask(str(error))
    if isinstance(error, ConfigError):
        return AgentRuntimeError(ErrorCode.MODEL_NOT_CONFIGURED, reason)
    details: Json = {"retryable": error.retryable} | (
        {"status": error.status} if error.status else {}
    )
    if error.status in (401, 403, 404):
        code, advice = ErrorCode.MODEL_NOT_CONFIGURED, "Check the model's key, name and address"
    elif error.status in (400, 413, 422):
        code, advice = ErrorCode.MODEL_REJECTED, "The model refused the request"
    else:
        code, advice = ErrorCode.MODEL_UNAVAILABLE, "The model is unavailable"
    return AgentRuntimeError(code, f"{advice}: {reason}", **details)
