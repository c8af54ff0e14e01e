"""`Runtime`: a running app, with its conversations and its record of actions."""

import asyncio
import inspect
import threading
import warnings
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from onceward._base.background import wait_for_tasks
from onceward._base.json_values import Json, copied
from onceward._base.lifespan import Lifespan
from onceward._base.logs import log
from onceward.agents.fillers import fill
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import OncewardError, config_error
from onceward.results import Result, StreamEvent
from onceward.runtime import options as given
from onceward.runtime.assembly import RuntimeParts, assemble
from onceward.runtime.conversation import Calls, Listener, Streams, await_call
from onceward.runtime.internal import InternalCalls
from onceward.runtime.options import RuntimeOptions
from onceward.runtime.session import Session
from onceward.runtime.staff import Staff
from onceward.session.ids import check_session_id
from onceward.store.database import unavailable
from onceward.tools import lifecycle
from onceward.tracing import Tracing
from onceward.turn.request import (
    Attachment,
    CallOptions,
    Input,
    check_name,
    checked,
    checked_attachments,
)
from onceward.turn.result import rejected_call
from onceward.turn.turn import Turn

SWEEP_EVERY_MS = 60_000
TIME_FOR_LATE_RESULTS = 5.0
"""Seconds that `dispose` waits for work that has outlived its turn."""


