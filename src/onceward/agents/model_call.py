"""Sends one request to a model or its fallbacks, within the budgets, and explains failures."""

from contextlib import suppress
from functools import partial
from typing import Any

from onceward import tracing
from onceward._base.json_values import Json, plain
from onceward._base.logs import log
from onceward.agents import tool_images
from onceward.agents.providers import uses_language_model
from onceward.context import TurnContext
from onceward.definition.specs import Model, TextEvent
from onceward.errors import ErrorCode, OncewardError
from onceward.llm import ConfigError, ProviderError, pipeline, plugins
from onceward.llm.calls import tool_calls
from onceward.llm.errors import ProviderCrash
from onceward.llm.profiles import REASONING_TOKENS, profile_of
from onceward.llm.refusals import share_that_fits
from onceward.llm.registry import Plugins

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_NOTHING_USED = {"input_tokens": 0, "output_tokens": 0}


class TooLong(OncewardError):
    """The request does not fit the model's context window."""

    share_that_fits: float | None = None
    """The share of the request that would have fitted, if the provider said."""


class Rejected(OncewardError):
    """The provider refused the request as invalid, for a reason that was not recognised."""

    has_streamed = False
    """Whether part of a reply had already reached the user, so that a retry would repeat it."""


class _OutOfRoom(ProviderError):
    """The model spent its whole cap on reasoning, and wrote no answer."""


async def ask(
    model: Model,
    messages: list[Json],
    scope: TurnContext,
    *,
    shown_as: TextEvent | None = None,
    **config: Any,
) -> Json:
    """Return one reply, from `model` or else from the first of its fallbacks that is available.

    If the turn is streamed, the reply's text is emitted as it arrives, in `shown_as` events.
    `config` overrides the model's settings. Any failure is raised as an `OncewardError`.
    """
    has_shown = False

    def show(partial: Json) -> bool:
        nonlocal has_shown
        if shown_as and (text := partial["content"]):
            has_shown = has_shown or not text.isspace()
            scope.show(shown_as, text)
        return has_shown

    def stream() -> pipeline.OnPartial | None:
        """Return the stream callback, unless a model that failed has already streamed text."""
        return show if shown_as and scope.streamed and not has_shown else None

    async def ask_one(each: Model, config: Json) -> Json:
        try:
            return await tool_images.with_or_without(
                each, messages, lambda sent: _ask(each, sent, scope, stream(), config), Rejected
            )
        except Rejected as error:
            error.has_streamed = has_shown
            raise

    *firsts, last = model, *model.fallbacks
    for each in (each for each in firsts if each not in scope.failed_models):
        try:
            return await ask_one(each, config | {"max_retries": 0})
        except OncewardError as error:
            if not error.details.get("retryable"):
                raise
            log.warning("Falling back to the next model. %s", error.message)
            scope.failed_models.append(each)
            scope.counts.fallbacks += 1
    return await ask_one(last, config)


async def _ask(
    model: Model,
    messages: list[Json],
    scope: TurnContext,
    show: pipeline.OnPartial | None,
    config: Json,
) -> Json:
    try:
        config = {**model.settings(), **config}
        if not model.provider.__module__.startswith(plugins.__name__):
            config.pop("memo", None)  # another author's provider might edit what is kept there
        with tracing.model_span(scope, model.provider, config, messages) as span:
            reply = await _Call(model, messages, config, scope).send(show)
            span.replied(reply)
    except (ConfigError, ProviderError) as error:
        raise _explained(error, config.get("model"), scope) from error
    return _checked(reply, scope)


