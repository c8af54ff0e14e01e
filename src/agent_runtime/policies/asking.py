"""One request to a model or its fallbacks, within the budgets, and what its failures mean."""

from typing import Any

from agent_core import ConfigError, ProviderError, pipeline
from agent_core.calls import tool_calls
from agent_core.errors import ProviderCrash
from agent_core.registry import Plugins
from agent_core.types import Json
from agent_runtime import tracing
from agent_runtime.context import Scope, log
from agent_runtime.definition import Model
from agent_runtime.errors import AgentRuntimeError, ErrorCode
from agent_runtime.offline import OfflineProvider
from agent_runtime.values import plain


async def ask(
    model: Model, messages: list[Json], scope: Scope, *, is_shown: bool, **config: Any
) -> Json:
    """One reply, from the first model that is available. One that `is_shown` is streamed."""
    has_shown = False

    def show(partial: Json) -> None:
        nonlocal has_shown
        if text := partial["content"]:
            has_shown = True
            scope.emit("text", text=text)

    def stream() -> pipeline.OnPartial | None:
        """Half of one model's answer is not followed by the whole of another's."""
        return show if is_shown and scope.streamed and not has_shown else None

    *firsts, last = model, *model.fallbacks
    for each in (each for each in firsts if each not in scope.failed_models):
        try:
            return await _ask(each, messages, scope, stream(), config | {"max_retries": 0})
        except AgentRuntimeError as error:
            if not error.details.get("retryable"):
                raise
            log.warning("Falling back to the next model. %s", error.message)
            scope.failed_models.append(each)
            scope.counts["fallbacks"] += 1
    return await _ask(last, messages, scope, stream(), config)


async def _ask(
    model: Model, messages: list[Json], scope: Scope, show: pipeline.OnPartial | None, config: Json
) -> Json:
    spending = None if model.provider is OfflineProvider else scope.services.spending
    settle, used = None, None
    try:
        config = {**model.settings(), **config}
        if spending:
            config.setdefault("max_tokens", spending.max_tokens)
            settle = await spending.reserve(messages, config, model.price, scope)
        scope.counts["model_calls"] += 1
        with tracing.model_span(scope, model.provider, config, messages) as span:
            replies = await pipeline.send(
                Plugins(model.provider),
                messages,
                config,
                show,
                lambda: scope.counts.update(retries=1),
            )
            span.replied(replies[-1])
        counted = (replies[-1].get("metadata") or {}).get("usage") or {}
        if {"input_tokens", "output_tokens"} <= counted.keys():
            used = counted["input_tokens"], counted["output_tokens"]
    except (ConfigError, ProviderError) as error:
        if isinstance(error, ConfigError) or error.status or not error.was_sent:
            used = 0, 0
        raise _explained(error, config.get("model"), scope) from error
    finally:
        if settle and used:  # what is not known to be unspent stays reserved
            await settle(*used)
    return _checked(replies[-1], scope)


def _checked(given: Json, scope: Scope) -> Json:
    """A reply that is fit to store, counted in the turn's `meta`."""
    reply: Json = plain(given, scope.secrets)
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


def _explained(
    error: ConfigError | ProviderError, name: str | None, scope: Scope
) -> AgentRuntimeError:
    is_crash = isinstance(error, ProviderCrash)
    reason = "its provider met an unexpected error." if is_crash else scope.mask(str(error))
    if scope.failed_models:
        reason += f" (That is the fallback {name or 'model'}.)"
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
    explained = AgentRuntimeError(code, f"{advice}: {reason}", **details)
    explained.diagnosis = scope.diagnose(error, "A model's provider") if is_crash else None
    return explained