class Runtime(Calls[Coroutine[Any, Any, Result]], Staff):
    """A running app. Open one with `App.open` or `Runtime.create`, and share it between tasks.

    Any number of runtimes, in any number of processes, can serve one app from one database.

    Attributes:
        stream: `chat`, `invoke`, `select`, `confirm` and `cancel` as async generators of events.
    """

    def __init__(self, parts: RuntimeParts | None = None) -> None:
        if not isinstance(parts, RuntimeParts):
            raise TypeError("Open a runtime with app.open(), or with Runtime.create().")
        self._parts = parts
        self._engine = parts.engine
        self._home_loop = asyncio.get_running_loop()
        self._lifespan = Lifespan()
        self._tracing = Tracing(given.variables(parts.options))
        self._on_event = parts.options.get("on_event")
        self._turns = set()
        self._watchers: list[Listener] = []
        self._swept_at = 0
        self._disposal: asyncio.Task[None] | None = None
        self.stream = Streams(self._begin)
        self.internal = InternalCalls(parts.engine, self._sweep_if_due)
        """For Onceward's own servers. It is not public, and may change in any release."""

    @classmethod
    async def create(
        cls,
        *,
        config: Mapping[str, Any] | Definition | None = None,
        config_yml: str | bytes | None = None,
        config_path: str | PathLike[str] | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> Self:
        """Open the app that a `config.yml` describes. Give exactly one of the three sources.

        Args:
            config: The config as a mapping.
            config_yml: The config as YAML text.
            config_path: The path of the config's file.
            **options: The keys of `RuntimeOptions`, such as `database` and `model`.

        Returns:
            The runtime. Use it in `async with`, or call `dispose` when you have finished.

        Raises:
            OncewardError: CONFIG_INVALID lists every mistake in the app, and
                SESSION_STORE_UNAVAILABLE says why the database cannot be opened.
        """
        given.check(options)
        if sum(source is not None for source in (config, config_yml, config_path)) != 1:
            raise config_error(["Give exactly one of config, config_yml and config_path."])
        if not isinstance(config, Definition):
            from onceward.config.loader import load

            config = load(config, config_yml, config_path, options)
        definition, tokens = given.applied(config, options), given.tokens(options)
        for ignored in definition.ignored_options:
            warnings.warn(ignored, stacklevel=2)
        try:
            definition = replace(definition, tools=await lifecycle.opened(definition.tools))
            database = await given.database(options, definition)
        except BaseException:
            await lifecycle.close(definition.tools)
            raise
        runtime = cls(assemble(definition, database, tokens, options))
        try:
            runtime._tracing.check()
            if definition.lifespan and options.get("deps") is None:
                runtime._engine.services.deps = await runtime._lifespan.enter(definition.lifespan())
        except BaseException:
            await runtime.dispose()
            raise
        return runtime

    def session(self, id: str, *, user_id: str | None = None) -> Session:
        """Return one user's conversation. It is created by its first call.

        Args:
            id: 1 to 200 letters, digits, hyphens or underscores.
            user_id: The id of the user whom your application signed in. The first `user_id` used
                with a session owns it, and any other gets AUTH_REJECTED. Without one, only an
                anonymous session can be used.

        Raises:
            OncewardError: If either id is not valid.
        """
        return Session(self, self._engine.sessions, self._begin, id, user_id)

    async def upload(
        self,
        *,
        session_id: str,
        attachments: Sequence[Attachment | Path],
        user_id: str | None = None,
    ) -> list[Json]:
        """Store files for an hour, so that a later `chat` in the session can attach them by id.

        Returns:
            The `id` and `name` of each file.

        Raises:
            OncewardError: INPUT_INVALID if a file is too large, or cannot be read.
        """
        files = [each for each in checked_attachments(attachments) if isinstance(each, Attachment)]
        user_id = None if user_id is None else check_name("user_id", user_id)
        screen = partial(self.internal.screen_message, check_session_id(session_id), user_id)
        return await self._parts.attachments.upload(files, session_id, user_id, screen)

    def watch(self, listener: Listener) -> None:
        """Pass every later event of this runtime's turns to `listener`, which must not block."""
        self._watchers.append(listener)

    def list_tools(self) -> list[Json]:
        """Describe the tools as the model sees them.

        Returns:
            Each tool's `name`, `title`, `description`, `input_schema`, `effect` and `confirm`.
        """
        return [
            {
                "name": name,
                "title": (tool := self._engine.definition.tools[name]).title,
                "description": tool.description,
                "input_schema": copied(schema),
                "effect": tool.effect.value,
                "confirm": tool.needs_confirmation,
            }
            for name, schema in self._parts.offered.items()
        ]

    def get_config(self) -> Json:
        """Return the app's definition as JSON, with its defaults and without its secrets."""
        source: Json = copied(self._engine.definition.source)
        return source

    def diagnostics(self) -> Json:
        """Return the state of each HTTP tool's circuit breaker, under the key `circuits`."""
        return {"circuits": {}} | self._engine.definition.diagnostics()

    async def dispose(self) -> None:
        """Refuse new calls, wait for the running ones, and close the tools and the database."""
        self._disposal = self._disposal or asyncio.create_task(self._wind_down())
        await wait_for_tasks([self._disposal])
        if self._disposal.done() and not self._disposal.cancelled():
            self._disposal.result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.dispose()

    def _call(self, asked: Input, options: CallOptions) -> Coroutine[Any, Any, Result]:
        return await_call(self._begin, asked, options)

    def _begin(self, asked: Input, options: CallOptions, stream: Listener | None) -> Turn | Result:
        engine = self._engine
        try:
            request = checked(asked, options, engine.definition.secrets)
            self._check_can_run_tools()
        except OncewardError as error:
            return rejected_call(options, error)
        scope = TurnContext(
            session_id=request.session_id,
            request_id=request.id,
            user_id=request.user_id,
            token=request.token,
            services=engine.services,
            metadata=request.metadata,
            hides_thoughts=self._parts.checks_answers,
            listeners=self._listeners(stream),
            streamed=stream is not None and engine.definition.streaming,
        )
        call_name = type(asked).__name__.lower()
        scope.trace = trace = self._tracing.begin(scope, engine.definition, call_name)
        turn = Turn(engine, request, scope)
        if engine.definition.fillers and (stream or self._on_event):
            fill(engine.definition.fillers, engine.definition.agent.model, scope, turn.messages)
        if trace:
            turn.task.add_done_callback(trace.end)
        self._turns.add(turn.task)
        turn.task.add_done_callback(self._turn_ended)
        return turn

    def _check_can_run_tools(self) -> None:
        """Refuse a call before a tool fails on a closed client, which would read as `unknown`."""
        if self._disposal:
            raise unavailable("the runtime has been disposed")
        if asyncio.get_running_loop() is self._home_loop:
            return
        advice = "Open and use the runtime in one event loop, or use app.open_sync()."
        if self._lifespan.has_ended:
            problem = "The app's lifespan ended with the event loop that opened this runtime."
            raise config_error([f"{problem} {advice}"])
        if self._parts.options.get("http_client"):
            problem = "The http_client belongs to the event loop that opened this runtime."
            raise config_error([f"{problem} {advice}"])

    def _listeners(self, stream: Listener | None) -> tuple[Listener, ...]:
        every = stream, self._on_event and self._call_on_event, *self._watchers
        return tuple(map(_on_this_loop, filter(None, every)))

    def _turn_ended(self, turn: "asyncio.Task[Result]") -> None:
        self._turns.discard(turn)
        if not turn.cancelled():
            self._sweep_if_due()

    def _sweep_if_due(self) -> None:
        if (now := self._engine.now()) - self._swept_at >= SWEEP_EVERY_MS and not self._disposal:
            self._swept_at = now
            self._engine.background.spawn(self.sweep())

    def _call_on_event(self, event: StreamEvent) -> None:
        """Call the `on_event` option in a way that can neither fail nor delay the turn."""
        try:
            if self._on_event and inspect.iscoroutine(work := self._on_event(event)):
                self._engine.background.spawn(work)
        except Exception:
            log.exception("on_event failed")

    async def _wind_down(self) -> None:
        engine = self._engine
        await wait_for_tasks(self._turns.copy())
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_FOR_LATE_RESULTS):
                await engine.background.wait()
        engine.background.cancel()
        engine.sessions.close()
        engine.tokens.close()
        await lifecycle.close(engine.definition.tools)
        await self._lifespan.leave()
        await engine.database.close()
        await self._tracing.flush()


def _on_this_loop(listener: Listener) -> Listener:
    """Wrap a listener so that it runs on this loop, even if a blocking tool's thread emits."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def listen(event: StreamEvent) -> None:
        if threading.get_ident() == thread:
            listener(event)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(listener, event)

    return listen