class _Call:
    """The attempts of one model call. Each attempt is budgeted and counted separately."""

    def __init__(
        self, model: Model, messages: list[Json], config: Json, scope: TurnContext
    ) -> None:
        self._model = model
        self._messages = messages
        self._config = config
        self._scope = scope
        self._spending = scope.services.spending if uses_language_model(model) else None
        self._has_tried = False

    async def send(self, show: pipeline.OnPartial | None) -> Json:
        """Return the reply, setting a cap on output if the budgets need one.

        A `max_tokens` that the app set is kept. The default cap is raised for a model that is known
        to reason, or that spends the whole cap without answering.
        """
        if self._config.get("max_tokens") or not self._spending:
            return await self._send(show)
        usual = self._spending.max_tokens
        if not profile_of(self._config).reasons:
            with suppress(_OutOfRoom):
                return await self._send(show, max_tokens=usual)
            return await self._send(show, max_tokens=usual + REASONING_TOKENS)
        try:
            return await self._send(show, max_tokens=usual + REASONING_TOKENS)
        except OncewardError:  # the budget may still have room for the smaller cap
            return await self._send(show, max_tokens=usual)

    async def _send(self, show: pipeline.OnPartial | None, **cap: int) -> Json:
        config, provider = self._config | cap, Plugins(self._model.provider)
        around = partial(self._try, config)
        return (await pipeline.send(provider, self._messages, config, show, around))[-1]

    async def _try(self, config: Json, run: pipeline.Try) -> list[Json]:
        scope, settle, usage = self._scope, None, None
        if self._spending:
            settle = await self._spending.reserve(self._messages, config, self._model.price, scope)
        if self._has_tried:
            scope.counts.retries += 1
        else:
            scope.counts.model_calls += 1
        self._has_tried = True
        try:
            replies = await run()
            usage = (replies[-1].get("metadata") or {}).get("usage")
            scope.counts.tokens.update(
                {k: usage[k] for k in _COUNTS if k in usage} if usage else {}
            )
        except ConfigError:
            usage = _NOTHING_USED
            raise
        except ProviderError as error:
            was_refused = not error.was_sent or (error.status and not error.is_bad_output)
            scope.counts.tokens.update(error.usage or {})
            usage = error.usage or (_NOTHING_USED if was_refused else None)
            raise
        finally:
            # If the usage is unknown, the whole reservation stands.
            if usage and _NOTHING_USED.keys() <= usage.keys():
                if price := self._model.price:
                    scope.counts.cost = (scope.counts.cost or 0) + price.millionths(usage) / 10**6
                if settle:
                    await settle(usage)
        _check_not_empty(replies[-1])
        return replies


def _check_not_empty(reply: Json) -> None:
    finish = (reply.get("metadata") or {}).get("finish_reason")
    if reply["content"].strip() or tool_calls(reply) or finish == "content_filter":
        return
    message = f"The model's reply was empty (finish reason: {finish})."
    if finish == "length":
        raise _OutOfRoom(f"{message} Its reasoning counts against max_tokens, so raise that.")
    raise ProviderError(message, retryable=True)


def _checked(given: Json, scope: TurnContext) -> Json:
    """Return the reply with secrets masked, and note how it ended in the turn's `meta`."""
    reply: Json = plain(given, scope.secrets)
    metadata = reply["metadata"] = reply.get("metadata") or {}
    finish = scope.remarks.finish_reason = metadata.get("finish_reason")
    if metadata.get("offline"):
        scope.remarks.offline = True
    if not reply["content"].strip() and not tool_calls(reply):
        message = f"The model's reply was empty (finish reason: {finish})."
        raise OncewardError(ErrorCode.MODEL_REJECTED, message)
    return reply


def _explained(
    error: ConfigError | ProviderError, name: str | None, scope: TurnContext
) -> OncewardError:
    """Return the provider's error as an `OncewardError` that is safe to show to a user."""
    is_crash = isinstance(error, ProviderCrash)
    reason = "its provider met an unexpected error." if is_crash else scope.mask(str(error))
    if scope.failed_models:
        reason += f" (That is the fallback {name or 'model'}.)"
    if isinstance(error, ConfigError):
        return OncewardError(ErrorCode.MODEL_NOT_CONFIGURED, reason)
    details: Json = {"retryable": error.retryable} | (
        {"status": error.status} if error.status else {}
    )
    if error.is_too_long:
        message = f"The request is too long for the model: {reason}"
        too_long = TooLong(ErrorCode.MODEL_REJECTED, message, **details)
        too_long.share_that_fits = share_that_fits(error)
        return too_long
    if error.status in (400, 422) and not error.is_bad_output:
        message = f"The model refused the request: {reason}"
        return Rejected(ErrorCode.MODEL_REJECTED, message, **details)
    if error.status in (401, 403, 404):
        code, advice = ErrorCode.MODEL_NOT_CONFIGURED, "Check the model's key, name and address"
    else:
        code, advice = ErrorCode.MODEL_UNAVAILABLE, "The model is unavailable"
    explained = OncewardError(code, f"{advice}: {reason}", **details)
    explained.diagnosis = scope.diagnose(error, "A model's provider") if is_crash else None
    return explained
