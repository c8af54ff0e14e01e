"""Runs one model request through the plugins, whether streamed or not, blocking or async.

Plugins are instantiated for each attempt, so no state is shared between requests or retries. Every
chain of hooks runs the provider first, then its extensions, then the features.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

from onceward._base import retry
from onceward._base.json_values import Json
from onceward._base.threads import call_hook, in_thread
from onceward.llm import logging
from onceward.llm.calls import settle_calls
from onceward.llm.defaults import ProviderDefaultsAdapter, plugin_name
from onceward.llm.errors import AgentCoreError, ConfigError, ProviderCrash, ProviderError
from onceward.llm.fitting import Fitting
from onceward.llm.registry import Plugins, configure
from onceward.llm.toolbox import Toolbox

OnPartial = Callable[[Json], object]
"""Receives one piece of the reply. The callback returns False if nobody will see the piece."""
Try = Callable[[], Awaitable[list[Json]]]
"""Makes one attempt at a request, and returns the reply."""

_END = object()


async def send(
    plugins: Plugins,
    messages: list[Json],
    config: Mapping[str, Any],
    on_partial: OnPartial | None = None,
    around_try: Callable[[Try], Awaitable[list[Json]]] = lambda run: run(),
) -> list[Json]:
    """Send `messages` to the model, retrying temporary failures, and return the reply.

    If the provider rejects the request in a way that can be corrected, such as an unsupported
    setting, the corrected request is sent at once and does not count as a retry. Nothing is retried
    after part of the reply has been shown.

    Args:
        plugins: The plugin classes to use.
        messages: The conversation, as dicts in the core format.
        config: The request's settings.
        on_partial: If given, the reply is streamed, and each piece is passed to this callback.
        around_try: Wraps each attempt, for example to count attempts. The wrapper can reject a
            reply by raising `ProviderError`.

    Raises:
        ConfigError: The config is incomplete or invalid.
        ProviderError: The last attempt failed.
    """
    allowed = config.get("max_retries")
    if allowed is None:
        allowed = 2
    elif not isinstance(allowed, int) or allowed < 0:
        raise ConfigError(f"config['max_retries'] must be 0 or more, not {allowed!r}.")
    if plugins.tools:
        offered = Toolbox(plugins.tools, config).schemas
        config = {**config, "tools": [*(config.get("tools") or ()), *offered]}
    fitting, retries = Fitting(plugins, config), 0
    while True:
        chosen, settings, sent = fitting.fitted(messages)
        attempt = ModelAttempt(chosen, settings, on_partial)
        try:
            return fitting.accept(await around_try(partial(attempt.run, sent)))
        except ProviderError as error:
            if attempt.has_shown_output:
                raise
            if fitting.mend(error):
                continue
            retries += 1
            wait = retry.wait_before(retries, error.retry_after)
            if wait is None or retries > allowed or not error.retryable:
                raise
            if log := logging.logger("INFO", config):
                log("core", "retrying request", error=error.message, wait=round(wait, 2))
        await asyncio.sleep(wait)


class ModelAttempt:
    """One attempt at a request, with its own plugin instances and state."""

    def __init__(
        self, plugins: Plugins, config: Mapping[str, Any], on_partial: OnPartial | None = None
    ) -> None:
        provider = plugins.provider()
        self._provider = ProviderDefaultsAdapter(provider)
        self._extensions = [cls() for cls in plugins.extensions]
        self._features = [cls() for cls in plugins.features]
        self._config = configure(config, [provider, *self._extensions, *self._features])
        self._on_partial = on_partial
        self._debug = logging.logger("DEBUG", self._config)
        self._chunk_hooks = [
            e.process_chunk for e in self._extensions if hasattr(e, "process_chunk")
        ]
        self._native: list[Json] = []
        self._state: Json = {}
        self._finals: list[Json] = []
        self._text: list[str] = []
        self.has_shown_output = False

    async def run(self, messages: list[Json]) -> list[Json]:
        """Run every hook, call the model, and return the reply in the core format."""
        if self._debug:
            self._debug(
                "core",
                "starting stream request" if self._on_partial else "starting request",
                provider=self._provider.name,
                extensions=[plugin_name(type(plugin)) for plugin in self._extensions],
                features=[plugin_name(type(plugin)) for plugin in self._features],
                messages=messages,
            )
        self.translate(messages)
        self._native, self._state = self._provider.initialize_request(self._native, self._state)
        for hook in self._hooks("initialize_request"):
            self._native, self._state = hook(self._native, self._state)
        if self._debug:
            self._debug("core", "sending", messages=messages, native_messages=self._native)
        with self._as_provider_error():
            await self._call()
            reply = self._finish()
            settle_calls(reply, messages)
        if self._on_partial and not self._text:  # nothing was streamed, so pass on the whole text
            for message in reply:
                if message["role"] == "assistant" and message["content"]:
                    self._on_partial({"role": "assistant", "content": message["content"]})
        return reply

    def translate(self, messages: list[Json]) -> None:
        """Initialize the plugins, and convert `messages` to the provider's format."""
        self._state = self._provider.init(self._config)
        for hook in self._hooks("init"):
            self._state = hook(self._config, self._state)
        self._native = self._provider.to_native_messages(list(messages), self._state)
        for hook in self._hooks("to_native_messages"):
            self._native = hook(messages, self._native, self._state)

    async def _call(self) -> None:
        provider = self._provider
        if provider.stream and (self._on_partial or not provider.call):
            async with aclosing(_chunks(provider.stream(self._native, self._state))) as chunks:
                async for chunk in chunks:
                    self._process(chunk)
        else:
            step = await call_hook(provider.call, self._native, self._state)
            partials, finals, self._native, self._state = step
            self._accept(partials, finals)

    def _process(self, chunk: Any) -> None:
        debug, name = self._debug, self._provider.name
        if debug:
            debug("provider", "processing chunk", provider=name, chunk=chunk)
        step = self._provider.process_chunk(chunk, self._native, self._state)
        if debug:
            debug(
                "provider",
                "provider processed chunk",
                chunk=chunk,
                partials=step[0],
                finals=step[1],
            )
        for hook in self._chunk_hooks:
            step = hook(chunk, *step)
            if debug:
                debug("extension", "chunk processed", chunk=chunk, partials=step[0], finals=step[1])
        partials, finals, self._native, self._state = step
        self._accept(partials, finals)

    def _accept(self, partials: list[Json], finals: list[Json]) -> None:
        self._finals += finals
        for native in partials:
            in_core_form = isinstance(native.get("content"), str)
            for piece in [native] if in_core_form else self._from_native([native]):
                if self._debug:
                    self._debug("core", "passing on a partial", core_partials=[piece])
                if piece["content"]:
                    self._text.append(piece["content"])
                if self._on_partial and self._on_partial(piece) is not False:
                    self.has_shown_output = True

    def _finish(self) -> list[Json]:
        last, self._native, self._state = self._provider.finalize(self._native, self._state)
        finals = self._finals + [message for message in last if message not in self._finals]
        in_core_form = not finals
        if in_core_form:  # the provider gave only partials, so join them to make the reply
            finals = [{"role": "assistant", "content": "".join(self._text), "metadata": {}}]
        for hook in self._hooks("finalize"):
            finals, self._native, self._state = hook(finals, self._native, self._state)
        reply = finals if in_core_form else self._from_native(finals)
        for hook in self._hooks("from_native_messages"):
            reply = hook(finals, reply, self._state)
        if self._debug:
            self._debug("core", "request finished", final_native=finals, final_core=reply)
        return [_complete(message) for message in reply]

    def _from_native(self, native: list[Json]) -> list[Json]:
        return [_complete(m) for m in self._provider.from_native_messages(native, self._state)]

    def _hooks(self, name: str) -> Iterator[Callable[..., Any]]:
        for scope, plugins in (("extension", self._extensions), ("feature", self._features)):
            for plugin in plugins:
                if hook := getattr(plugin, name, None):
                    if self._debug:
                        self._debug(scope, f"running {name}", plugin=plugin_name(type(plugin)))
                    yield hook

    @contextmanager
    def _as_provider_error(self) -> Iterator[None]:
        try:
            yield
        except AgentCoreError:
            raise
        except Exception as error:
            raise ProviderCrash(
                f"{self._provider.name} failed: {type(error).__name__}: {error}",
                retryable=isinstance(error, ConnectionError | TimeoutError),
            ) from error


def _complete(message: Json) -> Json:
    return {"role": "assistant", **message, "content": message.get("content") or ""}


def _chunks(stream: Any) -> AsyncGenerator[Any, None]:
    """Return a provider's stream as an async generator. A blocking stream is read in a thread."""
    return stream if isinstance(stream, AsyncGenerator) else _read_blocking(iter(stream))


async def _read_blocking(chunks: Iterator[Any]) -> AsyncGenerator[Any, None]:
    while (chunk := await in_thread(next, chunks, _END)) is not _END:
        yield chunk
