"""`Runtime`: a running app, with its conversations and its record of actions."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from onceward._base.json_values import Json, copied
from onceward.agents.fillers import fill
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import OncewardError, config_error
from onceward.ledger.ledger import Ledger
from onceward.results import Result
from onceward.runtime import options as given
from onceward.runtime.conversation import Calls, Listener, Streams, await_call
from onceward.runtime.host import Host
from onceward.runtime.internal import InternalCalls
from onceward.runtime.options import RuntimeOptions
from onceward.runtime.session import Session
from onceward.runtime.staff import Staff
from onceward.session.ids import check_session_id
from onceward.store.attachments import ANY_SESSION
from onceward.turn.request import (
    Attachment,
    CallOptions,
    Input,
    checked,
    checked_attachments,
)
from onceward.turn.result import rejected_call
from onceward.turn.turn import Turn
from onceward.validate import check_name


class Runtime(Calls[Coroutine[Any, Any, Result]], Staff):
    """A running app. Open one with `App.open` or `Runtime.create`, and share it between tasks.

    Any number of runtimes, in any number of processes, can serve one app from one database.

    Attributes:
        ledger: The app's actions, which can also be proposed and run outside a conversation.
        stream: `chat`, `invoke`, `select`, `confirm` and `cancel` as async generators of events.
    """

    def __init__(self, host: Host | None = None) -> None:
        if not isinstance(host, Host):
            raise TypeError("Open a runtime with app.open(), or with Runtime.create().")
        self._host = host
        self._parts = host.parts
        self._engine = host.parts.engine
        self.ledger = Ledger(host)
        self.stream = Streams(self._begin)
        self.internal = InternalCalls(self._engine, host.worker, host.tracing, self._parts.offered)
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
        return cls(await Host.open(config, options))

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
        return Session(self, self._engine.streams, self._begin, id, user_id)

    async def upload(
        self,
        *,
        session_id: str | None,
        attachments: Sequence[Attachment | Path],
        user_id: str | None = None,
    ) -> list[Json]:
        """Store files for an hour, so that a later `chat` in the session can attach them by id.

        With None for `session_id`, any of the user's sessions can attach them.

        Returns:
            The `id` and `name` of each file.

        Raises:
            OncewardError: INPUT_INVALID if a file is too large, or cannot be read.
        """
        files = [each for each in checked_attachments(attachments) if isinstance(each, Attachment)]
        user_id = None if user_id is None else check_name("user_id", user_id)
        session_id = ANY_SESSION if session_id is None else check_session_id(session_id)
        screen = partial(self.internal.screen_message, session_id, user_id)
        return await self._parts.attachments.upload(files, session_id, user_id, screen)

    def watch(self, listener: Listener) -> None:
        """Pass every later event of this runtime's turns to `listener`, which must not block."""
        self._host.watchers.append(listener)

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

    async def sweep(self) -> None:
        """Delete what has expired. A runtime that is in use does this by itself, once a minute."""
        await self._host.sweep()

    async def dispose(self) -> None:
        """Refuse new calls, wait for the running ones, and close the tools and the database."""
        await self._host.close()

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
            self._host.check_can_run_tools()
        except OncewardError as error:
            return rejected_call(options, error)
        readers = engine.streams.readers
        is_read = bool(stream) or readers.has(request.session_id)
        relay = partial(readers.relay, request.user_id) if is_read else None
        scope = TurnContext(
            session_id=request.session_id,
            request_id=request.id,
            user_id=request.user_id,
            token=request.token,
            services=engine.services,
            metadata=request.metadata,
            for_customer=bool(options.get("for_customer")),
            hides_thoughts=self._parts.checks_answers,
            listeners=self._host.listeners(stream, relay),
            is_followed=is_read or bool(self._parts.options.get("on_event")),
            streamed=is_read and engine.definition.streaming,
        )
        call_name = type(asked).__name__.lower()
        scope.trace = trace = self._host.tracing.begin(scope, engine.definition, call_name)
        scope.trace_id = trace.id if trace else None
        with trace.within_turn() if trace else nullcontext():
            turn = Turn(engine, request, scope)
        if engine.definition.fillers and scope.is_followed:
            fill(engine.definition.fillers, engine.definition.agent.model, scope, turn.messages)
        if trace:
            turn.task.add_done_callback(trace.end)
        self._host.track(turn.task)
        turn.task.add_done_callback(self._turn_ended)
        return turn

    def _turn_ended(self, turn: "asyncio.Task[Result]") -> None:
        if not turn.cancelled():
            self._host.sweep_if_due()
